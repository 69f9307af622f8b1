// A Shape reads each size from the first value that had it. That frees the layers' results from
// their readers, and lets what each layer derives from them be merged.
#include "passes/rules/rules.h"

static const Symbol *readable(const Sweep *sweep, const Node *node, Dim dim) {
    const Symbol *symbol = symbol_of(&sweep->symbols, dim);
    return symbol && value_is_visible(symbol->origin, node->graph) ? symbol : nullptr;
}

static bool is_term(const Sweep *sweep, const Node *node, Dim dim) {
    const Symbol *symbol = readable(sweep, node, dim);
    return dim >= 0 || (symbol && symbol->kind != SYMBOL_SUM);
}

// The length of a cache is taken from its parts, so that Attention can take over the Concat.
static const Symbol *readable_sum(const Sweep *sweep, const Node *node, Dim dim) {
    const Symbol *sum = symbol_of(&sweep->symbols, dim);
    if (!sum || sum->kind != SYMBOL_SUM) return nullptr;
    return is_term(sweep, node, sum->left) && is_term(sweep, node, sum->right) ? sum : nullptr;
}

static Value *emit_size(Builder *b, const Sweep *sweep, Dim dim) {
    if (dim >= 0) return emit_ints(b, INTS(dim));
    const Symbol *symbol = readable_sum(sweep, b->before, dim);
    if (symbol) {
        Value *left = emit_size(b, sweep, symbol->left);
        return apply(b, "Add", left, emit_size(b, sweep, symbol->right));
    }
    symbol = symbol_of(&sweep->symbols, dim);
    return emit(b, "Shape", VALUES(symbol->origin),
                ATTRS(INT_ATTR("start", symbol->axis), INT_ATTR("end", symbol->axis + 1)));
}

Status read_shape_at_origin(Sweep *sweep, Node *node) {
    if (!node_output(node, 0) || !fact_is_exact(&node->outputs[0]->fact)) return OK;
    const Dim *dims = node->outputs[0]->fact.data;
    size_t count = tensor_count(&node->outputs[0]->fact);
    bool moves = false;
    for (size_t i = 0; i < count; i++) {
        if (dims[i] >= 0) continue;
        const Symbol *symbol = readable(sweep, node, dims[i]);
        if (readable_sum(sweep, node, dims[i]))
            moves = true;
        else if (symbol)
            moves |= symbol->origin != node->inputs[0];
        else
            return OK;
    }
    if (!moves) return OK;

    Builder b = builder_before(node);
    Value *sizes[MAX_RANK];
    for (size_t i = 0; i < count; i++) sizes[i] = emit_size(&b, sweep, dims[i]);
    Value *shape = emit(&b, "Concat", (ValueList){sizes, count}, ATTRS(INT_ATTR("axis", 0)));
    return sweep_replace(sweep, node, &b, VALUES(shape));
}
