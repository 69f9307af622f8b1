// Every kernel, written once over the vector primitives. The file that includes this has included
// its vec_*.h, and defined TABLE and TABLE_NAME.
#include <float.h>
#include <math.h>

#include "kernels/kernels.h"

// Constant arguments specialise a body only where it is inlined, and arrays of vectors stay in
// registers only when their loops are unrolled. Emulated and sanitized builds do without both,
// which would take them minutes to compile.
#if defined(SARD_EMULATE_AVX512) || defined(__SANITIZE_ADDRESS__)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 24")
#endif

// On x86, GCC interleaves independent chains of vectors only when asked to.
#if defined(__x86_64__) && defined(__AVX2__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

enum { PANEL_WIDTH = PANEL_VECTORS * LANES, LINE_FLOATS = CACHE_LINE / sizeof(float) };

#if defined(HAS_DOT_QUADS)
#define QUADS QUADS_EXACT
#elif defined(HAS_SMALL_DOT_QUADS)
#define QUADS QUADS_OF_SMALL_PAIRS
#else
#define QUADS QUADS_NONE
#endif

// Added to an int8 of the left side, it gives the kind of byte that vec_dot_quads takes.
#ifdef HAS_SIGNED_QUADS
enum { QUAD_OFFSET = 0 };
#else
enum { QUAD_OFFSET = 128 };
#endif

typedef int32_t VecInts __attribute__((vector_size(sizeof(Vec))));

#include "kernels/maths.inc"

#include "kernels/arrays.inc"
#include "kernels/epilogue.inc"
#include "kernels/narrow.inc"
#include "kernels/outliers.inc"
#include "kernels/pack.inc"
#include "kernels/tiles.inc"
#include "kernels/winograd.inc"

#include "kernels/draft.inc"

const Kernels TABLE = {
    .name = TABLE_NAME,
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .quads = QUADS,
    .exp = array_exp,
    .log = array_log,
    .erf = array_erf,
    .tanh = array_tanh,
    .sigmoid = array_sigmoid,
    .gelu = array_gelu,
    .gelu_tanh = array_gelu_tanh,
    .from_float16 = from_float16,
    .to_float16 = to_float16,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .weigh_scores = weigh_scores,
    .normalize = normalize,
    .pack_rows = pack_rows,
    .pack_columns = pack_columns,
    .multiply = multiply,
    .finish = finish,
    .condition = condition,
    .narrow_row = narrow_row,
    .copy_byte_row = copy_byte_row,
    .widen_range = widen_range,
    .quantize_bytes = quantize_bytes,
    .dequantize_bytes = dequantize_bytes,
    .narrow_panel = narrow_panel,
    .round_panel = round_panel,
    .pack_bytes = pack_bytes,
    .winograd_split = winograd_split,
    .winograd_join = winograd_join,
};
