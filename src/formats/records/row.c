#include "formats/records/row.h"

#include <utf8proc.h>

Status row_add(Row *row, Span cell) {
    TRY(buffer_append(&row->bytes, cell.data, cell.size));
    return array_push(&row->ends, row->bytes.size);
}

Span row_cell(const Row *row, size_t index) {
    size_t start = index ? row->ends.items[index - 1] : 0;
    return (Span){row->bytes.data + start, row->ends.items[index] - start};
}

void row_clear(Row *row) {
    buffer_clear(&row->bytes);
    row->ends.count = 0;
}

void row_free(Row *row) {
    buffer_free(&row->bytes);
    mem_free(row->ends.items);
    *row = (Row){};
}

bool is_blank(Span text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != ' ' && text.data[i] != '\t') return false;
    return true;
}

enum { MAX_FOLDED_LENGTH = 256 };

static utf8proc_ssize_t fold(Span name, int32_t folded[MAX_FOLDED_LENGTH]) {
    return utf8proc_decompose((const uint8_t *)name.data,
                              (utf8proc_ssize_t)MIN(name.size, 4 * MAX_FOLDED_LENGTH + 4), folded,
                              MAX_FOLDED_LENGTH, UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE);
}

static bool equal_but_for_case(Span a, Span b) {
    int32_t left[MAX_FOLDED_LENGTH], right[MAX_FOLDED_LENGTH];
    utf8proc_ssize_t length = fold(a, left);
    return length >= 0 && length <= MAX_FOLDED_LENGTH && length == fold(b, right) &&
           memcmp(left, right, (size_t)length * sizeof *left) == 0;
}

static size_t count_matches(const Row *names, Span wanted, bool equal(Span, Span), size_t *index) {
    size_t matches = 0;
    for (size_t i = 0; i < row_width(names); i++) {
        if (!equal(row_cell(names, i), wanted)) continue;
        *index = i;
        matches++;
    }
    return matches;
}

static Status missing_column(const Row *names, const char *wanted) {
    enum { MAX_LIST_SIZE = 400 };
    SCOPED_BUFFER Buffer list = {};
    size_t i = 0;
    for (; i < row_width(names) && list.size + row_cell(names, i).size < MAX_LIST_SIZE; i++)
        buffer_printf(&list, "%s\"%.*s\"", i ? ", " : "", SPAN_ARGS(row_cell(names, i)));
    TRY(list.status);
    return fail(ERR_NOT_FOUND, "there is no column \"%s\" among [%s%s]", wanted, buffer_text(&list),
                i < row_width(names) ? "..." : "");
}

Status row_find_columns(const Row *names, const Columns *columns,
                        size_t indices[MAX_RECORD_TEXTS]) {
    for (size_t i = 0; i < columns->count; i++) {
        Span wanted = span_of(columns->names[i]);
        size_t matches = count_matches(names, wanted, span_equal, &indices[i]);
        if (matches == 0) matches = count_matches(names, wanted, equal_but_for_case, &indices[i]);
        if (matches == 0) return missing_column(names, wanted.data);
        if (matches > 1)
            return fail(ERR_INVALID, "%zu columns are named \"%s\"", matches, wanted.data);
    }
    return OK;
}
