#include "families/generator.h"

static const Stack ENCODER = {
    .layers = 6,
    .width = 512,
    .inner_width = 2048,
    .heads = 8,
    .head_size = 64,
    .projections = PROJECTION_UNBIASED,
    .norm_first = true,
    .rms_norm = true,
    .unscaled_scores = true,
    .bias_table = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
    .buckets = {.count = 32, .max_distance = 128, .both_ways = true},
    .list = "encoder.block",
    .self = {"layer.0.layer_norm", "layer.0.SelfAttention.q", "layer.0.SelfAttention.k",
             "layer.0.SelfAttention.v", "layer.0.SelfAttention.o"},
    .cross = {"layer.1.layer_norm", "layer.1.EncDecAttention.q", "layer.1.EncDecAttention.k",
              "layer.1.EncDecAttention.v", "layer.1.EncDecAttention.o"},
    .final_norm = "encoder.final_layer_norm",
};

static FeedForwardNames feed_forward_at(Assembly *assembly, int place, bool gated) {
    const char *dense = assembly_name(assembly, "layer.%d.DenseReluDense", place);
    return (FeedForwardNames){
        .norm = assembly_name(assembly, "layer.%d.layer_norm", place),
        .widen = submodule(assembly, dense, gated ? "wi_0" : "wi"),
        .narrow = submodule(assembly, dense, "wo"),
        .gate = gated ? submodule(assembly, dense, "wi_1") : nullptr,
    };
}

static Status read_activation(const cJSON *config, Activation *activation, bool *gated) {
    const char *name = "relu";
    TRY(json_string(config, "feed_forward_proj", &name));
    *gated = str_starts_with(name, "gated-");
    if (*gated) name = str_equal(name, "gated-gelu") ? "gelu_new" : name + strlen("gated-");
    TRY(json_string(config, "dense_act_fn", &name));
    TRY(json_bool(config, "is_gated_act", gated));
    return activation_from_name(name, activation);
}

static Status read_config(Assembly *assembly, const cJSON *config, Generator *generator) {
    Stack stack = ENCODER;
    double epsilon = 1e-6;
    bool gated;
    TRY(config_count(config, "num_layers", &stack.layers));
    TRY(config_count(config, "d_model", &stack.width));
    TRY(config_count(config, "d_ff", &stack.inner_width));
    TRY(config_count(config, "num_heads", &stack.heads));
    TRY(config_count(config, "d_kv", &stack.head_size));
    TRY(config_count(config, "relative_attention_num_buckets", &stack.buckets.count));
    TRY(config_count(config, "relative_attention_max_distance", &stack.buckets.max_distance));
    TRY(json_number(config, "layer_norm_epsilon", &epsilon));
    TRY(read_activation(config, &stack.activation, &gated));
    stack.epsilon = (float)epsilon;
    stack.feed_forward = feed_forward_at(assembly, 1, gated);
    generator->encoder = stack;

    TRY(config_count(config, "num_decoder_layers", &stack.layers));
    stack.bias_table = "decoder.block.0.layer.0.SelfAttention.relative_attention_bias";
    stack.buckets.both_ways = false;
    stack.list = "decoder.block";
    stack.feed_forward = feed_forward_at(assembly, 2, gated);
    stack.final_norm = "decoder.final_layer_norm";
    generator->decoder = stack;

    TRY(generator_read_config(config, generator));
    generator->scales_output = generator->ties_head; // unless the config says otherwise
    return json_bool(config, "scale_decoder_outputs", &generator->scales_output);
}

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    Generator generator = {
        .shared_words = "shared",
        .encoder_words = "encoder.embed_tokens",
        .decoder_words = "decoder.embed_tokens",
        .classifier_dense = "classification_head.dense",
        .classifier = "classification_head.out_proj",
        .end_id = 1,
        .start_id = -1,
    };
    builder_fail(&assembly->builder, read_config(assembly, config, &generator));
    build_generator(assembly, &generator, config, about);
}

const Family t5_family = {"t5", "transformer", build};
