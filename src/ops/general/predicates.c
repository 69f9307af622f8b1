// Questions about one element: Not, IsNaN and IsInf.
#include <math.h>

#include "ops/general/elementwise.h"

static Status shape_not(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPE_SET(TYPE_BOOL), "the input"));
    return describe_broadcast(call, TYPE_BOOL);
}

static Status shape_float_test(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPES_FLOAT, "the input"));
    return describe_broadcast(call, TYPE_BOOL);
}

static void not_row(const Mapping *mapping, const Row *row) {
    (void)mapping;
    const uint8_t *x = row->in[0];
    uint8_t *y = row->out;
    for (size_t i = 0, count = row->count; i < count; i++) y[i] = !x[i];
}

static void is_nan_row(const Mapping *mapping, const Row *row) {
    (void)mapping;
    const float *x = row->in[0];
    uint8_t *y = row->out;
    for (size_t i = 0, count = row->count; i < count; i++) y[i] = isunordered(x[i], 0);
}

static void is_inf_row(const Mapping *mapping, const Row *row) {
    const Node *node = mapping->params;
    bool negative = node_int(node, "detect_negative", 1);
    bool positive = node_int(node, "detect_positive", 1);
    const double *x = row->in[0];
    uint8_t *y = row->out;
    for (size_t i = 0; i < row->count; i++) y[i] = isinf(x[i]) && (x[i] < 0 ? negative : positive);
}

static Status run_predicate(OpCall *call, void (*row)(const Mapping *, const Row *),
                            DataType type) {
    Mapping mapping = {row, call->node, 1, {type}, TYPE_BOOL};
    map_elements(call->team, &mapping, call->inputs, &call->outputs[0]);
    return OK;
}

static Status run_not(OpCall *call) {
    return run_predicate(call, not_row, TYPE_BOOL);
}

static Status run_is_nan(OpCall *call) {
    return run_predicate(call, is_nan_row, TYPE_FLOAT32);
}

static Status run_is_inf(OpCall *call) {
    return run_predicate(call, is_inf_row, TYPE_FLOAT64);
}

#define PREDICATE(op_name, shape_function, run_function)                                           \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 1,                                                                           \
        .max_inputs = 1,                                                                           \
        .max_outputs = 1,                                                                          \
        .flags = OP_ELEMENTWISE,                                                                   \
        .shape = shape_function,                                                                   \
        .run = run_function,                                                                       \
    }

const Operator OP_NOT = PREDICATE("Not", shape_not, run_not);
const Operator OP_IS_NAN = PREDICATE("IsNaN", shape_float_test, run_is_nan);
const Operator OP_IS_INF = PREDICATE("IsInf", shape_float_test, run_is_inf);
