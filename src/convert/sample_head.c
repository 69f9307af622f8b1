#include "convert/sample_head.h"

#include <math.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "convert/continuation.h"
#include "convert/sample_text.h"

enum { NEW_TOKENS = 8, MAX_ROWS = 256, MIN_ROWS = 16 };

typedef struct {
    size_t depth, width, count;
    float *channels; // [depth, MAX_ROWS]
} Rows;

static bool has_rows_of(const Tensor *tensor, size_t size) {
    return tensor && tensor->type == TYPE_FLOAT32 && tensor->data && !tensor->is_cache &&
           tensor->rank > 0 && tensor->dims[tensor->rank - 1] == (Dim)size;
}

// However the plan spells the head, it is the step that turns rows of one size into the other.
static void keep_rows(void *context, const OpCall *call) {
    Rows *rows = context;
    if (!call->input_count || !call->output_count || !has_rows_of(call->inputs[0], rows->depth) ||
        !has_rows_of(&call->outputs[0], rows->width))
        return;
    const float *row = call->inputs[0]->data, *end = row + tensor_count(call->inputs[0]);
    for (; row < end && rows->count < MAX_ROWS; row += rows->depth, rows->count++)
        for (size_t k = 0; k < rows->depth; k++)
            rows->channels[k * MAX_ROWS + rows->count] = isfinite(row[k]) ? row[k] : 0;
}

static int smallest_first(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static Status summarize(const Rows *rows, Arena *arena, HeadSample *sample) {
    float *centre = arena_new(arena, float, rows->depth);
    float *spread = arena_new(arena, float, rows->depth);
    TRY_ALLOC(centre && spread);
    for (size_t k = 0; k < rows->depth; k++) {
        float *numbers = rows->channels + k * MAX_ROWS;
        qsort(numbers, rows->count, sizeof *numbers, smallest_first);
        centre[k] = numbers[rows->count / 2];
        double squares = 0;
        for (size_t i = 0; i < rows->count; i++) squares += pow(numbers[i] - centre[k], 2);
        spread[k] = (float)sqrt(squares / (double)rows->count);
    }
    *sample = (HeadSample){rows->depth, rows->width, centre, spread};
    return OK;
}

// The head is the widest product.
static Status size_rows(const Model *model, Arena *arena, Rows *rows) {
    MatrixSummaries matrices = {0};
    TRY(list_matrices(model, arena, &matrices));
    for (size_t i = 0; i < matrices.count; i++) {
        MatrixSummary matrix = matrices.items[i];
        if (matrix.products && matrix.width > MAX(rows->width, matrix.depth))
            *rows = (Rows){matrix.depth, matrix.width};
    }
    TRY_ALLOC(rows->channels = arena_alloc(arena, rows->depth, MAX_ROWS * sizeof(float)));
    return OK;
}

Status sample_head(const Bundle *bundle, int threads, Arena *arena, HeadSample *sample) {
    *sample = (HeadSample){0};
    if (bundle->about.task != TASK_TEXT_GENERATION || !can_continue_texts(bundle)) return OK;
    SCOPED_ARENA Arena scratch = {0};
    Rows rows = {0};
    TRY(size_rows(bundle->model, &scratch, &rows));
    if (!rows.width) return OK;
    SCOPED_CONTINUER Continuer continuer = {0};
    TRY(continuer_start(&continuer, bundle, PRECISION_FLOAT32, threads));
    continuer.runner.watcher = (StepWatcher){keep_rows, &rows};
    // A model that cannot generate under its own settings is balanced by its normalisation alone.
    Status status =
        continue_texts(&continuer, sampling_texts(), NEW_TOKENS, bundle->about.takes_text);
    if (status_ends_call(status)) return status;
    return rows.count >= MIN_ROWS ? summarize(&rows, arena, sample) : OK;
}
