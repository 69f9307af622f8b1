#include "families/generator.h"

#define STACK(side)                                                                                \
    {                                                                                              \
        .layers = 12,                                                                              \
        .width = 1024,                                                                             \
        .inner_width = 4096,                                                                       \
        .heads = 16,                                                                               \
        .epsilon = 1e-5F,                                                                          \
        .position_table = side ".embed_positions",                                                 \
        .first_position = 2,                                                                       \
        .embedding_norm = side ".layernorm_embedding",                                             \
        .list = side ".layers",                                                                    \
        .self = {"self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj",                   \
                 "self_attn.v_proj", "self_attn.out_proj"},                                        \
        .cross = {"encoder_attn_layer_norm", "encoder_attn.q_proj", "encoder_attn.k_proj",         \
                  "encoder_attn.v_proj", "encoder_attn.out_proj"},                                 \
        .feed_forward = {"final_layer_norm", "fc1", "fc2"},                                        \
    }

static const Generator BART = {
    .encoder = STACK("encoder"),
    .decoder = STACK("decoder"),
    .shared_words = "shared",
    .encoder_words = "encoder.embed_tokens",
    .decoder_words = "decoder.embed_tokens",
    .embeds_with_decoder = true,
    .logits_bias = "final_logits_bias",
    .classifier_dense = "classification_head.dense",
    .classifier = "classification_head.out_proj",
    .pad_id = 1,
    .end_id = 2,
    .start_id = 2,
};

static Status read_stack(Assembly *assembly, const cJSON *config, const char *side, Stack *stack) {
    TRY(config_count(config, "d_model", &stack->width));
    TRY(config_count(config, assembly_name(assembly, "%s_layers", side), &stack->layers));
    TRY(config_count(config, assembly_name(assembly, "%s_ffn_dim", side), &stack->inner_width));
    TRY(config_count(config, assembly_name(assembly, "%s_attention_heads", side), &stack->heads));
    TRY(json_bool(config, "scale_embedding", &stack->scales_words));
    const char *activation = "gelu";
    TRY(json_string(config, "activation_function", &activation));
    return activation_from_name(activation, &stack->activation);
}

static Status read_config(Assembly *assembly, const cJSON *config, Generator *generator) {
    TRY(read_stack(assembly, config, "encoder", &generator->encoder));
    TRY(read_stack(assembly, config, "decoder", &generator->decoder));
    return generator_read_config(config, generator);
}

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    Generator generator = BART;
    builder_fail(&assembly->builder, read_config(assembly, config, &generator));
    build_generator(assembly, &generator, config, about);
}

const Family bart_family = {"bart", "model", build};
