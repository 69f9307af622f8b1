// The tokens of words seen lately. Most words of any text are repeats.
#pragma once

#include "base/memory.h"
#include "text/swar.h"

enum {
    CACHED_WORD_BLOCKS = 3,
    LONGEST_CACHED_WORD = CACHED_WORD_BLOCKS * SWAR_WIDTH,
    MOST_CACHED_IDS = 9,
};

// Zeroed matches no word.
typedef struct {
    uint64_t blocks[CACHED_WORD_BLOCKS];
    uint16_t size, id_count;
    int32_t ids[MOST_CACHED_IDS];
} CachedWord;

static_assert(sizeof(CachedWord) == CACHE_LINE, "a look-up touches one cache line");

// Zeroed is empty.
typedef struct {
    CachedWord *places;
    unsigned bits; // the logarithm of their count
    size_t bytes_seen;
} WordCache;

// Call before each text. The cache starts small, so that a few texts do not pay for a large one.
static inline Status word_cache_prepare(WordCache *cache, size_t text_size) {
    enum { SMALL_BITS = 9, LARGE_BITS = 16, MUCH_TEXT = 1 << 14 };
    cache->bytes_seen += text_size;
    unsigned bits = cache->bytes_seen < MUCH_TEXT ? SMALL_BITS : LARGE_BITS;
    if (bits <= cache->bits) return OK;
    CachedWord *places = mem_alloc_aligned(sizeof *places << bits);
    TRY_ALLOC(places);
    mem_free(cache->places);
    cache->places = memset(places, 0, sizeof *places << bits);
    cache->bits = bits;
    return OK;
}

// The word is followed by padding. Of a longer one than the cache holds, this takes the start.
static inline void word_key(Span word, uint64_t blocks[CACHED_WORD_BLOCKS]) {
    static const uint64_t masks[2 * CACHED_WORD_BLOCKS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    const char *mask =
        (const char *)masks + LONGEST_CACHED_WORD - MIN(word.size, LONGEST_CACHED_WORD);
    for (size_t i = 0; i < CACHED_WORD_BLOCKS; i++)
        blocks[i] = swar_load(word.data + i * SWAR_WIDTH) & swar_load(mask + i * SWAR_WIDTH);
}

// The one place where the word may be.
static inline CachedWord *word_place(WordCache cache, const uint64_t blocks[CACHED_WORD_BLOCKS]) {
    uint64_t hash = blocks[0] * UINT64_C(0x9E3779B97F4A7C15) +
                    blocks[1] * UINT64_C(0xC2B2AE3D27D4EB4F) +
                    blocks[2] * UINT64_C(0x165667B19E3779F9);
    return &cache.places[hash >> (64 - cache.bits)];
}

static inline bool word_matches(const CachedWord *place, const uint64_t blocks[CACHED_WORD_BLOCKS],
                                size_t size) {
    return !((place->blocks[0] ^ blocks[0]) | (place->blocks[1] ^ blocks[1]) |
             (place->blocks[2] ^ blocks[2]) | (place->size ^ size));
}
