#include "families/encoder.h"

const PooledHead roberta_classifier = {"classifier.dense", ACTIVATION_TANH, "classifier.out_proj"};

const MaskedLmHead roberta_masked_lm = {
    .dense = "lm_head.dense",
    .norm = "lm_head.layer_norm",
    .decoder = "lm_head.decoder",
    .bias_holder = "lm_head",
    .always_gelu = true,
};

// A pad id that is no row's number gives a position that no table holds, which is refused.
Dim roberta_first_position(const cJSON *config) {
    int64_t pad_id = 1;
    return json_int(config, "pad_token_id", &pad_id) == OK && pad_id >= 0 ? pad_id + 1 : INT64_MAX;
}

static const EncoderLayout layout = {
    .keys = &bert_keys,
    .layer = &bert_layer,
    .token_types = TOKEN_TYPES_ALL_ZERO,
    .first_position = roberta_first_position,
    .pooler = "pooler.dense",
    .classifier = &roberta_classifier,
    .multiple_choice = &bert_classifier,
    .masked_lm = &roberta_masked_lm,
};

void build_roberta(Assembly *assembly, const cJSON *config, Description *about) {
    build_encoder(assembly, &layout, config, about);
}

const Family roberta_family = {"roberta", "roberta", build_roberta, roberta_first_position};
