#include "families/encoder.h"

const EncoderKeys bert_keys = {
    .width = "hidden_size",
    .inner_width = "intermediate_size",
    .heads = "num_attention_heads",
    .layers = "num_hidden_layers",
    .activation = "hidden_act",
    .epsilon = "layer_norm_eps",
    .default_layers = 12,
};

const LayerNames bert_layer = {
    .list = "encoder.layer",
    .query = "attention.self.query",
    .key = "attention.self.key",
    .value = "attention.self.value",
    .attention_output = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .widen = "intermediate.dense",
    .narrow = "output.dense",
    .output_norm = "output.LayerNorm",
};

const PooledHead bert_classifier = {"pooler.dense", ACTIVATION_TANH, "classifier"};

static const MaskedLmHead masked_lm = {
    .dense = "cls.predictions.transform.dense",
    .norm = "cls.predictions.transform.LayerNorm",
    .decoder = "cls.predictions.decoder",
    .bias_holder = "cls.predictions",
};

static const EncoderLayout layout = {
    .keys = &bert_keys,
    .layer = &bert_layer,
    .token_types = TOKEN_TYPES_INPUT,
    .pooler = "pooler.dense",
    .classifier = &bert_classifier,
    .multiple_choice = &bert_classifier,
    .masked_lm = &masked_lm,
};

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    build_encoder(assembly, &layout, config, about);
}

const Family bert_family = {"bert", "bert", build};
