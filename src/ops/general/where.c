#include "ops/general/elementwise.h"

// Both sides are loaded first, so that the choice needs no branch.
static SPECIALIZED void select_loop(size_t size, const Row *row, size_t a_step, size_t b_step) {
    const uint8_t *restrict condition = row->in[0];
    const char *restrict a = row->in[1], *restrict b = row->in[2];
    char *restrict out = row->out;
    for (size_t i = 0, count = row->count; i < count; i++) {
        const char *left = a + i * a_step * size, *right = b + i * b_step * size;
        if (size == sizeof(uint32_t)) {
            uint32_t x, y, mask = -(uint32_t)(condition[i] != 0);
            memcpy(&x, left, size);
            memcpy(&y, right, size);
            x = (x & mask) | (y & ~mask);
            memcpy(out + i * size, &x, size);
        } else if (size == sizeof(uint64_t)) {
            uint64_t x, y, mask = -(uint64_t)(condition[i] != 0);
            memcpy(&x, left, size);
            memcpy(&y, right, size);
            x = (x & mask) | (y & ~mask);
            memcpy(out + i * size, &x, size);
        } else {
            copy_element(out + i * size, condition[i] ? left : right, size);
        }
    }
}

static SPECIALIZED void vector_row(size_t size, const Row *row) {
    if (row->moves[1] && row->moves[2])
        select_loop(size, row, 1, 1);
    else if (row->moves[1])
        select_loop(size, row, 1, 0);
    else if (row->moves[2])
        select_loop(size, row, 0, 1);
    else
        select_loop(size, row, 0, 0);
}

static void select_row(const Mapping *mapping, const Row *row) {
    size_t size = type_size(mapping->output_type);
    if (!row->moves[0]) {
        int side = *(const uint8_t *)row->in[0] ? 1 : 2;
        copy_strided(nullptr, size, 1, &(CopyAxis){(Dim)row->count, row->moves[side], 1},
                     row->in[side], row->out);
    } else if (size == sizeof(uint32_t)) {
        vector_row(sizeof(uint32_t), row);
    } else if (size == sizeof(uint64_t)) {
        vector_row(sizeof(uint64_t), row);
    } else {
        select_loop(size, row, row->moves[1], row->moves[2]);
    }
}

static Status shape_where(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPE_SET(TYPE_BOOL), "the condition"));
    TRY(require_type(call->inputs[1], TYPES_EVERYDAY, "the inputs"));
    TRY(require_same_type(call->inputs[1], call->inputs[2]));
    return describe_broadcast(call, call->inputs[1]->type);
}

static Status run_where(OpCall *call) {
    DataType type = call->outputs[0].type;
    Mapping mapping = {select_row, nullptr, 3, {TYPE_BOOL, type, type}, type};
    map_elements(call->team, &mapping, call->inputs, &call->outputs[0]);
    return OK;
}

const Operator OP_WHERE = {
    .name = "Where",
    .since = MIN_OPSET,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE,
    .shape = shape_where,
    .run = run_where,
};
