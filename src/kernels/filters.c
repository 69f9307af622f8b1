// How a convolution is computed, and its weights in the arrangement for that.
#include "kernels/convolution.h"
#include "kernels/product.h"

// With fewer channels the transforms cost more than they save.
enum { MIN_WINOGRAD_CHANNELS = 16 };

static bool is_dense_three(const WindowAxis *axis) {
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

ConvolutionMethod convolution_method(const Convolution *c) {
    const WindowAxis *axes = c->window.axes;
    if (c->inputs == 1 && c->outputs == 1) return CONVOLVE_DEPTHWISE;
    bool flat =
        axes[0].taps == 1 && axes[0].stride == 1 && !axes[0].pad_before && !axes[0].pad_after;
    bool suits = flat && is_dense_three(&axes[1]) && is_dense_three(&axes[2]) && c->groups == 1 &&
                 MIN(c->inputs, c->outputs) >= MIN_WINOGRAD_CHANNELS;
    return suits ? CONVOLVE_WINOGRAD : CONVOLVE_PATCHES;
}

size_t filters_count(const Kernels *table, const Convolution *c) {
    ConvolutionMethod method = convolution_method(c);
    if (method == CONVOLVE_DEPTHWISE) return c->groups * c->window.taps;
    size_t taps = method == CONVOLVE_WINOGRAD ? 16 : c->window.taps;
    return c->groups * packed_count(table, taps * c->inputs, c->outputs);
}

typedef struct {
    const Kernels *table;
    const Convolution *convolution;
    const float *weights;
    float *filters;
} Job;

// One panel of one group, whose depth runs over taps and then channels.
static void prepare_patch_panel(void *context, size_t task, int thread) {
    (void)thread;
    const Job *job = context;
    const Convolution *c = job->convolution;
    size_t width = job->table->panel_width, panels = ceil_div(c->outputs, width);
    size_t taps = c->window.taps, depth = taps * c->inputs, first = task % panels * width;
    size_t count = MIN(width, c->outputs - first);
    const float *weights = job->weights + (task / panels * c->outputs + first) * depth;
    for (size_t channel = 0; channel < c->inputs; channel++)
        for (size_t tap = 0; tap < taps; tap++) {
            float *row = job->filters + (task * depth + tap * c->inputs + channel) * width;
            for (size_t j = 0; j < width; j++)
                row[j] = j < count ? weights[j * depth + channel * taps + tap] : 0;
        }
}

typedef float FilterRow[MAX_PANEL_WIDTH];

// Three taps, `step` rows apart, become four points.
static void spread_three(FilterRow *rows, size_t step, size_t width) {
    for (size_t j = 0; j < width; j++) {
        float ends = rows[0][j] + rows[2 * step][j], middle = rows[step][j];
        rows[3 * step][j] = rows[2 * step][j];
        rows[step][j] = (ends + middle) / 2;
        rows[2 * step][j] = (ends - middle) / 2;
    }
}

// The same panel of each of the 16 matrices.
static void prepare_winograd_panels(void *context, size_t task, int thread) {
    (void)thread;
    const Job *job = context;
    const Convolution *c = job->convolution;
    size_t width = job->table->panel_width, count = MIN(width, c->outputs - task * width);
    size_t matrix = packed_count(job->table, c->inputs, c->outputs);
    FilterRow points[16] = {};
    for (size_t channel = 0; channel < c->inputs; channel++) {
        for (size_t j = 0; j < count; j++) {
            const float *taps = job->weights + ((task * width + j) * c->inputs + channel) * 9;
            for (size_t y = 0; y < 3; y++)
                for (size_t x = 0; x < 3; x++) points[4 * y + x][j] = taps[3 * y + x];
        }
        for (size_t y = 0; y < 3; y++) spread_three(points + 4 * y, 1, width);
        for (size_t x = 0; x < 4; x++) spread_three(points + x, 4, width);
        for (size_t i = 0; i < 16; i++)
            memcpy(job->filters + i * matrix + (task * c->inputs + channel) * width, points[i],
                   width * sizeof(float));
    }
}

void filters_prepare(const Kernels *table, Team *team, const Convolution *c, const float *weights,
                     float *filters) {
    Job job = {table, c, weights, filters};
    size_t panels = c->groups * ceil_div(c->outputs, table->panel_width);
    switch (convolution_method(c)) {
    case CONVOLVE_PATCHES: team_for(team, panels, prepare_patch_panel, &job); break;
    case CONVOLVE_WINOGRAD: team_for(team, panels, prepare_winograd_panels, &job); break;
    case CONVOLVE_DEPTHWISE:
        for (size_t channel = 0; channel < c->groups; channel++)
            for (size_t tap = 0; tap < c->window.taps; tap++)
                filters[tap * c->groups + channel] = weights[channel * c->window.taps + tap];
        break;
    }
}
