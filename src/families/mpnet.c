#include "families/encoder.h"

// transformers fixes these, whatever the config says.
enum { PAD_ID = 1, DISTANCE_BUCKETS = 32, MAX_DISTANCE = 128 };

static const LayerNames layer = {
    .list = "encoder.layer",
    .query = "attention.attn.q",
    .key = "attention.attn.k",
    .value = "attention.attn.v",
    .attention_output = "attention.attn.o",
    .attention_norm = "attention.LayerNorm",
    .widen = "intermediate.dense",
    .narrow = "output.dense",
    .output_norm = "output.LayerNorm",
};

static Dim first_position(const cJSON *config) {
    (void)config;
    return PAD_ID + 1;
}

static Value *attention_bias(Assembly *assembly, Value *ids, Value *mask, Dim heads) {
    Builder *builder = &assembly->builder;
    Value *table =
        take_weight(assembly, "encoder.relative_attention_bias", "weight", INTS(ANY_SIZE, heads));
    if (table && table->weight->dims[0] < DISTANCE_BUCKETS)
        builder_fail(builder,
                     fail(ERR_UNSUPPORTED, "MPNet needs %d distance buckets", DISTANCE_BUCKETS));
    Value *positions = count_positions(builder, ids);
    Value *bias = relative_position_bias(builder, table, positions, positions,
                                         (DistanceBuckets){DISTANCE_BUCKETS, MAX_DISTANCE, true});
    return apply(builder, "Add", bias, additive_mask(builder, mask));
}

static const EncoderLayout layout = {
    .keys = &bert_keys,
    .layer = &layer,
    .first_position = first_position,
    .attention_bias = attention_bias,
    .pooler = "pooler.dense",
    .classifier = &roberta_classifier,
    .multiple_choice = &bert_classifier,
    .masked_lm = &roberta_masked_lm,
};

static void build(Assembly *assembly, const cJSON *config, Description *about) {
    build_encoder(assembly, &layout, config, about);
}

const Family mpnet_family = {"mpnet", "mpnet", build, first_position};
