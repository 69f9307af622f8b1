// The tokens of words seen lately. Most words of any text are repeats.
#pragma once

#include "text/swar.h"

enum {
    CACHED_WORD_BLOCKS = 3,
    LONGEST_CACHED_WORD = CACHED_WORD_BLOCKS * SWAR_WIDTH,
    MOST_CACHED_IDS = 9,
    WORD_CACHE_BITS = 16,
};

// Zeroed matches no word.
typedef struct {
    uint64_t blocks[CACHED_WORD_BLOCKS];
    uint16_t size, id_count;
    int32_t ids[MOST_CACHED_IDS];
} CachedWord;

_Static_assert(sizeof(CachedWord) == CACHE_LINE, "a look-up touches one cache line");

// The word is followed by padding. Of a longer one than the cache holds, this takes the start.
static inline void word_key(Span word, uint64_t blocks[CACHED_WORD_BLOCKS]) {
    static const uint64_t masks[2 * CACHED_WORD_BLOCKS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    const char *mask =
        (const char *)masks + LONGEST_CACHED_WORD - MIN(word.size, LONGEST_CACHED_WORD);
    for (size_t i = 0; i < CACHED_WORD_BLOCKS; i++)
        blocks[i] = swar_load(word.data + i * SWAR_WIDTH) & swar_load(mask + i * SWAR_WIDTH);
}

// The one place where the word may be.
static inline CachedWord *word_place(CachedWord *cache, const uint64_t blocks[CACHED_WORD_BLOCKS]) {
    uint64_t hash = blocks[0] * UINT64_C(0x9E3779B97F4A7C15) +
                    blocks[1] * UINT64_C(0xC2B2AE3D27D4EB4F) +
                    blocks[2] * UINT64_C(0x165667B19E3779F9);
    return &cache[hash >> (64 - WORD_CACHE_BITS)];
}

static inline bool word_matches(const CachedWord *place, const uint64_t blocks[CACHED_WORD_BLOCKS],
                                size_t size) {
    return !((place->blocks[0] ^ blocks[0]) | (place->blocks[1] ^ blocks[1]) |
             (place->blocks[2] ^ blocks[2]) | (place->size ^ size));
}
