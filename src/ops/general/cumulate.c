// CumSum and CumProd.
#include "ops/general/arithmetic.h"

typedef struct {
    Arithmetic operation;
    bool exclusive, reverse;
} Cumulation;

static Status parse_cumulation(const Node *node, void *params) {
    *(Cumulation *)params =
        (Cumulation){node_is(node, "CumSum") ? ARITHMETIC_ADD : ARITHMETIC_MULTIPLY,
                     node_int(node, "exclusive", 0), node_int(node, "reverse", 0)};
    return OK;
}

static Status shape_cumulation(OpCall *call) {
    const Tensor *input = call->inputs[0];
    TRY(require_type(input, TYPES_NUMBER, "the input"));
    TRY(require_type(call->inputs[1], TYPES_INDEX, "the axis"));
    TRY(require_scalar(call->inputs[1], "the axis"));
    tensor_describe(&call->outputs[0], input->type, input->rank, input->dims);
    return OK;
}

// Positions are counted from a mask in this way, one long row at a time.
static void sum_integer_row(const int64_t *x, int64_t *y, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) y[i] = (int64_t)(sum += (uint64_t)x[i]);
}

static Status run_cumulation(OpCall *call) {
    const Cumulation *how = call->params;
    const Tensor *input = call->inputs[0], *output = &call->outputs[0];
    int axis;
    TRY(normalize_axis(tensor_index_at(call->inputs[1], 0), input->rank, &axis));
    AxisSplit split = split_at_axis(input, axis);
    size_t bytes = split.inner * type_size(input->type);
    ptrdiff_t step = how->reverse ? -(ptrdiff_t)bytes : (ptrdiff_t)bytes;
    int64_t neutral = how->operation == ARITHMETIC_MULTIPLY;
    uint64_t start;
    convert_numbers(TYPE_INT64, &neutral, input->type, &start, 1);
    for (size_t outer = 0; outer < split.outer; outer++) {
        size_t first = (outer * split.length + (how->reverse ? split.length - 1 : 0)) * split.inner;
        const char *from = element_at(input, first);
        char *to = element_at(output, first);
        if (input->type == TYPE_INT64 && step == sizeof(int64_t) && !how->exclusive &&
            how->operation == ARITHMETIC_ADD) {
            sum_integer_row((const int64_t *)from, (int64_t *)to, split.length);
            continue;
        }
        if (how->exclusive)
            fill_tensor(nullptr, &start, &(Tensor){input->type, 1, {(Dim)split.inner}, to});
        else
            memcpy(to, from, bytes);
        for (ptrdiff_t i = 1; i < (ptrdiff_t)split.length; i++) {
            copy_element(to + i * step, from + (i - how->exclusive) * step, bytes);
            arithmetic_update(how->operation, input->type, to + i * step, to + (i - 1) * step,
                              split.inner);
        }
    }
    return OK;
}

#define CUMULATION(op_name, first_opset)                                                           \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = first_opset,                                                                      \
        .min_inputs = 2,                                                                           \
        .max_inputs = 2,                                                                           \
        .max_outputs = 1,                                                                          \
        .params_size = sizeof(Cumulation),                                                         \
        .parse = parse_cumulation,                                                                 \
        .shape = shape_cumulation,                                                                 \
        .run = run_cumulation,                                                                     \
    }

const Operator OP_CUM_SUM = CUMULATION("CumSum", MIN_OPSET);
const Operator OP_CUM_PROD = CUMULATION("CumProd", 26);
