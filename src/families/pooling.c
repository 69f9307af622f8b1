// The sentence-transformers modules as nodes.
#include "families/sentence.h"

typedef struct {
    Features hidden; // [batch, sequence, width]
    Value *mask;     // float [batch, sequence, 1]
} Tokens;

static Value *reduce(Builder *builder, const char *op_type, Value *x, int axis, bool keep_axis) {
    return emit(builder, op_type, VALUES(x, emit_ints(builder, INTS(axis))),
                ATTRS(INT_ATTR("keepdims", keep_axis)));
}

static Value *weighted_sum(Builder *builder, Tokens tokens, Value *weights) {
    return reduce(builder, "ReduceSum", apply(builder, "Mul", tokens.hidden.value, weights), 1,
                  false);
}

static Value *total_weight(Builder *builder, Value *weights) {
    return apply_number(builder, "Max", reduce(builder, "ReduceSum", weights, 1, false), 1e-9F);
}

static Value *running_count(Builder *builder, Value *x, bool from_end) {
    return emit(builder, "CumSum", VALUES(x, emit_int(builder, 1)),
                ATTRS(INT_ATTR("reverse", from_end)));
}

// Padding may lie on either side, so the token is the real one at which the count is 1.
static Value *end_token(Builder *builder, Tokens tokens, bool last) {
    Value *counts = running_count(builder, tokens.mask, last);
    Value *is_one = cast_to(builder, apply_number(builder, "Equal", counts, 1), TYPE_FLOAT32);
    Value *real = apply(builder, "Mul", tokens.hidden.value, tokens.mask);
    return reduce(builder, "ReduceSum", apply(builder, "Mul", real, is_one), 1, false);
}

// 1, 2, 3, ... from the first real token, and 0 for padding.
static Value *position_weights(Builder *builder, Value *mask) {
    Value *started = apply_number(builder, "Min", running_count(builder, mask, false), 1);
    return apply(builder, "Mul", running_count(builder, started, false), mask);
}

static Value *pool(Builder *builder, Tokens tokens, PoolingMode mode) {
    if (mode == POOL_FIRST || mode == POOL_LAST)
        return end_token(builder, tokens, mode == POOL_LAST);
    if (mode == POOL_MAX) {
        Value *real = cast_to(builder, tokens.mask, TYPE_BOOL), *low = emit_float(builder, -1e9F);
        Value *kept = emit(builder, "Where", VALUES(real, tokens.hidden.value, low), NO_ATTRS);
        return reduce(builder, "ReduceMax", kept, 1, false);
    }
    Value *weights =
        mode == POOL_WEIGHTED_MEAN ? position_weights(builder, tokens.mask) : tokens.mask;
    Value *sum = weighted_sum(builder, tokens, weights);
    Value *total = total_weight(builder, weights);
    if (mode == POOL_MEAN_SQRT) total = apply(builder, "Sqrt", total, nullptr);
    return apply(builder, "Div", sum, total);
}

static Features emit_pooling(Builder *builder, Tokens tokens, const SentenceModule *module) {
    Value *parts[POOL_COUNT] = {};
    size_t count = module->mode_count;
    for (size_t i = 0; i < count; i++) parts[i] = pool(builder, tokens, module->modes[i]);
    Value *joined =
        count == 1 ? parts[0]
                   : emit(builder, "Concat", (ValueList){parts, count}, ATTRS(INT_ATTR("axis", 1)));
    Dim width = tokens.hidden.width;
    return (Features){joined, width == ANY_SIZE ? width : width * (Dim)count};
}

static Features emit_dense(Assembly *assembly, Features x, const cJSON *config) {
    Builder *builder = &assembly->builder;
    const char *function = "tanh";
    bool has_bias = true, has_residual = false;
    Activation activation = ACTIVATION_NONE;
    builder_fail(builder, json_string(config, "activation_function", &function));
    builder_fail(builder, activation_from_name(function, &activation));
    builder_fail(builder, json_bool(config, "bias", &has_bias));
    builder_fail(builder, json_bool(config, "use_residual", &has_residual));

    Features y = (has_bias ? linear : project)(assembly, x, "linear", ANY_SIZE);
    y = activate(builder, y, activation);
    if (!has_residual) return y;
    if (x.width != y.width) x = project(assembly, x, "residual", y.width);
    return add_features(builder, y, x.value);
}

static Features emit_normalize(Builder *builder, Features x) {
    Value *length =
        apply_number(builder, "Max", reduce(builder, "ReduceL2", x.value, 1, true), 1e-12F);
    return (Features){apply(builder, "Div", x.value, length), x.width};
}

static Features emit_module(Assembly *assembly, Tokens tokens, Features x,
                            const SentenceModule *module) {
    assembly->checkpoint = module->weights;
    assembly->builder.scope = module_kind_name(module->kind);
    switch (module->kind) {
    case MODULE_POOLING: return emit_pooling(&assembly->builder, tokens, module);
    case MODULE_DENSE: return emit_dense(assembly, x, module->config);
    case MODULE_LAYER_NORM: return layer_norm(assembly, x, "norm", 1e-5F);
    case MODULE_NORMALIZE: return emit_normalize(&assembly->builder, x);
    }
    return x;
}

static Tokens find_tokens(Builder *builder, const Description *about) {
    const Graph *graph = builder->graph;
    GraphOutput output =
        graph->outputs.items[graph_find_output(graph, about->tensors[ROLE_LAST_HIDDEN_STATE])];
    const Declaration *declared = output.declared;
    Features hidden = {output.value,
                       declared && declared->rank == 3 ? declared->dims[2] : ANY_SIZE};
    if (hidden.width < 1 || hidden.width > INT32_MAX) hidden.width = ANY_SIZE;
    if (!declared || declared->type != TYPE_FLOAT32)
        hidden.value = cast_to(builder, hidden.value, TYPE_FLOAT32);

    Role role = about->tensors[ROLE_ATTENTION_MASK] ? ROLE_ATTENTION_MASK : ROLE_INPUT_IDS;
    Value *mask = graph->inputs.items[graph_find_input(graph, about->tensors[role])];
    if (role == ROLE_INPUT_IDS) mask = fill_like(builder, mask, 1);
    return (Tokens){hidden, insert_axes(builder, cast_to(builder, mask, TYPE_FLOAT32), INTS(2))};
}

Status append_pooling(Model *model, const SentenceModel *sentence, Description *about) {
    static const SentenceModule mean = {MODULE_POOLING, .modes = {POOL_MEAN}, .mode_count = 1};
    if (!about->tensors[ROLE_LAST_HIDDEN_STATE] || !about->tensors[ROLE_INPUT_IDS])
        return fail(ERR_UNSUPPORTED, "it has no hidden states of tokens to make an embedding from");
    Assembly assembly = {.builder = {.graph = model->graph, .scope = "Pooling"}};
    Tokens tokens = find_tokens(&assembly.builder, about);
    const SentenceModule *modules = sentence->module_count ? sentence->modules : &mean;
    Features x = {};
    for (size_t i = 0; i < MAX(sentence->module_count, 1); i++)
        x = emit_module(&assembly, tokens, x, &modules[i]);
    declare_output(&assembly.builder, ROLE_SENTENCE_EMBEDDING, x.value,
                   AXES(BATCH_AXIS, FIXED_AXIS(x.width)));
    about->tensors[ROLE_SENTENCE_EMBEDDING] = role_name(ROLE_SENTENCE_EMBEDDING);
    return assembly_finish(&assembly);
}
