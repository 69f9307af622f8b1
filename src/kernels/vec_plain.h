// The vector primitives in portable C, which the compiler maps to whatever the baseline has.
// Every vec_*.h defines these same names; this one says what they mean.
#pragma once

#include "base/half.h"

// A panel is PANEL_VECTORS wide, so that a tile's sums fill the registers.
enum { LANES = 4, PANEL_VECTORS = 2 };

typedef float Vec __attribute__((vector_size(16)));
typedef int32_t VecMask __attribute__((vector_size(16)));
typedef uint32_t VecBits __attribute__((vector_size(16)));

static inline Vec vec_splat(float value) {
    return (Vec){value, value, value, value};
}

// No load or store needs any alignment.
static inline Vec vec_load(const void *from) {
    Vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline void vec_store(float *to, Vec v) {
    memcpy(to, &v, sizeof v);
}

// Both touch only `count` floats, fewer than LANES. The other lanes load as zero.
static inline Vec vec_load_part(const void *from, size_t count) {
    Vec v = {};
    memcpy(&v, from, count * sizeof(float));
    return v;
}

static inline void vec_store_part(float *to, Vec v, size_t count) {
    memcpy(to, &v, count * sizeof(float));
}

static inline Vec vec_load_float16(const void *from) {
    uint16_t h[LANES];
    memcpy(h, from, sizeof h);
    return (Vec){float16_to_float(h[0]), float16_to_float(h[1]), float16_to_float(h[2]),
                 float16_to_float(h[3])};
}

static inline void vec_store_float16(void *to, Vec v) {
    uint16_t h[LANES];
    for (int i = 0; i < LANES; i++) h[i] = float16_from_float(v[i]);
    memcpy(to, h, sizeof h);
}

static inline Vec vec_load_bfloat16(const void *from) {
    uint16_t h[LANES];
    memcpy(h, from, sizeof h);
    return (Vec)((VecBits){h[0], h[1], h[2], h[3]} << 16);
}

// a * b + c, fused where the instruction set can.
static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return a * b + c;
}

// On the bits of each lane: the dot product of two int16 in `a` and two in `b`, plus an int32.
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    VecMask low = ((VecMask)((VecBits)a << 16) >> 16) * ((VecMask)((VecBits)b << 16) >> 16);
    VecMask high = ((VecMask)a >> 16) * ((VecMask)b >> 16);
    return (Vec)((VecBits)c + (VecBits)low + (VecBits)high);
}

// Widens two int8 for each lane to int16. A header may also have vec_dot_quads, which is
// vec_dot_pairs for four uint8 in `a` and four int8 in `b`. It then defines HAS_DOT_QUADS and
// leaves this out, or HAS_SMALL_DOT_QUADS if each half of that sum saturates at 16 bits. With
// HAS_SIGNED_QUADS as well as HAS_DOT_QUADS, `a` holds int8.
static inline Vec vec_load_byte_pairs(const void *from) {
    int8_t bytes __attribute__((vector_size(2 * LANES)));
    memcpy(&bytes, from, sizeof bytes);
    typedef int16_t Pairs __attribute__((vector_size(sizeof(Vec))));
    return (Vec) __builtin_convertvector(bytes, Pairs);
}

// Both are false for NaN.
static inline VecMask vec_less(Vec a, Vec b) {
    return a < b;
}

static inline VecMask vec_equal(Vec a, Vec b) {
    return a == b;
}

static inline Vec vec_select(VecMask mask, Vec yes, Vec no) {
    return (Vec)((mask & (VecMask)yes) | (~mask & (VecMask)no));
}

// Both give `b` when either is NaN.
static inline Vec vec_min(Vec a, Vec b) {
    return vec_select(a < b, a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return vec_select(a > b, a, b);
}

// Reductions pair each lane with the one half the width away, so rotating the lanes changes no bit.
static inline float vec_sum(Vec v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}

static inline float vec_largest(Vec v) {
    return MAX(MAX(v[0], v[2]), MAX(v[1], v[3]));
}

static inline void vec_transpose(Vec rows[LANES]) {
    Vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) rows[i] = (Vec){a[i], b[i], c[i], d[i]};
}
