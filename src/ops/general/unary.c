// Functions of one element. Each is defined in float64, which serves every float type; those that
// models spend time in have a float32 loop too.
#include <math.h>

#include "kernels/kernels.h"
#include "ops/general/elementwise.h"

typedef struct {
    const char *name;
    double value;
} Setting;

typedef int64_t IntegerFunction(int64_t x);

typedef struct {
    const char *name;
    double (*plain)(double x);
    double (*tuned)(double x, const Setting *settings); // in place of `plain`
    Setting settings[2];                                // attributes, with their defaults
    ArrayKernel *float32;                               // optional
    IntegerFunction *integer, *natural; // if it takes signed, and unsigned, integers
} Unary;

static double negate(double x) {
    return -x;
}

static double reciprocal(double x) {
    return 1 / x;
}

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static double sign(double x) {
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return relu(x) + log1p(exp(-fabs(x)));
}

static double softsign(double x) {
    return x / (1 + fabs(x));
}

static double mish(double x) {
    return x * tanh(softplus(x));
}

static double clamp_to_unit(double x) {
    return x > 1 ? 1 : relu(x);
}

static double hard_swish(double x) {
    return x * clamp_to_unit(x / 6 + 0.5);
}

static double hard_sigmoid(double x, const Setting *settings) {
    return clamp_to_unit(settings[0].value * x + settings[1].value);
}

static double leaky_relu(double x, const Setting *settings) {
    return x < 0 ? settings[0].value * x : x;
}

static double thresholded_relu(double x, const Setting *settings) {
    return x > settings[0].value ? x : 0;
}

static double elu(double x, const Setting *settings) {
    return x < 0 ? settings[0].value * expm1(x) : x;
}

static double selu(double x, const Setting *settings) {
    return settings[1].value * elu(x, settings);
}

static double celu(double x, const Setting *settings) {
    return x < 0 ? settings[0].value * expm1(x / settings[0].value) : x;
}

static double swish(double x, const Setting *settings) {
    return x * sigmoid(settings[0].value * x);
}

static double shrink(double x, const Setting *settings) {
    double threshold = settings[0].value, bias = settings[1].value;
    return x < -threshold ? x + bias : x > threshold ? x - bias : 0;
}

static int64_t negate_integer(int64_t x) {
    return x == INT64_MIN ? x : -x;
}

static int64_t abs_integer(int64_t x) {
    return x < 0 ? negate_integer(x) : x;
}

static int64_t relu_integer(int64_t x) {
    return MAX(x, 0);
}

static int64_t sign_integer(int64_t x) {
    return (x > 0) - (x < 0);
}

static int64_t abs_natural(int64_t x) {
    return x;
}

static int64_t sign_natural(int64_t x) {
    return x != 0;
}

static int64_t invert_bits(int64_t x) {
    return ~x;
}

static void negate_float32(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = -x[i];
}

static void abs_float32(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = fabsf(x[i]);
}

static void relu_float32(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = x[i] < 0 ? 0 : x[i];
}

static void sqrt_float32(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = sqrtf(x[i]);
}

static void reciprocal_float32(const float *x, float *y, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] = 1 / x[i];
}

static Status parse_function(const Node *node, void *params) {
    const Kernels *vector = kernels();
    const Unary functions[] = {
        {"Abs", fabs, .float32 = abs_float32, .integer = abs_integer, .natural = abs_natural},
        {"Acos", acos},
        {"Acosh", acosh},
        {"Asin", asin},
        {"Asinh", asinh},
        {"Atan", atan},
        {"Atanh", atanh},
        {"BitwiseNot", .integer = invert_bits, .natural = invert_bits},
        {"Ceil", ceil},
        {"Celu", .tuned = celu, {{"alpha", 1}}},
        {"Cos", cos},
        {"Cosh", cosh},
        {"Elu", .tuned = elu, {{"alpha", 1}}},
        {"Erf", erf, .float32 = vector->erf},
        {"Exp", exp, .float32 = vector->exp},
        {"Floor", floor},
        {"HardSigmoid", .tuned = hard_sigmoid, {{"alpha", 0.2}, {"beta", 0.5}}},
        {"HardSwish", hard_swish},
        {"LeakyRelu", .tuned = leaky_relu, {{"alpha", 0.01}}},
        {"Log", log, .float32 = vector->log},
        {"Mish", mish},
        {"Neg", negate, .float32 = negate_float32, .integer = negate_integer},
        {"Reciprocal", reciprocal, .float32 = reciprocal_float32},
        {"Relu", relu, .float32 = relu_float32, .integer = relu_integer},
        {"Round", rint},
        {"Selu", .tuned = selu, {{"alpha", 1.67326319}, {"gamma", 1.05070102}}},
        {"Shrink", .tuned = shrink, {{"lambd", 0.5}, {"bias", 0}}},
        {"Sigmoid", sigmoid, .float32 = vector->sigmoid},
        {"Sign", sign, .integer = sign_integer, .natural = sign_natural},
        {"Sin", sin},
        {"Sinh", sinh},
        {"Softplus", softplus},
        {"Softsign", softsign},
        {"Sqrt", sqrt, .float32 = sqrt_float32},
        {"Swish", .tuned = swish, {{"alpha", 1}}},
        {"Tan", tan},
        {"Tanh", tanh, .float32 = vector->tanh},
        {"ThresholdedRelu", .tuned = thresholded_relu, {{"alpha", 1}}},
    };
    Unary *function = params;
    memcpy(function, find_by_name(node, functions, sizeof *function), sizeof *function);
    for (size_t i = 0; i < COUNT_OF(function->settings); i++) {
        Setting *setting = &function->settings[i];
        if (setting->name) setting->value = node_float(node, setting->name, (float)setting->value);
    }
    return OK;
}

static Status shape_function(OpCall *call) {
    const Unary *function = call->params;
    TypeSet types = (function->plain || function->tuned ? TYPES_FLOAT : 0) |
                    (function->integer ? TYPES_SIGNED : 0) |
                    (function->natural ? TYPES_UNSIGNED : 0);
    TRY(require_type(call->inputs[0], types, "the input"));
    return describe_broadcast(call, call->inputs[0]->type);
}

static void function_row(const Mapping *mapping, const Row *row) {
    const Unary *function = mapping->params;
    if (mapping->output_type == TYPE_FLOAT32) {
        function->float32(row->in[0], row->out, row->count);
    } else if (mapping->output_type == TYPE_FLOAT64) {
        const double *x = row->in[0];
        double *y = row->out;
        for (size_t i = 0; i < row->count; i++)
            y[i] =
                function->plain ? function->plain(x[i]) : function->tuned(x[i], function->settings);
    } else {
        const int64_t *x = row->in[0];
        int64_t *y = row->out;
        IntegerFunction *apply =
            mapping->output_type == TYPE_UINT64 ? function->natural : function->integer;
        for (size_t i = 0; i < row->count; i++) y[i] = apply(x[i]);
    }
}

static Status run_function(OpCall *call) {
    const Unary *function = call->params;
    DataType type = call->inputs[0]->type;
    type = function->float32 ? working_type(type) : widest_type(type);
    Mapping mapping = {function_row, function, 1, {type}, type};
    map_elements(call->team, &mapping, call->inputs, &call->outputs[0]);
    return OK;
}

#define FUNCTION(op_name, first_opset)                                                             \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = first_opset,                                                                      \
        .min_inputs = 1,                                                                           \
        .max_inputs = 1,                                                                           \
        .max_outputs = 1,                                                                          \
        .flags = OP_ELEMENTWISE,                                                                   \
        .params_size = sizeof(Unary),                                                              \
        .parse = parse_function,                                                                   \
        .shape = shape_function,                                                                   \
        .run = run_function,                                                                       \
    }

const Operator OP_ABS = FUNCTION("Abs", MIN_OPSET);
const Operator OP_ACOS = FUNCTION("Acos", MIN_OPSET);
const Operator OP_ACOSH = FUNCTION("Acosh", MIN_OPSET);
const Operator OP_ASIN = FUNCTION("Asin", MIN_OPSET);
const Operator OP_ASINH = FUNCTION("Asinh", MIN_OPSET);
const Operator OP_ATAN = FUNCTION("Atan", MIN_OPSET);
const Operator OP_ATANH = FUNCTION("Atanh", MIN_OPSET);
const Operator OP_BITWISE_NOT = FUNCTION("BitwiseNot", 18);
const Operator OP_CEIL = FUNCTION("Ceil", MIN_OPSET);
const Operator OP_CELU = FUNCTION("Celu", 12);
const Operator OP_COS = FUNCTION("Cos", MIN_OPSET);
const Operator OP_COSH = FUNCTION("Cosh", MIN_OPSET);
const Operator OP_ELU = FUNCTION("Elu", MIN_OPSET);
const Operator OP_ERF = FUNCTION("Erf", MIN_OPSET);
const Operator OP_EXP = FUNCTION("Exp", MIN_OPSET);
const Operator OP_FLOOR = FUNCTION("Floor", MIN_OPSET);
const Operator OP_HARD_SIGMOID = FUNCTION("HardSigmoid", MIN_OPSET);
const Operator OP_HARD_SWISH = FUNCTION("HardSwish", 14);
const Operator OP_LEAKY_RELU = FUNCTION("LeakyRelu", MIN_OPSET);
const Operator OP_LOG = FUNCTION("Log", MIN_OPSET);
const Operator OP_MISH = FUNCTION("Mish", 18);
const Operator OP_NEG = FUNCTION("Neg", MIN_OPSET);
const Operator OP_RECIPROCAL = FUNCTION("Reciprocal", MIN_OPSET);
const Operator OP_RELU = FUNCTION("Relu", MIN_OPSET);
const Operator OP_ROUND = FUNCTION("Round", MIN_OPSET);
const Operator OP_SELU = FUNCTION("Selu", MIN_OPSET);
const Operator OP_SHRINK = FUNCTION("Shrink", MIN_OPSET);
const Operator OP_SIGMOID = FUNCTION("Sigmoid", MIN_OPSET);
const Operator OP_SIGN = FUNCTION("Sign", MIN_OPSET);
const Operator OP_SIN = FUNCTION("Sin", MIN_OPSET);
const Operator OP_SINH = FUNCTION("Sinh", MIN_OPSET);
const Operator OP_SOFTPLUS = FUNCTION("Softplus", MIN_OPSET);
const Operator OP_SOFTSIGN = FUNCTION("Softsign", MIN_OPSET);
const Operator OP_SQRT = FUNCTION("Sqrt", MIN_OPSET);
const Operator OP_SWISH = FUNCTION("Swish", 24);
const Operator OP_TAN = FUNCTION("Tan", MIN_OPSET);
const Operator OP_TANH = FUNCTION("Tanh", MIN_OPSET);
const Operator OP_THRESHOLDED_RELU = FUNCTION("ThresholdedRelu", MIN_OPSET);
