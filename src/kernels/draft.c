// The samples' mean is taken from each row and its exact product joins the bias, so that only what
// varies is rounded. That is balanced against the weights and rotated, as in a quantized file.
#include "kernels/draft.h"

#include <math.h>

// Where the parts of a draft lie, in floats. The panels come first.
typedef struct {
    size_t panel_stride;
    size_t steps, totals, bias; // per column
    size_t shift, scale;        // per input
    size_t end;
} Parts;

static Parts parts_of(const IntegerShape *shape) {
    size_t width = shape->table->panel_width, columns = round_up(shape->columns, width);
    Parts parts = {integer_steps(shape) * panel_pitch(shape->table, shape->arithmetic)};
    parts.steps = columns / width * parts.panel_stride;
    parts.totals = parts.steps + columns;
    parts.bias = parts.totals + columns;
    parts.shift = parts.bias + columns;
    parts.scale = parts.shift + shape->depth;
    parts.end = parts.scale + shape->depth;
    return parts;
}

IntegerShape draft_shape(const Kernels *table, size_t depth, size_t columns) {
    bool has_quads = table->quads == QUADS_EXACT;
    return (IntegerShape){table, has_quads ? ARITHMETIC_INT8_QUADS : ARITHMETIC_INT8_PAIRS, depth,
                          columns};
}

size_t draft_count(const IntegerShape *shape) {
    return parts_of(shape).end;
}

// A thread has room for one panel as floats, and then as bytes.
static size_t thread_scratch_count(const IntegerShape *shape) {
    return round_up(shape->depth, 4) * MAX_PANEL_WIDTH * 5 / 4;
}

size_t draft_scratch_count(const IntegerShape *shape, const Team *team) {
    return thread_scratch_count(shape) * (size_t)team_size(team);
}

Conditioning draft_conditioning(const IntegerShape *shape, const float *draft) {
    Parts parts = parts_of(shape);
    return (Conditioning){draft + parts.shift, draft + parts.scale,
                          shape->depth % ROTATION_BLOCK ? 0 : ROTATION_BLOCK};
}

typedef struct {
    const IntegerShape *shape;
    const DraftSource *source;
    Parts parts;
    float *draft, *scratch;
} Job;

static const float *float_panel(const Job *job, Range columns, float *buffer) {
    const Matrix *matrix = &job->source->matrix;
    size_t depth = job->shape->depth, width = job->shape->table->panel_width;
    if (matrix->panels) return matrix->panels + columns.first * depth;
    if (columns.count < width) memset(buffer, 0, depth * width * sizeof *buffer);
    matrix_pack_piece(job->shape->table, matrix, (Range){0, depth}, columns, buffer, depth * width);
    return buffer;
}

// Leaves each input's mean in `means` and its variance in `variances`, and returns their average.
static float describe_samples(const Job *job, float *means, float *variances) {
    size_t depth = job->shape->depth, count = job->source->sample_count;
    const float *samples = job->source->samples, share = 1 / (float)count;
    memset(means, 0, depth * sizeof *means);
    memset(variances, 0, depth * sizeof *variances);
    for (const float *row = samples; row < samples + count * depth; row += depth)
        for (size_t k = 0; k < depth; k++) means[k] += row[k] * share;
    for (const float *row = samples; row < samples + count * depth; row += depth)
        for (size_t k = 0; k < depth; k++)
            variances[k] += (row[k] - means[k]) * (row[k] - means[k]) * share;
    float total = 0;
    for (size_t k = 0; k < depth; k++) total += variances[k];
    return total / (float)depth;
}

// Gives each input the spread of the weights that read it, going by the middle panel. A few samples
// may show a lively input at rest, so each is granted a part of the average variance.
static void balance(const Job *job) {
    static constexpr float GRANTED_VARIANCE = 0.25F;
    static constexpr float LEAST_SQUARE = 0x1p-40F;
    size_t width = job->shape->table->panel_width, first = job->shape->columns / 2 / width * width;
    Range columns = {first, MIN(width, job->shape->columns - first)};
    const float *weights = float_panel(job, columns, job->scratch);
    float *scale = job->draft + job->parts.scale;
    float granted = GRANTED_VARIANCE * describe_samples(job, job->draft + job->parts.shift, scale);
    for (size_t k = 0; k < job->shape->depth; k++, weights += width) {
        float squares = LEAST_SQUARE;
        for (size_t j = 0; j < columns.count; j++) squares += weights[j] * weights[j];
        scale[k] = sqrtf(sqrtf(squares / (scale[k] + granted + LEAST_SQUARE)));
    }
}

static void make_panel(void *context, size_t index, int thread) {
    const Job *job = context;
    const IntegerShape *shape = job->shape;
    const Kernels *table = shape->table;
    size_t width = table->panel_width, first = index * width;
    Range columns = {first, MIN(width, shape->columns - first)};
    float *buffer = job->scratch + (size_t)thread * thread_scratch_count(shape);
    int8_t *bytes = (int8_t *)(buffer + shape->depth * MAX_PANEL_WIDTH);
    const float *panel = float_panel(job, columns, buffer);
    Conditioning how = draft_conditioning(shape, job->draft);
    Epilogue bias = epilogue_at((Epilogue){.bias = job->source->bias}, 0, first);
    table->multiply(&(PanelProduct){.rows = 1,
                                    .depth = shape->depth,
                                    .columns = columns.count,
                                    .left = how.shift,
                                    .panel = panel,
                                    .out = job->draft + job->parts.bias + first,
                                    .epilogue = &bias});
    table->round_panel(panel, shape->depth, &how, buffer, bytes,
                       job->draft + job->parts.steps + first);
    ByteMatrix rounded = {(const uint8_t *)bytes, true, shape->depth, columns.count, width, 1};
    table->pack_bytes(shape->arithmetic, &rounded, job->draft + index * job->parts.panel_stride,
                      job->parts.panel_stride, (uint32_t *)job->draft + job->parts.totals + first);
}

void draft_make(const IntegerShape *shape, Team *team, const DraftSource *source, float *draft,
                float *scratch) {
    Job job = {shape, source, parts_of(shape), draft, scratch};
    balance(&job);
    team_for(team, ceil_div(shape->columns, shape->table->panel_width), make_panel, &job);
}

Product draft_product(const IntegerShape *shape, const IntegerLeft *left, const float *draft,
                      float *out) {
    Parts parts = parts_of(shape);
    Product product = {
        .left = left->levels,
        .left_stride = left->stride,
        .right.panels = draft,
        .columns = shape->columns,
        .out = out,
        .out_stride = shape->columns,
        .epilogue = {{left->scales}, .scale = draft + parts.steps, .bias = draft + parts.bias}};
    if (shape->arithmetic == ARITHMETIC_INT8_QUADS)
        product.epilogue.integers.totals = (const uint32_t *)draft + parts.totals;
    return product;
}
