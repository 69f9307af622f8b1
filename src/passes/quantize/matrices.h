// The constant matrices of a model, the nodes that read them, and what becomes of each.
#pragma once

#include "ops/neural/rotation.h"
#include "passes/quantize.h"

// How an input is centred, scaled and rotated. The matrices that read one input share it.
typedef struct {
    size_t depth;
    size_t block;                // of the rotation; 0 if none divides the depth
    const float *shift, *spread; // of the input's channels; each may be nullptr
    float *energy;               // the sum of the squared weights that read each channel
    float *scale;                // what the input is multiplied by; nullptr without a spread
    Value *shift_value, *scale_value;
    // The last input that was brought into this basis, and where.
    const Value *input;
    const Graph *graph;
    Value *turned;
} Basis;

typedef struct {
    Value *origin; // the initializer or Constant that holds it
    Weight view;   // float32 [depth, width], as a product reads it
    size_t products, lookups;

    Basis *basis;     // nullptr while it stays float
    int8_t *integers; // [depth, width], or [width, depth] if there are lookups
    float *steps;     // the worth of 1: [width, steps_per_output]
    float *mean_row;  // taken out of a table that no product reads; otherwise nullptr
    int8_t *residues; // what rounding took from the fine rows, then a row of zeros; may be nullptr
    float *offsets;   // for each output, the product with the shift; nullptr without one
    Value *integer_value, *step_vector, *step_rows, *mean_value, *residue_value, *residue_rows;
} Matrix;

// A MatMul, a Gemm or a Gather.
typedef struct {
    Node *node;
    Matrix *matrix;
} Reader;

// Zeroed is empty.
typedef struct {
    Arena arena;
    ARRAY(Matrix *) matrices;
    ARRAY(Reader) readers; // within a graph, in running order
    Matrix **by_origin;    // two for each value: as it is, and transposed
} Matrices;

static inline void matrices_free(Matrices *found) {
    arena_free(&found->arena);
}
#define SCOPED_MATRICES SCOPED(matrices_free)

static inline size_t matrix_depth(const Matrix *matrix) {
    return (size_t)matrix->view.dims[0];
}

static inline size_t matrix_width(const Matrix *matrix) {
    return (size_t)matrix->view.dims[1];
}

// An integer sum needs one step throughout, but a lookup can afford one for each block.
static inline size_t steps_per_output(const Matrix *matrix) {
    size_t block = matrix->basis->block;
    return block && !matrix->products ? matrix_depth(matrix) / block : 1;
}

enum { RESIDUES_PER_STEP = 254 };

// Vocabularies list their commonest tokens first, so an eighth of a table's rows makes most of its
// error. Those get a second byte, unless a product reads them.
static inline size_t fine_row_count(const Matrix *matrix) {
    return matrix->products ? 0 : matrix_width(matrix) / 8;
}

// ---- find.c

Status find_matrices(const Model *model, Matrices *found);
bool matrix_suits_int8(const Matrix *matrix);
// Whether the value is a constant float32 vector of that length, which is then copied to `out`.
bool read_constant_vector(Value *value, size_t length, float *out);
// Sets the shift and the spread from the normalisation that gives `input`, if one does.
Status find_normalization(Value *input, Arena *arena, Basis *basis);

// ---- numbers.c

// Sets the shift and the spread from a sample of the input.
Status summarize_rows(const InputRows *rows, bool is_spiky, Arena *arena, Basis *basis);
Status find_mean_row(Matrix *table, Arena *arena);
// Adds the matrix to its basis's energy.
void add_energy(const Matrix *matrix, Team *team);
// Sets the scale, once the energy is complete.
Status balance_basis(Basis *basis, Arena *arena);
// Sets the integers, residues, steps and offsets.
Status narrow_matrix(Matrix *matrix, Team *team, Arena *arena);

// ---- spell.c

// Replaces the readers of the matrices that have a basis.
Status respell_readers(Model *model, const Matrices *found);
