// A node that computes what an earlier one did is replaced by it.
#include "passes/rules/rules.h"

static void append_number(Buffer *key, int64_t number) {
    buffer_append(key, &number, sizeof number);
}

static void append_bytes(Buffer *key, const void *data, size_t size) {
    append_number(key, (int64_t)size);
    buffer_append(key, data, size);
}

static void append_tensor(Buffer *key, const Tensor *tensor) {
    append_number(key, -(int64_t)tensor->type);
    append_bytes(key, tensor->dims, (size_t)tensor->rank * sizeof(Dim));
    buffer_append(key, tensor->data, tensor_count(tensor) * type_size(tensor->type));
}

static bool append_weight(Buffer *key, const Weight *weight) {
    int64_t element[2];
    if (weight_count(weight) != 1 || !type_size(weight->type)) return false;
    weight_read(weight, 0, 1, element);
    Tensor tensor = weight_peek(weight);
    tensor.data = element;
    append_tensor(key, &tensor);
    return true;
}

// False for the kinds that are not worth comparing.
static bool append_attribute(Buffer *key, const Attribute *a) {
    append_bytes(key, a->name, strlen(a->name));
    append_number(key, a->kind);
    switch (a->kind) {
    case ATTRIBUTE_FLOAT: append_bytes(key, &a->real, sizeof a->real); return true;
    case ATTRIBUTE_INT: append_number(key, a->integer); return true;
    case ATTRIBUTE_STRING: append_bytes(key, a->text.data, a->text.size); return true;
    case ATTRIBUTE_FLOATS: append_bytes(key, a->reals, a->count * sizeof(float)); return true;
    case ATTRIBUTE_INTS: append_bytes(key, a->integers, a->count * sizeof(int64_t)); return true;
    case ATTRIBUTE_TENSOR: return append_weight(key, a->tensor);
    default: return false;
    }
}

// Shapes are compared by their symbols, however they were computed. Anything else is compared by
// operator, attributes and inputs, of which small constants count by their contents.
static bool describe(Buffer *key, const Node *node) {
    buffer_clear(key);
    if (node->output_count == 1 && node->outputs[0] && !node_has_subgraph(node) &&
        fact_is_exact(&node->outputs[0]->fact)) {
        append_tensor(key, &node->outputs[0]->fact);
        return true;
    }
    if (node->domain[0] || !node_is_deterministic(node)) return false;
    append_bytes(key, node->op_type, strlen(node->op_type));
    int32_t counts[] = {node->opset, node->input_count, node->output_count};
    buffer_append(key, counts, sizeof counts);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (value_constant(input) && input->fact.data)
            append_tensor(key, &input->fact);
        else
            append_number(key, input ? input->id + 1 : 0);
    }
    for (int i = 0; i < node->attribute_count; i++)
        if (!append_attribute(key, &node->attributes[i])) return false;
    return true;
}

static bool can_stand_in(const Node *earlier, const Node *node) {
    if (!earlier || !earlier->graph) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !value_is_visible(earlier->outputs[i], node->graph)) return false;
    return true;
}

Status merge_equal(Sweep *sweep, Node *node) {
    if (!describe(&sweep->key, node)) return OK;
    TRY(sweep->key.status);
    Span key = buffer_span(&sweep->key);
    const Node *earlier = map_get(&sweep->computations, key);
    if (can_stand_in(earlier, node))
        return sweep_replace(sweep, node, nullptr,
                             (ValueList){earlier->outputs, (size_t)earlier->output_count});
    TRY_ALLOC(key.data = arena_copy(&sweep->arena, key.data, key.size));
    return map_put(&sweep->computations, key, node);
}
