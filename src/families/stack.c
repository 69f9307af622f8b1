#include "families/stack.h"

#include <math.h>

enum { MAX_STACK_LAYERS = 1024 };

// One pass through a stack.
typedef struct {
    Assembly *assembly;
    const Stack *stack;
    Value *mask, *source_mask;
    size_t index;      // of the layer
    const char *layer; // its module
} Pass;

Status stack_check(Stack *stack) {
    if (stack->layers > MAX_STACK_LAYERS)
        return fail(ERR_UNSUPPORTED, "%zu layers are past the limit of %d", stack->layers,
                    MAX_STACK_LAYERS);
    if (!(stack->epsilon >= 0 && stack->epsilon <= FLT_MAX))
        return fail(ERR_INVALID, "\"layer_norm_epsilon\" must be a small positive number");
    if (stack->head_size) return OK;
    if (stack->width % stack->heads)
        return fail(ERR_INVALID, "a width of %zu does not divide into %zu heads", stack->width,
                    stack->heads);
    stack->head_size = stack->width / stack->heads;
    return OK;
}

size_t stack_position_limit(Assembly *assembly, const Stack *stack) {
    const Weight *table =
        stack->position_table ? find_weight(assembly, stack->position_table, "weight") : nullptr;
    return table && table->rank ? (size_t)MAX(table->dims[0] - stack->first_position, 0) : 0;
}

KeysAndValues *stack_new_cache(Builder *builder, const Stack *stack) {
    KeysAndValues *cache = arena_new(&builder->graph->model->arena, KeysAndValues, stack->layers);
    if (!cache) builder_fail(builder, ERR_MEMORY);
    return cache;
}

// ---- Inside a layer

static Features normalize(Assembly *assembly, const Stack *stack, Features x, const char *module) {
    if (!module) return x;
    return (stack->rms_norm ? rms_norm : layer_norm)(assembly, x, module, stack->epsilon);
}

static Features before_sublayer(const Pass *pass, Features x, const char *norm) {
    if (!pass->stack->norm_first) return x;
    return normalize(pass->assembly, pass->stack, x, submodule(pass->assembly, pass->layer, norm));
}

static Features after_sublayer(const Pass *pass, Features y, Features x, const char *norm) {
    y = add_features(&pass->assembly->builder, y, x.value);
    if (pass->stack->norm_first) return y;
    return normalize(pass->assembly, pass->stack, y, submodule(pass->assembly, pass->layer, norm));
}

static Features projection(const Pass *pass, Features x, const char *name, size_t width) {
    const char *module = submodule(pass->assembly, pass->layer, name);
    ProjectionKind kind = pass->stack->projections;
    if (kind == PROJECTION_CONV1D) return conv1d(pass->assembly, x, module, (Dim)width, 0, 1);
    return (kind == PROJECTION_LINEAR ? linear : project)(pass->assembly, x, module, (Dim)width);
}

enum { QUERY, KEY, VALUE };

static Value *project_heads(const Pass *pass, Features x, const AttentionNames *names, int which) {
    size_t width = pass->stack->heads * pass->stack->head_size;
    const char *own[] = {names->query, names->key, names->value};
    if (names->key) return projection(pass, x, own[which], width).value;
    const char *module = submodule(pass->assembly, pass->layer, names->query);
    return conv1d(pass->assembly, x, module, (Dim)width, which, COUNT_OF(own)).value;
}

static void set_scale(const Pass *pass, Node *attention) {
    const Stack *stack = pass->stack;
    if (!attention || !(stack->unscaled_scores || stack->scores_over_depth)) return;
    double scale = stack->unscaled_scores ? 1 : 1 / sqrt((double)stack->head_size);
    if (stack->scores_over_depth) scale /= (double)pass->index + 1;
    builder_fail(&pass->assembly->builder,
                 node_set_attribute(attention, FLOAT_ATTR("scale", (float)scale)));
}

static Features project_output(const Pass *pass, Value *heads, const AttentionNames *names) {
    const Stack *stack = pass->stack;
    Features joined = {heads, (Dim)(stack->heads * stack->head_size)};
    return projection(pass, joined, names->output, stack->width);
}

static Features attend_to_self(const Pass *pass, Features x, KeysAndValues *cache) {
    Builder *builder = &pass->assembly->builder;
    const AttentionNames *names = &pass->stack->self;
    Features normal = before_sublayer(pass, x, names->norm);
    Value *inputs[] = {nullptr,
                       nullptr,
                       nullptr,
                       pass->mask,
                       cache ? cache->key : nullptr,
                       cache ? cache->value : nullptr};
    for (int which = QUERY; which <= VALUE; which++)
        inputs[which] = project_heads(pass, normal, names, which);
    builder->scope = pass->layer;
    int64_t heads = (int64_t)pass->stack->heads;
    Node *node =
        emit_node(builder, "", "Attention", (ValueList){inputs, inputs[4] ? 6 : 4}, cache ? 3 : 1,
                  ATTRS(INT_ATTR("q_num_heads", heads), INT_ATTR("kv_num_heads", heads)));
    set_scale(pass, node);
    if (node && cache) *cache = (KeysAndValues){node->outputs[1], node->outputs[2]};
    Features y = project_output(pass, node ? node->outputs[0] : nullptr, names);
    return after_sublayer(pass, y, x, names->norm);
}

static Value *split_heads(Builder *builder, Value *x, Value *shape) {
    return transpose(builder, apply(builder, "Reshape", x, shape), INTS(0, 2, 1, 3));
}

// The rows that share a source become its queries, so that no runtime has to repeat its keys.
typedef struct {
    Value *queries, *rows; // the shapes to split heads into, and to come back to
} SourceShapes;

static SourceShapes source_shapes(Builder *builder, const Stack *stack, DecoderInputs inputs) {
    Dim heads = (Dim)stack->heads, size = (Dim)stack->head_size;
    Value *sources = leading_sizes(builder, inputs.source_mask, 1);
    Value *queries = join(builder, VALUES(sources, emit_ints(builder, INTS(-1, heads, size))), 0);
    Value *rows = leading_sizes(builder, inputs.ids, 2);
    return (SourceShapes){queries,
                          join(builder, VALUES(rows, emit_ints(builder, INTS(heads * size))), 0)};
}

static Features attend_to_source(const Pass *pass, Features x, KeysAndValues source,
                                 SourceShapes shapes) {
    Builder *builder = &pass->assembly->builder;
    const AttentionNames *names = &pass->stack->cross;
    Value *query = project_heads(pass, before_sublayer(pass, x, names->norm), names, QUERY);
    query = split_heads(builder, query, shapes.queries);
    Value *heads = emit(builder, "Attention",
                        VALUES(query, source.key, source.value, pass->source_mask), NO_ATTRS);
    set_scale(pass, heads ? heads->producer : nullptr);
    heads = apply(builder, "Reshape", transpose(builder, heads, INTS(0, 2, 1, 3)), shapes.rows);
    return after_sublayer(pass, project_output(pass, heads, names), x, names->norm);
}

static Features feed_forward(const Pass *pass, Features x) {
    Builder *builder = &pass->assembly->builder;
    const Stack *stack = pass->stack;
    const FeedForwardNames *names = &stack->feed_forward;
    Features normal = before_sublayer(pass, x, names->norm);
    Features y = projection(pass, normal, names->widen, stack->inner_width);
    y = activate(builder, y, stack->activation);
    if (names->gate) {
        Features gate = projection(pass, normal, names->gate, stack->inner_width);
        y.value = apply(builder, "Mul", y.value, gate.value);
    }
    return after_sublayer(pass, projection(pass, y, names->narrow, stack->width), x, names->norm);
}

static void enter_layer(Pass *pass, size_t index) {
    pass->index = index;
    pass->layer = assembly_name(pass->assembly, "%s.%zu", pass->stack->list, index);
}

// ---- Around the layers

static Features embed(Assembly *assembly, const Stack *stack, Value *ids, Value *positions) {
    Builder *builder = &assembly->builder;
    builder->scope = "embeddings";
    Features x = {apply(builder, "Gather", stack->word_table, ids), (Dim)stack->width};
    if (stack->scales_words)
        x.value = apply_number(builder, "Mul", x.value, (float)sqrt((double)stack->width));
    if (stack->position_table) {
        Value *table =
            take_weight(assembly, stack->position_table, "weight", INTS(ANY_SIZE, x.width));
        if (stack->first_position)
            positions = apply(builder, "Add", positions, emit_int(builder, stack->first_position));
        x = add_features(builder, x, apply(builder, "Gather", table, positions));
    }
    return normalize(assembly, stack, x, stack->embedding_norm);
}

// As numbers, so that a padded query, which sees no key, gets the same result in every spelling.
static Value *score_bias(Assembly *assembly, const Stack *stack, Value *mask, Value *queries,
                         Value *keys) {
    Builder *builder = &assembly->builder;
    mask = additive_mask(builder, mask);
    if (!stack->bias_table) return mask;
    Value *table = take_weight(assembly, stack->bias_table, "weight",
                               INTS((Dim)stack->buckets.count, (Dim)stack->heads));
    Value *bias = relative_position_bias(builder, table, queries, keys, stack->buckets);
    return apply(builder, "Add", bias, mask);
}

Features stack_encode(Assembly *assembly, const Stack *stack, Value *ids, Value *mask) {
    Builder *builder = &assembly->builder;
    builder->scope = "mask";
    Value *positions = count_positions(builder, ids);
    mask = score_bias(assembly, stack, key_mask(builder, mask), positions, positions);
    Pass pass = {assembly, stack, mask};
    Features x = embed(assembly, stack, ids, positions);
    for (size_t i = 0; i < stack->layers; i++) {
        enter_layer(&pass, i);
        x = feed_forward(&pass, attend_to_self(&pass, x, nullptr));
    }
    return normalize(assembly, stack, x, stack->final_norm);
}

KeysAndValues *stack_project_source(Assembly *assembly, const Stack *stack, Features source) {
    Builder *builder = &assembly->builder;
    KeysAndValues *projected = stack_new_cache(builder, stack);
    Value *shape = emit_ints(builder, INTS(0, 0, (Dim)stack->heads, (Dim)stack->head_size));
    Pass pass = {assembly, stack};
    for (size_t i = 0; projected && i < stack->layers; i++) {
        enter_layer(&pass, i);
        Value *key = project_heads(&pass, source, &stack->cross, KEY);
        Value *value = project_heads(&pass, source, &stack->cross, VALUE);
        projected[i].key = split_heads(builder, key, shape);
        projected[i].value = split_heads(builder, value, shape);
    }
    return projected;
}

static Value *causal_mask(Builder *builder, Value *queries, Value *keys, Value *padding) {
    Value *later = apply(builder, "Greater", keys, insert_axes(builder, queries, INTS(1)));
    Value *visible = insert_axes(builder, apply(builder, "Not", later, nullptr), INTS(0, 1));
    return padding ? apply(builder, "And", visible, key_mask(builder, padding)) : visible;
}

Features stack_decode(Assembly *assembly, const Stack *stack, DecoderInputs inputs) {
    Builder *builder = &assembly->builder;
    builder->scope = "mask";
    Value *zero = emit_int(builder, 0);
    Value *past = inputs.cache && inputs.cache->key ? size_of(builder, inputs.cache->key, 2) : zero;
    // Counted from zero, so that inference sees as many queries in the mask as in the ids.
    Value *count = size_of(builder, inputs.ids, 1);
    Value *queries = apply(builder, "Add", count_to(builder, count), past);
    Value *keys = count_to(builder, apply(builder, "Add", past, count));
    Value *mask = causal_mask(builder, queries, keys, inputs.mask);
    Pass pass = {assembly, stack, score_bias(assembly, stack, mask, queries, keys)};
    SourceShapes shapes = {};
    if (inputs.source) {
        pass.source_mask = key_mask(builder, inputs.source_mask);
        shapes = source_shapes(builder, stack, inputs);
    }
    Features x = embed(assembly, stack, inputs.ids, inputs.positions ? inputs.positions : queries);
    for (size_t i = 0; i < stack->layers; i++) {
        enter_layer(&pass, i);
        x = attend_to_self(&pass, x, inputs.cache ? &inputs.cache[i] : nullptr);
        if (inputs.source) x = attend_to_source(&pass, x, inputs.source[i], shapes);
        x = feed_forward(&pass, x);
    }
    return normalize(assembly, stack, x, stack->final_norm);
}
