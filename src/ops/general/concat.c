// Concat and Split.
#include <inttypes.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

// Copies between a part and its place in the whole, which starts at `offset` along the axis.
static void copy_part(Team *team, const Tensor *whole, int axis, Dim offset, const Tensor *part,
                      bool into_whole) {
    AxisSplit split = split_at_axis(whole, axis);
    Dim width = part->dims[axis] * (Dim)split.inner, pitch = (Dim)(split.length * split.inner);
    size_t size = type_size(whole->type);
    if (width == 0) return;
    char *place = (char *)whole->data + (size_t)offset * split.inner * size;
    void *from = into_whole ? part->data : place, *to = into_whole ? place : part->data;
    CopyAxis axes[] = {{(Dim)split.outer, into_whole ? width : pitch, into_whole ? pitch : width},
                       {width, 1, 1}};
    if (split.outer == 1)
        copy_elements(team, size, (size_t)width, from, to);
    else
        copy_strided(team, size, 2, axes, from, to);
}

static Status parse_concat(const Node *node, void *params) {
    const Attribute *axis = node_attribute(node, "axis", ATTRIBUTE_INT);
    if (!axis) return fail(ERR_INVALID, "'axis' is missing");
    for (int i = 0; i < node->input_count; i++)
        if (!node->inputs[i]) return fail(ERR_INVALID, "input %d is missing", i);
    *(int64_t *)params = axis->integer;
    return OK;
}

static Status shape_concat(OpCall *call) {
    const Tensor *first = call->inputs[0];
    Tensor *output = &call->outputs[0];
    int axis;
    TRY(require_type(first, TYPES_EVERYDAY, "the inputs"));
    TRY(normalize_axis(*(const int64_t *)call->params, first->rank, &axis));
    tensor_describe(output, first->type, first->rank, first->dims);
    for (int i = 1; i < call->input_count; i++) {
        const Tensor *input = call->inputs[i];
        TRY(require_same_type(first, input));
        bool fits = input->rank == first->rank;
        for (int j = 0; fits && j < first->rank; j++)
            fits = j == axis || dim_unify(output->dims[j], input->dims[j], &output->dims[j]);
        if (!fits)
            return fail(ERR_INVALID, "shapes %s and %s cannot be joined along axis %d",
                        shape_text(first).text, shape_text(input).text, axis);
        output->dims[axis] = dim_add(output->dims[axis], input->dims[axis]);
    }
    return OK;
}

static Status run_concat(OpCall *call) {
    const Tensor *output = &call->outputs[0];
    int axis;
    TRY(normalize_axis(*(const int64_t *)call->params, output->rank, &axis));
    Dim offset = 0;
    for (int i = 0; i < call->input_count; i++) {
        copy_part(call->team, output, axis, offset, call->inputs[i], true);
        offset += call->inputs[i]->dims[axis];
    }
    return OK;
}

const Operator OP_CONCAT = {
    .name = "Concat",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = ANY_COUNT,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .params_size = sizeof(int64_t),
    .parse = parse_concat,
    .shape = shape_concat,
    .run = run_concat,
};

typedef struct {
    int64_t axis;
    Tensor sizes; // from the attribute; without a type if there is none
    bool last_may_be_short;
} Split;

static Status parse_split(const Node *node, void *params) {
    Split *split = params;
    const Attribute *sizes = node_attribute(node, "split", ATTRIBUTE_INTS);
    if (node->opset >= 13 ? sizes != nullptr : node_input(node, 1) != nullptr)
        return fail(ERR_INVALID, "'split' is an attribute before opset 13, and then an input");
    if (sizes) split->sizes = (Tensor){TYPE_INT64, 1, {(Dim)sizes->count}, (void *)sizes->integers};
    split->axis = node_int(node, "axis", 0);
    split->last_may_be_short = node->opset >= 18;
    int64_t parts = node_int(node, "num_outputs", node->output_count);
    if (parts != node->output_count)
        return fail(ERR_INVALID, "num_outputs is %" PRId64 ", but it has %d outputs", parts,
                    node->output_count);
    return OK;
}

static Status split_evenly(OpCall *call, int axis) {
    Dim total = call->inputs[0]->dims[axis], parts = call->output_count;
    if (dim_is_symbolic(total)) {
        for (int i = 0; parts > 1 && i < parts; i++) call->outputs[i].dims[axis] = DIM_UNKNOWN;
        return OK;
    }
    Dim size = total / parts + (total % parts != 0), last = total - size * (parts - 1);
    if (last < 0 || (last != size && !((const Split *)call->params)->last_may_be_short))
        return fail(ERR_INVALID, "an axis of size %" PRId64 " does not split into %d parts", total,
                    call->output_count);
    for (int i = 0; i < parts; i++) call->outputs[i].dims[axis] = i < parts - 1 ? size : last;
    return OK;
}

static Status split_by_sizes(OpCall *call, int axis, const Tensor *sizes) {
    TRY(require_type(sizes, TYPES_INDEX, "the sizes"));
    TRY(require_rank(sizes, 1, 1, "the sizes"));
    if (!dims_may_be_equal(sizes->dims[0], call->output_count))
        return fail(ERR_INVALID, "it has %" PRId64 " sizes for %d outputs", sizes->dims[0],
                    call->output_count);
    Dim sum = 0, total = call->inputs[0]->dims[axis];
    for (int i = 0; i < call->output_count; i++) {
        Dim size = sizes->data ? tensor_index_at(sizes, (size_t)i) : DIM_UNKNOWN;
        if (size < 0 && !dim_is_symbolic(size))
            return fail(ERR_INVALID, "size %" PRId64 " is negative", size);
        call->outputs[i].dims[axis] = size;
        sum = dim_add(sum, size);
    }
    if (dims_may_be_equal(sum, total)) return OK;
    return fail(ERR_INVALID, "the sizes add up to %" PRId64 ", but the axis has %" PRId64, sum,
                total);
}

static Status shape_split(OpCall *call) {
    const Split *split = call->params;
    const Tensor *input = call->inputs[0];
    const Tensor *sizes = split->sizes.type ? &split->sizes : op_input(call, 1);
    int axis;
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(normalize_axis(split->axis, input->rank, &axis));
    for (int i = 0; i < call->output_count; i++)
        tensor_describe(&call->outputs[i], input->type, input->rank, input->dims);
    return sizes ? split_by_sizes(call, axis, sizes) : split_evenly(call, axis);
}

static Status run_split(OpCall *call) {
    int axis;
    TRY(normalize_axis(((const Split *)call->params)->axis, call->inputs[0]->rank, &axis));
    Dim offset = 0;
    for (int i = 0; i < call->output_count; i++) {
        copy_part(call->team, call->inputs[0], axis, offset, &call->outputs[i], false);
        offset += call->outputs[i].dims[axis];
    }
    return OK;
}

const Operator OP_SPLIT = {
    .name = "Split",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = ANY_COUNT,
    .flags = OP_MOVES_ELEMENTS,
    .params_size = sizeof(Split),
    .parse = parse_split,
    .shape = shape_split,
    .run = run_split,
};
