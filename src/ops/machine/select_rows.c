// SelectRows(padded, mask?) gives two row sets for a [batch, length, width] value: the rows that
// self-attention under that mask can see, with each sequence's first; and the first rows alone.
// It goes by the mask's values, so it needs no knowledge of how an exporter computes them.
#include <math.h>

#include "ops/machine/row_set.h"
#include "ops/operator.h"

// A key this far below its row's best gets a weight of exactly zero. Exporters mask with -10000
// or less, sometimes with a small bias added.
static constexpr float MASKED_GAP = 9000.0F;

// The mask as [sequences, rows, length], where rows covers heads and queries.
typedef struct {
    const Tensor *tensor;
    size_t sequences, rows;
} Mask;

// What the mask does to each key of one sequence.
typedef struct {
    uint8_t *seen;    // by some query
    uint8_t *shifted; // its score changes for some query
} KeyFlags;

static bool understand_mask(const Tensor *tensor, Dim batch, Dim length, Mask *mask) {
    if ((tensor->type != TYPE_BOOL && tensor->type != TYPE_FLOAT32) || tensor->rank < 1 ||
        tensor->rank > 4 || tensor->dims[tensor->rank - 1] != length || tensor_count(tensor) == 0)
        return false;
    Dim sequences = tensor->rank == 4 ? tensor->dims[0] : 1;
    *mask = (Mask){tensor, (size_t)sequences, tensor_count(tensor) / (size_t)(sequences * length)};
    return sequences == 1 || sequences == batch;
}

// A query with every key masked reads them all alike, so then none may go.
static void scan_bool_row(const uint8_t *row, size_t length, KeyFlags flags) {
    uint8_t any = 0;
    for (size_t key = 0; key < length; key++) any |= row[key];
    for (size_t key = 0; key < length; key++) {
        flags.seen[key] |= row[key] || !any;
        flags.shifted[key] |= !row[key];
    }
}

static void scan_float_row(const float *row, size_t length, KeyFlags flags) {
    float best = -INFINITY;
    for (size_t key = 0; key < length; key++) best = row[key] > best ? row[key] : best;
    for (size_t key = 0; key < length; key++) {
        flags.seen[key] |= !(best - row[key] >= MASKED_GAP);
        flags.shifted[key] |= row[key] != 0;
    }
}

static void scan_sequence(const Mask *mask, size_t sequence, size_t length, KeyFlags flags) {
    size_t row_bytes = length * type_size(mask->tensor->type);
    const char *row = mask->tensor->data;
    row += sequence % mask->sequences * mask->rows * row_bytes;
    memset(flags.seen, 0, length);
    memset(flags.shifted, 0, length);
    for (size_t i = 0; i < mask->rows; i++, row += row_bytes) {
        if (i > 0 && memcmp(row, row - row_bytes, row_bytes) == 0) continue;
        if (mask->tensor->type == TYPE_BOOL)
            scan_bool_row((const uint8_t *)row, length, flags);
        else
            scan_float_row((const float *)row, length, flags);
    }
    flags.seen[0] = true;
}

static Status select_shape(OpCall *call) {
    const Tensor *padded = call->inputs[0];
    Dim batch = padded->dims[0], length = padded->dims[1];
    if (batch * MAX(length, 1) > INT32_MAX)
        return fail(ERR_UNSUPPORTED, "a batch of shape %s is past the limit of 2^31 tokens",
                    shape_text(padded).text);
    Dim before_positions = ROW_SET_HEADER + batch + 1;
    call->outputs[0] = (Tensor){TYPE_INT32, 1, {before_positions + batch * length}};
    call->outputs[1] = (Tensor){TYPE_INT32, 1, {before_positions + batch}};
    return OK;
}

// Returns the set's `starts`, which its positions follow.
static int32_t *start_set(Tensor *set, size_t batch, size_t length, bool unmasked) {
    int32_t *header = set->data;
    header[ROW_SET_BATCH] = (int32_t)batch;
    header[ROW_SET_LENGTH] = (int32_t)length;
    header[ROW_SET_UNMASKED] = unmasked;
    header[ROW_SET_HEADER] = 0;
    return header + ROW_SET_HEADER;
}

static void select_first(Tensor *set, size_t batch, size_t length) {
    int32_t *starts = start_set(set, batch, length, false), *positions = starts + batch + 1;
    for (size_t sequence = 0; sequence < batch; sequence++) {
        starts[sequence + 1] = length ? (int32_t)sequence + 1 : 0;
        positions[sequence] = 0;
    }
}

static Status select_run(OpCall *call) {
    size_t batch = (size_t)call->inputs[0]->dims[0], length = (size_t)call->inputs[0]->dims[1];
    const Tensor *given = op_input(call, 1);
    Mask mask = {};
    bool scans = given && understand_mask(given, (Dim)batch, (Dim)length, &mask);
    uint8_t *memory = call->host->scratch(call->host, 2 * length);
    TRY_ALLOC(memory);
    KeyFlags flags = {memory, memory + length};
    int32_t *starts = start_set(&call->outputs[0], batch, length, false);
    int32_t *positions = starts + batch + 1, count = 0;
    bool unmasked = scans || !given;
    for (size_t sequence = 0; sequence < batch; sequence++) {
        if (scans) scan_sequence(&mask, sequence, length, flags);
        for (size_t key = 0; key < length; key++) {
            if (scans && !flags.seen[key]) continue;
            positions[count++] = (int32_t)key;
            if (scans && flags.shifted[key]) unmasked = false;
        }
        starts[sequence + 1] = count;
    }
    start_set(&call->outputs[0], batch, length, unmasked);
    select_first(&call->outputs[1], batch, length);
    return OK;
}

const Operator OP_SELECT_ROWS = {
    .name = "SelectRows",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 2,
    .max_outputs = 2,
    .shape = select_shape,
    .run = select_run,
};
