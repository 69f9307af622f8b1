// A packed matrix is a line that holds its shape; its panels; 32 bits for each column, which
// are the total of its quads or the scale of its int16; and any lists of outliers.
#include "kernels/integers.h"

#include <stdatomic.h>

enum { PACKED_COLUMNS = 2 * MAX_PANEL_WIDTH, TASK_NUMBERS = 4096 };
enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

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

// Past this many, the arithmetic of pairs is faster. A few rows wait on memory, so quads gain them
// little. Each column may also need an outlier of zero.
static size_t most_outliers(const IntegerShape *shape) {
    size_t width = shape->table->panel_width, pairs = 2 * integer_steps(shape) * width;
    return (shape->expects_few_rows ? pairs / 256 : pairs * 3 / 64) + width;
}

static size_t list_bytes(const IntegerShape *shape) {
    return sizeof(OutlierList) + most_outliers(shape) * sizeof(struct Outlier);
}

// Pairs never take more than quads.
size_t integer_packed_count(const IntegerShape *shape) {
    size_t lists = has_outliers(shape) ? ceil_div(shape->columns, shape->table->panel_width) : 0;
    return outliers_offset(shape) + lists * list_bytes(shape) / sizeof(float);
}

IntegerShape integer_packed_shape(const float *packed) {
    static_assert(sizeof(IntegerShape) <= CACHE_LINE);
    IntegerShape shape;
    memcpy(&shape, packed, sizeof shape);
    return shape;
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

enum { MARKED_COLUMNS = 4, MARKED_STEPS = 16 };
typedef uint32_t Marks __attribute__((vector_size(MARKED_COLUMNS * sizeof(uint32_t))));

// Gives each column a bit for each of its pairs, which is set if that could saturate.
static Marks mark_outliers(const int8_t *columns, size_t steps, size_t width) {
    typedef int16_t Pairs __attribute__((vector_size(sizeof(Marks))));
    Marks marks = {}, quads;
    for (size_t step = steps; step-- > 0;) {
        memcpy(&quads, columns + step * width * 4, sizeof quads);
        Pairs sums = ((Pairs)quads >> 8) + ((Pairs)(quads << 8) >> 8);
        Marks saturates = (Marks)((sums > MAX_PAIR) | (sums < -MAX_PAIR));
        marks = marks << 2 | (saturates >> 15 & 3); // one bit from each half
    }
    return marks;
}

// Takes one weight out of each pair that could saturate. False if there are too many.
static bool take_outliers(const IntegerShape *shape, int8_t *panel, OutlierList *list) {
    size_t width = shape->table->panel_width, steps = integer_steps(shape);
    size_t count = 0, zeros = 0, most = most_outliers(shape);
    Marks marks[MAX_INTEGER_DEPTH / 4 / MARKED_STEPS];
    for (size_t column = 0; column < width; column++) {
        size_t first = count, lane = column % MARKED_COLUMNS;
        for (size_t step = 0; step < steps; step += MARKED_STEPS) {
            int8_t *quads = panel + (step * width + column) * 4;
            Marks *marked = &marks[step / MARKED_STEPS];
            if (lane == 0) *marked = mark_outliers(quads, MIN(MARKED_STEPS, steps - step), width);
            for (uint32_t set = (*marked)[lane]; set; set &= set - 1) {
                size_t pair = (size_t)__builtin_ctz(set);
                int8_t *weight = quads + pair / 2 * width * 4 + pair % 2 * 2;
                if (count == most) return false;
                list->items[count++] =
                    (struct Outlier){(uint16_t)(2 * step + pair), (uint8_t)column, *weight};
                *weight = 0;
            }
        }
        if (count > first) continue;
        if (count == most) return false;
        list->items[count++] = (struct Outlier){.column = (uint8_t)column};
        zeros++;
    }
    list->count = count > zeros ? (uint32_t)count : 0;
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
    char *lists = (char *)(job->packed + outliers_offset(shape));
    for (size_t j = begin; has_outliers(shape) && j < end && !job->too_many_outliers; j += width)
        if (!take_outliers(shape, (int8_t *)(job->packed + panel_offset(shape, j)),
                           (OutlierList *)(lists + j / width * list_bytes(shape))))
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
    memcpy(packed, &job.shape, sizeof job.shape);
}

// ---- Left sides

typedef struct {
    const IntegerShape *shape;
    const IntegerRows *rows;
    float *levels, *buffers;
    RowScale *scales;
    float *transposed;
} RowJob;

// An odd number of lines keeps a tile's rows out of each other's cache sets.
static size_t row_stride(const IntegerShape *shape) {
    return (ceil_div(integer_steps(shape), LINE_FLOATS) | 1) * LINE_FLOATS;
}

static size_t buffer_count(const IntegerShape *shape) {
    return round_up(shape->depth, LINE_FLOATS);
}

// An even number of lines would crowd the steps into few cache sets.
static size_t transposed_stride(size_t rows) {
    return rows % (2 * LINE_FLOATS) ? rows : rows + LINE_FLOATS;
}

size_t integer_left_scratch_count(const IntegerShape *shape, size_t rows, const Team *team) {
    bool is_transposed = shape->table->quads == QUADS_OF_SMALL_PAIRS; // whatever the arithmetic
    return rows * (row_stride(shape) + sizeof(RowScale) / sizeof(float)) +
           (size_t)team_size(team) * buffer_count(shape) +
           is_transposed * (ceil_div(shape->depth, 4) * transposed_stride(rows) + LINE_FLOATS);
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

static void transpose_steps(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowJob *job = context;
    size_t rows = job->rows->rows, from = row_stride(job->shape), to = transposed_stride(rows);
    typedef uint32_t __attribute__((may_alias)) Quad;
    const Quad *levels = (const Quad *)job->levels;
    Quad *transposed = (Quad *)job->transposed;
    for (size_t step = begin; step < end; step++)
        for (size_t row = 0; row < rows; row++)
            transposed[step * to + row] = levels[row * from + step] & 0x00FF00FF;
}

IntegerLeft integer_left(const IntegerShape *shape, Team *team, const IntegerRows *rows,
                         float *scratch) {
    float *levels = scratch + (size_t)team_size(team) * buffer_count(shape);
    RowJob job = {shape, rows, levels, scratch,
                  (RowScale *)(levels + rows->rows * row_stride(shape))};
    team_for_ranges(team, rows->rows, ceil_div(TASK_NUMBERS, MAX(shape->depth, 1)),
                    rows->type == TYPE_FLOAT32 ? narrow_rows : copy_byte_rows, &job);
    job.transposed = (float *)(job.scales + rows->rows);
    if (has_outliers(shape))
        team_for_ranges(team, integer_steps(shape),
                        round_up(ceil_div(TASK_NUMBERS, MAX(rows->rows, 1)), LINE_FLOATS),
                        transpose_steps, &job);
    return (IntegerLeft){levels, row_stride(shape), job.scales, job.transposed,
                         transposed_stride(rows->rows)};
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
    if (has_outliers(shape))
        product.outliers = (Outliers){(const OutlierList *)(packed + outliers_offset(shape)),
                                      list_bytes(shape), left->transposed, left->transposed_stride};
    return product;
}
