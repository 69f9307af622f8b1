// Operators that lay a pattern over a background: Trilu, EyeLike and OneHot.
#include <inttypes.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

// A diagonal further out than this misses every matrix.
static int64_t clamp_diagonal(int64_t diagonal) {
    return MIN(MAX(diagonal, -(int64_t)MAX_TENSOR_BYTES), (int64_t)MAX_TENSOR_BYTES);
}

static Status shape_trilu(OpCall *call) {
    const Tensor *input = call->inputs[0];
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(require_rank(input, 2, MAX_RANK, "the input"));
    TRY(require_type(op_input(call, 1), TYPES_INDEX, "k"));
    TRY(require_scalar(op_input(call, 1), "k"));
    tensor_describe(&call->outputs[0], input->type, input->rank, input->dims);
    return OK;
}

static Status run_trilu(OpCall *call) {
    const Tensor *input = call->inputs[0], *k = op_input(call, 1);
    Tensor *output = &call->outputs[0];
    bool upper = node_int(call->node, "upper", 1);
    int64_t diagonal = clamp_diagonal(k ? tensor_index_at(k, 0) : 0);
    AxisSplit split = split_at_axis(input, input->rank - 2);
    fill_tensor(call->team, nullptr, output);
    for (size_t row = 0; row < split.outer * split.length; row++) {
        int64_t border = (int64_t)(row % split.length) + diagonal + !upper;
        size_t column = MIN((size_t)MAX(border, 0), split.inner);
        size_t first = row * split.inner + (upper ? column : 0);
        copy_bytes(element_at(output, first), element_at(input, first),
                   (upper ? split.inner - column : column) * type_size(input->type));
    }
    return OK;
}

const Operator OP_TRILU = {
    .name = "Trilu",
    .since = 14,
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = 1,
    .shape = shape_trilu,
    .run = run_trilu,
};

static Status shape_eye_like(OpCall *call) {
    const Tensor *input = call->inputs[0];
    DataType type = input->type;
    TRY(require_rank(input, 2, 2, "the input"));
    TRY(type_attribute(call->node, "dtype", &type));
    tensor_describe(&call->outputs[0], type, 2, input->dims);
    return require_type(&call->outputs[0], TYPES_NUMBER_OR_BOOL, "the result");
}

static Status run_eye_like(OpCall *call) {
    Tensor *output = &call->outputs[0];
    int64_t diagonal = clamp_diagonal(node_int(call->node, "k", 0)), one = 1;
    Dim rows = output->dims[0], columns = output->dims[1];
    fill_tensor(call->team, nullptr, output);
    for (Dim row = MAX(-diagonal, 0); row < MIN(rows, columns - diagonal); row++)
        convert_numbers(TYPE_INT64, &one, output->type,
                        element_at(output, (size_t)(row * columns + row + diagonal)), 1);
    return OK;
}

const Operator OP_EYE_LIKE = {
    .name = "EyeLike",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .shape = shape_eye_like,
    .run = run_eye_like,
};

static Status one_hot_axis(const OpCall *call, int *axis) {
    return normalize_axis(node_int(call->node, "axis", -1), call->inputs[0]->rank + 1, axis);
}

static Status shape_one_hot(OpCall *call) {
    const Tensor *indices = call->inputs[0], *depth = call->inputs[1], *values = call->inputs[2];
    Tensor *output = &call->outputs[0];
    TRY(require_type(indices, TYPES_NUMBER, "the indices"));
    TRY(require_type(depth, TYPES_NUMBER, "the depth"));
    TRY(require_scalar(depth, "the depth"));
    TRY(require_type(values, TYPES_EVERYDAY, "the values"));
    if (values->rank != 1 || !dims_may_be_equal(values->dims[0], 2))
        return fail(ERR_INVALID, "the values have shape %s, not [2]", shape_text(values).text);
    TRY(check_result_rank(indices->rank + 1));
    int axis;
    TRY(one_hot_axis(call, &axis));
    Dim size = depth->data ? integer_at(depth, 0) : DIM_UNKNOWN;
    if (size < 0 && !dim_is_symbolic(size))
        return fail(ERR_INVALID, "depth %" PRId64 " is negative", size);
    tensor_describe(output, values->type, axis, indices->dims);
    output->dims[output->rank++] = size;
    for (int i = axis; i < indices->rank; i++) output->dims[output->rank++] = indices->dims[i];
    return OK;
}

// An index out of range marks nothing, as ONNX defines it.
static Status run_one_hot(OpCall *call) {
    const Tensor *indices = call->inputs[0], *values = call->inputs[2];
    Tensor *output = &call->outputs[0];
    int axis;
    TRY(one_hot_axis(call, &axis));
    AxisSplit split = split_at_axis(output, axis);
    fill_tensor(call->team, values->data, output);
    for (size_t i = 0; i < split.outer * split.inner; i++) {
        int64_t index = integer_at(indices, i);
        size_t position = (size_t)(index < 0 ? index + output->dims[axis] : index);
        if (position >= split.length) continue;
        size_t place = (i / split.inner * split.length + position) * split.inner + i % split.inner;
        copy_element(element_at(output, place), element_at(values, 1), type_size(output->type));
    }
    return OK;
}

const Operator OP_ONE_HOT = {
    .name = "OneHot",
    .since = MIN_OPSET,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 1,
    .shape = shape_one_hot,
    .run = run_one_hot,
};
