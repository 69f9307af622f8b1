// Attention takes over the Concats that extend a cache, and the Expand of its mask.
#include "passes/rules/rules.h"

bool is_plain_attention(const Node *node) {
    if (!node_is(node, "Attention") || node->input_count > ATTENTION_INPUTS ||
        node->output_count > 3)
        return false;
    return fact_is_float(node_output(node, 0), 3) || fact_is_float(node_output(node, 0), 4);
}

static Status stop_at_value(Value *value, void *wanted) {
    return value == wanted ? ERR_CANCELLED : OK;
}

// Other readers must come later, since the Attention will be what computes the value.
static bool is_first_reader(const Node *attention, Value *value) {
    int readings = 0;
    for (int i = 0; i < attention->input_count; i++) readings += attention->inputs[i] == value;
    for (const Node *node = value->producer->next; node != attention; node = node->next)
        if (node_visit_reads(node, stop_at_value, value) != OK) return false;
    return readings == 1;
}

static bool extends_cache(Value *value, const Node *attention) {
    const Node *concat = value->producer;
    if (!node_is(concat, "Concat") || concat->graph != attention->graph ||
        concat->input_count != 2 || !fact_is_float(value, 4) || !is_first_reader(attention, value))
        return false;
    int64_t axis = node_int(concat, "axis", 0);
    return axis == 2 || axis == -2;
}

Status absorb_cache(Sweep *sweep, Node *node) {
    // A past would move the diagonal of a causal mask.
    if (!is_plain_attention(node) || node->input_count > ATTENTION_PAST_KEY ||
        node->output_count > 1 || node_int(node, "is_causal", 0) ||
        !extends_cache(node->inputs[1], node) || !extends_cache(node->inputs[2], node))
        return OK;
    Value *const *keys = node->inputs[1]->producer->inputs;
    Value *const *values = node->inputs[2]->producer->inputs;
    if (!dims_provably_equal(fact_dim(keys[1], 2), fact_dim(values[1], 2))) return OK;

    Builder b = builder_before(node);
    Value *mask = node_input(node, ATTENTION_MASK);
    Node *cached = emit_like(
        &b, node, VALUES(node->inputs[0], keys[1], values[1], mask, keys[0], values[0]), 3);
    TRY(b.status);
    Value *presents[] = {node->inputs[1], node->inputs[2]};
    TRY(sweep_replace(sweep, node, &b, VALUES(cached->outputs[0])));
    for (int i = 0; i < 2; i++) TRY(value_replace(presents[i], cached->outputs[1 + i]));
    return OK;
}

Value *without_expand(const Sweep *sweep, Value *mask, const Dim scores[4]) {
    int rank = mask->fact.rank;
    if (!node_is(mask->producer, "Expand") || rank == RANK_UNKNOWN || rank > 4) return mask;
    Value *source = mask->producer->inputs[0];
    const Tensor *target = &mask->producer->inputs[1]->fact;
    if (!fact_is_exact(target)) return mask;
    for (int i = 1, count = (int)tensor_count(target); i <= count; i++) {
        Dim size = ((const Dim *)target->data)[count - i];
        Dim own = i <= source->fact.rank ? fact_dim(source, -i) : 1;
        if (!symbol_absorbs(&sweep->symbols, own, size) &&
            !symbol_absorbs(&sweep->symbols, scores[4 - i], size))
            return mask;
    }
    return source;
}

Status narrow_attention_mask(Sweep *sweep, Node *node) {
    Value *mask = node_input(node, ATTENTION_MASK);
    if (!mask || !is_plain_attention(node)) return OK;
    // Later opsets pad a mask that has too few keys, so that axis keeps its size.
    const Value *query = node->inputs[0];
    Dim heads = query->fact.rank == 4 ? fact_dim(query, 1) : node_int(node, "q_num_heads", 1);
    const Dim scores[] = {fact_dim(query, 0), heads, fact_dim(query, -2), 1};
    Value *inputs[ATTENTION_INPUTS];
    for (int i = 0; i < ATTENTION_INPUTS; i++) inputs[i] = node_input(node, i);
    inputs[ATTENTION_MASK] = without_expand(sweep, mask, scores);
    if (inputs[ATTENTION_MASK] == mask) return OK;

    Builder b = builder_before(node);
    Node *narrow =
        emit_like(&b, node, (ValueList){inputs, (size_t)node->input_count}, node->output_count);
    TRY(b.status);
    return sweep_replace(sweep, node, &b, (ValueList){narrow->outputs, (size_t)node->output_count});
}
