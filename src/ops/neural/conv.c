// Conv, and the machine's FusedConv(x, W, bias?, scale?, residual?), whose images have their
// channels last: activation(conv(x, W) * scale + bias + residual).
#include "kernels/convolution.h"
#include "ops/neural/sliding.h"

enum { IMAGE, WEIGHTS, BIAS, SCALE, RESIDUAL };

typedef struct {
    Sliding sliding;
    int64_t groups;
    Activation activation;
} Conv;

static Status parse(const Node *node, void *params) {
    Conv *conv = params;
    TRY(sliding_parse(node, &conv->sliding));
    conv->sliding.ceil_mode = false;
    conv->groups = node_int(node, "group", 1);
    if (conv->groups < 1 || conv->groups > INT32_MAX)
        return fail(ERR_INVALID, "group is out of range");
    return conv->sliding.channels_last ? parse_activation(node, &conv->activation) : OK;
}

static bool weights_fit(const Conv *conv, const Tensor *x, const Tensor *w) {
    const Attribute *kernel = conv->sliding.kernel_shape;
    if (w->rank != x->rank || (kernel && kernel->count != (size_t)x->rank - 2)) return false;
    for (size_t i = 0; kernel && i < kernel->count; i++)
        if (!dims_may_be_equal(kernel->integers[i], w->dims[2 + i])) return false;
    Dim channels = x->dims[channel_axis(&conv->sliding, x)];
    if (!dim_is_symbolic(channels) &&
        (channels % conv->groups || !dims_may_be_equal(channels / conv->groups, w->dims[1])))
        return false;
    return dim_is_symbolic(w->dims[0]) || w->dims[0] % conv->groups == 0;
}

static Status describe(const OpCall *call, Tensor *y, Window *window) {
    const Conv *conv = call->params;
    const Tensor *x = call->inputs[IMAGE], *w = call->inputs[WEIGHTS];
    TRY(require_type(x, TYPES_NEURAL, "the image"));
    TRY(require_same_type(x, w));
    TRY(require_rank(x, 3, 2 + WINDOW_AXES, "the image"));
    if (!weights_fit(conv, x, w))
        return fail(ERR_INVALID, "weights of shape %s do not fit its attributes and the image %s",
                    shape_text(w).text, shape_text(x).text);
    TRY(sliding_describe(&conv->sliding, x, w->dims + 2, y, window));
    y->dims[channel_axis(&conv->sliding, y)] = w->dims[0];
    return OK;
}

static Status shape(OpCall *call) {
    Window window;
    Tensor *y = &call->outputs[0];
    TRY(describe(call, y, &window));
    Dim channels = call->inputs[WEIGHTS]->dims[0];
    TRY(require_float_vector(op_input(call, BIAS), channels, "the bias"));
    TRY(require_float_vector(op_input(call, SCALE), channels, "the scale"));
    TRY(require_same_type(op_input(call, RESIDUAL), y));
    return require_broadcasts_to(op_input(call, RESIDUAL), y, "the residual");
}

// Nodes that share weights may want them arranged differently, so a copy says how it is.
typedef struct {
    ConvolutionMethod method;
    size_t groups;
    alignas(CACHE_LINE) float filters[];
} Prepared;

static Status find_filters(OpCall *call, Convolution *c) {
    Constant *constant = call->constants ? call->constants[WEIGHTS] : nullptr;
    const Prepared *known = constant ? constant_copy(constant, LAYOUT_CONVOLUTION) : nullptr;
    ConvolutionMethod method = convolution_method(c);
    if (known && known->method == method && known->groups == c->groups) {
        c->filters = known->filters;
        return OK;
    }
    Weight view = weight_as_float32(op_view(call, WEIGHTS));
    float *weights = weight_peek(&view).data;
    if (!weights) {
        TRY_ALLOC(weights = op_scratch(call, weight_count(&view), sizeof *weights));
        weight_read(&view, 0, weight_count(&view), weights);
    }
    bool keep = constant && constant->reused && !known;
    size_t bytes = sizeof(Prepared) + filters_count(kernels(), c) * sizeof(float);
    Prepared *fresh = keep ? constant_room(constant, bytes) : op_scratch(call, bytes, 1);
    TRY_ALLOC(fresh);
    fresh->method = method;
    fresh->groups = c->groups;
    filters_prepare(kernels(), call->team, c, weights, fresh->filters);
    c->filters = fresh->filters;
    if (!keep) return OK;
    constant_publish(constant, LAYOUT_CONVOLUTION, fresh);
    return find_filters(call, c); // another thread's copy may have won
}

typedef struct {
    const float *from;
    float *to;
    size_t rows, columns; // of each matrix in `from`
} TransposeJob;

static void transpose_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const TransposeJob *job = context;
    Dim dims[] = {(Dim)job->rows, (Dim)job->columns};
    while (begin < end) {
        size_t matrix = begin / job->columns, first = begin % job->columns;
        size_t count = MIN(end - begin, job->columns - first);
        const float *from = job->from + matrix * job->rows * job->columns;
        Weight turned = weight_transposed(weight_dense(TYPE_FLOAT32, 2, dims, from));
        weight_read(&turned, first * job->rows, count * job->rows, job->to + begin * job->rows);
        begin += count;
    }
}

static void transpose_each(Team *team, size_t count, TransposeJob job) {
    team_for_ranges(team, count * job.columns, MAX(rows_per_task(job.rows), 16), transpose_range,
                    &job);
}

static Status convolve_channels_last(OpCall *call, const Convolution *c) {
    void *scratch = op_scratch(call, convolution_scratch_size(c, call->team), 1);
    TRY_ALLOC(scratch);
    convolution_run(kernels(), call->team, c, scratch);
    return OK;
}

static Status convolve_channels_first(OpCall *call, Convolution c) {
    float *x = op_scratch(call, tensor_count(call->inputs[IMAGE]), sizeof *x), *y = c.y;
    TRY_ALLOC(x);
    TRY_ALLOC(c.y = op_scratch(call, tensor_count(&call->outputs[0]), sizeof *y));
    transpose_each(call->team, c.batch,
                   (TransposeJob){c.x, x, c.groups * c.inputs, c.window.input_pixels});
    c.x = x;
    TRY(convolve_channels_last(call, &c));
    transpose_each(call->team, c.batch,
                   (TransposeJob){c.y, y, c.window.output_pixels, c.groups * c.outputs});
    return OK;
}

static Status convolve(OpCall *call) {
    const Conv *conv = call->params;
    const Tensor *w = call->inputs[WEIGHTS], *residual = op_input(call, RESIDUAL);
    Convolution c = {.batch = (size_t)call->inputs[IMAGE]->dims[0],
                     .groups = (size_t)conv->groups,
                     .inputs = (size_t)w->dims[1],
                     .outputs = (size_t)(w->dims[0] / conv->groups),
                     .x = input_floats(call, IMAGE),
                     .y = call->outputs[0].data,
                     .epilogue = {.scale = input_floats(call, SCALE),
                                  .bias = input_floats(call, BIAS),
                                  .residual_stride = (size_t)w->dims[0],
                                  .residual_first = true,
                                  .activation = conv->activation}};
    Tensor y;
    TRY(describe(call, &y, &c.window));
    if (residual) TRY_ALLOC(c.epilogue.residual = broadcast_floats(call, residual, y.rank, y.dims));
    TRY(find_filters(call, &c));
    return conv->sliding.channels_last ? convolve_channels_last(call, &c)
                                       : convolve_channels_first(call, c);
}

static Status run(OpCall *call) {
    return run_in_float32(call, convolve);
}

const Operator OP_CONV = {
    .name = "Conv",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = BIAS + 1,
    .max_outputs = 1,
    .view_inputs = 1 << WEIGHTS,
    .params_size = sizeof(Conv),
    .parse = parse,
    .shape = shape,
    .run = run,
};

const Operator OP_FUSED_CONV = {
    .name = "FusedConv",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 2,
    .max_inputs = RESIDUAL + 1,
    .max_outputs = 1,
    .view_inputs = 1 << WEIGHTS,
    .params_size = sizeof(Conv),
    .parse = parse,
    .shape = shape,
    .run = run,
};
