// Operators that make a tensor from little: Constant, ConstantOfShape and Range.
#include <math.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

static Status parse_constant(const Node *node, void *params) {
    Weight *weight = params;
    if (node->attribute_count != 1) return fail(ERR_INVALID, "it needs exactly one attribute");
    const Attribute *value = &node->attributes[0];
    Dim count = (Dim)value->count;
    switch (value->kind) {
    case ATTRIBUTE_TENSOR: *weight = *value->tensor; break;
    case ATTRIBUTE_FLOAT: *weight = weight_dense(TYPE_FLOAT32, 0, nullptr, &value->real); break;
    case ATTRIBUTE_INT: *weight = weight_dense(TYPE_INT64, 0, nullptr, &value->integer); break;
    case ATTRIBUTE_STRING: *weight = weight_dense(TYPE_STRING, 0, nullptr, &value->text); break;
    case ATTRIBUTE_FLOATS: *weight = weight_dense(TYPE_FLOAT32, 1, &count, value->reals); break;
    case ATTRIBUTE_INTS: *weight = weight_dense(TYPE_INT64, 1, &count, value->integers); break;
    case ATTRIBUTE_STRINGS: *weight = weight_dense(TYPE_STRING, 1, &count, value->texts); break;
    default: return fail(ERR_UNSUPPORTED, "attribute '%s' is not supported", value->name);
    }
    return OK;
}

static Status shape_constant(OpCall *call) {
    const Weight *weight = call->params;
    tensor_describe(&call->outputs[0], weight->type, weight->rank, weight->dims);
    return OK;
}

static Status run_constant(OpCall *call) {
    const Weight *weight = call->params;
    Tensor *output = &call->outputs[0];
    output->data = weight_peek(weight).data;
    if (output->data) return OK;
    TRY(call->host->allocate(call->host, output));
    weight_read(weight, 0, weight_count(weight), output->data);
    return OK;
}

const Operator OP_CONSTANT = {
    .name = "Constant",
    .since = MIN_OPSET,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .params_size = sizeof(Weight),
    .parse = parse_constant,
    .shape = shape_constant,
    .run = run_constant,
};

typedef struct {
    DataType type;
    uint64_t element;
} Filler;

static Status parse_constant_of_shape(const Node *node, void *params) {
    Filler *filler = params;
    const Attribute *value = node_attribute(node, "value", ATTRIBUTE_TENSOR);
    filler->type = value ? value->tensor->type : TYPE_FLOAT32;
    if (!value) return OK;
    Tensor tensor = weight_peek(value->tensor);
    TRY(require_type(&tensor, TYPES_NUMBER_OR_BOOL, "the value"));
    TRY(require_scalar(&tensor, "the value"));
    weight_read(value->tensor, 0, 1, &filler->element);
    return OK;
}

static Status shape_constant_of_shape(OpCall *call) {
    ShortList shape;
    TRY(short_list_of_sizes(call->inputs[0], "the shape", &shape));
    tensor_describe(&call->outputs[0], ((const Filler *)call->params)->type,
                    shape.count == COUNT_UNKNOWN ? RANK_UNKNOWN : shape.count, shape.items);
    return OK;
}

static Status run_constant_of_shape(OpCall *call) {
    fill_tensor(call->team, &((const Filler *)call->params)->element, &call->outputs[0]);
    return OK;
}

const Operator OP_CONSTANT_OF_SHAPE = {
    .name = "ConstantOfShape",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .params_size = sizeof(Filler),
    .parse = parse_constant_of_shape,
    .shape = shape_constant_of_shape,
    .run = run_constant_of_shape,
};

// Counts past the limit of a tensor's size saturate, and are refused when it is allocated.
static Dim integer_range_count(int64_t start, int64_t limit, int64_t delta) {
    if (dim_is_symbolic(start) || dim_is_symbolic(limit) || dim_is_symbolic(delta))
        return start == 0 && delta == 1 ? limit : DIM_UNKNOWN;
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    uint64_t span = (uint64_t)MAX(start, limit) - (uint64_t)MIN(start, limit);
    uint64_t count = (span - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta) + 1;
    return (Dim)MIN(count, INT64_MAX);
}

static Status shape_range(OpCall *call) {
    const Tensor *start = call->inputs[0], *limit = call->inputs[1], *delta = call->inputs[2];
    TRY(require_type(start, TYPES_FLOAT | TYPES_SIGNED, "the inputs"));
    for (int i = 0; i < 3; i++) {
        TRY(require_same_type(start, call->inputs[i]));
        TRY(require_scalar(call->inputs[i], "each input"));
    }
    Tensor *output = &call->outputs[0];
    tensor_describe(output, start->type, 1, nullptr);
    if (!start->data || !limit->data || !delta->data) return OK;
    if (real_at(delta, 0) == 0) return fail(ERR_INVALID, "the step is 0");
    if (!type_is_float(start->type)) {
        output->dims[0] =
            integer_range_count(integer_at(start, 0), integer_at(limit, 0), integer_at(delta, 0));
        return OK;
    }
    double count = ceil((real_at(limit, 0) - real_at(start, 0)) / real_at(delta, 0));
    if (isnan(count)) return fail(ERR_INVALID, "the length of the range is not a number");
    output->dims[0] = (Dim)fmin(fmax(count, 0), 0x1p62);
    return OK;
}

static Status run_range(OpCall *call) {
    const Tensor *start = call->inputs[0], *delta = call->inputs[2], *output = &call->outputs[0];
    DataType wide = widest_type(output->type);
    for (size_t first = 0, total = tensor_count(output); first < total; first += CHUNK) {
        Chunk values;
        size_t count = MIN(total - first, CHUNK);
        if (wide == TYPE_FLOAT64) {
            double base = real_at(start, 0), step = real_at(delta, 0);
            for (size_t i = 0; i < count; i++) values.reals[i] = base + (double)(first + i) * step;
        } else {
            uint64_t base = (uint64_t)integer_at(start, 0), step = (uint64_t)integer_at(delta, 0);
            for (size_t i = 0; i < count; i++)
                values.integers[i] = (int64_t)(base + (first + i) * step);
        }
        convert_numbers(wide, &values, output->type, element_at(output, first), count);
    }
    return OK;
}

const Operator OP_RANGE = {
    .name = "Range",
    .since = MIN_OPSET,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 1,
    .shape = shape_range,
    .run = run_range,
};
