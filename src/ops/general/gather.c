// Gather, GatherElements and GatherND.
#include "kernels/kernels.h"
#include "ops/general/indices.h"

static Status parse_gather(const Node *node, void *params) {
    *(int64_t *)params = node_int(node, "axis", 0);
    return OK;
}

static Status gather_axis(const OpCall *call, int *axis) {
    return normalize_axis(*(const int64_t *)call->params, call->inputs[0]->rank, axis);
}

static Status shape_gather(OpCall *call) {
    const Tensor *table = call->inputs[0], *indices = call->inputs[1];
    Tensor *output = &call->outputs[0];
    int axis;
    TRY(require_type(table, TYPES_EVERYDAY, "the data"));
    TRY(require_type(indices, TYPES_INDEX, "the indices"));
    TRY(gather_axis(call, &axis));
    TRY(check_result_rank(table->rank - 1 + indices->rank));
    tensor_describe(output, table->type, axis, table->dims);
    for (int i = 0; i < indices->rank; i++) output->dims[output->rank++] = indices->dims[i];
    for (int i = axis + 1; i < table->rank; i++) output->dims[output->rank++] = table->dims[i];
    return OK;
}

typedef struct {
    const char *dense;  // the table's elements, where they lie in order
    const Weight *view; // the table otherwise
    const Tensor *indices;
    AxisSplit split;
    size_t element_size;
    char *out;
    const float *panels; // read in place of both, where a tied head has packed the table
} Lookup;

static void read_packed_row(const float *panels, size_t row, size_t width, float *out) {
    size_t lanes = kernels()->panel_width;
    const float *column = panels + row / lanes * lanes * width + row % lanes;
    for (size_t i = 0; i < width; i++) out[i] = column[i * lanes];
}

static void gather_rows(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Lookup job = *(const Lookup *)context;
    const Tensor indices = *job.indices;
    size_t count = tensor_count(&indices), bytes = job.split.inner * job.element_size;
    size_t base = begin / count * job.split.length, i = begin % count;
    for (size_t row = begin; row < end; row++) {
        size_t source = base + index_position(&indices, i, (Dim)job.split.length);
        if (job.panels)
            read_packed_row(job.panels, source, job.split.inner,
                            (float *)job.out + row * job.split.inner);
        else if (job.view)
            weight_read(job.view, source * job.split.inner, job.split.inner, job.out + row * bytes);
        else
            copy_element(job.out + row * bytes, job.dense + source * bytes, bytes);
        if (++i == count) {
            i = 0;
            base += job.split.length;
        }
    }
}

static Status run_gather(OpCall *call) {
    const Tensor *table = call->inputs[0], *indices = call->inputs[1];
    int axis;
    TRY(gather_axis(call, &axis));
    TRY(check_indices(indices, table->dims[axis]));
    Lookup job = {
        table->data,          nullptr, indices, split_at_axis(table, axis), type_size(table->type),
        call->outputs[0].data};
    if (!table->data) job.view = &call->constants[0]->weight;
    // A view that is read element by element, as T5's position bias is, pays for a dense copy.
    if (job.view && job.split.inner == 1 && tensor_count(indices) > job.split.length) {
        char *copy = call->host->scratch(call->host, weight_byte_size(job.view));
        TRY_ALLOC(job.dense = copy);
        weight_read(job.view, 0, weight_count(job.view), copy);
        job.view = nullptr;
    }
    // Reading the mapped table would bring back the pages that packing gave up.
    if (call->constants && call->constants[0] && table->type == TYPE_FLOAT32 && table->rank == 2 &&
        axis == 0)
        job.panels = constant_copy(call->constants[0], LAYOUT_PANELS_TRANSPOSED);
    team_for_ranges(call->team, job.split.outer * tensor_count(indices),
                    task_grain(job.split.inner), gather_rows, &job);
    return OK;
}

const Operator OP_GATHER = {
    .name = "Gather",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .view_inputs = 1,
    .params_size = sizeof(int64_t),
    .parse = parse_gather,
    .shape = shape_gather,
    .run = run_gather,
};

typedef struct {
    BlockList blocks;
    size_t element_size;
    const char *from;
    char *to;
} BlockCopy;

static void copy_blocks(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const BlockCopy job = *(const BlockCopy *)context;
    size_t bytes = job.blocks.block_size * job.element_size;
    for (size_t i = begin; i < end; i++)
        copy_element(job.to + i * bytes, job.from + job.blocks.offsets[i] * job.element_size,
                     bytes);
}

static void gather_blocks(OpCall *call, BlockList blocks) {
    const Tensor *data = call->inputs[0];
    BlockCopy job = {blocks, type_size(data->type), data->data, call->outputs[0].data};
    team_for_ranges(call->team, blocks.count, task_grain(blocks.block_size), copy_blocks, &job);
}

static Status shape_gather_elements(OpCall *call) {
    const Tensor *data = call->inputs[0], *indices = call->inputs[1];
    int axis;
    TRY(gather_axis(call, &axis));
    TRY(require_element_indices(data, indices, axis));
    tensor_describe(&call->outputs[0], data->type, indices->rank, indices->dims);
    return OK;
}

static Status run_gather_elements(OpCall *call) {
    BlockList elements = {.count = tensor_count(call->inputs[1]), .block_size = 1};
    int axis;
    TRY(gather_axis(call, &axis));
    TRY(element_offsets(call, call->inputs[0], call->inputs[1], axis, &elements.offsets));
    gather_blocks(call, elements);
    return OK;
}

const Operator OP_GATHER_ELEMENTS = {
    .name = "GatherElements",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .params_size = sizeof(int64_t),
    .parse = parse_gather,
    .shape = shape_gather_elements,
    .run = run_gather_elements,
};

static Status shape_gather_nd(OpCall *call) {
    return describe_blocks(call->inputs[0], call->inputs[1], node_int(call->node, "batch_dims", 0),
                           &call->outputs[0]);
}

static Status run_gather_nd(OpCall *call) {
    BlockList blocks;
    TRY(block_offsets(call, call->inputs[0], call->inputs[1],
                      (int)node_int(call->node, "batch_dims", 0), &blocks));
    gather_blocks(call, blocks);
    return OK;
}

const Operator OP_GATHER_ND = {
    .name = "GatherND",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .shape = shape_gather_nd,
    .run = run_gather_nd,
};
