// Operators that repeat their input: Expand and Tile.
#include "ops/general/walk.h"
#include "ops/shape_rules.h"

static Status shape_expand(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    ShortList shape;
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(short_list_of_sizes(call->inputs[1], "the shape", &shape));
    output->type = input->type;
    if (shape.count == COUNT_UNKNOWN) return OK;
    tensor_describe(output, input->type, input->rank, input->dims);
    return broadcast_into(output, shape.count, shape.items);
}

static Status run_expand(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    size_t bytes;
    TRY(tensor_byte_size(output, &bytes));
    if (tensor_count(output) == tensor_count(input)) {
        op_share(call, input, output);
        return OK;
    }
    TRY(call->host->allocate(call->host, output));
    int64_t strides[MAX_RANK];
    CopyAxis axes[MAX_RANK];
    dense_strides(input->rank, input->dims, strides);
    for (int i = 0; i < output->rank; i++) {
        int source = i - (output->rank - input->rank);
        bool repeats = source < 0 || input->dims[source] == 1;
        axes[i] = (CopyAxis){output->dims[i], repeats ? 0 : strides[source]};
    }
    copy_to_dense(call->team, type_size(input->type), output->rank, axes, input->data,
                  output->data);
    return OK;
}

const Operator OP_EXPAND = {
    .name = "Expand",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS | OP_ALLOCATES,
    .shape = shape_expand,
    .run = run_expand,
};

static Status shape_tile(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    ShortList repeats;
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(short_list_of_sizes(call->inputs[1], "the repeats", &repeats));
    if (repeats.count != COUNT_UNKNOWN && repeats.count != input->rank)
        return fail(ERR_INVALID, "it has %d repeats for %d axes", repeats.count, input->rank);
    tensor_describe(output, input->type, input->rank, nullptr);
    for (int i = 0; i < repeats.count; i++)
        output->dims[i] = dim_multiply(input->dims[i], repeats.items[i]);
    return OK;
}

static Status run_tile(OpCall *call) {
    const Tensor *input = call->inputs[0], *output = &call->outputs[0];
    int64_t strides[MAX_RANK];
    CopyAxis axes[2 * MAX_RANK];
    dense_strides(input->rank, input->dims, strides);
    for (int i = 0; i < input->rank; i++) {
        axes[2 * i] = (CopyAxis){output->dims[i] / input->dims[i], 0};
        axes[2 * i + 1] = (CopyAxis){input->dims[i], strides[i]};
    }
    copy_to_dense(call->team, type_size(input->type), 2 * input->rank, axes, input->data,
                  output->data);
    return OK;
}

const Operator OP_TILE = {
    .name = "Tile",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .shape = shape_tile,
    .run = run_tile,
};
