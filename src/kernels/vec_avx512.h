// The primitives of vec_plain.h for AVX-512. They keep to the intrinsics that SIMDe emulates, so
// that any AVX2 machine can test them; that is why tails and conversions go by halves.
#pragma once

#include "kernels/vec_x86.h"

#ifdef SARD_EMULATE_AVX512
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/extract.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/storeu.h>
// Version 0.7.4 gives this alias the wrong parameters.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16 // NOLINT(bugprone-reserved-identifier)
#endif

enum { LANES = 16, PANEL_VECTORS = 4 };

typedef float Vec __attribute__((vector_size(64)));
typedef __mmask16 VecMask;
typedef uint32_t VecBits __attribute__((vector_size(64)));

static inline Vec join_halves(__m256 low, __m256 high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

static inline __m256 low_half(Vec v) {
    return _mm512_castps512_ps256(v);
}

static inline __m256 high_half(Vec v) {
    return _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(v), 1));
}

static inline Vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}

static inline Vec vec_load(const void *from) {
    return _mm512_loadu_ps(from);
}

static inline void vec_store(float *to, Vec v) {
    _mm512_storeu_ps(to, v);
}

static inline Vec vec_load_part(const void *from, size_t count) {
    const void *upper = (const char *)from + sizeof(__m256);
    return join_halves(_mm256_maskload_ps(from, first_lanes((int)count)),
                       _mm256_maskload_ps(upper, first_lanes((int)count - 8)));
}

static inline void vec_store_part(float *to, Vec v, size_t count) {
    _mm256_maskstore_ps(to, first_lanes((int)count), low_half(v));
    _mm256_maskstore_ps(to + 8, first_lanes((int)count - 8), high_half(v));
}

static inline Vec vec_load_float16(const void *from) {
    return join_halves(eight_from_float16(from), eight_from_float16((const char *)from + 16));
}

static inline void vec_store_float16(void *to, Vec v) {
    eight_to_float16(to, low_half(v));
    eight_to_float16((char *)to + 16, high_half(v));
}

static inline Vec vec_load_bfloat16(const void *from) {
    return join_halves(eight_from_bfloat16(from), eight_from_bfloat16((const char *)from + 16));
}

static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

#ifdef HAS_DOT_QUADS
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    return (Vec)_mm512_dpwssd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
}

static inline Vec vec_dot_quads(Vec a, Vec b, Vec c) {
    return (Vec)_mm512_dpbusd_epi32((__m512i)c, (__m512i)a, (__m512i)b);
}
#else
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    return (Vec)((VecBits)c + (VecBits)_mm512_madd_epi16((__m512i)a, (__m512i)b));
}

#define HAS_SMALL_DOT_QUADS
static inline Vec vec_dot_quads(Vec a, Vec b, Vec c) {
    Vec halves = (Vec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
    return vec_dot_pairs(halves, (Vec)_mm512_set1_epi16(1), c);
}

static inline Vec vec_load_byte_pairs(const void *from) {
    return (Vec)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}
#endif

static inline VecMask vec_less(Vec a, Vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

static inline VecMask vec_equal(Vec a, Vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

static inline Vec vec_select(VecMask mask, Vec yes, Vec no) {
    return _mm512_mask_blend_ps(mask, no, yes);
}

static inline Vec vec_min(Vec a, Vec b) {
    return _mm512_min_ps(a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

static inline float vec_sum(Vec v) {
    return sum_of_eight(low_half(v) + high_half(v));
}

static inline float vec_largest(Vec v) {
    return largest_of_eight(_mm256_max_ps(low_half(v), high_half(v)));
}

// Four perfect shuffles of the rows transpose them.
static inline __attribute__((always_inline)) void vec_transpose(Vec rows[LANES]) {
    const VecBits zip = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        Vec zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = _mm512_permutex2var_ps(rows[i], (__m512i)zip, rows[i + 8]);
            zipped[2 * i + 1] = _mm512_permutex2var_ps(rows[i], (__m512i)(zip + 8), rows[i + 8]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}
