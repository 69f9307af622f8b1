// Scaled dot-product attention, a few query rows at a time, so that scores stay in cache.
#pragma once

#include "base/team.h"
#include "kernels/kernels.h"

// Row r of head h of sequence s starts s, h and r strides from `data`, counted in floats.
typedef struct {
    float *data;
    size_t sequence_stride, head_stride, row_stride;
} Heads;

// Consecutive rows of one sequence.
typedef struct {
    size_t first, count;
    // Where each stands in its sequence, rising: what the mask, causality and the window go by.
    // nullptr for 0, 1, 2 and so on.
    const int32_t *positions;
} SequenceRows;

typedef struct {
    SequenceRows queries, keys;
    size_t hidden_keys;  // how many of the last keys no query sees
    int64_t query_shift; // added to a query's position for causality and the window
    // The row of each key and value, counted from keys.first, or nullptr when they are in order.
    // Beams share a cache through these.
    const int32_t *key_rows, *value_rows;
} Sequence;

// Floats to add to the scores, or bools that are false for the keys to hide.
typedef struct {
    const void *data; // nullptr for no mask
    bool is_bool;
    size_t sequence_stride, head_stride, query_stride, key_stride; // zero to broadcast
} AttentionMask;

typedef enum { SCORES_SCALED, SCORES_CAPPED, SCORES_MASKED, SCORES_SOFTMAX } ScoreStage;

// Farther than any two positions lie apart.
#define UNLIMITED_REACH (INT64_C(1) << 48)

typedef struct {
    const Sequence *sequences;
    size_t sequence_count;
    size_t heads, key_heads; // the first is a multiple of the second
    size_t key_size, value_size;
    Heads query, key, value, out;
    float scale;
    float softcap; // scores become softcap * tanh(score / softcap), unless it is zero
    AttentionMask mask;
    // How far before and after its own position a query sees. Causal is zero after.
    int64_t reach_before, reach_after;
    // If it has data, it receives each query's scores as they are at that stage.
    Heads scores;
    ScoreStage score_stage;
} Attention;

// The bytes of scratch, aligned to a cache line, that attention_run needs.
size_t attention_scratch_size(const Kernels *table, const Attention *attention, const Team *team);
// A query that sees no key gives zeros.
void attention_run(const Kernels *table, Team *team, const Attention *attention, void *scratch);
