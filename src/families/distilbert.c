// "sinusoidal_pos_embds" only decides how training fills the position table, which is stored.
#include "families/encoder.h"

static const EncoderKeys keys = {
    .width = "dim",
    .inner_width = "hidden_dim",
    .heads = "n_heads",
    .layers = "n_layers",
    .activation = "activation",
    .default_layers = 6,
};

static const LayerNames layer = {
    .list = "transformer.layer",
    .query = "attention.q_lin",
    .key = "attention.k_lin",
    .value = "attention.v_lin",
    .attention_output = "attention.out_lin",
    .attention_norm = "sa_layer_norm",
    .widen = "ffn.lin1",
    .narrow = "ffn.lin2",
    .output_norm = "output_layer_norm",
};

static const PooledHead classifier = {"pre_classifier", ACTIVATION_RELU, "classifier"};

static const MaskedLmHead masked_lm = {
    .dense = "vocab_transform",
    .norm = "vocab_layer_norm",
    .decoder = "vocab_projector",
    .bias_holder = "vocab_projector",
};

static const EncoderLayout layout = {
    .keys = &keys,
    .layer = &layer,
    .classifier = &classifier,
    .multiple_choice = &classifier,
    .masked_lm = &masked_lm,
};

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    build_encoder(assembly, &layout, config, about);
}

const Family distilbert_family = {"distilbert", "distilbert", build};
