// BatchNormalization, InstanceNormalization and LpNormalization.
#include <math.h>

#include "ops/neural/floats.h"

enum { IMAGE, SCALE, BIAS, MEAN, VARIANCE };

static Status parse_epsilon(const Node *node, void *params) {
    if (node_int(node, "training_mode", 0))
        return fail(ERR_UNSUPPORTED, "training is not supported");
    *(float *)params = node_float(node, "epsilon", 1e-5F);
    return OK;
}

static Status channel_shape(OpCall *call) {
    static const char *const ROLES[] = {nullptr, "the scale", "the bias", "the mean",
                                        "the variance"};
    const Tensor *x = call->inputs[IMAGE];
    TRY(require_type(x, TYPES_NEURAL, "the input"));
    TRY(require_rank(x, 2, MAX_RANK, "the input"));
    for (int i = SCALE; i < call->input_count; i++)
        TRY(require_float_vector(call->inputs[i], x->dims[1], ROLES[i]));
    tensor_describe(&call->outputs[0], x->type, x->rank, x->dims);
    return OK;
}

// A plane is one channel of one image. Without given statistics, it has its own.
static void normalize_planes(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const Tensor *image = call->inputs[IMAGE];
    size_t size = dims_product(image->dims, 2, image->rank);
    float epsilon = *(const float *)call->params;
    for (size_t plane = begin; plane < end; plane++) {
        size_t channel = plane % (size_t)image->dims[1];
        const float *x = input_floats(call, IMAGE) + plane * size;
        float *y = (float *)call->outputs[0].data + plane * size;
        float scale = input_floats(call, SCALE)[channel], bias = input_floats(call, BIAS)[channel];
        float mean = 0;
        if (op_input(call, MEAN)) {
            mean = input_floats(call, MEAN)[channel];
            scale /= sqrtf(input_floats(call, VARIANCE)[channel] + epsilon);
        } else {
            kernels()->normalize(x, y, size, &(Normalization){.epsilon = epsilon});
            x = y;
        }
        for (size_t i = 0; i < size; i++) y[i] = (x[i] - mean) * scale + bias;
    }
}

static Status normalize_channels(OpCall *call) {
    const Tensor *x = call->inputs[IMAGE];
    team_for_ranges(call->team, dims_product(x->dims, 0, 2),
                    rows_per_task(dims_product(x->dims, 2, x->rank)), normalize_planes, call);
    return OK;
}

static Status channel_run(OpCall *call) {
    return run_in_float32(call, normalize_channels);
}

const Operator OP_BATCH_NORMALIZATION = {
    .name = "BatchNormalization",
    .since = 9,
    .min_inputs = VARIANCE + 1,
    .max_inputs = VARIANCE + 1,
    .max_outputs = 1,
    .params_size = sizeof(float),
    .parse = parse_epsilon,
    .shape = channel_shape,
    .run = channel_run,
};

const Operator OP_INSTANCE_NORMALIZATION = {
    .name = "InstanceNormalization",
    .since = 6,
    .min_inputs = BIAS + 1,
    .max_inputs = BIAS + 1,
    .max_outputs = 1,
    .params_size = sizeof(float),
    .parse = parse_epsilon,
    .shape = channel_shape,
    .run = channel_run,
};

// ---- LpNormalization

typedef struct {
    int64_t axis, power;
} LpNorm;

static Status lp_parse(const Node *node, void *params) {
    LpNorm *norm = params;
    *norm = (LpNorm){node_int(node, "axis", -1), node_int(node, "p", 2)};
    return norm->power == 1 || norm->power == 2 ? OK : fail(ERR_INVALID, "p must be 1 or 2");
}

static Status lp_shape(OpCall *call) {
    int axis;
    TRY(normalize_axis(((const LpNorm *)call->params)->axis, call->inputs[0]->rank, &axis));
    return shape_like_input(call);
}

// A row of zeros stays zeros.
static void divide_row(const float *x, float *y, size_t count, double norm) {
    for (size_t i = 0; i < count; i++) y[i] = norm == 0 ? 0 : (float)(x[i] / norm);
}

static void divide_by_l1(const float *x, float *y, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += fabsf(x[i]);
    divide_row(x, y, count, sum);
}

static void divide_by_l2(const float *x, float *y, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)x[i] * x[i];
    divide_row(x, y, count, sqrt(sum));
}

static Status divide_by_norms(OpCall *call) {
    const LpNorm *norm = call->params;
    int axis;
    TRY(normalize_axis(norm->axis, call->inputs[0]->rank, &axis));
    return map_along_axes(call, norm->power == 1 ? divide_by_l1 : divide_by_l2, axis, axis + 1);
}

static Status lp_run(OpCall *call) {
    return run_in_float32(call, divide_by_norms);
}

const Operator OP_LP_NORMALIZATION = {
    .name = "LpNormalization",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .params_size = sizeof(LpNorm),
    .parse = lp_parse,
    .shape = lp_shape,
    .run = lp_run,
};
