// Tokens by id, and ids by token.
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "text/tokenizer.h"

enum { ID_BITS = 22, MOST_TOKENS = (1 << ID_BITS) - 1, LONGEST_TOKEN = 1024 };

// Zeroed is empty.
typedef struct {
    Buffer text;
    ARRAY(TokenRange) tokens; // within `text`, by id
    uint32_t *slots;          // some bits of a token's hash, above its id plus one
    size_t slot_mask;
    size_t distinct_count;
} Vocabulary;

// Makes a token of what was appended to `text` from `start` on.
Status vocabulary_commit(Vocabulary *vocabulary, size_t start, int64_t id);
// Gives the token the next id.
Status vocabulary_add(Vocabulary *vocabulary, Span token);
// Call once, after the last token. Of two equal tokens, the later is found.
Status vocabulary_index(Vocabulary *vocabulary);
void vocabulary_free(Vocabulary *vocabulary);

int32_t vocabulary_find(const Vocabulary *vocabulary, Span token);

// `data` is nullptr for an id that has no token.
static inline Span vocabulary_token(const Vocabulary *vocabulary, size_t id) {
    if (id >= vocabulary->tokens.count) return (Span){};
    TokenRange range = vocabulary->tokens.items[id];
    if (range.start > range.end) return (Span){};
    return (Span){buffer_text(&vocabulary->text) + range.start, range.end - range.start};
}
