// The arithmetic on weights. It works on strips of LANES columns, so that every inner loop runs
// across columns and vectorises, and no sum depends on the thread count.
#include <math.h>

#include "passes/quantize/matrices.h"

enum { LANES = 64, LARGEST_INTEGER = 127 };

static const float ROTATION_ENTRY = 0.125F; // one over the root of ROTATION_BLOCK

void fill_rotation(float rotation[ROTATION_BLOCK][ROTATION_BLOCK]) {
    for (unsigned i = 0; i < ROTATION_BLOCK; i++)
        for (unsigned j = 0; j < ROTATION_BLOCK; j++)
            rotation[i][j] = __builtin_parity(i & j) ? -ROTATION_ENTRY : ROTATION_ENTRY;
}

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
    float tile[LANES][LANES], sums[LANES] = {0};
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
    double sums[LANES] = {0};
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
    bool rotates = basis_rotates(basis);
    for (size_t k = 0; k < basis->depth; k++) {
        float factor = (rotates ? ROTATION_ENTRY : 1) / (basis->scale ? basis->scale[k] : 1);
        for (size_t j = 0; j < LANES; j++) strip[k][j] *= factor;
    }
    for (size_t block = 0; rotates && block < basis->depth; block += ROTATION_BLOCK)
        for (size_t half = 1; half < ROTATION_BLOCK; half *= 2)
            for (size_t k = block; k < block + ROTATION_BLOCK; k++)
                if (!(k & half)) butterfly(strip[k], strip[k + half]);
}

// A column that is not finite gets a step that is not, and then this returns false.
static bool choose_steps(float (*strip)[LANES], size_t depth, float steps[LANES]) {
    float largest[LANES] = {0}, poison[LANES] = {0};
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

static void narrow_strip(void *context, size_t task, int thread) {
    const Narrowing *job = context;
    const Matrix *matrix = job->matrix;
    size_t depth = matrix_depth(matrix), width = matrix_width(matrix);
    size_t first = task * LANES, columns = MIN(LANES, width - first);
    float(*strip)[LANES] = job->strips + (size_t)thread * depth, steps[LANES];
    read_strip(&matrix->view, 0, depth, first, strip);
    if (matrix->offsets) multiply_by_shift(matrix->basis, strip, matrix->offsets + first, columns);
    change_basis(matrix->basis, strip);
    bool finite = choose_steps(strip, depth, steps);
    memcpy(matrix->steps + first, steps, columns * sizeof *steps);

    const float rounder = 0x1.8p23F; // adding it leaves no bits for a fraction
    for (size_t k = 0; finite && k < depth; k++) {
        int8_t line[LANES];
        for (size_t j = 0; j < LANES; j++)
            line[j] = (int8_t)(int32_t)(strip[k][j] / steps[j] + rounder - rounder);
        if (!matrix->lookups) memcpy(matrix->integers + k * width + first, line, columns);
        for (size_t j = 0; matrix->lookups && j < columns; j++)
            matrix->integers[(first + j) * depth + k] = line[j];
    }
}

Status narrow_matrix(Matrix *matrix, Team *team, Arena *arena) {
    size_t depth = matrix_depth(matrix), width = matrix_width(matrix);
    TRY_ALLOC(matrix->integers = arena_alloc(arena, depth, width));
    TRY_ALLOC(matrix->steps = arena_new(arena, float, width));
    if (matrix->basis->shift) TRY_ALLOC(matrix->offsets = arena_new(arena, float, width));
    SCOPED(mem_release)
    void *strips = mem_alloc(depth * (size_t)team_size(team), sizeof(float[LANES]));
    TRY_ALLOC(strips);
    team_for(team, ceil_div(width, LANES), narrow_strip, &(Narrowing){matrix, strips});
    weight_release_pages(&matrix->view);
    for (size_t i = 0; i < width; i++)
        if (!isfinite(matrix->steps[i]))
            return fail(ERR_INVALID, "the weight %s holds numbers that are not finite",
                        matrix->origin->name);
    return OK;
}
