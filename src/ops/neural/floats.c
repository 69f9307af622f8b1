#include "ops/neural/floats.h"

#include "base/half.h"

void *op_scratch(OpCall *call, size_t count, size_t size) {
    size_t bytes;
    if (size_mul(count, size, &bytes) && bytes <= MAX_TENSOR_BYTES)
        return call->host->scratch(call->host, MAX(bytes, 1));
    error_set("out of memory: it needs %.0f bytes of scratch", (double)count * (double)size);
    return nullptr;
}

static bool is_half(const Tensor *tensor) {
    return tensor && (tensor->type == TYPE_FLOAT16 || tensor->type == TYPE_BFLOAT16);
}

static Status give_float32_room(OpCall *call, Tensor *tensor) {
    tensor->type = TYPE_FLOAT32;
    tensor->owner = nullptr;
    TRY_ALLOC(tensor->data = op_scratch(call, tensor_count(tensor), sizeof(float)));
    return OK;
}

static Status widen_input(OpCall *call, const Tensor **input) {
    const Tensor *half = *input;
    Tensor *wide = op_scratch(call, 1, sizeof *wide);
    TRY_ALLOC(wide);
    *wide = *half;
    TRY(give_float32_room(call, wide));
    Weight view = weight_as_float32(weight_dense(half->type, half->rank, half->dims, half->data));
    if (half->type == TYPE_FLOAT16)
        kernels()->from_float16(half->data, wide->data, tensor_count(wide));
    else
        weight_read(&view, 0, tensor_count(wide), wide->data);
    *input = wide;
    return OK;
}

static void narrow_output(const Tensor *wide, Tensor *half) {
    const float *from = wide->data;
    uint16_t *to = half->data;
    size_t count = tensor_count(half);
    if (half->type == TYPE_FLOAT16)
        kernels()->to_float16(from, to, count);
    else
        for (size_t i = 0; i < count; i++) to[i] = bfloat16_from_float(from[i]);
}

static Status run_widened(OpCall *call, Status (*run)(OpCall *call)) {
    const Tensor **inputs = op_scratch(call, (size_t)call->input_count, sizeof *inputs);
    Tensor *outputs = op_scratch(call, (size_t)call->output_count, sizeof *outputs);
    TRY_ALLOC(inputs && outputs);
    uint32_t views = operator_find(call->node)->view_inputs;
    for (int i = 0; i < call->input_count; i++) {
        inputs[i] = call->inputs[i];
        bool is_view = views >> MIN(i, 31) & 1 && call->constants && call->constants[i];
        if (is_half(inputs[i]) && !is_view) TRY(widen_input(call, &inputs[i]));
    }
    for (int i = 0; i < call->output_count; i++) {
        outputs[i] = call->outputs[i];
        if (is_half(&outputs[i])) TRY(give_float32_room(call, &outputs[i]));
    }
    OpCall wide = *call;
    wide.inputs = inputs;
    wide.outputs = outputs;
    TRY(run(&wide));
    for (int i = 0; i < call->output_count; i++)
        if (is_half(&call->outputs[i])) narrow_output(&outputs[i], &call->outputs[i]);
    return OK;
}

Status run_in_float32(OpCall *call, Status (*run)(OpCall *call)) {
    bool any_half = false;
    for (int i = 0; i < call->input_count; i++) any_half |= is_half(call->inputs[i]);
    for (int i = 0; i < call->output_count; i++) any_half |= is_half(&call->outputs[i]);
    return any_half ? run_widened(call, run) : run(call);
}

Status require_float_vector(const Tensor *tensor, Dim length, const char *role) {
    TRY(require_type(tensor, TYPES_NEURAL, role));
    if (!tensor || (tensor->rank == 1 && dims_may_be_equal(tensor->dims[0], length))) return OK;
    return fail(ERR_INVALID, "%s has shape %s, not %s", role, shape_text(tensor).text,
                dims_text(1, &length).text);
}

const float *broadcast_floats(OpCall *call, const Tensor *tensor, int rank, const Dim *dims) {
    size_t count = dims_product(dims, 0, rank);
    if (tensor_count(tensor) == count) return tensor->data;
    Weight own = weight_dense(TYPE_FLOAT32, tensor->rank, tensor->dims, tensor->data);
    Weight spread = weight_dense(TYPE_FLOAT32, rank, dims, tensor->data);
    for (int i = 0, axis = tensor->rank - rank; i < rank; i++, axis++)
        spread.strides[i] = axis >= 0 && own.dims[axis] != 1 ? own.strides[axis] : 0;
    float *copy = op_scratch(call, count, sizeof *copy);
    if (copy) weight_read(&spread, 0, count, copy);
    return copy;
}

Status parse_activation(const Node *node, Activation *activation) {
    static const char *const NAMES[] = {
        [ACTIVATION_NONE] = "none", [ACTIVATION_RELU] = "relu",
        [ACTIVATION_GELU] = "gelu", [ACTIVATION_GELU_TANH] = "gelu_tanh",
        [ACTIVATION_TANH] = "tanh", [ACTIVATION_SILU] = "silu",
    };
    Span name = node_string(node, "activation", "none");
    for (*activation = 0; *activation < COUNT_OF(NAMES); ++*activation)
        if (span_is(name, NAMES[*activation])) return OK;
    return fail(ERR_UNSUPPORTED, "activation '%.*s' is not supported", SPAN_ARGS(name));
}

// A word table may be a third of its model. Where each column lies in one piece, the pages of those
// that are done are given back at once, so that the table is never in memory twice.
static void pack_weight(Team *team, Weight weight, float *panels) {
    enum { SLAB_FLOATS = 1 << 21 };
    size_t depth = (size_t)weight.dims[0], columns = (size_t)weight.dims[1], slab = columns;
    if (weight.strides[0] == 1)
        slab = round_up(SLAB_FLOATS / MAX(depth, 1) + 1, kernels()->panel_width);
    for (size_t first = 0; first < columns; first += slab) {
        Weight piece = weight_slice(weight, 1, (Dim)first, (Dim)MIN(slab, columns - first));
        Matrix matrix = matrix_of(&piece);
        matrix_pack(kernels(), team, &matrix, depth, (size_t)piece.dims[1], panels + first * depth);
        if (slab < columns) weight_release_pages(&piece);
    }
}

Status right_side(OpCall *call, int index, bool transposed, Matrix *matrix) {
    Weight weight = op_view(call, index);
    if (transposed) weight = weight_transposed(weight);
    *matrix = matrix_of(&weight);
    Constant *constant = call->constants ? call->constants[index] : nullptr;
    if (!constant) return OK;
    Layout layout = transposed ? LAYOUT_PANELS_TRANSPOSED : LAYOUT_PANELS;
    matrix->panels = constant_copy(constant, layout);
    size_t depth = (size_t)weight.dims[0], columns = (size_t)weight.dims[1];
    size_t count = packed_count(kernels(), depth, columns);
    bool mostly_padding = count > 2 * depth * columns + (1 << 16);
    if (matrix->panels || !constant->reused || mostly_padding) return OK;
    float *panels = constant_room(constant, count * sizeof *panels);
    TRY_ALLOC(panels);
    pack_weight(call->team, weight, panels);
    matrix->panels = constant_publish(constant, layout, panels);
    return OK;
}

Status run_products(OpCall *call, Products products) {
    void *scratch = op_scratch(call, products_scratch_size(&products, call->team), 1);
    TRY_ALLOC(scratch);
    products_run(kernels(), call->team, &products, scratch);
    return OK;
}

// Rows of `width` elements that lie `step` apart. Where that is not 1, a row passes through its
// thread's buffer.
typedef struct {
    ArrayKernel *kernel;
    const float *x;
    float *y, *buffers;
    size_t width, step;
} RowJob;

static void map_rows(void *context, size_t begin, size_t end, int thread) {
    const RowJob *job = context;
    for (size_t row = begin; row < end; row++) {
        if (job->step == 1) {
            job->kernel(job->x + row * job->width, job->y + row * job->width, job->width);
            continue;
        }
        float *buffer = job->buffers + (size_t)thread * round_up(job->width, CACHE_LINE);
        size_t first = row / job->step * job->step * job->width + row % job->step;
        for (size_t i = 0; i < job->width; i++) buffer[i] = job->x[first + i * job->step];
        job->kernel(buffer, buffer, job->width);
        for (size_t i = 0; i < job->width; i++) job->y[first + i * job->step] = buffer[i];
    }
}

Status shape_like_input(OpCall *call) {
    const Tensor *x = call->inputs[0];
    TRY(require_type(x, TYPES_NEURAL, "the input"));
    tensor_describe(&call->outputs[0], x->type, x->rank, x->dims);
    return OK;
}

Status map_along_axes(OpCall *call, ArrayKernel *kernel, int axis, int end) {
    const Tensor *x = call->inputs[0];
    RowJob job = {.kernel = kernel,
                  .x = x->data,
                  .y = call->outputs[0].data,
                  .width = dims_product(x->dims, axis, end),
                  .step = dims_product(x->dims, end, x->rank)};
    if (job.step > 1)
        TRY_ALLOC(job.buffers = op_scratch(call, round_up(job.width, CACHE_LINE),
                                           (size_t)team_size(call->team) * sizeof(float)));
    team_for_ranges(call->team, tensor_count(x) / job.width, rows_per_task(job.width), map_rows,
                    &job);
    return OK;
}
