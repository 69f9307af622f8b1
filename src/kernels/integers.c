// A packed matrix is a line that names its arithmetic; its panels; 32 bits for each column, which
// are the total of its quads or the scale of its int16; and any Outliers.
#include "kernels/integers.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PACKED_COLUMNS = 2 * MAX_PANEL_WIDTH, TASK_NUMBERS = 4096 };
enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };
enum { STEPS_PER_OUTLIER = 6 }; // with more of them, pairs are faster

IntegerShape integer_shape(const Kernels *table, DataType type, size_t depth, size_t columns) {
    bool has_quads = table->quads == QUADS_EXACT || (table->quads && depth <= MAX_INTEGER_DEPTH);
    Arithmetic of_bytes = has_quads ? ARITHMETIC_INT8_QUADS : ARITHMETIC_INT8_PAIRS;
    return (IntegerShape){table, type_is_float(type) ? ARITHMETIC_INT16 : of_bytes, depth, columns};
}

static bool has_outliers(const IntegerShape *shape) {
    return shape->arithmetic == ARITHMETIC_INT8_QUADS && shape->table->quads != QUADS_EXACT;
}

// Where the panel that starts at a column lies, and the other parts; in floats.
static size_t panel_offset(const IntegerShape *shape, size_t column) {
    return LINE_FLOATS + ceil_div(column, shape->table->panel_width) * integer_steps(shape) *
                             panel_pitch(shape->table, shape->arithmetic);
}

static size_t trailer_offset(const IntegerShape *shape) {
    return panel_offset(shape, shape->columns);
}

static size_t outliers_offset(const IntegerShape *shape) {
    return trailer_offset(shape) + round_up(shape->columns, shape->table->panel_width);
}

// Pairs never take more than quads.
size_t integer_packed_count(const IntegerShape *shape) {
    size_t lists = has_outliers(shape) ? ceil_div(shape->columns, shape->table->panel_width) : 0;
    return outliers_offset(shape) + lists * sizeof(Outliers) / sizeof(float);
}

Arithmetic integer_packed_arithmetic(const float *packed) {
    return *(const Arithmetic *)packed;
}

// int16 comes from float panels, of which a thread holds MAX_PANEL_WIDTH columns at a time.
static size_t float_panels_count(const IntegerShape *shape) {
    return shape->arithmetic == ARITHMETIC_INT16 ? (shape->depth + 1) * MAX_PANEL_WIDTH : 0;
}

size_t integer_pack_scratch_count(const IntegerShape *shape, const Team *team) {
    return float_panels_count(shape) * (size_t)team_size(team);
}

typedef struct {
    IntegerShape shape;
    const Matrix *matrix;
    float *packed, *scratch;
    atomic_bool too_many_outliers;
} PackJob;

static bool saturates(const int8_t *pair) {
    return abs(pair[0] + pair[1]) > MAX_PAIR;
}

// Takes one weight out of each pair that could saturate. False if there are too many.
static bool take_outliers(int8_t *panel, size_t steps, size_t width, Outliers *outliers) {
    uint32_t count = 0;
    for (size_t i = 0; i < 2 * steps * width; i++) count += saturates(panel + 2 * i);
    if (count > MIN(steps / STEPS_PER_OUTLIER, MAX_OUTLIERS)) return false;
    outliers->count = count;
    for (size_t i = 0; count > 0; i += 2) {
        if (!saturates(panel + i)) continue;
        count--;
        outliers->items[count].depth = (uint16_t)(i / 4 / width * 4 + i % 4);
        outliers->items[count].column = (uint8_t)(i / 4 % width);
        outliers->items[count].weight = panel[i];
        panel[i] = 0;
    }
    return true;
}

static void pack_byte_columns(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    PackJob *job = context;
    if (job->too_many_outliers) return;
    const IntegerShape *shape = &job->shape;
    const Matrix *matrix = job->matrix;
    ByteMatrix part = {.data = (const uint8_t *)matrix->data + begin * matrix->column_stride,
                       .is_signed = matrix->type == TYPE_INT8,
                       .depth = shape->depth,
                       .columns = end - begin,
                       .row_stride = matrix->row_stride,
                       .column_stride = matrix->column_stride};
    size_t width = shape->table->panel_width;
    shape->table->pack_bytes(shape->arithmetic, &part, job->packed + panel_offset(shape, begin),
                             panel_offset(shape, width) - panel_offset(shape, 0),
                             (uint32_t *)job->packed + trailer_offset(shape) + begin);
    Outliers *outliers = (Outliers *)(job->packed + outliers_offset(shape));
    for (size_t j = begin; has_outliers(shape) && j < end && !job->too_many_outliers; j += width)
        if (!take_outliers((int8_t *)(job->packed + panel_offset(shape, j)), integer_steps(shape),
                           width, &outliers[j / width]))
            job->too_many_outliers = true;
}

static void pack_float_columns(void *context, size_t begin, size_t end, int thread) {
    const PackJob *job = context;
    const IntegerShape *shape = &job->shape;
    size_t width = shape->table->panel_width, depth = round_up(shape->depth, 2);
    float *floats = job->scratch + (size_t)thread * float_panels_count(shape);
    if (depth != shape->depth || (end - begin) % width)
        memset(floats, 0, float_panels_count(shape) * sizeof *floats);
    matrix_pack_piece(shape->table, job->matrix, (Range){0, shape->depth},
                      (Range){begin, end - begin}, floats, depth * width);
    for (size_t j = begin; j < end; j += width, floats += depth * width)
        shape->table->narrow_panel(floats, depth, job->packed + panel_offset(shape, j),
                                   job->packed + trailer_offset(shape) + j);
}

void integer_pack(const IntegerShape *shape, Team *team, const Matrix *matrix, float *packed,
                  float *scratch) {
    PackJob job = {*shape, matrix, packed, scratch};
    if (shape->arithmetic == ARITHMETIC_INT16)
        team_for_ranges(team, shape->columns, MAX_PANEL_WIDTH, pack_float_columns, &job);
    else
        team_for_ranges(team, shape->columns, PACKED_COLUMNS, pack_byte_columns, &job);
    if (job.too_many_outliers) {
        job.shape.arithmetic = ARITHMETIC_INT8_PAIRS;
        job.too_many_outliers = false;
        team_for_ranges(team, shape->columns, PACKED_COLUMNS, pack_byte_columns, &job);
    }
    *(Arithmetic *)packed = job.shape.arithmetic;
}

// ---- Left sides

typedef struct {
    const IntegerShape *shape;
    const IntegerRows *rows;
    float *levels, *buffers;
    RowScale *scales;
} RowJob;

// An odd number of lines keeps a tile's rows out of each other's cache sets.
static size_t row_stride(const IntegerShape *shape) {
    return (ceil_div(integer_steps(shape), LINE_FLOATS) | 1) * LINE_FLOATS;
}

static size_t buffer_count(const IntegerShape *shape) {
    return round_up(shape->depth, LINE_FLOATS);
}

size_t integer_left_scratch_count(const IntegerShape *shape, size_t rows, const Team *team) {
    return rows * (row_stride(shape) + sizeof(RowScale) / sizeof(float)) +
           (size_t)team_size(team) * buffer_count(shape);
}

static void narrow_rows(void *context, size_t begin, size_t end, int thread) {
    const RowJob *job = context;
    const IntegerShape *shape = job->shape;
    const Conditioning *how = &job->rows->conditioning;
    float *buffer = job->buffers + (size_t)thread * buffer_count(shape);
    for (size_t row = begin; row < end; row++) {
        const float *x = (const float *)job->rows->data + row * shape->depth;
        if (how->shift || how->scale || how->rotation) {
            shape->table->condition(x, buffer, shape->depth, how);
            x = buffer;
        }
        job->scales[row] = shape->table->narrow_row(shape->arithmetic, x, shape->depth,
                                                    job->levels + row * row_stride(shape));
    }
}

static void copy_byte_rows(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowJob *job = context;
    const IntegerShape *shape = job->shape;
    const IntegerRows *rows = job->rows;
    for (size_t row = begin; row < end; row++) {
        int zero = rows->zero_count ? byte_at(rows->zeros, rows->type, row % rows->zero_count) : 0;
        job->scales[row] = shape->table->copy_byte_row(
            shape->arithmetic, (const uint8_t *)rows->data + row * shape->depth, shape->depth,
            (ByteScale){rows->scale, zero, rows->type == TYPE_INT8},
            job->levels + row * row_stride(shape));
    }
}

IntegerLeft integer_left(const IntegerShape *shape, Team *team, const IntegerRows *rows,
                         float *scratch) {
    float *levels = scratch + (size_t)team_size(team) * buffer_count(shape);
    RowJob job = {shape, rows, levels, scratch,
                  (RowScale *)(levels + rows->rows * row_stride(shape))};
    team_for_ranges(team, rows->rows, ceil_div(TASK_NUMBERS, MAX(shape->depth, 1)),
                    rows->type == TYPE_FLOAT32 ? narrow_rows : copy_byte_rows, &job);
    return (IntegerLeft){levels, row_stride(shape), job.scales};
}

Product integer_product(const IntegerShape *shape, const IntegerLeft *left, const float *packed,
                        float *out) {
    Product product = {.left = left->levels,
                       .left_stride = left->stride,
                       .right.panels = packed + panel_offset(shape, 0),
                       .columns = shape->columns,
                       .out = out,
                       .out_stride = shape->columns,
                       .epilogue.integers.rows = left->scales};
    const float *trailer = packed + trailer_offset(shape);
    if (shape->arithmetic == ARITHMETIC_INT16) product.epilogue.scale = trailer;
    if (shape->arithmetic == ARITHMETIC_INT8_QUADS) // only these levels have a zero
        product.epilogue.integers.totals = (const uint32_t *)trailer;
    if (has_outliers(shape)) product.outliers = (const Outliers *)(packed + outliers_offset(shape));
    return product;
}
