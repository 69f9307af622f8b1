// Tests on eight bytes at once. A result has the top bit set in each byte that passed.
#pragma once

#include "base/util.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte must be the lowest");

enum { SWAR_WIDTH = 8 };

static inline uint64_t swar_repeat(uint8_t byte) {
    return byte * UINT64_C(0x0101010101010101);
}

static inline uint64_t swar_load(const char *bytes) {
    uint64_t block;
    memcpy(&block, bytes, sizeof block);
    return block;
}

// Both bounds are ASCII, and included.
static inline uint64_t swar_between(uint64_t block, uint8_t low, uint8_t high) {
    uint64_t ascii = block & swar_repeat(0x7F);
    uint64_t from_low = ascii + swar_repeat(0x80 - low);
    uint64_t past_high = ascii + swar_repeat(0x7F - high);
    return from_low & ~past_high & ~block & swar_repeat(0x80);
}

// How many bytes passed before the first that failed.
static inline size_t swar_leading(uint64_t passed) {
    uint64_t failed = passed ^ swar_repeat(0x80);
    return failed ? (size_t)__builtin_ctzll(failed) / 8 : SWAR_WIDTH;
}
