#include "families/encoder.h"

#include <float.h>
#include <stdio.h>

#include "families/heads.h"

enum { MAX_LAYERS = 1024 };

typedef struct {
    size_t width, inner_width, heads, layers;
} EncoderSizes;

typedef struct {
    Value *ids, *mask, *types; // [batch, sequence]; `types` may be nullptr
} EncoderInputs;

// ---- The config

static Status refuse_other_arithmetic(const cJSON *config) {
    const char *positions = "absolute";
    TRY(json_string(config, "position_embedding_type", &positions));
    if (!str_equal(positions, "absolute"))
        return fail(ERR_UNSUPPORTED, "\"position_embedding_type\" \"%s\" is not supported",
                    positions);
    bool is_decoder = false;
    TRY(json_bool(config, "is_decoder", &is_decoder));
    if (is_decoder) return fail(ERR_UNSUPPORTED, "\"is_decoder\" is not supported for an encoder");
    if (cJSON_GetArraySize(json_get(config, "pruned_heads")))
        return fail(ERR_UNSUPPORTED, "\"pruned_heads\" is not supported");
    return OK;
}

// The defaults are those of transformers' config classes.
static Status read_config(const cJSON *config, EncoderSizes *sizes, EncoderBody *body) {
    const EncoderKeys *keys = body->layout->keys;
    TRY(refuse_other_arithmetic(config));
    *sizes = (EncoderSizes){768, 3072, 12, keys->default_layers};
    TRY(config_count(config, keys->width, &sizes->width));
    TRY(config_count(config, keys->inner_width, &sizes->inner_width));
    TRY(config_count(config, keys->heads, &sizes->heads));
    TRY(config_count(config, keys->layers, &sizes->layers));
    if (sizes->width % sizes->heads)
        return fail(ERR_INVALID, "\"%s\" must be a multiple of \"%s\"", keys->width, keys->heads);
    if (sizes->layers > MAX_LAYERS)
        return fail(ERR_UNSUPPORTED, "\"%s\" is past the limit of %d", keys->layers, MAX_LAYERS);

    const char *activation = "gelu";
    TRY(json_string(config, keys->activation, &activation));
    TRY(activation_from_name(activation, &body->activation));
    double epsilon = 1e-12;
    if (keys->epsilon) TRY(json_number(config, keys->epsilon, &epsilon));
    if (!(epsilon >= 0 && epsilon <= FLT_MAX))
        return fail(ERR_INVALID, "\"%s\" must be a small positive number", keys->epsilon);
    body->epsilon = (float)epsilon;
    body->ties_embeddings = true;
    return json_bool(config, "tie_word_embeddings", &body->ties_embeddings);
}

// ---- The graph

static EncoderInputs declare_inputs(Builder *builder, EncoderBody *body, Task task) {
    bool choices = task == TASK_MULTIPLE_CHOICE;
    AxisList axes =
        choices ? AXES(BATCH_AXIS, CHOICES_AXIS, SEQUENCE_AXIS) : AXES(BATCH_AXIS, SEQUENCE_AXIS);
    Value *inputs[FIRST_OUTPUT_ROLE] = {};
    for (Role role = 0; role < FIRST_OUTPUT_ROLE; role++) {
        if (role == ROLE_TOKEN_TYPE_IDS && body->layout->token_types != TOKEN_TYPES_INPUT) continue;
        inputs[role] = declare_input(builder, role, axes);
        if (role == ROLE_INPUT_IDS) body->input_ids = inputs[role];
        if (choices)
            inputs[role] =
                emit(builder, "Flatten", VALUES(inputs[role]), ATTRS(INT_ATTR("axis", 2)));
    }
    return (EncoderInputs){inputs[ROLE_INPUT_IDS], inputs[ROLE_ATTENTION_MASK],
                           inputs[ROLE_TOKEN_TYPE_IDS]};
}

static Value *take_table(Assembly *assembly, const char *module, Dim width) {
    assembly->builder.scope = module;
    return take_weight(assembly, module, "weight", INTS(ANY_SIZE, width));
}

static Features add_rows(Builder *builder, Features x, Value *table, Value *rows) {
    return add_features(builder, x, apply(builder, "Gather", table, rows));
}

static Features embed_words(Assembly *assembly, EncoderBody *body, EncoderInputs inputs,
                            Dim width) {
    Builder *builder = &assembly->builder;
    const char *words = "embeddings.word_embeddings", *decoder = body->layout->masked_lm->decoder;
    if (body->ties_embeddings && !find_weight(assembly, words, "weight") &&
        find_weight(assembly, decoder, "weight"))
        words = decoder;
    body->word_table = take_table(assembly, words, width);
    Features x = {apply(builder, "Gather", body->word_table, inputs.ids), width};
    if (body->layout->token_types == TOKEN_TYPES_NONE) return x;
    Value *types = take_table(assembly, "embeddings.token_type_embeddings", width);
    return add_rows(builder, x, types, inputs.types ? inputs.types : emit_int(builder, 0));
}

// Only a family that counts from its pad id has a first position above 0.
static Features add_positions(Assembly *assembly, Features x, Value *ids, Dim first,
                              size_t *limit) {
    Builder *builder = &assembly->builder;
    Value *table = take_table(assembly, "embeddings.position_embeddings", x.width);
    if (table && table->weight->dims[0] <= first)
        builder_fail(builder, fail(ERR_INVALID, "the pad id lies outside the position table"));
    if (table) *limit = (size_t)(table->weight->dims[0] - first);
    Value *rows =
        first ? count_positions_from_pad(builder, ids, first - 1) : count_positions(builder, ids);
    return add_rows(builder, x, table, rows);
}

static Features encoder_layer(Assembly *assembly, const EncoderBody *body, EncoderSizes sizes,
                              size_t index, Value *mask) {
    Builder *builder = &assembly->builder;
    const LayerNames *names = body->layout->layer;
    char number[24];
    snprintf(number, sizeof number, "%zu", index);
    const char *layer = submodule(assembly, names->list, number);
    Features x = body->hidden;

    Features query = linear(assembly, x, submodule(assembly, layer, names->query), x.width);
    Features key = linear(assembly, x, submodule(assembly, layer, names->key), x.width);
    Features value = linear(assembly, x, submodule(assembly, layer, names->value), x.width);
    builder->scope = layer;
    int64_t heads = (int64_t)sizes.heads;
    Features y = {emit(builder, "Attention", VALUES(query.value, key.value, value.value, mask),
                       ATTRS(INT_ATTR("q_num_heads", heads), INT_ATTR("kv_num_heads", heads))),
                  x.width};
    y = linear(assembly, y, submodule(assembly, layer, names->attention_output), x.width);
    y = add_features(builder, y, x.value);
    x = layer_norm(assembly, y, submodule(assembly, layer, names->attention_norm), body->epsilon);

    y = linear(assembly, x, submodule(assembly, layer, names->widen), (Dim)sizes.inner_width);
    y = activate(builder, y, body->activation);
    y = linear(assembly, y, submodule(assembly, layer, names->narrow), x.width);
    y = add_features(builder, y, x.value);
    return layer_norm(assembly, y, submodule(assembly, layer, names->output_norm), body->epsilon);
}

void build_encoder(Assembly *assembly, const EncoderLayout *layout, const cJSON *config,
                   Description *about) {
    Builder *builder = &assembly->builder;
    EncoderBody body = {.layout = layout};
    EncoderSizes sizes = {};
    builder_fail(builder, read_config(config, &sizes, &body));
    if (builder->status == OK)
        builder_fail(builder, choose_head(assembly, layout, config, &about->task));
    if (builder->status != OK) return;

    EncoderInputs inputs = declare_inputs(builder, &body, about->task);
    Dim first_position = layout->first_position ? layout->first_position(config) : 0;
    Features x = embed_words(assembly, &body, inputs, (Dim)sizes.width);
    x = add_positions(assembly, x, inputs.ids, first_position, &about->position_limit);
    body.hidden = layer_norm(assembly, x, "embeddings.LayerNorm", body.epsilon);

    builder->scope = "mask";
    Value *mask = key_mask(builder, inputs.mask);
    if (layout->attention_bias)
        mask = layout->attention_bias(assembly, inputs.ids, mask, (Dim)sizes.heads);
    for (size_t i = 0; i < sizes.layers; i++)
        body.hidden = encoder_layer(assembly, &body, sizes, i, mask);
    emit_head(assembly, &body, about);
}
