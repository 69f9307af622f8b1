// Rewrites for this machine. They need the facts that simplify_model leaves, and their results,
// which hold operators of MACHINE_DOMAIN, are never saved.
#pragma once

#include "runtime/plan.h"

// simplify_model, which also raises rotations. Where the precision runs on int8, it leaves
// quantized matrices unfolded.
Status simplify_quantized(Model *model, Precision precision);

// A product with a constant matrix, and the bias, activation and residual after it, become one
// Linear or IntegerLinear. Facts stay valid.
Status fuse_linears(Model *model, Precision precision);

// Folds the quantized matrices that no IntegerLinear took, and tells whether there were any.
Status fold_unused_bytes(Model *model, bool *found);

// How many inputs of a Linear or an IntegerLinear come before its first weight; 0 for other nodes.
int linear_shared_inputs(const Node *node);

// Linears on one input become one job, as for query, key and value.
Status group_linears(Model *model);

// A Gather of the sequences of Attention's keys or values, as beam search makes, copies none.
Status reorder_caches_in_place(Model *model);

// Around masked self-attention, computes only the rows that something reads. See
// PlanOptions.real_tokens_only. Leaves dead nodes for prune_model.
Status skip_unread_rows(Model *model, bool real_tokens_only);
