// The post-norm encoder that BERT and its relatives share. A family describes its names and its
// few differences in an EncoderLayout.
#pragma once

#include "families/family.h"

// config.json's keys. A family without `epsilon` always uses the default.
typedef struct {
    const char *width, *inner_width, *heads, *layers, *activation, *epsilon;
    size_t default_layers;
} EncoderKeys;

// The modules of a layer, inside LIST.N.
typedef struct {
    const char *list;
    const char *query, *key, *value, *attention_output, *attention_norm;
    const char *widen, *narrow, *output_norm;
} LayerNames;

// The first token, through a dense layer and an activation, to the logits.
typedef struct {
    const char *dense;
    Activation activation;
    const char *output;
} PooledHead;

typedef struct {
    const char *dense, *norm, *decoder;
    const char *bias_holder; // the other module under which the decoder's bias may be stored
    bool always_gelu;        // whatever the config's activation
} MaskedLmHead;

typedef enum { TOKEN_TYPES_NONE, TOKEN_TYPES_ALL_ZERO, TOKEN_TYPES_INPUT } TokenTypes;

typedef struct {
    const EncoderKeys *keys;
    const LayerNames *layer;
    TokenTypes token_types;
    // As in Family. Where it is given, positions count from the pad id, which is one less.
    Dim (*first_position)(const cJSON *config);
    // Makes the mask that all layers share from the bool key mask. nullptr to use that as it is.
    Value *(*attention_bias)(Assembly *assembly, Value *ids, Value *mask, Dim heads);
    const char *pooler; // nullptr where there is none
    const PooledHead *classifier, *multiple_choice;
    const MaskedLmHead *masked_lm;
} EncoderLayout;

// For Family.build.
void build_encoder(Assembly *assembly, const EncoderLayout *layout, const cJSON *config,
                   Description *about);

// What one family takes over from another.
extern const EncoderKeys bert_keys;
extern const LayerNames bert_layer;
extern const PooledHead bert_classifier, roberta_classifier;
extern const MaskedLmHead roberta_masked_lm;
void build_roberta(Assembly *assembly, const cJSON *config, Description *about);
Dim roberta_first_position(const cJSON *config);
