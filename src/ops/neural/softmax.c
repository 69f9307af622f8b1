// Softmax, LogSoftmax and Gelu.
#include "ops/neural/floats.h"

// ---- Softmax and LogSoftmax

typedef struct {
    int64_t axis;
    bool flattens; // before opset 13, a row runs over all the axes from `axis` on
    bool logarithm;
} Softmax;

static Status softmax_parse(const Node *node, void *params) {
    bool flattens = node->opset < 13;
    *(Softmax *)params =
        (Softmax){node_int(node, "axis", flattens ? 1 : -1), flattens, node_is(node, "LogSoftmax")};
    return OK;
}

static Status softmax_shape(OpCall *call) {
    int axis;
    TRY(normalize_axis(((const Softmax *)call->params)->axis, call->inputs[0]->rank, &axis));
    return shape_like_input(call);
}

static Status softmax_rows(OpCall *call) {
    const Softmax *softmax = call->params;
    const Tensor *x = call->inputs[0];
    int axis;
    TRY(normalize_axis(softmax->axis, x->rank, &axis));
    return map_along_axes(call, softmax->logarithm ? kernels()->log_softmax : kernels()->softmax,
                          axis, softmax->flattens ? x->rank : axis + 1);
}

static Status softmax_run(OpCall *call) {
    return run_in_float32(call, softmax_rows);
}

const Operator OP_SOFTMAX = {
    .name = "Softmax",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .params_size = sizeof(Softmax),
    .parse = softmax_parse,
    .shape = softmax_shape,
    .run = softmax_run,
};

const Operator OP_LOG_SOFTMAX = {
    .name = "LogSoftmax",
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .params_size = sizeof(Softmax),
    .parse = softmax_parse,
    .shape = softmax_shape,
    .run = softmax_run,
};

// ---- Gelu

static Status gelu_parse(const Node *node, void *params) {
    Span approximate = node_string(node, "approximate", "none");
    bool *uses_tanh = params;
    *uses_tanh = span_is(approximate, "tanh");
    if (*uses_tanh || span_is(approximate, "none")) return OK;
    return fail(ERR_INVALID, "approximate must be none or tanh, not '%.*s'",
                SPAN_ARGS(approximate));
}

static void gelu_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    ArrayKernel *gelu = *(const bool *)call->params ? kernels()->gelu_tanh : kernels()->gelu;
    gelu(input_floats(call, 0) + begin, (float *)call->outputs[0].data + begin, end - begin);
}

static Status gelu_elements(OpCall *call) {
    team_for_ranges(call->team, tensor_count(call->inputs[0]), rows_per_task(1), gelu_range, call);
    return OK;
}

static Status gelu_run(OpCall *call) {
    return run_in_float32(call, gelu_elements);
}

const Operator OP_GELU = {
    .name = "Gelu",
    .since = 20,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE,
    .params_size = sizeof(bool),
    .parse = gelu_parse,
    .shape = shape_like_input,
    .run = gelu_run,
};
