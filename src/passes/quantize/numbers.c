// The arithmetic on weights. It works on strips of LANES columns, so that every inner loop runs
// across columns and vectorises, and no sum depends on the thread count.
#include <math.h>

#include "passes/quantize/matrices.h"

enum { LANES = 64, LARGEST_INTEGER = 127 };

// Fills `rows` lines of LANES numbers, with zeros past the view's last column.
static void read_strip(const Weight *view, size_t first_row, size_t rows, size_t first_column,
                       float (*strip)[LANES]) {
    size_t columns = MIN(LANES, (size_t)view->dims[1] - first_column);
    Weight part = weight_slice(*view, 1, (Dim)first_column, (Dim)columns);
    if (columns == LANES) {
        weight_read(&part, first_row * LANES, rows * LANES, strip);
        return;
    }
    memset(strip, 0, rows * sizeof *strip);
    for (size_t i = 0; i < rows; i++)
        weight_read(&part, (first_row + i) * columns, columns, strip[i]);
}

// ---- Balancing

static void add_strip_energy(void *context, size_t task, int thread) {
    (void)thread;
    const Matrix *matrix = context;
    Weight by_output = weight_transposed(matrix->view);
    size_t first = task * LANES, width = matrix_width(matrix);
    float tile[LANES][LANES], sums[LANES] = {};
    for (size_t row = 0; row < width; row += LANES) {
        size_t rows = MIN(LANES, width - row);
        read_strip(&by_output, row, rows, first, tile);
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < LANES; j++) sums[j] += tile[i][j] * tile[i][j];
    }
    for (size_t j = 0; j < MIN(LANES, matrix_depth(matrix) - first); j++)
        matrix->basis->energy[first + j] += sums[j];
}

void add_energy(const Matrix *matrix, Team *team) {
    team_for(team, ceil_div(matrix_depth(matrix), LANES), add_strip_energy, (void *)matrix);
}

static double mean_of(const float *numbers, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += numbers[i];
    return sum / (double)count;
}

// A small sample misses channels that are seldom active, so each leans towards the average. A spike
// in a few rows is only partly believed, since scaling it down enlarges the weights of all rows.
Status summarize_rows(const InputRows *rows, bool is_spiky, Arena *arena, Basis *basis) {
    const float leaning = 0.3F, belief = is_spiky ? 0.75F : 1, share = 1 / (float)rows->count;
    size_t depth = basis->depth;
    float *mean = arena_new(arena, float, depth), *spread = arena_new(arena, float, depth);
    TRY_ALLOC(mean && spread);
    const float *end = rows->numbers + rows->count * depth;
    for (const float *row = rows->numbers; row < end; row += depth)
        for (size_t k = 0; k < depth; k++) mean[k] += row[k] * share;
    for (const float *row = rows->numbers; row < end; row += depth)
        for (size_t k = 0; k < depth; k++)
            spread[k] += (row[k] - mean[k]) * (row[k] - mean[k]) * share;
    float average = (float)mean_of(spread, depth);
    for (size_t k = 0; k < depth; k++)
        spread[k] = powf((1 - leaning) * spread[k] + leaning * average, belief / 2);
    basis->shift = mean;
    basis->spread = spread;
    return OK;
}

Status find_mean_row(Matrix *table, Arena *arena) {
    size_t depth = matrix_depth(table), count = matrix_width(table);
    float *row = arena_new(arena, float, depth);
    TRY_ALLOC(row && (table->mean_row = arena_new(arena, float, depth)));
    Weight rows = weight_transposed(table->view);
    for (size_t i = 0; i < count; i++) {
        weight_read(&rows, i * depth, depth, row);
        for (size_t k = 0; k < depth; k++) table->mean_row[k] += row[k] * (1 / (float)count);
    }
    return OK;
}

// The floor keeps a dead channel from getting a scale of zero or infinity.
static double share_of_mean(float number, double mean, double floor) {
    return isfinite(mean) && mean > 0 ? fmax(number / mean, floor) : 1;
}

// Inputs and weights end up with the same spread in each channel, which minimises their joint
// error.
Status balance_basis(Basis *basis, Arena *arena) {
    TRY_ALLOC(basis->scale = arena_new(arena, float, basis->depth));
    double spread = mean_of(basis->spread, basis->depth);
    double energy = mean_of(basis->energy, basis->depth);
    for (size_t k = 0; k < basis->depth; k++)
        basis->scale[k] = (float)sqrt(sqrt(share_of_mean(basis->energy[k], energy, 1e-4)) /
                                      share_of_mean(basis->spread[k], spread, 1e-2));
    return OK;
}

// ---- Narrowing

typedef struct {
    Matrix *matrix;
    float (*strips)[LANES]; // one of the matrix's depth for each thread
} Narrowing;

static void multiply_by_shift(const Basis *basis, float (*strip)[LANES], float *offsets,
                              size_t columns) {
    double sums[LANES] = {};
    for (size_t k = 0; k < basis->depth; k++)
        for (size_t j = 0; j < LANES; j++) sums[j] += (double)basis->shift[k] * strip[k][j];
    for (size_t j = 0; j < columns; j++) offsets[j] = (float)sums[j];
}

static void butterfly(float *restrict a, float *restrict b) {
    for (size_t j = 0; j < LANES; j++) {
        float sum = a[j] + b[j];
        b[j] = a[j] - b[j];
        a[j] = sum;
    }
}

static void change_basis(const Basis *basis, float (*strip)[LANES]) {
    size_t block = basis->block;
    float entry = block ? rotation_entry(block, 0, 0) : 1;
    for (size_t k = 0; k < basis->depth; k++) {
        float factor = entry / (basis->scale ? basis->scale[k] : 1);
        for (size_t j = 0; j < LANES; j++) strip[k][j] *= factor;
    }
    for (size_t first = 0; block && first < basis->depth; first += block)
        for (size_t half = 1; half < block; half *= 2)
            for (size_t k = first; k < first + block; k++)
                if (!(k & half)) butterfly(strip[k], strip[k + half]);
}

// A column that is not finite gets a step that is not, and then this returns false.
static bool choose_steps(float (*strip)[LANES], size_t depth, float steps[LANES]) {
    float largest[LANES] = {}, poison[LANES] = {};
    for (size_t k = 0; k < depth; k++) {
        for (size_t j = 0; j < LANES; j++) {
            largest[j] = MAX(fabsf(strip[k][j]), largest[j]);
            poison[j] += strip[k][j] * 0;
        }
    }
    bool finite = true;
    for (size_t j = 0; j < LANES; j++) {
        steps[j] = MAX(largest[j] / LARGEST_INTEGER, 1e-30F) + poison[j];
        finite &= isfinite(steps[j]) != 0;
    }
    return finite;
}

static float nearest_integer(float number) {
    const float rounder = 0x1.8p23F; // adding it leaves no bits for a fraction
    return number + rounder - rounder;
}

// Rounds some rows of the strip that starts at column `first`.
static void store_levels(const Matrix *matrix, float (*strip)[LANES], size_t first_row, size_t rows,
                         size_t first, const float steps[LANES]) {
    size_t depth = matrix_depth(matrix), width = matrix_width(matrix),
           fine = fine_row_count(matrix);
    size_t columns = MIN(LANES, width - first);
    for (size_t k = first_row; k < first_row + rows; k++) {
        int8_t line[LANES];
        for (size_t j = 0; j < LANES; j++)
            line[j] = (int8_t)(int32_t)nearest_integer(strip[k][j] / steps[j]);
        if (!matrix->lookups) memcpy(matrix->integers + k * width + first, line, columns);
        for (size_t j = 0; matrix->lookups && j < columns; j++)
            matrix->integers[(first + j) * depth + k] = line[j];
        for (size_t j = 0; j < columns && first + j < fine; j++)
            matrix->residues[(first + j) * depth + k] = (int8_t)nearest_integer(
                (strip[k][j] / steps[j] - (float)line[j]) * RESIDUES_PER_STEP);
    }
}

static void narrow_strip(void *context, size_t task, int thread) {
    const Narrowing *job = context;
    const Matrix *matrix = job->matrix;
    size_t depth = matrix_depth(matrix), parts = steps_per_output(matrix), rows = depth / parts;
    size_t first = task * LANES, columns = MIN(LANES, matrix_width(matrix) - first);
    float (*strip)[LANES] = job->strips + (size_t)thread * depth, steps[LANES];
    read_strip(&matrix->view, 0, depth, first, strip);
    if (matrix->offsets) multiply_by_shift(matrix->basis, strip, matrix->offsets + first, columns);
    for (size_t k = 0; matrix->mean_row && k < depth; k++)
        for (size_t j = 0; j < LANES; j++) strip[k][j] -= matrix->mean_row[k];
    change_basis(matrix->basis, strip);
    for (size_t part = 0; part < parts; part++) {
        if (choose_steps(strip + part * rows, rows, steps))
            store_levels(matrix, strip, part * rows, rows, first, steps);
        for (size_t j = 0; j < columns; j++) matrix->steps[(first + j) * parts + part] = steps[j];
    }
}

Status narrow_matrix(Matrix *matrix, Team *team, Arena *arena) {
    size_t depth = matrix_depth(matrix), width = matrix_width(matrix);
    size_t step_count = width * steps_per_output(matrix);
    TRY_ALLOC(matrix->integers = arena_alloc(arena, depth, width));
    TRY_ALLOC(matrix->steps = arena_new(arena, float, step_count));
    if (fine_row_count(matrix))
        TRY_ALLOC(matrix->residues =
                      arena_new(arena, int8_t, (fine_row_count(matrix) + 1) * depth));
    if (matrix->basis->shift) TRY_ALLOC(matrix->offsets = arena_new(arena, float, width));
    SCOPED(mem_release)
    void *strips = mem_alloc(depth * (size_t)team_size(team), sizeof(float[LANES]));
    TRY_ALLOC(strips);
    team_for(team, ceil_div(width, LANES), narrow_strip, &(Narrowing){matrix, strips});
    weight_release_pages(&matrix->view);
    for (size_t i = 0; i < step_count; i++)
        if (!isfinite(matrix->steps[i]))
            return fail(ERR_INVALID, "the weight %s holds numbers that are not finite",
                        matrix->origin->name);
    return OK;
}
