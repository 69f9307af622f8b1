// A model in narrow numbers is judged by an error budget, and not number by number.
#pragma once

#include "convert/verify.h"

static inline bool precision_is_narrow(Precision precision) {
    return precision == PRECISION_INT8 || precision == PRECISION_INT16;
}

// Whether sard quantized it.
bool model_is_quantized(const Model *model);

// Whether texts are all that the two need to run. They may be the same.
bool takes_texts(const Bundle *bundle, const Bundle *reference);
// Marks it so, with the budget that `verify` will hold it to.
Status record_budget(Model *model, Budget budget);

// Completes the budget from the model's own or the defaults, if the check is to use one, and then
// supplies the built-in texts where the model can take them. `reference` is nullptr for saved
// arrays.
Status settle_budget(const Bundle *bundle, const Bundle *reference, VerifyOptions *options);

// Fills what is zero with the defaults.
Budget budget_with_defaults(Budget budget);

// Whether a settled check counts agreeing tokens, and not relative errors.
bool budget_counts_tokens(const Bundle *bundle, const Bundle *reference,
                          const VerifyOptions *options);

// How often the two pick the same next token after the same tokens.
Status verify_agreement(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                        VerifyReport *report);
