// ScatterElements and ScatterND. Updates apply in order, so the last of a repeated index wins.
#include "ops/general/arithmetic.h"
#include "ops/general/indices.h"

typedef struct {
    const char *name;
    bool combines;
    Arithmetic operation;
} Scatter;

static Status parse_scatter(const Node *node, void *params) {
    static const Scatter REDUCTIONS[] = {
        {"none", false},
        {"add", true, ARITHMETIC_ADD},
        {"mul", true, ARITHMETIC_MULTIPLY},
        {"max", true, ARITHMETIC_MAXIMUM},
        {"min", true, ARITHMETIC_MINIMUM},
    };
    Span name = node_string(node, "reduction", "none");
    for (size_t i = 0; i < COUNT_OF(REDUCTIONS); i++) {
        *(Scatter *)params = REDUCTIONS[i];
        if (span_is(name, REDUCTIONS[i].name)) return OK;
    }
    return fail(ERR_UNSUPPORTED, "reduction '%.*s' is not supported", SPAN_ARGS(name));
}

static Status describe_scatter(OpCall *call, const Tensor *wanted_updates) {
    const Tensor *data = call->inputs[0], *updates = call->inputs[2];
    TRY(require_same_type(data, updates));
    if (((const Scatter *)call->params)->combines)
        TRY(require_type(data, TYPES_NUMBER_OR_BOOL, "a reduction"));
    if (!shapes_may_be_equal(updates, wanted_updates))
        return fail(ERR_INVALID, "the updates have shape %s, but the indices ask for %s",
                    shape_text(updates).text, shape_text(wanted_updates).text);
    tensor_describe(&call->outputs[0], data->type, data->rank, data->dims);
    return OK;
}

static void scatter_blocks(OpCall *call, const BlockList *blocks) {
    const Scatter *scatter = call->params;
    const Tensor *output = &call->outputs[0];
    size_t size = type_size(output->type), bytes = blocks->block_size * size;
    copy_elements(call->team, size, tensor_count(output), call->inputs[0]->data, output->data);
    for (size_t i = 0; i < blocks->count; i++) {
        char *to = (char *)output->data + blocks->offsets[i] * size;
        const char *from = (const char *)call->inputs[2]->data + i * bytes;
        if (scatter->combines)
            arithmetic_update(scatter->operation, output->type, to, from, blocks->block_size);
        else
            copy_element(to, from, bytes);
    }
}

static Status scatter_axis(const OpCall *call, int *axis) {
    return normalize_axis(node_int(call->node, "axis", 0), call->inputs[0]->rank, axis);
}

static Status shape_scatter_elements(OpCall *call) {
    int axis;
    TRY(scatter_axis(call, &axis));
    TRY(require_element_indices(call->inputs[0], call->inputs[1], axis));
    return describe_scatter(call, call->inputs[1]);
}

static Status run_scatter_elements(OpCall *call) {
    BlockList elements = {.count = tensor_count(call->inputs[1]), .block_size = 1};
    int axis;
    TRY(scatter_axis(call, &axis));
    TRY(element_offsets(call, call->inputs[0], call->inputs[1], axis, &elements.offsets));
    scatter_blocks(call, &elements);
    return OK;
}

static Status shape_scatter_nd(OpCall *call) {
    Tensor blocks;
    TRY(describe_blocks(call->inputs[0], call->inputs[1], 0, &blocks));
    return describe_scatter(call, &blocks);
}

static Status run_scatter_nd(OpCall *call) {
    BlockList blocks;
    TRY(block_offsets(call, call->inputs[0], call->inputs[1], 0, &blocks));
    scatter_blocks(call, &blocks);
    return OK;
}

#define SCATTER(op_name, shape_function, run_function)                                             \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 3,                                                                           \
        .max_inputs = 3,                                                                           \
        .max_outputs = 1,                                                                          \
        .params_size = sizeof(Scatter),                                                            \
        .parse = parse_scatter,                                                                    \
        .shape = shape_function,                                                                   \
        .run = run_function,                                                                       \
    }

const Operator OP_SCATTER_ELEMENTS =
    SCATTER("ScatterElements", shape_scatter_elements, run_scatter_elements);
const Operator OP_SCATTER_ND = SCATTER("ScatterND", shape_scatter_nd, run_scatter_nd);
