// Every rule of list.inc, and what they share.
#pragma once

#include "passes/match.h"
#include "passes/spelling.h"
#include "passes/sweep.h"

#define RULE(op_type, function) Status function(Sweep *sweep, Node *node);
#include "passes/rules/list.inc"
#undef RULE

enum { ATTENTION_MASK = 3, ATTENTION_PAST_KEY, ATTENTION_PAST_VALUE, ATTENTION_INPUTS };

// Whether a Reshape gives, or asks for, the first `count` sizes of `model`. Its own fact may not
// tell, since a size that is 0 in some run would there copy the input's.
bool restores_leading_dims(const Node *reshape, const Value *model, int count);

// Whether it is a float32 Attention with no input or output beyond the cache's.
bool is_plain_attention(const Node *node);

// The source of an Expand, if broadcasting against `scores` does the same; otherwise `mask`.
Value *without_expand(const Sweep *sweep, Value *mask, const Dim scores[4]);
