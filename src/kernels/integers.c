// A packed matrix is its panels, and then 32 bits for each column: the total of its int8, or the
// scale of its int16.
#include "kernels/integers.h"

enum { PACKED_COLUMNS = 2 * MAX_PANEL_WIDTH, TASK_NUMBERS = 4096 };
enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

static size_t panel_floats(const IntegerShape *shape) {
    return integer_steps(shape) * panel_pitch(shape->table, shape->arithmetic);
}

static size_t trailer_offset(const IntegerShape *shape) {
    return ceil_div(shape->columns, shape->table->panel_width) * panel_floats(shape);
}

size_t integer_packed_count(const IntegerShape *shape) {
    return trailer_offset(shape) + round_up(shape->columns, shape->table->panel_width);
}

// int16 comes from float panels, of which a thread holds MAX_PANEL_WIDTH columns at a time.
static size_t float_panels_count(const IntegerShape *shape) {
    return shape->arithmetic == ARITHMETIC_INT16 ? (shape->depth + 1) * MAX_PANEL_WIDTH : 0;
}

size_t integer_pack_scratch_count(const IntegerShape *shape, const Team *team) {
    return float_panels_count(shape) * (size_t)team_size(team);
}

typedef struct {
    const IntegerShape *shape;
    const Matrix *matrix;
    float *packed, *scratch;
} PackJob;

static void pack_byte_columns(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const PackJob *job = context;
    const IntegerShape *shape = job->shape;
    const Matrix *matrix = job->matrix;
    ByteMatrix part = {.data = (const uint8_t *)matrix->data + begin * matrix->column_stride,
                       .is_signed = matrix->type == TYPE_INT8,
                       .depth = shape->depth,
                       .columns = end - begin,
                       .row_stride = matrix->row_stride,
                       .column_stride = matrix->column_stride};
    size_t stride = panel_floats(shape);
    shape->table->pack_bytes(&part, job->packed + begin / shape->table->panel_width * stride,
                             stride, (uint32_t *)job->packed + trailer_offset(shape) + begin);
}

static void pack_float_columns(void *context, size_t begin, size_t end, int thread) {
    const PackJob *job = context;
    const IntegerShape *shape = job->shape;
    size_t width = shape->table->panel_width, depth = round_up(shape->depth, 2);
    float *floats = job->scratch + (size_t)thread * float_panels_count(shape);
    if (depth != shape->depth || (end - begin) % width)
        memset(floats, 0, float_panels_count(shape) * sizeof *floats);
    matrix_pack_piece(shape->table, job->matrix, (Range){0, shape->depth},
                      (Range){begin, end - begin}, floats, depth * width);
    for (size_t j = begin; j < end; j += width, floats += depth * width)
        shape->table->narrow_panel(floats, depth, job->packed + j / width * panel_floats(shape),
                                   job->packed + trailer_offset(shape) + j);
}

void integer_pack(const IntegerShape *shape, Team *team, const Matrix *matrix, float *packed,
                  float *scratch) {
    PackJob job = {shape, matrix, packed, scratch};
    if (shape->arithmetic == ARITHMETIC_INT8)
        team_for_ranges(team, shape->columns, PACKED_COLUMNS, pack_byte_columns, &job);
    else
        team_for_ranges(team, shape->columns, MAX_PANEL_WIDTH, pack_float_columns, &job);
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
        if (how->shift || how->scale || how->rotates) {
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
            (const uint8_t *)rows->data + row * shape->depth, shape->depth,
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
                       .right.panels = packed,
                       .columns = shape->columns,
                       .out = out,
                       .out_stride = shape->columns,
                       .epilogue.integers.rows = left->scales};
    const float *trailer = packed + trailer_offset(shape);
    if (shape->arithmetic == ARITHMETIC_INT16)
        product.epilogue.scale = trailer;
    else if (shape->table->byte_group == 4) // only then do the left side's levels have a zero
        product.epilogue.integers.totals = (const uint32_t *)trailer;
    return product;
}
