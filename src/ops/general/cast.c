// Cast and CastLike.
#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

static Status parse_cast(const Node *node, void *params) {
    DataType *to = params;
    TRY(type_attribute(node, "to", to));
    if (*to == TYPE_UNDEFINED) return fail(ERR_INVALID, "'to' is missing");
    return require_type(&(Tensor){.type = *to}, TYPES_EVERYDAY, "the result");
}

static Status shape_cast(OpCall *call) {
    const Tensor *input = call->inputs[0];
    DataType to = call->params ? *(const DataType *)call->params : call->inputs[1]->type;
    tensor_describe(&call->outputs[0], to, input->rank, input->dims);
    if (to == input->type) return OK;
    TRY(require_type(input, TYPES_NUMBER_OR_BOOL, "the input"));
    return require_type(&call->outputs[0], TYPES_NUMBER_OR_BOOL, "the result");
}

static void cast_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    const Tensor *input = call->inputs[0], *output = &call->outputs[0];
    if (input->data) {
        convert_numbers(input->type, element_at(input, begin), output->type,
                        element_at(output, begin), end - begin);
        return;
    }
    for (size_t first = begin; first < end; first += CHUNK) {
        Chunk stored;
        size_t count = MIN(end - first, CHUNK);
        weight_read(&call->constants[0]->weight, first, count, &stored);
        convert_numbers(input->type, &stored, output->type, element_at(output, first), count);
    }
}

static Status run_cast(OpCall *call) {
    Tensor input = *call->inputs[0], *output = &call->outputs[0];
    if (input.type == output->type) {
        if (!input.data && call->constants && call->constants[0])
            TRY(constant_tensor(call->constants[0], &input));
        op_share(call, &input, output);
        return OK;
    }
    TRY(call->host->allocate(call->host, output));
    team_for_ranges(call->team, tensor_count(output), TASK_ELEMENTS, cast_range, call);
    return OK;
}

const Operator OP_CAST = {
    .name = "Cast",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE | OP_ALLOCATES,
    .view_inputs = 1,
    .params_size = sizeof(DataType),
    .parse = parse_cast,
    .shape = shape_cast,
    .run = run_cast,
};

const Operator OP_CAST_LIKE = {
    .name = "CastLike",
    .since = 15,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .view_inputs = 3,
    .shape = shape_cast,
    .run = run_cast,
};
