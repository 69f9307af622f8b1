// Sets of positions in a block of text, with one bit for each byte.
#pragma once

#include "text/swar.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint64_t ByteSet;
enum { BYTE_SET_SIZE = 64 };

typedef uint8_t SixteenBytes __attribute__((vector_size(16)));

static inline ByteSet top_bits(SixteenBytes bytes) {
#ifdef __SSE2__
    return (ByteSet)_mm_movemask_epi8((__m128i)bytes);
#else
    const uint64_t gather = UINT64_C(0x0002040810204081); // the top bits, into the last byte
    uint64_t halves[2];
    memcpy(halves, &bytes, sizeof halves);
    return (halves[0] & swar_repeat(0x80)) * gather >> 56 |
           (halves[1] & swar_repeat(0x80)) * gather >> 56 << 8;
#endif
}

// Reads a whole block. Both bounds are included.
static inline ByteSet bytes_between(const char *block, uint8_t low, uint8_t high) {
    ByteSet set = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BYTE_SET_SIZE; i += sizeof(SixteenBytes)) {
        SixteenBytes bytes;
        memcpy(&bytes, block + i, sizeof bytes);
        set |= top_bits((SixteenBytes)(bytes - low <= (uint8_t)(high - low))) << i;
    }
    return set;
}

// These two take a set that is not empty.
static inline size_t first_in(ByteSet set) {
    return (size_t)__builtin_ctzll(set);
}

static inline size_t last_in(ByteSet set) {
    return BYTE_SET_SIZE - 1 - (size_t)__builtin_clzll(set);
}
