// The beams of one prompt, and the best sequence that has ended.
#pragma once

#include "search/scores.h"
#include "search/search.h"

// A candidate, with its row's score added.
typedef struct {
    float score;
    int32_t row, token;
} Extension;

typedef struct {
    float *scores; // of the num_beams best that have ended, the best first
    size_t count;
    TokenList best; // its new tokens
} Hypotheses;

// How many candidates a row must offer so that num_beams of a prompt's do not end.
size_t beam_candidate_count(const GenerationSettings *settings);

// Sorts a prompt's extensions, the best first.
void extensions_sort(Extension *extensions, size_t count);

// Offers the sequence that `ending` ends. `tokens` are its new tokens before that.
Status hypotheses_offer(Hypotheses *ended, const GenerationSettings *settings,
                        const int32_t *tokens, size_t count, Extension ending);

// Whether to stop, given the best running beam, which has `length` new tokens of `most` allowed.
bool hypotheses_are_final(const Hypotheses *ended, const GenerationSettings *settings,
                          float best_running, size_t length, size_t most);
