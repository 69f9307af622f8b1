// The sizes that only a run knows, and how they derive from each other.
//
// A failure sticks in `status`, after which every new symbol is DIM_UNKNOWN.
#pragma once

#include "graph/graph.h"

typedef enum { SYMBOL_OPAQUE, SYMBOL_SUM, SYMBOL_BROADCAST } SymbolKind;

typedef struct {
    SymbolKind kind;
    Dim left, right; // of a sum or a broadcast
    Value *origin;   // the first value with an axis of this size; may be nullptr
    int axis;
} Symbol;

// Zeroed is empty.
typedef struct {
    ARRAY(Symbol) all;
    Map by_recipe;
    Arena arena;
    Status status;
} Symbols;

void symbols_free(Symbols *symbols);

// nullptr for a number and for DIM_UNKNOWN. Valid until the next new symbol.
Symbol *symbol_of(const Symbols *symbols, Dim dim);

Dim symbol_fresh(Symbols *symbols);
// The same symbol for the same operation on the same operands, none of which is DIM_UNKNOWN.
Dim symbol_derived(Symbols *symbols, const char *operation, const Dim *operands, size_t count);

// Each takes sizes and symbols, and gives DIM_UNKNOWN for anything else.
Dim symbol_sum(Symbols *symbols, Dim a, Dim b);
Dim symbol_product(Symbols *symbols, Dim a, Dim b);
Dim symbol_broadcast(Symbols *symbols, Dim a, Dim b);

// Whether broadcasting `part` against `whole` provably leaves `whole`.
bool symbol_absorbs(const Symbols *symbols, Dim whole, Dim part);
