// The cells of a row, and finding a column among names.
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "formats/records.h"

typedef struct {
    const char *names[MAX_RECORD_TEXTS];
    size_t count;
} Columns;

// Zeroed is empty.
typedef struct {
    Buffer bytes;
    ARRAY(size_t) ends;
} Row;

#define SCOPED_ROW SCOPED(row_free)

Status row_add(Row *row, Span cell);
Span row_cell(const Row *row, size_t index);
void row_clear(Row *row);
void row_free(Row *row);

static inline size_t row_width(const Row *row) {
    return row->ends.count;
}

// Where each column stands in a row of names. A name in another case serves if none is spelled
// exactly so. A missing column is ERR_NOT_FOUND, with a message that lists the names.
Status row_find_columns(const Row *names, const Columns *columns, size_t indices[MAX_RECORD_TEXTS]);

// Whether it holds nothing but spaces and tabs.
bool is_blank(Span text);
