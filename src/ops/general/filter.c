// Operators whose result's size depends on their input's elements: NonZero and Compress.
#include "ops/general/indices.h"

// The places of the elements that are not zero, in scratch memory.
static Status find_nonzero(OpHost *host, const Tensor *tensor, size_t **places, size_t *found) {
    size_t count = tensor_count(tensor);
    uint8_t *flags = host->scratch(host, count);
    TRY_ALLOC(flags);
    convert_numbers(tensor->type, tensor->data, TYPE_BOOL, flags, count);
    *found = 0;
    for (size_t i = 0; i < count; i++) *found += flags[i] != 0;
    TRY_ALLOC(*places = host->scratch(host, *found * sizeof **places));
    for (size_t i = 0, next = 0; i < count; i++)
        if (flags[i]) (*places)[next++] = i;
    return OK;
}

static Status shape_non_zero(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPES_NUMBER_OR_BOOL, "the input"));
    tensor_describe(&call->outputs[0], TYPE_INT64, 2, (Dim[]){call->inputs[0]->rank, DIM_UNKNOWN});
    return OK;
}

static Status run_non_zero(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    size_t *places, found;
    TRY(find_nonzero(call->host, input, &places, &found));
    output->dims[1] = (Dim)found;
    TRY(call->host->allocate(call->host, output));
    for (int axis = input->rank - 1; axis >= 0; axis--) {
        int64_t *row = (int64_t *)output->data + (size_t)axis * found;
        for (size_t i = 0; i < found; i++) {
            row[i] = (int64_t)(places[i] % (size_t)input->dims[axis]);
            places[i] /= (size_t)input->dims[axis];
        }
    }
    return OK;
}

const Operator OP_NON_ZERO = {
    .name = "NonZero",
    .since = MIN_OPSET,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .shape = shape_non_zero,
    .run = run_non_zero,
};

// Without an axis, the input counts as flat.
static Status compress_source(const OpCall *call, Tensor *source, int *axis) {
    const Attribute *given = node_attribute(call->node, "axis", ATTRIBUTE_INT);
    *source = *call->inputs[0];
    if (!given)
        tensor_describe(source, source->type, 1,
                        &(Dim){dims_symbolic_product(source->dims, 0, source->rank)});
    return normalize_axis(given ? given->integer : 0, source->rank, axis);
}

static Status shape_compress(OpCall *call) {
    Tensor source;
    int axis;
    TRY(require_type(call->inputs[0], TYPES_EVERYDAY, "the input"));
    TRY(require_type(call->inputs[1], TYPE_SET(TYPE_BOOL), "the condition"));
    TRY(require_rank(call->inputs[1], 1, 1, "the condition"));
    TRY(compress_source(call, &source, &axis));
    source.dims[axis] = DIM_UNKNOWN;
    tensor_describe(&call->outputs[0], source.type, source.rank, source.dims);
    return OK;
}

static Status run_compress(OpCall *call) {
    Tensor source, *output = &call->outputs[0];
    int axis;
    size_t *places, found;
    TRY(compress_source(call, &source, &axis));
    TRY(find_nonzero(call->host, call->inputs[1], &places, &found));
    if (found > 0) TRY(check_index((int64_t)places[found - 1], source.dims[axis]));
    output->dims[axis] = (Dim)found;
    TRY(call->host->allocate(call->host, output));
    if (tensor_count(output) == 0) return OK;
    AxisSplit split = split_at_axis(&source, axis);
    size_t bytes = split.inner * type_size(source.type);
    char *to = output->data;
    for (size_t outer = 0; outer < split.outer; outer++)
        for (size_t i = 0; i < found; i++, to += bytes)
            copy_element(to, (char *)source.data + (outer * split.length + places[i]) * bytes,
                         bytes);
    return OK;
}

const Operator OP_COMPRESS = {
    .name = "Compress",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .shape = shape_compress,
    .run = run_compress,
};
