// Two steps: the large operators become small ones in the builder's form, and then every node
// takes the form of the target opset. The spellings are those that ONNX Runtime fuses.
#include "passes/lower.h"

#include <limits.h>
#include <math.h>

#include "graph/construct.h"
#include "graph/onnx.h"
#include "passes/infer.h"
#include "passes/prune.h"
#include "passes/spelling.h"

typedef struct {
    Builder builder;
    int opset;
    Value *mask, *spelled_mask; // the last one seen in this graph, since the layers share theirs
} Lowering;

static Status cannot_spell(const Node *node, int opset) {
    return fail(ERR_UNSUPPORTED, "cannot write this form of %s at opset %d", node->op_type, opset);
}

static Status replace_node(Builder *builder, Node *node, Value *result) {
    TRY(builder->status);
    Value *old = node->outputs[0];
    if (!old->output_listings) {
        TRY(value_replace(old, result));
    } else {
        // The last new node takes over the output, which then needs no Identity.
        node_set_output(result->producer, 0, old);
        node->outputs[0] = NULL;
    }
    node_remove(node);
    return OK;
}

// ---- The large operators

static Status spell_gelu(Lowering *lowering, Node *node) {
    Builder *b = &lowering->builder;
    Value *x = node->inputs[0];
    if (span_is(node_string(node, "approximate", "none"), "none")) {
        Value *erf = apply(b, "Erf", apply_number(b, "Div", x, (float)M_SQRT2), NULL);
        Value *doubled = apply(b, "Mul", x, apply_number(b, "Add", erf, 1));
        return replace_node(b, node, apply_number(b, "Mul", doubled, 0.5F));
    }
    Value *half = apply_number(b, "Mul", x, 0.5F);
    Value *cubic = apply_number(b, "Mul", apply_number(b, "Pow", x, 3), 0.044715F);
    Value *inner = apply_number(b, "Mul", apply(b, "Add", x, cubic), (float)sqrt(M_2_PI));
    Value *gate = apply_number(b, "Add", apply(b, "Tanh", inner, NULL), 1);
    return replace_node(b, node, apply(b, "Mul", half, gate));
}

static Value *row_mean(Builder *builder, Value *x) {
    return apply(builder, "ReduceMean", x, emit_ints(builder, INTS(-1)));
}

static Status spell_layer_norm(Lowering *lowering, Node *node) {
    if (node_int(node, "axis", -1) != -1) return cannot_spell(node, lowering->opset);
    Builder *b = &lowering->builder;
    Value *x = node->inputs[0], *bias = node_input(node, 2);
    Value *centred = apply(b, "Sub", x, row_mean(b, x));
    Value *variance = row_mean(b, apply_number(b, "Pow", centred, 2));
    Value *padded = apply_number(b, "Add", variance, node_float(node, "epsilon", 1e-5F));
    Value *normal = apply(b, "Div", centred, apply(b, "Sqrt", padded, NULL));
    Value *scaled = apply(b, "Mul", normal, node->inputs[1]);
    return replace_node(b, node, bias ? apply(b, "Add", scaled, bias) : scaled);
}

// ONNX Runtime's Attention does not broadcast a mask over the queries.
static Value *repeat_for_queries(Builder *builder, Value *mask, Value *query) {
    Value *shape = apply(builder, "Shape", query, NULL);
    Value *length = apply(builder, "Gather", shape, emit_ints(builder, INTS(1)));
    Value *one = emit_ints(builder, INTS(1));
    Value *sizes =
        emit(builder, "Concat", VALUES(one, one, length, one), ATTRS(INT_ATTR("axis", 0)));
    return apply(builder, "Expand", mask, sizes);
}

// Layers that share a mask have queries of one length.
static Value *float_mask(Lowering *lowering, const Node *node, bool row_for_each_query) {
    Value *mask = node_input(node, 3);
    if (!mask) return NULL;
    if (mask == lowering->mask) return lowering->spelled_mask;
    Builder *builder = &lowering->builder;
    Value *spelled = mask->fact.type == TYPE_BOOL ? additive_mask(builder, mask) : mask;
    if (row_for_each_query && mask->fact.rank == 4 && mask->fact.dims[2] == 1)
        spelled = repeat_for_queries(builder, spelled, node->inputs[0]);
    lowering->mask = mask;
    return lowering->spelled_mask = spelled;
}

static Value *split_heads(Builder *builder, Value *x, int64_t heads, IntList order) {
    Value *shape = emit_ints(builder, INTS(0, 0, heads, x->fact.dims[2] / heads));
    return transpose(builder, apply(builder, "Reshape", x, shape), order);
}

static bool is_plain_attention(const Node *node) {
    int64_t heads = node_int(node, "q_num_heads", 0);
    if (heads < 1 || heads != node_int(node, "kv_num_heads", 0) || node->input_count > 4 ||
        node_int(node, "is_causal", 0) || node_float(node, "softcap", 0) != 0)
        return false;
    for (int i = 0; i < 3; i++)
        if (node->inputs[i]->fact.rank != 3 || node->inputs[i]->fact.dims[2] < heads) return false;
    return !node_input(node, 3) || node->inputs[3]->fact.type != TYPE_UNDEFINED;
}

static Status spell_attention(Lowering *lowering, Node *node) {
    if (!is_plain_attention(node)) return cannot_spell(node, lowering->opset);
    Builder *b = &lowering->builder;
    int64_t heads = node_int(node, "q_num_heads", 0);
    Dim head_size = node->inputs[0]->fact.dims[2] / heads, width = node->inputs[2]->fact.dims[2];
    Value *mask = float_mask(lowering, node, false);
    Value *query = split_heads(b, node->inputs[0], heads, INTS(0, 2, 1, 3));
    Value *key = split_heads(b, node->inputs[1], heads, INTS(0, 2, 3, 1));
    Value *value = split_heads(b, node->inputs[2], heads, INTS(0, 2, 1, 3));

    Value *scores = apply(b, "MatMul", query, key);
    const Attribute *scale = node_attribute(node, "scale", ATTRIBUTE_FLOAT);
    if (!scale)
        scores = apply_number(b, "Div", scores, sqrtf((float)head_size));
    else if (scale->real != 1)
        scores = apply_number(b, "Mul", scores, scale->real);
    if (mask) scores = apply(b, "Add", scores, mask);
    Value *shares = emit(b, "Softmax", VALUES(scores), ATTRS(INT_ATTR("axis", -1)));
    Value *merged = transpose(b, apply(b, "MatMul", shares, value), INTS(0, 2, 1, 3));
    return replace_node(b, node, apply(b, "Reshape", merged, emit_ints(b, INTS(0, 0, width))));
}

static Status widen_attention_mask(Lowering *lowering, Node *node) {
    Value *mask = float_mask(lowering, node, true);
    TRY(lowering->builder.status);
    return mask ? node_set_input(node, 3, mask) : OK;
}

// ---- Operators whose form changed

static Status axes_as_attribute(Lowering *lowering, Node *node) {
    const Weight *axes = value_constant(node_input(node, 1));
    if (!axes || axes->type != TYPE_INT64 || weight_count(axes) > MAX_RANK)
        return cannot_spell(node, lowering->opset);
    int64_t numbers[MAX_RANK];
    IntList list = {numbers, weight_count(axes)};
    weight_read(axes, 0, list.count, numbers);
    TRY(node_set_attribute(node, INTS_ATTR("axes", list)));
    TRY(node_set_input(node, 1, NULL));
    node->input_count = 1;
    return OK;
}

// The older Softmax works on all the axes from the given one.
static Status require_last_axis(Lowering *lowering, Node *node) {
    if (node_int(node, "axis", -1) != -1) return cannot_spell(node, lowering->opset);
    return node_set_attribute(node, INT_ATTR("axis", -1));
}

static Status require_no_attributes(Lowering *lowering, Node *node) {
    return node->attribute_count ? cannot_spell(node, lowering->opset) : OK;
}

// ---- The rules. The first for an operator whose `below` is above the target opset applies.

typedef struct {
    const char *op_type;
    int below;
    Status (*respell)(Lowering *lowering, Node *node);
} Rule;

static const Rule large_operators[] = {
    {"Gelu", 20, spell_gelu},
    {"LayerNormalization", 17, spell_layer_norm},
    {"Attention", 23, spell_attention},
    {"Attention", INT_MAX, widen_attention_mask},
};

static const Rule changed_forms[] = {
    {"Unsqueeze", 13, axes_as_attribute},   {"ReduceSum", 13, axes_as_attribute},
    {"ReduceMean", 18, axes_as_attribute},  {"ReduceMax", 18, axes_as_attribute},
    {"ReduceL2", 18, axes_as_attribute},    {"Softmax", 13, require_last_axis},
    {"Reshape", 14, require_no_attributes}, {"Shape", 15, require_no_attributes},
};

// Later opsets only gave these more types. An operator in none of the three lists is refused, so
// that a new one cannot reach a file before someone has read its history.
static const char *const unchanged[] = {
    "Add",     "Cast",   "Clip",  "Concat",   "ConstantOfShape",
    "CumSum",  "Div",    "Equal", "Erf",      "Expand",
    "Flatten", "Gather", "Gemm",  "Identity", "If",
    "Loop",    "MatMul", "Max",   "Min",      "Mul",
    "Not",     "Pow",    "Range", "Relu",     "Sigmoid",
    "Slice",   "Sqrt",   "Sub",   "Tanh",     "Transpose",
    "Where",
};

static const Rule *find_rule(const Rule *rules, size_t count, const Node *node, int opset) {
    for (size_t i = 0; i < count; i++)
        if (opset < rules[i].below && node_is(node, rules[i].op_type)) return &rules[i];
    return NULL;
}

static bool is_known(const Node *node) {
    for (size_t i = 0; i < COUNT_OF(unchanged); i++)
        if (node_is(node, unchanged[i])) return true;
    return find_rule(large_operators, COUNT_OF(large_operators), node, 0) ||
           find_rule(changed_forms, COUNT_OF(changed_forms), node, 0);
}

// A node that was read from a file has that file's form already.
static bool is_built(const Node *node) {
    return !*node->domain && !node->source.size && node->opset == BUILDER_OPSET;
}

static Status apply_rules(Graph *graph, const Rule *rules, size_t count, int opset) {
    Lowering lowering = {.opset = opset};
    for (Node *node = graph->first; node; node = node->next) {
        const Rule *rule = is_built(node) ? find_rule(rules, count, node, opset) : NULL;
        if (!rule) continue;
        if (node->output_count != 1) return cannot_spell(node, opset);
        lowering.builder = builder_before(node);
        lowering.builder.scope = node->name;
        TRY(rule->respell(&lowering, node));
    }
    return OK;
}

static Status lower_graph(Graph *graph, void *target) {
    int opset = *(const int *)target;
    TRY(apply_rules(graph, large_operators, COUNT_OF(large_operators), opset));
    TRY(apply_rules(graph, changed_forms, COUNT_OF(changed_forms), opset));
    for (Node *node = graph->first; node; node = node->next) {
        if (!is_built(node)) continue;
        if (!is_known(node)) return cannot_spell(node, opset);
        node->opset = opset;
    }
    return OK;
}

Status lower_model(Model *model, int opset) {
    if (opset < MIN_EXPORT_OPSET || opset > MAX_EXPORT_OPSET)
        return fail(ERR_ARGUMENT, "the opset must be from %d to %d, not %d", MIN_EXPORT_OPSET,
                    MAX_EXPORT_OPSET, opset);
    TRY(infer_shapes(model));
    TRY(graph_walk(model->graph, lower_graph, &opset));
    TRY(model_set_opset(model, "", opset));
    model->ir_version = onnx_ir_version(opset);
    return prune_model(model);
}

Status lower_added_nodes(Model *model) {
    int opset = model_opset(model, "");
    return graph_walk(model->graph, lower_graph, &opset);
}
