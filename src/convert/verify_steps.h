// Checks a model that generates by its scores over a few steps. Each side keeps its own cache, so
// the two need not split their graphs alike.
#pragma once

#include "convert/verify.h"

// Whether both can generate, and at least one does so with a cache.
bool verify_takes_steps(const Bundle *bundle, const Bundle *reference);

// `tokenizer` is for the options' texts, and nullptr if they have none.
Status verify_steps(const Bundle *bundle, const Bundle *reference, const Tokenizer *tokenizer,
                    const VerifyOptions *options, VerifyReport *report);
