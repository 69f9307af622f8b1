// Drafts: rough int8 copies of float matrices, which are quick to make and to read. They serve for
// guesses that the float matrix then checks, so nothing bounds their error.
#pragma once

#include "kernels/integers.h"

IntegerShape draft_shape(const Kernels *table, size_t depth, size_t columns);

// In floats: of a draft, and of the scratch that making it takes.
size_t draft_count(const IntegerShape *shape);
size_t draft_scratch_count(const IntegerShape *shape, const Team *team);

typedef struct {
    Matrix matrix;
    const float *bias;    // may be nullptr
    const float *samples; // rows that the matrix is multiplied with, which the draft is fitted to
    size_t sample_count;  // at least one
} DraftSource;

void draft_make(const IntegerShape *shape, Team *team, const DraftSource *source, float *draft,
                float *scratch);

// What integer_left must do to the rows.
Conditioning draft_conditioning(const IntegerShape *shape, const float *draft);

// The rows times the matrix, plus its bias, into a dense `out`.
Product draft_product(const IntegerShape *shape, const IntegerLeft *left, const float *draft,
                      float *out);
