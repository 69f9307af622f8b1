// Greedy search, sampling and beam search, with the tokens of transformers' generate().
//
// Each prompt gets what it would get alone: its lengths count its own tokens, never padding.
#pragma once

#include "base/memory.h"
#include "base/team.h"
#include "families/generation.h"

// The next-token scores of each row. They last until the model's next call.
typedef struct {
    const float *scores;
    size_t vocabulary_size, row_stride;
} Logits;

// A model as the search sees it: rows of tokens that fork, grow and end.
typedef struct {
    // Makes one row of each prompt.
    Status (*start)(void *context, Logits *logits);
    // Replaces the rows: row i is now the old row parents[i] followed by tokens[i]. The rows of a
    // prompt stay next to each other, in the order of the prompts.
    Status (*advance)(void *context, const int32_t *parents, const int32_t *tokens, size_t count,
                      Logits *logits);
    void *context;
} StepModel;

typedef ARRAY(int32_t) TokenList;

typedef struct {
    // What the decoder starts from: the prompt itself, or the start token after an encoder.
    const int32_t *tokens;
    size_t length;
    size_t max_length; // above `length`; see generation_max_length
} SearchPrompt;

// Room for this many new tokens is made at the start, so that the steps allocate nothing.
enum { RESERVED_TOKENS = 1024 };

// Receives each prompt's new tokens in order, the end token too, as soon as they are certain.
// `last` marks a prompt's final call. A failure stops the search.
typedef struct {
    Status (*emit)(void *context, size_t prompt, const int32_t *tokens, size_t count, bool last);
    void *context;
} SearchOutput;

// The settings must have passed generation_check. `team` may be NULL.
Status search_run(const GenerationSettings *settings, StepModel model, const SearchPrompt *prompts,
                  size_t prompt_count, Team *team, SearchOutput output);
