// Greedy search, sampling and beam search, with the tokens of transformers' generate().
//
// Each prompt gets what it would get alone: its lengths count its own tokens, never padding.
#pragma once

#include "base/memory.h"
#include "base/team.h"
#include "families/generation.h"
#include "ops/operator.h"

// The next-token scores of each row. They last until the model's next call.
typedef struct {
    const float *scores;
    size_t vocabulary_size, row_stride;
} Logits;

// Fails unless the logits have as many scores as earlier ones had.
static inline Status check_vocabulary(Logits logits, size_t size) {
    if (logits.vocabulary_size == size) return OK;
    return fail(ERR_INVALID, "the model's vocabulary size changed between steps");
}

// A change to a row that is alone: its last tokens are taken back, and these are added.
typedef struct {
    size_t dropped;
    const int32_t *tokens;
    size_t count;
    DraftMode mode;
} Revision;

typedef struct DraftRecord DraftRecord;

// A model as the search sees it: rows of tokens that fork, grow and end.
typedef struct {
    // Makes one row of each prompt.
    Status (*start)(void *context, Logits *logits);
    // Replaces the rows: row i is now the old row parents[i] followed by tokens[i]. The rows of a
    // prompt stay next to each other, in the order of the prompts.
    Status (*advance)(void *context, const int32_t *parents, const int32_t *tokens, size_t count,
                      Logits *logits);
    void *context;

    // For drafting, and otherwise zero. It gives a row of logits for each added token. After a
    // failure, the row can be revised again as if it had succeeded.
    Status (*revise)(void *context, const Revision *revision, Logits *logits);
    DraftRecord *record;
    bool has_float_weights; // mostly, so that drafts of them would be smaller
} StepModel;

typedef struct {
    const int32_t *ids;
    size_t count;
} TokenSpan;

typedef ARRAY(int32_t) TokenList;

typedef struct {
    // What the decoder starts from: the prompt itself, or the start token after an encoder.
    const int32_t *tokens;
    size_t length;
    size_t max_length; // above `length`; see generation_max_length
    TokenSpan source;  // what an encoder read; may be empty
} SearchPrompt;

// Room for this many new tokens is made at the start, so that the steps allocate nothing.
enum { RESERVED_TOKENS = 1024 };

// Receives each prompt's new tokens in order, the end token too, as soon as they are certain.
// `last` marks a prompt's final call. A failure stops the search.
typedef struct {
    Status (*emit)(void *context, size_t prompt, const int32_t *tokens, size_t count, bool last);
    void *context;
} SearchOutput;

// The settings must have passed generation_check. `team` may be nullptr.
Status search_run(const GenerationSettings *settings, StepModel model, const SearchPrompt *prompts,
                  size_t prompt_count, Team *team, SearchOutput output);
