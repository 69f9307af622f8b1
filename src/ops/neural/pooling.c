// MaxPool, AveragePool and their global forms. The machine's ChannelsLastPool is any of them, as
// its attribute `kind` says, on an image that has its channels last.
#include <math.h>

#include "ops/neural/sliding.h"

typedef struct {
    Sliding sliding;
    bool global, takes_maximum;
    bool counts_padding, column_major_indices;
} Pooling;

static Status parse(const Node *node, void *params) {
    Pooling *pooling = params;
    TRY(sliding_parse(node, &pooling->sliding));
    Span kind =
        pooling->sliding.channels_last ? node_string(node, "kind", "") : span_of(node->op_type);
    pooling->global = span_is(kind, "GlobalMaxPool") || span_is(kind, "GlobalAveragePool");
    pooling->takes_maximum = span_is(kind, "GlobalMaxPool") || span_is(kind, "MaxPool");
    pooling->counts_padding = node_int(node, "count_include_pad", 0) != 0;
    pooling->column_major_indices = node_int(node, "storage_order", 0) != 0;
    if (pooling->global)
        pooling->sliding = (Sliding){.channels_last = pooling->sliding.channels_last};
    if (pooling->global || pooling->sliding.kernel_shape) return OK;
    return fail(ERR_INVALID, "it has no kernel_shape");
}

static Status describe(const OpCall *call, Tensor *y, Window *window) {
    const Pooling *pooling = call->params;
    const Attribute *kernel = pooling->sliding.kernel_shape;
    const Tensor *x = call->inputs[0];
    int first = pooling->sliding.channels_last ? 1 : 2;
    TRY(require_type(x, TYPES_NEURAL, "the image"));
    TRY(require_rank(x, 3, 2 + WINDOW_AXES, "the image"));
    if (kernel && kernel->count != (size_t)x->rank - 2)
        return fail(ERR_INVALID, "kernel_shape does not fit the image %s", shape_text(x).text);
    TRY(sliding_describe(&pooling->sliding, x, kernel ? kernel->integers : x->dims + first, y,
                         window));
    for (int i = 0; pooling->global && i < x->rank - 2; i++) y->dims[first + i] = 1;
    return OK;
}

static Status shape(OpCall *call) {
    Window window;
    const Tensor *y = &call->outputs[0];
    TRY(describe(call, &call->outputs[0], &window));
    if (op_wants(call, 1)) tensor_describe(&call->outputs[1], TYPE_INT64, y->rank, y->dims);
    return OK;
}

// With channels first, each channel counts as an image of its own.
typedef struct {
    const Pooling *pooling;
    Window window;
    size_t channels;
    const float *x;
    float *y;
    int64_t *indices; // may be nullptr
} Job;

static double divisor(const Job *job, const TapWalk *walk) {
    if (!job->pooling->counts_padding) return (double)taps_inside(walk);
    double count = 1;
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &job->window.axes[i];
        count *= (double)taps_before(axis, walk->ranges[i].origin, axis->input + axis->pad_after);
    }
    return count;
}

static size_t in_column_major(const Window *window, size_t pixel) {
    size_t turned = 0;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        size_t size = (size_t)window->axes[i].input;
        turned = turned * size + pixel % size;
        pixel /= size;
    }
    return pixel * window->input_pixels + turned;
}

static void pool_one_channel(const Job *job, size_t pixel) {
    size_t dilation = (size_t)job->window.axes[2].dilation, best = SIZE_MAX;
    double sum = 0;
    float top = -INFINITY;
    TapWalk walk = tap_walk(&job->window, pixel);
    while (tap_walk_next(&walk))
        for (size_t i = 0, at = walk.pixel; i < walk.count; i++, at += dilation) {
            sum += job->x[at];
            if (job->x[at] > top || (best == SIZE_MAX && job->x[at] == top))
                top = job->x[at], best = at;
        }
    job->y[pixel] = job->pooling->takes_maximum ? top : (float)(sum / divisor(job, &walk));
    if (job->pooling->column_major_indices && best != SIZE_MAX)
        best = in_column_major(&job->window, best);
    if (job->indices) job->indices[pixel] = (int64_t)best;
}

static void take_maxima(float *restrict y, const float *x, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = x[i] > y[i] ? x[i] : y[i];
}

enum { CHANNELS_AT_ONCE = 64 };

// Sums are kept in double precision, a few channels at a time.
static void average_channels(const Job *job, size_t pixel, size_t first) {
    double sums[CHANNELS_AT_ONCE] = {};
    size_t dilation = (size_t)job->window.axes[2].dilation;
    size_t count = MIN(CHANNELS_AT_ONCE, job->channels - first);
    TapWalk walk = tap_walk(&job->window, pixel);
    while (tap_walk_next(&walk))
        for (size_t i = 0; i < walk.count; i++) {
            const float *x = job->x + (walk.pixel + i * dilation) * job->channels + first;
            for (size_t c = 0; c < count; c++) sums[c] += x[c];
        }
    double taps = divisor(job, &walk);
    for (size_t c = 0; c < count; c++)
        job->y[pixel * job->channels + first + c] = (float)(sums[c] / taps);
}

static void maximize_channels(const Job *job, size_t pixel) {
    size_t dilation = (size_t)job->window.axes[2].dilation, channels = job->channels;
    float *y = job->y + pixel * channels;
    for (size_t c = 0; c < channels; c++) y[c] = -INFINITY;
    for (TapWalk walk = tap_walk(&job->window, pixel); tap_walk_next(&walk);)
        for (size_t i = 0; i < walk.count; i++)
            take_maxima(y, job->x + (walk.pixel + i * dilation) * channels, channels);
}

static void pool_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    for (size_t pixel = begin; pixel < end; pixel++) {
        if (job->channels == 1)
            pool_one_channel(job, pixel);
        else if (job->pooling->takes_maximum)
            maximize_channels(job, pixel);
        else
            for (size_t c = 0; c < job->channels; c += CHANNELS_AT_ONCE)
                average_channels(job, pixel, c);
    }
}

static Status pool(OpCall *call) {
    Job job = {.pooling = call->params,
               .x = input_floats(call, 0),
               .y = call->outputs[0].data,
               .indices = op_wants(call, 1) ? call->outputs[1].data : nullptr};
    Tensor y;
    TRY(describe(call, &y, &job.window));
    job.channels = job.pooling->sliding.channels_last ? (size_t)y.dims[y.rank - 1] : 1;
    team_for_ranges(call->team, tensor_count(&y) / job.channels,
                    rows_per_task(job.channels * job.window.taps), pool_range, &job);
    return OK;
}

static Status run(OpCall *call) {
    return run_in_float32(call, pool);
}

#define POOLING_FIELDS                                                                             \
    .since = 1, .min_inputs = 1, .max_inputs = 1, .params_size = sizeof(Pooling), .parse = parse,  \
    .shape = shape, .run = run

const Operator OP_MAX_POOL = {.name = "MaxPool", .max_outputs = 2, POOLING_FIELDS};
const Operator OP_AVERAGE_POOL = {.name = "AveragePool", .max_outputs = 1, POOLING_FIELDS};
const Operator OP_GLOBAL_MAX_POOL = {.name = "GlobalMaxPool", .max_outputs = 1, POOLING_FIELDS};
const Operator OP_GLOBAL_AVERAGE_POOL = {
    .name = "GlobalAveragePool", .max_outputs = 1, POOLING_FIELDS};
const Operator OP_CHANNELS_LAST_POOL = {
    .name = "ChannelsLastPool", .domain = MACHINE_DOMAIN, .max_outputs = 1, POOLING_FIELDS};
