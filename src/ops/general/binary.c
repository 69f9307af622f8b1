// Arithmetic on two or more broadcast inputs, and Clip.
#include "ops/general/arithmetic.h"

typedef struct {
    const char *name;
    Arithmetic operation;
    TypeSet types;
} Binary;

static const Binary BINARIES[] = {
    {"Add", ARITHMETIC_ADD, TYPES_NUMBER},
    {"Sub", ARITHMETIC_SUBTRACT, TYPES_NUMBER},
    {"Mul", ARITHMETIC_MULTIPLY, TYPES_NUMBER},
    {"Div", ARITHMETIC_DIVIDE, TYPES_NUMBER},
    {"Mod", ARITHMETIC_MODULO, TYPES_NUMBER},
    {"PRelu", ARITHMETIC_LEAK, TYPES_NUMBER},
    {"BitwiseAnd", ARITHMETIC_BIT_AND, TYPES_INTEGER},
    {"BitwiseOr", ARITHMETIC_BIT_OR, TYPES_INTEGER},
    {"BitwiseXor", ARITHMETIC_BIT_XOR, TYPES_INTEGER},
    {"BitShift", ARITHMETIC_SHIFT_LEFT, TYPES_INTEGER},
    {"Min", ARITHMETIC_MINIMUM, TYPES_NUMBER},
    {"Max", ARITHMETIC_MAXIMUM, TYPES_NUMBER},
    {"Sum", ARITHMETIC_ADD, TYPES_FLOAT},
    {"Mean", ARITHMETIC_ADD, TYPES_FLOAT},
};

static Status parse_binary(const Node *node, void *params) {
    Binary *binary = params;
    *binary = *(const Binary *)find_by_name(node, BINARIES, sizeof *binary);
    if (binary->operation == ARITHMETIC_MODULO && node_int(node, "fmod", 0))
        binary->operation = ARITHMETIC_REMAINDER;
    if (binary->operation == ARITHMETIC_SHIFT_LEFT) {
        Span direction = node_string(node, "direction", "");
        if (span_is(direction, "RIGHT"))
            binary->operation = ARITHMETIC_SHIFT_RIGHT;
        else if (!span_is(direction, "LEFT"))
            return fail(ERR_INVALID, "direction '%.*s' is neither LEFT nor RIGHT",
                        SPAN_ARGS(direction));
    }
    return OK;
}

static Status shape_binary(OpCall *call) {
    const Binary *binary = call->params;
    TRY(require_type(call->inputs[0], binary->types, "the inputs"));
    for (int i = 1; i < call->input_count; i++)
        TRY(require_same_type(call->inputs[0], call->inputs[i]));
    return describe_broadcast(call, call->inputs[0]->type);
}

static Status check_divisor(const Tensor *divisor) {
    if (type_is_float(divisor->type)) return OK;
    for (size_t first = 0, total = tensor_count(divisor); first < total; first += CHUNK) {
        uint8_t nonzero[CHUNK];
        size_t count = MIN(total - first, CHUNK);
        convert_numbers(divisor->type, element_at(divisor, first), TYPE_BOOL, nonzero, count);
        if (memchr(nonzero, 0, count)) return fail(ERR_INVALID, "an integer is divided by zero");
    }
    return OK;
}

static Status run_binary(OpCall *call) {
    Arithmetic operation = ((const Binary *)call->params)->operation;
    Tensor *output = &call->outputs[0];
    if (operation == ARITHMETIC_DIVIDE || operation == ARITHMETIC_MODULO ||
        operation == ARITHMETIC_REMAINDER)
        TRY(check_divisor(call->inputs[1]));
    if (call->input_count == 1)
        copy_elements(call->team, type_size(output->type), tensor_count(output),
                      call->inputs[0]->data, output->data);
    for (int i = 1; i < call->input_count; i++)
        arithmetic_map(call->team, operation, working_type(output->type),
                       i == 1 ? call->inputs[0] : output, call->inputs[i], output);
    return OK;
}

static Status run_mean(OpCall *call) {
    TRY(run_binary(call));
    Tensor *sum = &call->outputs[0];
    int64_t count = call->input_count;
    arithmetic_map(call->team, ARITHMETIC_DIVIDE, working_type(sum->type), sum,
                   &(Tensor){.type = TYPE_INT64, .data = &count}, sum);
    return OK;
}

#define BINARY(op_name, first_opset, least, most, run_function)                                    \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = first_opset,                                                                      \
        .min_inputs = least,                                                                       \
        .max_inputs = most,                                                                        \
        .max_outputs = 1,                                                                          \
        .flags = OP_ELEMENTWISE,                                                                   \
        .params_size = sizeof(Binary),                                                             \
        .parse = parse_binary,                                                                     \
        .shape = shape_binary,                                                                     \
        .run = run_function,                                                                       \
    }

const Operator OP_ADD = BINARY("Add", MIN_OPSET, 2, 2, run_binary);
const Operator OP_SUB = BINARY("Sub", MIN_OPSET, 2, 2, run_binary);
const Operator OP_MUL = BINARY("Mul", MIN_OPSET, 2, 2, run_binary);
const Operator OP_DIV = BINARY("Div", MIN_OPSET, 2, 2, run_binary);
const Operator OP_MOD = BINARY("Mod", MIN_OPSET, 2, 2, run_binary);
const Operator OP_PRELU = BINARY("PRelu", MIN_OPSET, 2, 2, run_binary);
const Operator OP_BITWISE_AND = BINARY("BitwiseAnd", 18, 2, 2, run_binary);
const Operator OP_BITWISE_OR = BINARY("BitwiseOr", 18, 2, 2, run_binary);
const Operator OP_BITWISE_XOR = BINARY("BitwiseXor", 18, 2, 2, run_binary);
const Operator OP_BIT_SHIFT = BINARY("BitShift", MIN_OPSET, 2, 2, run_binary);
const Operator OP_MIN = BINARY("Min", MIN_OPSET, 1, ANY_COUNT, run_binary);
const Operator OP_MAX = BINARY("Max", MIN_OPSET, 1, ANY_COUNT, run_binary);
const Operator OP_SUM = BINARY("Sum", MIN_OPSET, 1, ANY_COUNT, run_binary);
const Operator OP_MEAN = BINARY("Mean", MIN_OPSET, 1, ANY_COUNT, run_mean);

static Status shape_pow(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPES_NUMBER, "the base"));
    TRY(require_type(call->inputs[1], TYPES_NUMBER, "the exponent"));
    return describe_broadcast(call, call->inputs[0]->type);
}

static Status run_pow(OpCall *call) {
    const Tensor *base = call->inputs[0], *exponent = call->inputs[1];
    Arithmetic operation = ARITHMETIC_POWER;
    DataType type = working_type(base->type);
    if (type_is_float(type) && tensor_count(exponent) == 1) {
        double power = real_at(exponent, 0);
        operation = power == 2 ? ARITHMETIC_SQUARE : power == 3 ? ARITHMETIC_CUBE : operation;
    }
    if (operation == ARITHMETIC_POWER && type != working_type(exponent->type) &&
        (type_is_float(type) || type_is_float(exponent->type)))
        type = TYPE_FLOAT64;
    arithmetic_map(call->team, operation, type, base, exponent, &call->outputs[0]);
    return OK;
}

const Operator OP_POW = {
    .name = "Pow",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE,
    .shape = shape_pow,
    .run = run_pow,
};

static Status shape_clip(OpCall *call) {
    const Tensor *input = call->inputs[0];
    TRY(require_type(input, TYPES_NUMBER, "the input"));
    for (int i = 1; i < call->input_count; i++) {
        TRY(require_same_type(input, call->inputs[i]));
        TRY(require_scalar(call->inputs[i], "a bound"));
    }
    tensor_describe(&call->outputs[0], input->type, input->rank, input->dims);
    return OK;
}

static Status run_clip(OpCall *call) {
    const Tensor *source = call->inputs[0];
    Tensor *output = &call->outputs[0];
    for (int i = 1; i < call->input_count; i++) {
        if (!call->inputs[i]) continue;
        Tensor bound = {.type = output->type, .data = call->inputs[i]->data};
        arithmetic_map(call->team, i == 1 ? ARITHMETIC_MAXIMUM : ARITHMETIC_MINIMUM,
                       working_type(output->type), source, &bound, output);
        source = output;
    }
    if (source != output)
        copy_elements(call->team, type_size(output->type), tensor_count(output), source->data,
                      output->data);
    return OK;
}

const Operator OP_CLIP = {
    .name = "Clip",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 3,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE,
    .shape = shape_clip,
    .run = run_clip,
};
