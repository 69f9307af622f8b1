// Pure functions on buffers, in one table per instruction set. docs/kernels.md has the contracts.
#pragma once

#include "base/tensor.h"

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_TANH,
    ACTIVATION_SILU,
} Activation;

// A row of integers stands for (level - zero) * scale.
typedef struct {
    float scale;
    int32_t zero;
    uint32_t total; // of level - zero; needed only against zero points of the right side
} RowScale;

// Makes the sums of an integer product what the two sides stand for.
typedef struct {
    const RowScale *rows;           // nullptr leaves the sums alone
    const uint32_t *totals, *zeros; // per column of the right side; either is nullptr for no effect
    bool stays_integer;             // takes off the zero points, and nothing follows
} Settlement;

// What happens to finished sums: activation(sum * scale + bias) + residual. Zeroed does nothing.
typedef struct {
    Settlement integers;
    const float *scale, *bias; // per column; each may be nullptr
    const float *residual;     // may be nullptr
    size_t residual_stride;
    bool residual_first; // add it before the activation instead
    Activation activation;
} Epilogue;

// The same epilogue for the part of the output that starts at that row and column.
static inline Epilogue epilogue_at(Epilogue epilogue, size_t row, size_t column) {
    if (epilogue.integers.rows) epilogue.integers.rows += row;
    if (epilogue.integers.totals) epilogue.integers.totals += column;
    if (epilogue.integers.zeros) epilogue.integers.zeros += column;
    if (epilogue.scale) epilogue.scale += column;
    if (epilogue.bias) epilogue.bias += column;
    if (epilogue.residual) epilogue.residual += row * epilogue.residual_stride + column;
    return epilogue;
}

enum { TILE_ROWS = 6, MAX_PANEL_WIDTH = 64 };

// What the 32 bits of an element of a product hold.
typedef enum {
    ARITHMETIC_FLOAT32,
    // Two int16 that are neighbours in depth. Sums are int32, and wrap.
    ARITHMETIC_INT16,
    // Two int16 against two int8, which take only 16 bits of the panel. Not with QUADS_EXACT.
    ARITHMETIC_INT8_PAIRS,
    // Four uint8 (on Arm, int8) against four int8. Not with QUADS_NONE.
    ARITHMETIC_INT8_QUADS,
    ARITHMETIC_COUNT,
} Arithmetic;

typedef enum {
    QUADS_NONE,
    // Exact only while each pair of neighbouring int8 adds up to MAX_PAIR at most, in magnitude.
    QUADS_OF_SMALL_PAIRS,
    QUADS_EXACT,
} QuadSupport;

enum { MAX_PAIR = INT16_MAX / UINT8_MAX };

// The int8 that were taken out of a panel of quads, because its tiles would saturate on them. Each
// was the first of its pair. They are in the order of their columns, and if there are any, every
// column has one.
typedef struct {
    uint32_t count;
    struct Outlier {
        uint16_t pair; // half the depth
        uint8_t column;
        int8_t weight;
    } items[];
} OutlierList;

// What starts the sums of such panels. Zeroed is none.
typedef struct {
    const OutlierList *list;
    size_t list_bytes; // from one panel's to the next one's
    // The left side without the second byte of each pair, and transposed, so that an outlier meets
    // a vector of rows at once. A vector of padding follows it.
    const float *left;
    size_t left_stride;
} Outliers;

static inline Outliers outliers_at(Outliers outliers, size_t row, size_t panel) {
    if (!outliers.list) return outliers;
    outliers.list = (const void *)((const char *)outliers.list + panel * outliers.list_bytes);
    outliers.left += row;
    return outliers;
}

// Some rows times one panel: `depth` rows of panel_width elements each. Strides count floats.
typedef struct {
    Arithmetic arithmetic;
    size_t rows, depth, columns; // columns is at most panel_width
    const float *left;
    size_t left_stride;
    const float *panel;
    float *out;
    size_t out_stride;
    bool resume;              // go on from the sums in `out`
    Outliers outliers;        // without `resume`
    const Epilogue *epilogue; // may be nullptr
    const float *next_panel; // as many bytes as this one has are prefetched from it; may be nullptr
} PanelProduct;

// Runs of consecutive numbers, at any alignment: the rows or the columns of a matrix.
typedef struct {
    const void *data;
    DataType type;        // float32, float16 or bfloat16
    size_t stride;        // in elements
    const int32_t *index; // line i lies index[i] strides from `data`; nullptr for i strides
} Lines;

// Copies a [depth, columns] matrix into panels that lie panel_stride floats apart.
typedef void PackKernel(const Lines *lines, size_t depth, size_t columns, float *panels,
                        size_t panel_stride);

typedef struct {
    const uint8_t *data;
    bool is_signed;
    size_t depth, columns, row_stride, column_stride;
} ByteMatrix;

// A byte, int8 or uint8, stands for (byte - zero) * scale.
typedef struct {
    float scale;
    int zero;
    bool is_signed;
} ByteScale;

// `y` may be `x`, here and in the normalisations.
typedef void ArrayKernel(const float *x, float *y, size_t count);

// (x - mean) / sqrt(variance + epsilon) * scale + bias
typedef struct {
    const float *scale, *bias; // per element; each may be nullptr
    float epsilon;
    bool keep_mean; // takes the mean as zero, which makes it RMS normalisation
} Normalization;

typedef struct {
    float mean, inverse_deviation;
} Moments;

// A wider block spreads an outlier further.
enum { ROTATION_BLOCK = 64, WIDEST_ROTATION = 4 * ROTATION_BLOCK };

// What a row goes through on its way to integers: (x - shift) * scale, and then each block
// times the normalised Hadamard matrix.
typedef struct {
    const float *shift, *scale; // per element; each may be nullptr
    size_t rotation;            // the size of a block: 64, 128 or 256, or 0 for none
} Conditioning;

typedef struct {
    const char *name;
    size_t lanes, panel_width;
    QuadSupport quads;

    ArrayKernel *exp, *log, *erf, *tanh, *sigmoid, *gelu, *gelu_tanh;
    // Between float16 and float32, at any alignment. Narrowing rounds to the nearest even.
    void (*from_float16)(const void *x, void *y, size_t count);
    void (*to_float16)(const void *x, void *y, size_t count);
    // Over one row. A row of nothing but -infinity gives NaN, as ONNX defines them.
    ArrayKernel *softmax, *log_softmax;
    // softmax(scores * scale + bias) in place, with zeros for a row that is all -infinity. The
    // rows have room for whole vectors, whose spare lanes become zero. They share `bias`, which
    // may be nullptr.
    void (*weigh_scores)(float *scores, size_t stride, size_t rows, size_t count, float scale,
                         const float *bias);
    Moments (*normalize)(const float *x, float *y, size_t count, const Normalization *how);

    PackKernel *pack_rows, *pack_columns; // by what the lines are
    void (*multiply)(const PanelProduct *product);
    void (*finish)(const Epilogue *epilogue, float *out, size_t stride, size_t rows,
                   size_t columns);

    // `y` may be `x`. To rotate, the count must be whole blocks.
    void (*condition)(const float *x, float *y, size_t count, const Conditioning *how);
    // Both fill one row of a left side, up to a whole element. Floats get a scale of their own,
    // which is NaN unless all are finite. Bytes keep their values.
    RowScale (*narrow_row)(Arithmetic arithmetic, const float *x, size_t count, float *row);
    RowScale (*copy_byte_row)(Arithmetic arithmetic, const uint8_t *x, size_t count, ByteScale how,
                              float *row);
    // Widens a range that holds zero to hold all numbers but NaN.
    void (*widen_range)(const float *x, size_t count, float *low, float *high);
    // Rounds to the nearest even and saturates. NaN gives the least byte.
    void (*quantize_bytes)(const float *x, uint8_t *y, size_t count, ByteScale how);
    void (*dequantize_bytes)(const uint8_t *x, float *y, size_t count, ByteScale how);
    // A float panel of an even depth becomes one of int16, with a scale for each column.
    void (*narrow_panel)(const float *panel, size_t depth, float *narrow, float *scales);
    // A float panel becomes rows of int8 for inputs that are conditioned so, but not shifted, with
    // a step for each column. `how` must have a scale. The buffer has a panel's room, or is it.
    void (*round_panel)(const float *panel, size_t depth, const Conditioning *how, float *buffer,
                        int8_t *bytes, float *steps);
    // Packs a matrix of int8, or of uint8 less 128, and for quads gives each column's total.
    void (*pack_bytes)(Arithmetic arithmetic, const ByteMatrix *matrix, float *panels,
                       size_t panel_stride, uint32_t *totals);

    // Winograd's F(2x2, 3x3) on pixels of `channels` floats: a patch of 4x4 pixels becomes 16
    // points, `stride` floats apart, and 16 points become 2x2 pixels.
    void (*winograd_split)(const float *const pixels[16], float *points, size_t stride,
                           size_t channels);
    void (*winograd_join)(const float *points, size_t stride, float *const pixels[4],
                          size_t channels);
} Kernels;

// How many floats' room one step in depth takes in a panel.
static inline size_t panel_pitch(const Kernels *table, Arithmetic arithmetic) {
    return table->panel_width / (arithmetic == ARITHMETIC_INT8_PAIRS ? 2 : 1);
}

// The table in use: the one that SARD_ISA names, or else the best that this processor runs.
const Kernels *kernels(void);

// Fails if SARD_ISA names an unknown or unavailable instruction set. Call it before any work.
Status kernels_check(void);

// The tables that this processor runs, best first; nullptr past the last.
const Kernels *kernels_available(size_t index);
