// Rewrites for this machine. They need the facts that simplify_model leaves, and their results,
// which hold operators of MACHINE_DOMAIN, are never saved.
#pragma once

#include "graph/graph.h"

// A product with a constant matrix, and the bias, activation and residual after it, become one
// Linear. Facts stay valid.
Status fuse_linears(Model *model);

// Linears on one input become one job, as for query, key and value.
Status group_linears(Model *model);

// A Gather of the sequences of Attention's keys or values, as beam search makes, copies none.
Status reorder_caches_in_place(Model *model);

// Around masked self-attention, computes only the rows that something reads. See
// PlanOptions.real_tokens_only. Leaves dead nodes for prune_model.
Status skip_unread_rows(Model *model, bool real_tokens_only);
