#pragma once

#include "runtime/plan.h"

#define LOGIT_ROWS_INPUT "sard.logit_rows"

// A ModelEdit that makes the logits, which are the first output in `options` if it names any, hold
// chosen tokens only, as [tokens, vocabulary]. A new last input lists their positions, counted
// through the batch.
Status narrow_logits(Model *model, const PlanOptions *options);
