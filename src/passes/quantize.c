#include "passes/quantize.h"

#include "base/interrupt.h"
#include "passes/prune.h"
#include "passes/quantize/matrices.h"

enum { MIN_SAMPLE_ROWS = 16 };

Status list_matrices(const Model *model, Arena *arena, MatrixSummaries *summaries) {
    SCOPED_MATRICES Matrices found = {};
    TRY(find_matrices(model, &found));
    for (size_t i = 0; i < found.matrices.count; i++) {
        const Matrix *matrix = found.matrices.items[i];
        MatrixSummary summary = {arena_string(arena, matrix->origin->name), matrix_depth(matrix),
                                 matrix_width(matrix), matrix->products, matrix_suits_int8(matrix)};
        TRY_ALLOC(summary.name);
        TRY(arena_push(arena, summaries, summary));
    }
    return OK;
}

static bool is_chosen(const Matrix *matrix, const QuantizeOptions *options) {
    return matrix_suits_int8(matrix) && (matrix->products || !options->keeps_tables) &&
           !(options->kept_wide && map_get(options->kept_wide, span_of(matrix->origin->name)));
}

InputRows *find_input_rows(const InputSamples *samples, const Weight *matrix) {
    for (size_t i = 0; i < samples->count; i++) {
        InputSample sample = samples->items[i];
        if (sample.matrix == matrix->data && (Dim)sample.rows->depth == matrix->dims[0])
            return sample.rows;
    }
    return nullptr;
}

static size_t widest_block(size_t depth, size_t limit) {
    for (size_t block = limit; block >= ROTATION_BLOCK; block /= 2)
        if (depth % block == 0) return block;
    return 0;
}

// `input` is nullptr for a table that no product reads.
static Status start_basis(Matrix *matrix, Value *input, const InputSamples *samples, Arena *arena) {
    Basis *basis = matrix->basis = arena_new(arena, Basis, 1);
    TRY_ALLOC(basis);
    basis->depth = matrix_depth(matrix);
    TRY_ALLOC(basis->energy = arena_new(arena, float, basis->depth));
    basis->block = widest_block(basis->depth, ROTATION_BLOCK);
    if (!input) return find_mean_row(matrix, arena);
    TRY(find_normalization(input, arena, basis));
    const InputRows *rows = find_input_rows(samples, &matrix->view);
    if (!rows || rows->count < MIN_SAMPLE_ROWS) return OK;
    // What attention or an activation gives is large in a few places, which differ from row to row.
    bool is_spiky = !basis->spread;
    if (is_spiky) basis->block = widest_block(basis->depth, WIDEST_ROTATION);
    return summarize_rows(rows, is_spiky, arena, basis);
}

// A matrix takes the basis of its first product's input.
static Status assign_bases(const Model *model, Matrices *found, const QuantizeOptions *options) {
    Basis **by_input = arena_new(&found->arena, Basis *, (size_t)model->value_count);
    TRY_ALLOC(by_input);
    for (size_t i = 0; i < found->readers.count; i++) {
        const Node *node = found->readers.items[i].node;
        Matrix *matrix = found->readers.items[i].matrix;
        if (matrix->basis || !is_chosen(matrix, options)) continue;
        if (!matrix->products) TRY(start_basis(matrix, nullptr, &options->samples, &found->arena));
        if (node_is(node, "Gather")) continue;
        Basis **shared = &by_input[node->inputs[0]->id];
        if (*shared && (*shared)->depth == matrix_depth(matrix))
            matrix->basis = *shared;
        else
            TRY(start_basis(matrix, node->inputs[0], &options->samples, &found->arena));
        *shared = matrix->basis;
    }
    return OK;
}

static Status narrow_matrices(Model *model, Matrices *found, Team *team) {
    for (size_t i = 0; i < found->matrices.count; i++) {
        const Matrix *matrix = found->matrices.items[i];
        TRY(interrupt_poll());
        if (matrix->basis && matrix->basis->spread) add_energy(matrix, team);
    }
    for (size_t i = 0; i < found->matrices.count; i++) {
        Matrix *matrix = found->matrices.items[i];
        Basis *basis = matrix->basis;
        if (!basis) continue;
        TRY(interrupt_poll());
        if (basis->spread && !basis->scale) TRY(balance_basis(basis, &found->arena));
        TRY(narrow_matrix(matrix, team, &model->arena));
    }
    return OK;
}

Status quantize_weights(Model *model, const QuantizeOptions *options) {
    SCOPED_MATRICES Matrices found = {};
    TRY(find_matrices(model, &found));
    TRY(assign_bases(model, &found, options));
    TRY(narrow_matrices(model, &found, options->team));
    TRY(respell_readers(model, &found));
    return prune_model(model);
}
