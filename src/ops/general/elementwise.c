#include "ops/general/elementwise.h"

typedef struct {
    const Mapping *mapping;
    const Tensor *const *inputs;
    DataType output_type;
    bool converts;
} Job;

static void map_converted(const Job *job, const Row *row) {
    const Mapping *mapping = job->mapping;
    bool converts_output = mapping->output_type != job->output_type;
    for (size_t first = 0; first < row->count; first += CHUNK) {
        Chunk inputs[MAX_ROW_INPUTS], result;
        Row part = *row;
        part.count = MIN(row->count - first, CHUNK);
        for (int i = 0; i < mapping->input_count; i++) {
            DataType type = job->inputs[i]->type;
            if (row->moves[i]) part.in[i] = (const char *)row->in[i] + first * type_size(type);
            if (type == mapping->input_types[i]) continue;
            convert_numbers(type, part.in[i], mapping->input_types[i], &inputs[i],
                            row->moves[i] ? part.count : 1);
            part.in[i] = &inputs[i];
        }
        void *out = (char *)row->out + first * type_size(job->output_type);
        part.out = converts_output ? &result : out;
        mapping->row(mapping, &part);
        if (converts_output)
            convert_numbers(mapping->output_type, &result, job->output_type, out, part.count);
    }
}

static void map_row(const Job *job, const Row *row) {
    if (job->converts)
        map_converted(job, row);
    else
        job->mapping->row(job->mapping, row);
}

// Operand 0 is the output.
static void map_plane(const void *context, const Plane *plane) {
    const Job *job = context;
    Row row = {.count = plane->columns.size};
    for (ptrdiff_t r = 0; r < (ptrdiff_t)plane->rows.size; r++) {
        row.out = plane->data[0] + r * plane->rows.steps[0];
        for (int i = 0; i < job->mapping->input_count; i++) {
            row.in[i] = plane->data[i + 1] + r * plane->rows.steps[i + 1];
            row.moves[i] = plane->columns.steps[i + 1] != 0;
        }
        map_row(job, &row);
    }
}

static void set_operand(const Tensor *tensor, int operand, int rank, WalkAxis *axes) {
    ptrdiff_t step = (ptrdiff_t)type_size(tensor->type);
    for (int back = 1; back <= tensor->rank; back++) {
        Dim size = tensor->dims[tensor->rank - back];
        axes[rank - back].steps[operand] = size == 1 ? 0 : step;
        step *= size;
    }
}

static void map_by_walk(Team *team, const Job *job, Tensor *output) {
    WalkAxis axes[MAX_RANK];
    for (int i = 0; i < output->rank; i++) axes[i] = (WalkAxis){.size = (size_t)output->dims[i]};
    Walk walk;
    walk.rank = 0;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        walk.data[i] = nullptr;
        if (i > job->mapping->input_count) continue;
        const Tensor *tensor = i == 0 ? output : job->inputs[i - 1];
        walk.data[i] = tensor->data;
        set_operand(tensor, i, output->rank, axes);
    }
    for (int i = 0; i < output->rank; i++) walk_append(&walk, &axes[i]);
    walk_run(&walk, team, TASK_ELEMENTS, map_plane, job);
}

void map_elements(Team *team, const Mapping *mapping, const Tensor *const *inputs, Tensor *output) {
    Job job = {mapping, inputs, output->type, mapping->output_type != output->type};
    Row row = {.out = output->data, .count = tensor_count(output)};
    bool one_row = row.count <= TASK_ELEMENTS;
    for (int i = 0; i < mapping->input_count; i++) {
        size_t count = tensor_count(inputs[i]);
        job.converts |= inputs[i]->type != mapping->input_types[i];
        one_row &= count == 1 || count == row.count;
        row.in[i] = inputs[i]->data;
        row.moves[i] = count > 1;
    }
    if (one_row)
        map_row(&job, &row);
    else
        map_by_walk(team, &job, output);
}

Status describe_broadcast(OpCall *call, DataType type) {
    Tensor *output = &call->outputs[0];
    tensor_describe(output, type, call->inputs[0]->rank, call->inputs[0]->dims);
    for (int i = 1; i < call->input_count; i++) {
        if (!call->inputs[i]) return fail(ERR_INVALID, "input %d is missing", i);
        TRY(broadcast_into(output, call->inputs[i]->rank, call->inputs[i]->dims));
    }
    return OK;
}

const void *find_by_name(const Node *node, const void *table, size_t row_size) {
    const char *row = table;
    while (!str_equal(*(const char *const *)row, node->op_type)) row += row_size;
    return row;
}
