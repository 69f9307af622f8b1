// The primitives of vec_plain.h for 64-bit Arm; and with its dot products, if HAS_DOT_QUADS.
#pragma once

#include <arm_neon.h>

#include "base/util.h"

enum { LANES = 4, PANEL_VECTORS = 4 };

typedef float Vec __attribute__((vector_size(16)));
typedef uint32x4_t VecMask;
typedef uint32_t VecBits __attribute__((vector_size(16)));

static inline Vec vec_splat(float value) {
    return vdupq_n_f32(value);
}

// Loads and stores go through bytes, which promise the compiler no alignment.
static inline Vec vec_load(const void *from) {
    return (Vec)vld1q_u8(from);
}

static inline void vec_store(float *to, Vec v) {
    vst1q_u8((uint8_t *)to, (uint8x16_t)v);
}

static inline Vec vec_load_part(const void *from, size_t count) {
    float lanes[LANES - 1] = {};
    for (size_t i = 0; i < LANES - 1; i++)
        if (i < count) memcpy(&lanes[i], (const char *)from + i * sizeof(float), sizeof(float));
    return (Vec){lanes[0], lanes[1], lanes[2], 0};
}

static inline void vec_store_part(float *to, Vec v, size_t count) {
    if (count > 0) vst1q_lane_f32(to, v, 0);
    if (count > 1) vst1q_lane_f32(to + 1, v, 1);
    if (count > 2) vst1q_lane_f32(to + 2, v, 2);
}

static inline Vec vec_load_float16(const void *from) {
    return vcvt_f32_f16((float16x4_t)vld1_u8(from));
}

static inline void vec_store_float16(void *to, Vec v) {
    vst1_u8(to, (uint8x8_t)vcvt_f16_f32(v));
}

static inline Vec vec_load_bfloat16(const void *from) {
    return (Vec)vshll_n_u16((uint16x4_t)vld1_u8(from), 16);
}

static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return vfmaq_f32(c, a, b);
}

// No instruction adds neighbouring products, so the first of each pair moves to the low half and
// the second to the high half. The rows of a tile share that shuffle, as they share `b`.
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    int16x8_t halves = (int16x8_t)vqtbl1q_u8((uint8x16_t)b, order);
    int32x4_t sum = vmlal_laneq_s16((int32x4_t)c, vget_low_s16(halves), (int16x8_t)a, 0);
    return (Vec)vmlal_high_laneq_s16(sum, halves, (int16x8_t)a, 1);
}

#ifdef HAS_DOT_QUADS
#define HAS_SIGNED_QUADS
static inline Vec vec_dot_quads(Vec a, Vec b, Vec c) {
    return (Vec)vdotq_s32((int32x4_t)c, (int8x16_t)a, (int8x16_t)b);
}
#else
static inline Vec vec_load_byte_pairs(const void *from) {
    return (Vec)vmovl_s8(vld1_s8(from));
}
#endif

static inline VecMask vec_less(Vec a, Vec b) {
    return vcltq_f32(a, b);
}

static inline VecMask vec_equal(Vec a, Vec b) {
    return vceqq_f32(a, b);
}

static inline Vec vec_select(VecMask mask, Vec yes, Vec no) {
    return vbslq_f32(mask, yes, no);
}

// Neither fmin nor fminnm gives `b` when either is NaN.
static inline Vec vec_min(Vec a, Vec b) {
    return vec_select(vec_less(a, b), a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return vec_select(vec_less(b, a), a, b);
}

static inline float vec_sum(Vec v) {
    return vpadds_f32(vadd_f32(vget_low_f32(v), vget_high_f32(v)));
}

static inline float vec_largest(Vec v) {
    Vec halves = vec_max(v, vextq_f32(v, v, 2));
    return MAX(halves[0], halves[1]);
}

static inline void vec_transpose(Vec rows[LANES]) {
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}
