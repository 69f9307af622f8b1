// The primitives of vec_plain.h for AVX2, with FMA and F16C; and with AVX-VNNI, if HAS_DOT_QUADS.
#pragma once

#include "kernels/vec_x86.h"

#if defined(HAS_DOT_QUADS) && defined(SARD_EMULATE_AVX512)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#endif

enum { LANES = 8, PANEL_VECTORS = 2 };

typedef float Vec __attribute__((vector_size(32)));
typedef __m256 VecMask;
typedef uint32_t VecBits __attribute__((vector_size(32)));

static inline Vec vec_splat(float value) {
    return _mm256_set1_ps(value);
}

static inline Vec vec_load(const void *from) {
    return _mm256_loadu_ps(from);
}

static inline void vec_store(float *to, Vec v) {
    _mm256_storeu_ps(to, v);
}

static inline Vec vec_load_part(const void *from, size_t count) {
    return _mm256_maskload_ps(from, first_lanes((int)count));
}

static inline void vec_store_part(float *to, Vec v, size_t count) {
    _mm256_maskstore_ps(to, first_lanes((int)count), v);
}

static inline Vec vec_load_float16(const void *from) {
    return eight_from_float16(from);
}

static inline void vec_store_float16(void *to, Vec v) {
    eight_to_float16(to, v);
}

static inline Vec vec_load_bfloat16(const void *from) {
    return eight_from_bfloat16(from);
}

static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

#ifdef HAS_DOT_QUADS
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    return (Vec)_mm256_dpwssd_epi32((__m256i)c, (__m256i)a, (__m256i)b);
}

static inline Vec vec_dot_quads(Vec a, Vec b, Vec c) {
    return (Vec)_mm256_dpbusd_epi32((__m256i)c, (__m256i)a, (__m256i)b);
}
#else
static inline Vec vec_dot_pairs(Vec a, Vec b, Vec c) {
    return (Vec)((VecBits)c + (VecBits)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

#define HAS_SMALL_DOT_QUADS
static inline Vec vec_dot_quads(Vec a, Vec b, Vec c) {
    Vec halves = (Vec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    return vec_dot_pairs(halves, (Vec)_mm256_set1_epi16(1), c);
}

static inline Vec vec_load_byte_pairs(const void *from) {
    return (Vec)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}
#endif

static inline VecMask vec_less(Vec a, Vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

static inline VecMask vec_equal(Vec a, Vec b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

static inline Vec vec_select(VecMask mask, Vec yes, Vec no) {
    return _mm256_blendv_ps(no, yes, mask);
}

static inline Vec vec_min(Vec a, Vec b) {
    return _mm256_min_ps(a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

static inline float vec_sum(Vec v) {
    return sum_of_eight(v);
}

static inline float vec_largest(Vec v) {
    return largest_of_eight(v);
}

static inline __attribute__((always_inline)) void vec_transpose(Vec rows[LANES]) {
    Vec pairs[LANES], quads[LANES];
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 2) {
        int pair = i / 4 * 4 + i % 4 / 2;
        quads[i] = _mm256_shuffle_ps(pairs[pair], pairs[pair + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[pair], pairs[pair + 2], 0xee);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}
