// Hurries a row that is alone. It guesses some tokens ahead, and has the model score them all in
// one step, which reads the weights once. The search is handed those scores for as long as it picks
// the tokens that were guessed, so it sees exactly what it would see without the drafter.
#pragma once

#include "search/draft_record.h"
#include "search/scores.h"

// Set the first four members and zero the rest.
typedef struct {
    const GenerationSettings *settings;
    StepModel model; // one that can revise
    TokenSpan source;
    float *scratch; // for next_candidates

    TokenList text; // the row as it was at the last step, and the guesses after it
    size_t held;    // how many tokens the model has
    size_t guesses, accepted;
    size_t kinds[MAX_DRAFT_TOKENS];
    Logits scored; // after that row, and after each guess
} Drafter;

// Takes the place of the model's `advance`, whose last logits are in `logits`. The history ends
// with the new token.
Status drafter_advance(Drafter *drafter, History history, Logits *logits);
void drafter_free(Drafter *drafter);
