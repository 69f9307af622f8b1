// From one row's logits to its candidates for the next token.
#pragma once

#include "families/generation.h"

typedef struct {
    float score;
    int32_t token;
} Candidate;

// A row's tokens so far, the prompt's included, and its limits.
typedef struct {
    const int32_t *tokens;
    size_t length, min_length, max_length;
    uint64_t seed; // a draw depends on this and on the length alone
} History;

// Applies the repetition penalty, n-gram blocking, the minimum length and forced tokens. `scores`
// starts as a copy of `original`; token ids past `count` are passed over.
void constrain_scores(const GenerationSettings *settings, History history, const float *original,
                      float *scores, size_t count);

// Finds up to `wanted` of the best scores above -infinity, the best first and the lower token
// first among equals. Returns how many.
size_t best_candidates(const float *scores, size_t count, size_t wanted, Candidate *best);

// Applies temperature, top-k and top-p. Returns how many candidates remain, the likeliest first,
// each with its probability as its score. `candidates` has room for `count`.
size_t sampling_distribution(const GenerationSettings *settings, const float *scores, size_t count,
                             Candidate *candidates);

enum { SCRATCH_PER_TOKEN = 2 + sizeof(Candidate) / sizeof(float) }; // floats

// All of the above, as the settings ask: up to `wanted` candidates, or the one that is drawn. For
// beams their scores are log-probabilities. Returns how many.
size_t next_candidates(const GenerationSettings *settings, History history, const float *logits,
                       size_t count, float *scratch, size_t wanted, Candidate *offer);
