// Shape and Size.
#include "ops/shape_rules.h"

typedef struct {
    int64_t start, end;
} AxisRange;

static Status parse_shape(const Node *node, void *params) {
    *(AxisRange *)params = (AxisRange){node_int(node, "start", 0), node_int(node, "end", MAX_RANK)};
    return OK;
}

static int clamp_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? MAX(axis + rank, 0) : MIN(axis, rank));
}

static Status shape_shape(OpCall *call) {
    const AxisRange *range = call->params;
    int rank = call->inputs[0]->rank;
    Dim count = clamp_axis(range->end, rank) - clamp_axis(range->start, rank);
    tensor_describe(&call->outputs[0], TYPE_INT64, 1, &(Dim){MAX(count, 0)});
    return OK;
}

static Status run_shape(OpCall *call) {
    const Tensor *input = call->inputs[0];
    int start = clamp_axis(((const AxisRange *)call->params)->start, input->rank);
    memcpy(call->outputs[0].data, input->dims + start,
           (size_t)call->outputs[0].dims[0] * sizeof(Dim));
    return OK;
}

const Operator OP_SHAPE = {
    .name = "Shape",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_READS_SHAPE_ONLY,
    .view_inputs = 1,
    .params_size = sizeof(AxisRange),
    .parse = parse_shape,
    .shape = shape_shape,
    .run = run_shape,
};

static Status shape_size(OpCall *call) {
    tensor_describe(&call->outputs[0], TYPE_INT64, 0, nullptr);
    return OK;
}

static Status run_size(OpCall *call) {
    const Tensor *input = call->inputs[0];
    *(int64_t *)call->outputs[0].data = dims_symbolic_product(input->dims, 0, input->rank);
    return OK;
}

const Operator OP_SIZE = {
    .name = "Size",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_READS_SHAPE_ONLY,
    .view_inputs = 1,
    .shape = shape_size,
    .run = run_size,
};
