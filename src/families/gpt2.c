#include "families/generator.h"

static const Generator GPT2 = {
    .decoder =
        {
            .layers = 12,
            .width = 768,
            .heads = 12,
            .projections = PROJECTION_CONV1D,
            .norm_first = true,
            .position_table = "wpe",
            .list = "h",
            .self = {.norm = "ln_1", .query = "attn.c_attn", .output = "attn.c_proj"},
            .feed_forward = {"ln_2", "mlp.c_fc", "mlp.c_proj"},
            .final_norm = "ln_f",
        },
    .shared_words = "wte",
    .classifier = "score",
    .pad_id = -1,
};

static Status read_config(const cJSON *config, Generator *generator) {
    Stack *stack = &generator->decoder;
    TRY(config_count(config, "n_layer", &stack->layers));
    TRY(config_count(config, "n_embd", &stack->width));
    TRY(config_count(config, "n_head", &stack->heads));
    stack->inner_width = 4 * stack->width;
    TRY(config_count(config, "n_inner", &stack->inner_width));
    const char *activation = "gelu_new";
    double epsilon = 1e-5;
    bool scaled = true, has_cross_attention = false;
    TRY(json_string(config, "activation_function", &activation));
    TRY(activation_from_name(activation, &stack->activation));
    TRY(json_number(config, "layer_norm_epsilon", &epsilon));
    TRY(json_bool(config, "scale_attn_weights", &scaled));
    TRY(json_bool(config, "scale_attn_by_inverse_layer_idx", &stack->scores_over_depth));
    TRY(json_bool(config, "add_cross_attention", &has_cross_attention));
    if (has_cross_attention)
        return fail(ERR_UNSUPPORTED, "\"add_cross_attention\" is not supported");
    stack->epsilon = (float)epsilon;
    stack->unscaled_scores = !scaled;
    return generator_read_config(config, generator);
}

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    Generator generator = GPT2;
    builder_fail(&assembly->builder, read_config(config, &generator));
    build_generator(assembly, &generator, config, about);
}

const Family gpt2_family = {"gpt2", "transformer", build};
