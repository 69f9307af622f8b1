// LayerNormalization and RMSNormalization.
#include "ops/neural/floats.h"

typedef struct {
    int64_t axis;
    float epsilon;
    bool is_rms;
    DataType stash_type;
} LayerNorm;

static Status parse(const Node *node, void *params) {
    int64_t stash_type = node_int(node, "stash_type", TYPE_FLOAT32);
    if (stash_type != TYPE_FLOAT32 && stash_type != TYPE_FLOAT16 && stash_type != TYPE_BFLOAT16)
        return fail(ERR_UNSUPPORTED, "stash_type %lld is not supported", (long long)stash_type);
    *(LayerNorm *)params =
        (LayerNorm){node_int(node, "axis", -1), node_float(node, "epsilon", 1e-5F),
                    node_is(node, "RMSNormalization"), (DataType)stash_type};
    return OK;
}

static Status shape(OpCall *call) {
    const LayerNorm *norm = call->params;
    const Tensor *x = call->inputs[0], *scale = call->inputs[1], *bias = op_input(call, 2);
    int axis;
    TRY(normalize_axis(norm->axis, x->rank, &axis));
    TRY(require_type(x, TYPES_NEURAL, "the input"));
    TRY(require_type(scale, TYPES_NEURAL, "the scale"));
    TRY(require_type(bias, TYPES_NEURAL, "the bias"));
    TRY(require_broadcasts_to(scale, x, "the scale"));
    if (bias) TRY(require_broadcasts_to(bias, x, "the bias"));
    tensor_describe(&call->outputs[0], norm->is_rms ? scale->type : x->type, x->rank, x->dims);
    for (int i = 1; i < call->output_count; i++) {
        if (!op_wants(call, i)) continue;
        tensor_describe(&call->outputs[i], norm->stash_type, x->rank, x->dims);
        for (int j = axis; j < x->rank; j++) call->outputs[i].dims[j] = 1;
    }
    return OK;
}

// A scale or bias for every row: the same one, unless it has a stride.
typedef struct {
    const float *data;
    size_t stride;
} RowTerm;

typedef struct {
    const LayerNorm *norm;
    const float *x;
    float *y, *means, *inverse_deviations;
    size_t width;
    RowTerm scale, bias;
} Job;

static Status spread_term(OpCall *call, int index, int axis, RowTerm *term) {
    const Tensor *x = call->inputs[0], *tensor = op_input(call, index);
    if (!tensor) return OK;
    int outer_axes = MAX(tensor->rank - (x->rank - axis), 0);
    bool varies = dims_product(tensor->dims, 0, outer_axes) != 1;
    int first = varies ? 0 : axis;
    term->stride = varies ? dims_product(x->dims, axis, x->rank) : 0;
    TRY_ALLOC(term->data = broadcast_floats(call, tensor, x->rank - first, x->dims + first));
    return OK;
}

static void normalize_rows(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    const Kernels *table = kernels();
    Normalization how = {.epsilon = job->norm->epsilon, .keep_mean = job->norm->is_rms};
    for (size_t row = begin; row < end; row++) {
        how.scale = job->scale.data + row * job->scale.stride;
        if (job->bias.data) how.bias = job->bias.data + row * job->bias.stride;
        size_t first = row * job->width;
        Moments moments = table->normalize(job->x + first, job->y + first, job->width, &how);
        if (job->means) job->means[row] = moments.mean;
        if (job->inverse_deviations) job->inverse_deviations[row] = moments.inverse_deviation;
    }
}

static Status normalize(OpCall *call) {
    const Tensor *x = call->inputs[0];
    Job job = {.norm = call->params,
               .x = x->data,
               .y = call->outputs[0].data,
               .means = op_wants(call, 1) ? call->outputs[1].data : nullptr,
               .inverse_deviations = op_wants(call, 2) ? call->outputs[2].data : nullptr};
    int axis;
    TRY(normalize_axis(job.norm->axis, x->rank, &axis));
    job.width = dims_product(x->dims, axis, x->rank);
    TRY(spread_term(call, 1, axis, &job.scale));
    TRY(spread_term(call, 2, axis, &job.bias));
    team_for_ranges(call->team, dims_product(x->dims, 0, axis), rows_per_task(job.width),
                    normalize_rows, &job);
    return OK;
}

static Status run(OpCall *call) {
    return run_in_float32(call, normalize);
}

// Standard from opset 17, but ONNX Runtime's optimizer writes it into older files too.
const Operator OP_LAYER_NORMALIZATION = {
    .name = "LayerNormalization",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 3,
    .params_size = sizeof(LayerNorm),
    .parse = parse,
    .shape = shape,
    .run = run,
};

const Operator OP_RMS_NORMALIZATION = {
    .name = "RMSNormalization",
    .since = 23,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .params_size = sizeof(LayerNorm),
    .parse = parse,
    .shape = shape,
    .run = run,
};
