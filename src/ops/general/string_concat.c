#include "ops/general/elementwise.h"

// One pass measures, and a second writes.
typedef struct {
    char *text; // nullptr while measuring
    size_t size;
} Cursor;

static void join_row(const Mapping *mapping, const Row *row) {
    Cursor *cursor = (Cursor *)mapping->params;
    for (size_t i = 0; i < row->count; i++) {
        size_t start = cursor->size;
        for (int side = 0; side < 2; side++) {
            Span part = ((const Span *)row->in[side])[row->moves[side] ? i : 0];
            if (cursor->text) copy_bytes(cursor->text + cursor->size, part.data, part.size);
            cursor->size = MIN(cursor->size + part.size, MAX_TENSOR_BYTES);
        }
        if (cursor->text)
            ((Span *)row->out)[i] = (Span){cursor->text + start, cursor->size - start};
    }
}

static Status shape_string_concat(OpCall *call) {
    for (int i = 0; i < 2; i++)
        TRY(require_type(call->inputs[i], TYPE_SET(TYPE_STRING), "the inputs"));
    return describe_broadcast(call, TYPE_STRING);
}

static Status run_string_concat(OpCall *call) {
    Cursor cursor = {};
    Mapping mapping = {join_row, &cursor, 2, {TYPE_STRING, TYPE_STRING}, TYPE_STRING};
    map_elements(nullptr, &mapping, call->inputs, &call->outputs[0]);
    if (cursor.size == MAX_TENSOR_BYTES)
        return fail(ERR_UNSUPPORTED, "the joined strings are past the limit of 1 TiB");
    TRY_ALLOC(cursor.text = call->host->text(call->host, MAX(cursor.size, 1)));
    cursor.size = 0;
    map_elements(nullptr, &mapping, call->inputs, &call->outputs[0]);
    return OK;
}

const Operator OP_STRING_CONCAT = {
    .name = "StringConcat",
    .since = 20,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ELEMENTWISE,
    .shape = shape_string_concat,
    .run = run_string_concat,
};
