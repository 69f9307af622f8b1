#pragma once

#include "runtime/plan.h"

// A ModelEdit that makes the one output in `options` hold the logits of chosen tokens only, as
// [tokens, vocabulary]. A new last input lists their positions, counted through the batch.
Status narrow_to_masks(Model *model, const PlanOptions *options);
