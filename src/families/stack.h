// A stack of transformer layers, as GPT-2, BART and T5 have for a decoder and for an encoder.
#pragma once

#include "families/blocks.h"

// Modules inside a layer. With no `key`, `query` holds all three side by side.
typedef struct {
    const char *norm, *query, *key, *value, *output;
} AttentionNames;

typedef struct {
    const char *norm, *widen, *narrow;
    const char *gate; // multiplies the activation; may be nullptr
} FeedForwardNames;

typedef enum {
    PROJECTION_LINEAR,
    PROJECTION_UNBIASED,
    PROJECTION_CONV1D, // stored as [in, out]
} ProjectionKind;

// Modules that a stack lacks are nullptr.
typedef struct {
    size_t layers, width, inner_width, heads, head_size;
    Activation activation;
    ProjectionKind projections;
    bool norm_first, rms_norm;
    float epsilon;
    bool unscaled_scores, scores_over_depth; // the second divides them by the layer's number

    Value *word_table;
    bool scales_words; // by the root of the width
    const char *position_table, *embedding_norm;
    Dim first_position;
    const char *bias_table;
    DistanceBuckets buckets;

    const char *list; // layer N is LIST.N
    AttentionNames self, cross;
    FeedForwardNames feed_forward;
    const char *final_norm;
} Stack;

// Each is [batch, heads, length, head size].
typedef struct {
    Value *key, *value;
} KeysAndValues;

typedef struct {
    Value *ids;
    Value *mask;      // over the past and the new tokens; nullptr when none is padding
    Value *positions; // nullptr to count on from the past
    // Per layer; nullptr for none. The presents replace the pasts.
    KeysAndValues *cache;
    // Per layer, for cross-attention. Its batch may be smaller: then each source serves as many
    // consecutive rows.
    const KeysAndValues *source;
    Value *source_mask;
} DecoderInputs;

// Refuses sizes that do not fit together, and fills in a head size of zero.
Status stack_check(Stack *stack);
// How many tokens the position table holds; 0 when there is none.
size_t stack_position_limit(Assembly *assembly, const Stack *stack);

Features stack_encode(Assembly *assembly, const Stack *stack, Value *ids, Value *mask);
// What each layer of a decoder attends to, in an array in the model's arena. nullptr on failure.
KeysAndValues *stack_project_source(Assembly *assembly, const Stack *stack, Features source);
Features stack_decode(Assembly *assembly, const Stack *stack, DecoderInputs inputs);

// A zeroed array of one entry per layer in the model's arena. nullptr on failure.
KeysAndValues *stack_new_cache(Builder *builder, const Stack *stack);
