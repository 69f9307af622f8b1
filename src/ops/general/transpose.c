// Operators that permute axes: Transpose, DepthToSpace and SpaceToDepth.
#include <inttypes.h>

#include "ops/general/walk.h"
#include "ops/shape_rules.h"

typedef struct {
    int count; // COUNT_UNKNOWN reverses the axes
    int order[MAX_RANK];
} Permutation;

static Status parse_transpose(const Node *node, void *params) {
    Permutation *permutation = params;
    ShortList axes;
    unsigned mask;
    TRY(short_list_from_attribute(node, "perm", &axes));
    TRY(check_result_rank(axes.count));
    TRY(short_list_axis_mask(&axes, axes.count, &mask));
    permutation->count = axes.given ? axes.count : COUNT_UNKNOWN;
    for (int i = 0; i < axes.count; i++)
        TRY(normalize_axis(axes.items[i], axes.count, &permutation->order[i]));
    return OK;
}

static Permutation permutation_for(const OpCall *call) {
    Permutation permutation = *(const Permutation *)call->params;
    if (permutation.count != COUNT_UNKNOWN) return permutation;
    permutation.count = call->inputs[0]->rank;
    for (int i = 0; i < permutation.count; i++) permutation.order[i] = permutation.count - 1 - i;
    return permutation;
}

static Status shape_transpose(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    Permutation permutation = permutation_for(call);
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(require_rank(input, permutation.count, permutation.count, "the input"));
    tensor_describe(output, input->type, input->rank, nullptr);
    for (int i = 0; i < input->rank; i++) output->dims[i] = input->dims[permutation.order[i]];
    return OK;
}

// Moving axes of size 1, as a decoder does at every step, moves no element.
static bool keeps_order(const Tensor *input, const Permutation *permutation) {
    for (int i = 0, latest = -1; i < input->rank; i++) {
        int axis = permutation->order[i];
        if (input->dims[axis] == 1) continue;
        if (axis < latest) return false;
        latest = axis;
    }
    return true;
}

static Status run_transpose(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    Permutation permutation = permutation_for(call);
    if (keeps_order(input, &permutation)) {
        op_share(call, input, output);
        return OK;
    }
    TRY(call->host->allocate(call->host, output));
    copy_permuted(call->team, input, permutation.order, output->data);
    return OK;
}

const Operator OP_TRANSPOSE = {
    .name = "Transpose",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS | OP_ALLOCATES,
    .params_size = sizeof(Permutation),
    .parse = parse_transpose,
    .shape = shape_transpose,
    .run = run_transpose,
};

typedef struct {
    int64_t size;
    bool depth_first; // the mode "DCR": the place in the block varies slower than the channel
} Blocks;

static Status parse_blocks(const Node *node, void *params) {
    Blocks *blocks = params;
    Span mode = node_string(node, "mode", "DCR");
    *blocks = (Blocks){node_int(node, "blocksize", 0), span_is(mode, "DCR")};
    if (blocks->size < 1 || blocks->size > INT32_MAX)
        return fail(ERR_INVALID, "blocksize %" PRId64 " is out of range", blocks->size);
    if (!blocks->depth_first && !span_is(mode, "CRD"))
        return fail(ERR_INVALID, "mode '%.*s' is neither DCR nor CRD", SPAN_ARGS(mode));
    return OK;
}

static Status shape_blocks(OpCall *call, bool to_space) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    int64_t size = ((const Blocks *)call->params)->size;
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(require_rank(input, 4, 4, "the input"));
    tensor_describe(output, input->type, 4, input->dims);
    for (int i = 1; i < 4; i++) {
        Dim dim = input->dims[i], factor = i == 1 ? size * size : size;
        if ((i == 1) != to_space)
            output->dims[i] = dim_multiply(dim, factor);
        else if (dim_is_symbolic(dim))
            output->dims[i] = DIM_UNKNOWN;
        else if (dim % factor == 0)
            output->dims[i] = dim / factor;
        else
            return fail(ERR_INVALID, "shape %s does not divide into blocks of %" PRId64,
                        shape_text(input).text, size);
    }
    return OK;
}

static Status shape_depth_to_space(OpCall *call) {
    return shape_blocks(call, true);
}

static Status shape_space_to_depth(OpCall *call) {
    return shape_blocks(call, false);
}

static Status run_depth_to_space(OpCall *call) {
    const Blocks *blocks = call->params;
    const Tensor *input = call->inputs[0];
    Dim size = blocks->size, channels = call->outputs[0].dims[1];
    Tensor split = {input->type,
                    6,
                    {input->dims[0], size, size, size, input->dims[2], input->dims[3]},
                    input->data};
    split.dims[blocks->depth_first ? 3 : 1] = channels;
    static const int ORDERS[2][6] = {{0, 1, 4, 2, 5, 3}, {0, 3, 4, 1, 5, 2}};
    copy_permuted(call->team, &split, ORDERS[blocks->depth_first], call->outputs[0].data);
    return OK;
}

static Status run_space_to_depth(OpCall *call) {
    const Blocks *blocks = call->params;
    const Tensor *input = call->inputs[0], *output = &call->outputs[0];
    Dim size = blocks->size;
    Tensor split = {input->type,
                    6,
                    {input->dims[0], input->dims[1], output->dims[2], size, output->dims[3], size},
                    input->data};
    static const int ORDERS[2][6] = {{0, 1, 3, 5, 2, 4}, {0, 3, 5, 1, 2, 4}};
    copy_permuted(call->team, &split, ORDERS[blocks->depth_first], output->data);
    return OK;
}

#define BLOCK_MOVER(op_name, shape_function, run_function)                                         \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 1,                                                                           \
        .max_inputs = 1,                                                                           \
        .max_outputs = 1,                                                                          \
        .flags = OP_MOVES_ELEMENTS,                                                                \
        .params_size = sizeof(Blocks),                                                             \
        .parse = parse_blocks,                                                                     \
        .shape = shape_function,                                                                   \
        .run = run_function,                                                                       \
    }

const Operator OP_DEPTH_TO_SPACE =
    BLOCK_MOVER("DepthToSpace", shape_depth_to_space, run_depth_to_space);
const Operator OP_SPACE_TO_DEPTH =
    BLOCK_MOVER("SpaceToDepth", shape_space_to_depth, run_space_to_depth);
