// Checks a graph that holds a search or a tokenizer against sard's own search and tokenizer.
#pragma once

#include "convert/verify.h"

bool verify_is_one_file(const Bundle *bundle);

// As verify_bundles, except that the model runs fused. A reference without a search of its own
// takes the model's generation settings.
Status verify_one_file(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                       VerifyReport *report);
