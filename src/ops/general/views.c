// Operators that pass their input's data on: Identity, Flatten, Squeeze, Unsqueeze and Dropout.
#include <inttypes.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

static Status shape_identity(OpCall *call) {
    const Tensor *input = call->inputs[0];
    tensor_describe(&call->outputs[0], input->type, input->rank, input->dims);
    return OK;
}

static Status shape_flatten(OpCall *call) {
    const Tensor *input = call->inputs[0];
    int64_t wanted = node_int(call->node, "axis", 1);
    int axis = input->rank;
    if (wanted != input->rank) TRY(normalize_axis(wanted, input->rank, &axis));
    Dim dims[] = {dims_symbolic_product(input->dims, 0, axis),
                  dims_symbolic_product(input->dims, axis, input->rank)};
    tensor_describe(&call->outputs[0], input->type, 2, dims);
    return OK;
}

static Status shape_squeeze(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    ShortList axes;
    TRY(short_list_by_opset(call, "axes", 1, 13, &axes));
    output->type = input->type;
    if (!short_list_is_known(&axes) || (axes.count == 0 && !tensor_is_sized(input))) return OK;
    unsigned dropped;
    TRY(short_list_axis_mask(&axes, input->rank, &dropped));
    output->rank = 0;
    for (int i = 0; i < input->rank; i++) {
        Dim dim = input->dims[i];
        if (axes.count ? !(dropped >> i & 1) : dim != 1)
            output->dims[output->rank++] = dim;
        else if (!dims_may_be_equal(dim, 1))
            return fail(ERR_INVALID, "axis %d has size %" PRId64 ", not 1", i, dim);
    }
    return OK;
}

static Status shape_unsqueeze(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    ShortList axes;
    TRY(short_list_by_opset(call, "axes", 1, 13, &axes));
    if (!axes.given) return fail(ERR_INVALID, "'axes' is missing");
    output->type = input->type;
    if (axes.count == COUNT_UNKNOWN) return OK;
    TRY(check_result_rank(input->rank + axes.count));
    tensor_describe(output, input->type, input->rank + axes.count, nullptr);
    if (!short_list_is_known(&axes)) return OK;
    unsigned added;
    TRY(short_list_axis_mask(&axes, output->rank, &added));
    for (int i = 0, next = 0; i < output->rank; i++)
        output->dims[i] = added >> i & 1 ? 1 : input->dims[next++];
    return OK;
}

#define VIEW(op_name, most_inputs, shape_function)                                                 \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 1,                                                                           \
        .max_inputs = most_inputs,                                                                 \
        .max_outputs = 1,                                                                          \
        .flags = OP_VIEW | OP_MOVES_ELEMENTS,                                                      \
        .shape = shape_function,                                                                   \
    }

const Operator OP_IDENTITY = {
    .name = "Identity",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_VIEW | OP_MOVES_ELEMENTS,
    .takes_cache = op_passes_cache,
    .shape = shape_identity,
};

const Operator OP_FLATTEN = VIEW("Flatten", 1, shape_flatten);
const Operator OP_SQUEEZE = VIEW("Squeeze", 2, shape_squeeze);
const Operator OP_UNSQUEEZE = VIEW("Unsqueeze", 2, shape_unsqueeze);

static Status shape_dropout(OpCall *call) {
    const Tensor *input = call->inputs[0], *ratio = op_input(call, 1),
                 *training = op_input(call, 2);
    TRY(require_type(input, TYPES_FLOAT, "the input"));
    TRY(require_type(ratio, TYPES_FLOAT, "the ratio"));
    TRY(require_scalar(ratio, "the ratio"));
    TRY(require_type(training, TYPE_SET(TYPE_BOOL), "the training mode"));
    TRY(require_scalar(training, "the training mode"));
    if (training && training->data && integer_at(training, 0) &&
        (!ratio || (ratio->data && real_at(ratio, 0) != 0)))
        return fail(ERR_UNSUPPORTED, "training mode is not supported");
    if (op_wants(call, 1)) tensor_describe(&call->outputs[1], TYPE_BOOL, input->rank, input->dims);
    return shape_identity(call);
}

static Status run_dropout(OpCall *call) {
    op_share(call, call->inputs[0], &call->outputs[0]);
    if (!op_wants(call, 1)) return OK;
    TRY(call->host->allocate(call->host, &call->outputs[1]));
    fill_tensor(call->team, &(uint8_t){1}, &call->outputs[1]);
    return OK;
}

const Operator OP_DROPOUT = {
    .name = "Dropout",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 2,
    .flags = OP_ALLOCATES,
    .shape = shape_dropout,
    .run = run_dropout,
};
