// All the portable rewrites that a plan starts from.
#pragma once

#include "passes/sweep.h"

// Folds constants, drops nodes that do nothing, merges equal ones, raises LayerNormalization,
// RMSNormalization, Gelu and Attention from their spellings, prunes, and leaves a fresh fact on
// every value. Functions must be inlined and vendor operators expanded first. The result may mix
// opsets, so it is for running, not for saving. `fold` is fold_for_running, or a rule that goes on
// to call it for most nodes.
Status simplify_model(Model *model, RewriteRule fold);
