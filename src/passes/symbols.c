#include "passes/symbols.h"

enum { MAX_BROADCAST_DEPTH = 6 };

void symbols_free(Symbols *symbols) {
    mem_free(symbols->all.items);
    map_free(&symbols->by_recipe);
    arena_free(&symbols->arena);
}

Symbol *symbol_of(const Symbols *symbols, Dim dim) {
    if (dim < DIM_SYMBOL(0) || dim >= DIM_SYMBOL((Dim)symbols->all.count)) return nullptr;
    return &symbols->all.items[dim - DIM_SYMBOL(0)];
}

Dim symbol_fresh(Symbols *symbols) {
    if (symbols->status == OK) symbols->status = array_push(&symbols->all, (Symbol){});
    return symbols->status == OK ? DIM_SYMBOL((Dim)symbols->all.count - 1) : DIM_UNKNOWN;
}

// An entry of the table is the symbol, followed by its recipe: the operands and the operation.
static Status find_derived(Symbols *symbols, Span operation, const Dim *operands, size_t count,
                           Dim *symbol) {
    size_t operand_bytes = count * sizeof *operands;
    Dim *entry = arena_alloc(&symbols->arena, sizeof *entry + operand_bytes + operation.size, 1);
    TRY_ALLOC(entry);
    copy_bytes(entry + 1, operands, operand_bytes);
    copy_bytes(entry + 1 + count, operation.data, operation.size);
    Span recipe = {(const char *)(entry + 1), operand_bytes + operation.size};
    const Dim *known = map_get(&symbols->by_recipe, recipe);
    *symbol = *entry = known ? *known : symbol_fresh(symbols);
    if (known || symbols->status != OK) return symbols->status;
    return map_put(&symbols->by_recipe, recipe, entry);
}

Dim symbol_derived(Symbols *symbols, const char *operation, const Dim *operands, size_t count) {
    Dim symbol = DIM_UNKNOWN;
    if (symbols->status == OK)
        symbols->status = find_derived(symbols, span_of(operation), operands, count, &symbol);
    return symbol;
}

static Dim commutative(Symbols *symbols, const char *operation, SymbolKind kind, Dim a, Dim b) {
    if ((a < 0 && !symbol_of(symbols, a)) || (b < 0 && !symbol_of(symbols, b))) return DIM_UNKNOWN;
    Dim result = symbol_derived(symbols, operation, (Dim[]){MIN(a, b), MAX(a, b)}, 2);
    Symbol *symbol = symbol_of(symbols, result);
    if (symbol) *symbol = (Symbol){kind, a, b, symbol->origin, symbol->axis};
    return result;
}

Dim symbol_sum(Symbols *symbols, Dim a, Dim b) {
    Dim sum;
    if (a >= 0 && b >= 0) return ckd_add(&sum, a, b) ? DIM_UNKNOWN : sum;
    if (a == 0 || b == 0) return a + b;
    return commutative(symbols, "+", SYMBOL_SUM, a, b);
}

Dim symbol_product(Symbols *symbols, Dim a, Dim b) {
    Dim product;
    if (a >= 0 && b >= 0) return ckd_mul(&product, a, b) ? DIM_UNKNOWN : product;
    if (a == 1 || b == 1) return a == 1 ? b : a;
    return commutative(symbols, "*", SYMBOL_OPAQUE, a, b);
}

static bool was_broadcast_from(const Symbols *symbols, Dim whole, Dim part, int depth) {
    if (dims_provably_equal(whole, part)) return true;
    const Symbol *symbol = symbol_of(symbols, whole);
    return symbol && symbol->kind == SYMBOL_BROADCAST && depth < MAX_BROADCAST_DEPTH &&
           (was_broadcast_from(symbols, symbol->left, part, depth + 1) ||
            was_broadcast_from(symbols, symbol->right, part, depth + 1));
}

bool symbol_absorbs(const Symbols *symbols, Dim whole, Dim part) {
    bool is_fixed = whole >= 0 && whole != 1; // anything else than 1 or the same fails the run
    return part == 1 || (is_fixed && dim_is_symbolic(part)) ||
           was_broadcast_from(symbols, whole, part, 0);
}

Dim symbol_broadcast(Symbols *symbols, Dim a, Dim b) {
    if (symbol_absorbs(symbols, a, b)) return a;
    if (symbol_absorbs(symbols, b, a)) return b;
    return commutative(symbols, "broadcast", SYMBOL_BROADCAST, a, b);
}
