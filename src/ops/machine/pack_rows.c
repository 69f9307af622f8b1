// PackRows(x, rows, present?) takes a row set out of a padded value or, given `present`, out of a
// value that is packed to that larger set. UnpackRows(x, rows) pads again, with zeros, to the
// attribute max_length at most.
#include "ops/machine/row_set.h"
#include "ops/operator.h"

enum { BYTES_PER_TASK = 1 << 18 };

typedef struct {
    RowSet rows;
    const RowSet *present;
    size_t length, row_bytes;
    const char *from;
    char *to;
} RowCopy;

static void pack_sequences(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowCopy *copy = context;
    for (size_t sequence = begin; sequence < end; sequence++) {
        size_t source = copy->present ? (size_t)copy->present->starts[sequence] : 0;
        for (int32_t row = copy->rows.starts[sequence]; row < copy->rows.starts[sequence + 1];
             row++) {
            int32_t position = copy->rows.positions[row];
            if (copy->present)
                while (copy->present->positions[source] < position) source++;
            else
                source = sequence * copy->length + (size_t)position;
            memcpy(copy->to + (size_t)row * copy->row_bytes, copy->from + source * copy->row_bytes,
                   copy->row_bytes);
        }
    }
}

static void unpack_sequences(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowCopy *copy = context;
    for (size_t sequence = begin; sequence < end; sequence++) {
        int32_t row = copy->rows.starts[sequence];
        for (size_t position = 0; position < copy->length; position++) {
            char *to = copy->to + (sequence * copy->length + position) * copy->row_bytes;
            if (row < copy->rows.starts[sequence + 1] &&
                (size_t)copy->rows.positions[row] == position)
                memcpy(to, copy->from + (size_t)row++ * copy->row_bytes, copy->row_bytes);
            else
                memset(to, 0, copy->row_bytes);
        }
    }
}

// When no row is added or dropped, the output is the input under another shape.
static Status copy_rows(OpCall *call, RowCopy copy, TeamRangeWork *work) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    if (tensor_count(input) == tensor_count(output)) {
        output->data = input->data;
        output->owner = input->owner;
        call->host->retain(call->host, output);
        return OK;
    }
    TRY(call->host->allocate(call->host, output));
    copy.row_bytes = (size_t)input->dims[2] * type_size(input->type);
    copy.from = input->data;
    copy.to = output->data;
    size_t sequence_bytes = tensor_count(output) * type_size(input->type) / copy.rows.batch;
    team_for_ranges(call->team, copy.rows.batch, BYTES_PER_TASK / MAX(sequence_bytes, 1), work,
                    &copy);
    return OK;
}

static Status pack_shape(OpCall *call) {
    const Tensor *input = call->inputs[0];
    RowSet rows = row_set(call->inputs[1]);
    if (input->rank != 3 || (!op_input(call, 2) && (input->dims[0] != (Dim)rows.batch ||
                                                    input->dims[1] != (Dim)rows.length)))
        return fail(ERR_INVALID, "shape %s does not have %zu sequences of %zu tokens",
                    shape_text(input).text, rows.batch, rows.length);
    call->outputs[0] = (Tensor){input->type, 3, {1, (Dim)rows.count, input->dims[2]}};
    return OK;
}

static Status pack_run(OpCall *call) {
    RowCopy copy = {.rows = row_set(call->inputs[1])};
    copy.length = copy.rows.length;
    RowSet present;
    if (op_input(call, 2)) {
        present = row_set(call->inputs[2]);
        copy.present = &present;
    }
    return copy_rows(call, copy, pack_sequences);
}

static Status unpack_parse(const Node *node, void *max_length) {
    *(int64_t *)max_length = node_int(node, "max_length", INT64_MAX);
    return OK;
}

static Status unpack_shape(OpCall *call) {
    const Tensor *input = call->inputs[0];
    RowSet rows = row_set(call->inputs[1]);
    Dim length = MIN((Dim)rows.length, *(const int64_t *)call->params);
    call->outputs[0] = (Tensor){input->type, 3, {(Dim)rows.batch, length, input->dims[2]}};
    return OK;
}

static Status unpack_run(OpCall *call) {
    RowCopy copy = {.rows = row_set(call->inputs[1]), .length = (size_t)call->outputs[0].dims[1]};
    return copy_rows(call, copy, unpack_sequences);
}

const Operator OP_PACK_ROWS = {
    .name = "PackRows",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .shape = pack_shape,
    .run = pack_run,
};

const Operator OP_UNPACK_ROWS = {
    .name = "UnpackRows",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .params_size = sizeof(int64_t),
    .parse = unpack_parse,
    .shape = unpack_shape,
    .run = unpack_run,
};
