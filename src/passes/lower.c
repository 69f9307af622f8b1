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
    // The last ones seen in this graph: the layers share one for self- and one for cross-attention.
    struct {
        Value *mask, *spelled;
    } masks[2];
} Lowering;

static Status cannot_spell(const Node *node, int opset) {
    return fail(ERR_UNSUPPORTED, "cannot write this form of %s at opset %d", node->op_type, opset);
}

static Status replace_output(Node *node, int index, Value *result) {
    Value *old = node->outputs[index];
    if (!old->output_listings) return value_replace(old, result);
    // The new node takes over a graph's output, which then needs no Identity.
    Node *producer = result->producer;
    TRY(value_replace(result, old));
    node_set_output(producer, 0, old);
    node->outputs[index] = nullptr;
    return OK;
}

static Status replace_node(Builder *builder, Node *node, Value *result) {
    TRY(builder->status);
    TRY(replace_output(node, 0, result));
    node_remove(node);
    return OK;
}

// ---- The large operators

static Status spell_gelu(Lowering *lowering, Node *node) {
    Builder *b = &lowering->builder;
    Value *x = node->inputs[0];
    if (span_is(node_string(node, "approximate", "none"), "none")) {
        Value *erf = apply(b, "Erf", apply_number(b, "Div", x, (float)M_SQRT2), nullptr);
        Value *doubled = apply(b, "Mul", x, apply_number(b, "Add", erf, 1));
        return replace_node(b, node, apply_number(b, "Mul", doubled, 0.5F));
    }
    Value *half = apply_number(b, "Mul", x, 0.5F);
    Value *cubic = apply_number(b, "Mul", apply_number(b, "Pow", x, 3), 0.044715F);
    Value *inner = apply_number(b, "Mul", apply(b, "Add", x, cubic), (float)sqrt(M_2_PI));
    Value *gate = apply_number(b, "Add", apply(b, "Tanh", inner, nullptr), 1);
    return replace_node(b, node, apply(b, "Mul", half, gate));
}

static Value *row_mean(Builder *builder, Value *x) {
    return apply(builder, "ReduceMean", x, emit_ints(builder, INTS(-1)));
}

static Status spell_normalization(Lowering *lowering, Node *node) {
    if (node_int(node, "axis", -1) != -1) return cannot_spell(node, lowering->opset);
    Builder *b = &lowering->builder;
    Value *x = node->inputs[0], *bias = node_input(node, 2);
    Value *centred = node_is(node, "RMSNormalization") ? x : apply(b, "Sub", x, row_mean(b, x));
    Value *variance = row_mean(b, apply_number(b, "Pow", centred, 2));
    Value *padded = apply_number(b, "Add", variance, node_float(node, "epsilon", 1e-5F));
    Value *normal = apply(b, "Div", centred, apply(b, "Sqrt", padded, nullptr));
    Value *scaled = apply(b, "Mul", normal, node->inputs[1]);
    return replace_node(b, node, bias ? apply(b, "Add", scaled, bias) : scaled);
}

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE };

// ONNX Runtime's Attention does not broadcast a mask over the queries.
static Value *repeat_for_queries(Builder *builder, Value *mask, Value *query) {
    Value *shape = apply(builder, "Shape", query, nullptr);
    Value *length = apply(builder, "Gather", shape, emit_ints(builder, INTS(query->fact.rank - 2)));
    Value *one = emit_ints(builder, INTS(1));
    return apply(builder, "Expand", mask, join(builder, VALUES(one, one, length, one), 0));
}

// Layers that share a mask have queries of one length.
static Value *float_mask(Lowering *lowering, const Node *node, bool row_for_each_query) {
    Value *mask = node_input(node, MASK);
    if (!mask) return nullptr;
    for (size_t i = 0; i < COUNT_OF(lowering->masks); i++)
        if (mask == lowering->masks[i].mask) return lowering->masks[i].spelled;
    Builder *builder = &lowering->builder;
    Value *spelled = mask->fact.type == TYPE_BOOL ? additive_mask(builder, mask) : mask;
    if (row_for_each_query && mask->fact.rank == 4 && mask->fact.dims[2] == 1)
        spelled = repeat_for_queries(builder, spelled, node->inputs[QUERY]);
    lowering->masks[1] = lowering->masks[0];
    lowering->masks[0].mask = mask;
    return lowering->masks[0].spelled = spelled;
}

static Value *split_heads(Builder *builder, Value *x, int64_t heads, IntList order) {
    Value *shape = emit_ints(builder, INTS(0, 0, heads, x->fact.dims[2] / heads));
    return transpose(builder, apply(builder, "Reshape", x, shape), order);
}

// The two forms that families build: 3-D, perhaps with a cache, and 4-D without.
static bool is_plain_attention(const Node *node) {
    const Tensor *query = &node->inputs[QUERY]->fact;
    int64_t heads = node_int(node, "q_num_heads", 0);
    if (heads != node_int(node, "kv_num_heads", 0) || node_int(node, "is_causal", 0) ||
        node_float(node, "softcap", 0) != 0 || node->input_count > PAST_VALUE + 1 ||
        node->output_count != (node_input(node, PAST_KEY) ? 3 : 1) ||
        (node_input(node, MASK) && node->inputs[MASK]->fact.type == TYPE_UNDEFINED))
        return false;
    if (query->rank == 4) return node->output_count == 1 && query->dims[3] > 0;
    for (int i = QUERY; i <= VALUE; i++)
        if (node->inputs[i]->fact.rank != 3 || node->inputs[i]->fact.dims[2] < heads) return false;
    return heads > 0;
}

// An input by head, after its past if it has one.
static Value *all_heads(Builder *b, Node *node, int input) {
    Value *x = node->inputs[input],
          *past = input == QUERY ? nullptr : node_input(node, input - KEY + PAST_KEY);
    if (node->inputs[QUERY]->fact.rank == 4) return x;
    x = split_heads(b, x, node_int(node, "kv_num_heads", 0), INTS(0, 2, 1, 3));
    return past ? join(b, VALUES(past, x), 2) : x;
}

static Status spell_attention(Lowering *lowering, Node *node) {
    if (!is_plain_attention(node)) return cannot_spell(node, lowering->opset);
    Builder *b = &lowering->builder;
    const Tensor *fact = &node->inputs[QUERY]->fact;
    bool flat = fact->rank == 3;
    int64_t heads = node_int(node, "q_num_heads", 0);
    Value *mask = float_mask(lowering, node, false), *query = all_heads(b, node, QUERY);
    Value *key = nullptr, *turned_key;
    if (flat && node->output_count == 1) {
        turned_key = split_heads(b, node->inputs[KEY], heads, INTS(0, 2, 3, 1));
    } else {
        key = all_heads(b, node, KEY);
        turned_key = transpose(b, key, INTS(0, 1, 3, 2));
    }
    Value *value = all_heads(b, node, VALUE), *scores = apply(b, "MatMul", query, turned_key);
    const Attribute *scale = node_attribute(node, "scale", ATTRIBUTE_FLOAT);
    Dim head_size = flat ? fact->dims[2] / heads : fact->dims[3];
    if (!scale)
        scores = apply_number(b, "Div", scores, sqrtf((float)head_size));
    else if (scale->real != 1)
        scores = apply_number(b, "Mul", scores, scale->real);
    if (mask) scores = apply(b, "Add", scores, mask);
    Value *shares = emit(b, "Softmax", VALUES(scores), ATTRS(INT_ATTR("axis", -1)));
    Value *result = apply(b, "MatMul", shares, value);
    if (flat) {
        Value *shape = emit_ints(b, INTS(0, 0, node->inputs[VALUE]->fact.dims[2]));
        result = apply(b, "Reshape", transpose(b, result, INTS(0, 2, 1, 3)), shape);
    }
    TRY(b->status);
    if (key && node->output_count > 1) {
        TRY(replace_output(node, KEY, key));
        TRY(replace_output(node, VALUE, value));
    }
    return replace_node(b, node, result);
}

static Status widen_attention_mask(Lowering *lowering, Node *node) {
    Value *mask = float_mask(lowering, node, true);
    TRY(lowering->builder.status);
    return mask ? node_set_input(node, MASK, mask) : OK;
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
    TRY(node_set_input(node, 1, nullptr));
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
    {"LayerNormalization", 17, spell_normalization},
    {"RMSNormalization", 23, spell_normalization},
    {"Attention", 23, spell_attention},
    {"Attention", INT_MAX, widen_attention_mask},
};

static const Rule changed_forms[] = {
    {"Unsqueeze", 13, axes_as_attribute},  {"ReduceSum", 13, axes_as_attribute},
    {"ReduceMean", 18, axes_as_attribute}, {"ReduceMax", 18, axes_as_attribute},
    {"ReduceL2", 18, axes_as_attribute},   {"Softmax", 13, require_last_axis},
    {"LogSoftmax", 13, require_last_axis}, {"Reshape", 14, require_no_attributes},
    {"Shape", 15, require_no_attributes},
};

// Later opsets only gave these more types. An operator in none of the three lists is refused, so
// that a new one cannot reach a file before someone has read its history.
static const char *const unchanged[] = {
    "Add",       "And",
    "ArgMax",    "Cast",
    "Clip",      "Compress",
    "Concat",    "ConstantOfShape",
    "CumSum",    "Div",
    "Equal",     "Erf",
    "Expand",    "Flatten",
    "Gather",    "GatherElements",
    "GatherND",  "Gemm",
    "Greater",   "Identity",
    "If",        "Less",
    "Loop",      "MatMul",
    "Max",       "Min",
    "Mod",       "Mul",
    "Not",       "Or",
    "Pow",       "Range",
    "Relu",      "ScatterElements",
    "Sigmoid",   "Slice",
    "Sqrt",      "Sub",
    "Tanh",      "TopK",
    "Transpose", "Where",
};

static const Rule *find_rule(const Rule *rules, size_t count, const Node *node, int opset) {
    for (size_t i = 0; i < count; i++)
        if (opset < rules[i].below && node_is(node, rules[i].op_type)) return &rules[i];
    return nullptr;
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
        const Rule *rule = is_built(node) ? find_rule(rules, count, node, opset) : nullptr;
        if (!rule) continue;
        if (node->output_count != 1 && !node_is(node, "Attention"))
            return cannot_spell(node, opset);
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
