#include "text/vocabulary.h"

#include "base/map.h"

static const TokenRange gap = {1, 0};

Status vocabulary_commit(Vocabulary *vocabulary, size_t start, int64_t id) {
    TRY(vocabulary->text.status);
    size_t end = vocabulary->text.size;
    if (id < 0) return fail(ERR_INVALID, "a token has a negative id");
    if (id >= MOST_TOKENS || end > UINT32_MAX)
        return fail(ERR_UNSUPPORTED, "a token's id is past the limit of %d", MOST_TOKENS - 1);
    if (end - start > LONGEST_TOKEN)
        return fail(ERR_UNSUPPORTED, "a token is longer than the limit of %d bytes", LONGEST_TOKEN);
    if (vocabulary_token(vocabulary, (size_t)id).data)
        return fail(ERR_INVALID, "two tokens have the id %d", (int)id);
    while (vocabulary->tokens.count <= (size_t)id) TRY(array_push(&vocabulary->tokens, gap));
    vocabulary->tokens.items[id] = (TokenRange){(uint32_t)start, (uint32_t)end};
    return OK;
}

Status vocabulary_add(Vocabulary *vocabulary, Span token) {
    size_t start = vocabulary->text.size;
    buffer_append(&vocabulary->text, token.data, token.size);
    return vocabulary_commit(vocabulary, start, (int64_t)vocabulary->tokens.count);
}

// The slot that holds the token, or the empty one where it belongs.
static inline uint32_t *find_slot(const Vocabulary *vocabulary, Span token, uint32_t *tag) {
    // The address is a seed that a file's author cannot aim collisions at.
    uint64_t hash = hash_bytes(token.data, token.size, (uintptr_t)vocabulary->slots);
    *tag = (uint32_t)(hash >> 32) & ~(uint32_t)MOST_TOKENS;
    for (size_t at = hash;; at++) {
        uint32_t *slot = &vocabulary->slots[at & vocabulary->slot_mask];
        if (!*slot) return slot;
        uint32_t number = *slot ^ *tag;
        if (number <= MOST_TOKENS && span_equal(vocabulary_token(vocabulary, number - 1), token))
            return slot;
    }
}

Status vocabulary_index(Vocabulary *vocabulary) {
    size_t slot_count = 2;
    while (slot_count < 2 * vocabulary->tokens.count) slot_count *= 2;
    TRY_ALLOC(vocabulary->slots = mem_zalloc(slot_count, sizeof *vocabulary->slots));
    vocabulary->slot_mask = slot_count - 1;
    for (uint32_t id = 0; id < vocabulary->tokens.count; id++) {
        Span token = vocabulary_token(vocabulary, id);
        if (!token.data) continue;
        uint32_t tag, *slot = find_slot(vocabulary, token, &tag);
        vocabulary->distinct_count += !*slot;
        *slot = tag | (id + 1);
    }
    return OK;
}

void vocabulary_free(Vocabulary *vocabulary) {
    buffer_free(&vocabulary->text);
    mem_free(vocabulary->tokens.items);
    mem_free(vocabulary->slots);
    *vocabulary = (Vocabulary){};
}

int32_t vocabulary_find(const Vocabulary *vocabulary, Span token) {
    uint32_t tag;
    return (int32_t)(*find_slot(vocabulary, token, &tag) & MOST_TOKENS) - 1;
}
