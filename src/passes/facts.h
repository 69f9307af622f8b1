// The facts of one node at a time, and what rewrites ask of them.
#pragma once

#include "passes/infer.h"
#include "passes/symbols.h"

static const Tensor UNKNOWN_FACT = {.rank = RANK_UNKNOWN};

// Sets the facts of the outputs of a node that has no subgraph, from those of its inputs.
Status infer_node(Symbols *symbols, Node *node);
// Why its shape rule refuses the facts of its inputs, if they are known and it does.
Status node_check_operands(Arena *arena, const Node *node);
// Sets the fact of an initializer.
Status infer_constant(Value *value);

// Gives each unknown dimension of one of a node's results a symbol.
void name_unknown_dims(Symbols *symbols, const Node *node, unsigned operator_flags, Tensor *result);
// Gives small results their elements, where those of the inputs tell them.
Status track_elements(Symbols *symbols, const Node *node, unsigned operator_flags,
                      const Tensor *const *inputs, Tensor *results);

// Whether its elements are tracked, and one is a symbol or DIM_UNKNOWN.
bool fact_holds_symbols(const Tensor *fact);
// Whether it is int64, with every element a number or a numbered symbol.
bool fact_is_exact(const Tensor *fact);
// Whether the same inputs always give the same results.
bool node_is_deterministic(const Node *node);
bool node_has_subgraph(const Node *node);

// Counts from the end for a negative axis.
static inline Dim fact_dim(const Value *value, int axis) {
    return value->fact.dims[axis < 0 ? axis + value->fact.rank : axis];
}

// False for nullptr.
static inline bool fact_is_float(const Value *value, int rank) {
    return value && value->fact.type == TYPE_FLOAT32 && value->fact.rank == rank;
}

static inline bool same_leading_dims(const Value *a, const Value *b, int count) {
    for (int i = 0; i < count; i++)
        if (!dims_provably_equal(a->fact.dims[i], b->fact.dims[i])) return false;
    return true;
}
