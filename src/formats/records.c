#include "formats/records.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/records/json_line.h"
#include "formats/records/lines.h"
#include "formats/records/table.h"

typedef enum { LAYOUT_LINES, LAYOUT_UNDECIDED, LAYOUT_JSON_LINES, LAYOUT_TABLE } Layout;

struct RecordReader {
    const char *name;
    bool owns_descriptor;
    uint64_t total_size;
    LineReader lines;
    Columns columns;
    Layout layout;
    Table *table;

    // records_ready has to read ahead, and keeps what it met for records_next.
    Row next_texts; // empty until a whole record has been read
    size_t next_line;
    bool ended;
    Status status;
    char message[1024];

    Row texts;
    Record record;
};

static void close_reader(void *resource) {
    RecordReader *reader = resource;
    if (reader->owns_descriptor) close(reader->lines.descriptor);
    buffer_free(&reader->lines.bytes);
    row_free(&reader->next_texts);
    row_free(&reader->texts);
}

static bool is_named_as_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv", ".jsonl", ".ndjson"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0) return true;
    return false;
}

static Status open_input(Arena *arena, RecordReader *reader, const char *path) {
    reader->name = "standard input";
    reader->lines.descriptor = STDIN_FILENO;
    if (path && !str_equal(path, "-")) {
        TRY_ALLOC(reader->name = arena_string(arena, path));
        reader->lines.descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (reader->lines.descriptor < 0) return fail_errno("open", path);
        reader->owns_descriptor = true;
        if (reader->layout == LAYOUT_LINES && is_named_as_table(path))
            return fail(ERR_ARGUMENT,
                        "%s: name the column that holds the texts with --column, or give the file "
                        "as standard input to take each whole line as a text",
                        path);
    }
    struct stat info;
    if (fstat(reader->lines.descriptor, &info) == 0 && S_ISREG(info.st_mode))
        reader->total_size = (uint64_t)info.st_size;
    return OK;
}

Status records_open(Arena *arena, const char *path, const char *const *columns, size_t column_count,
                    RecordReader **opened) {
    if (column_count > MAX_RECORD_TEXTS)
        return fail(ERR_ARGUMENT, "at most %d columns can be read", MAX_RECORD_TEXTS);
    RecordReader *reader = arena_new(arena, RecordReader, 1);
    TRY_ALLOC(reader);
    TRY(arena_defer(arena, close_reader, reader));
    reader->layout = column_count ? LAYOUT_UNDECIDED : LAYOUT_LINES;
    reader->columns.count = column_count;
    for (size_t i = 0; i < column_count; i++)
        TRY_ALLOC(reader->columns.names[i] = arena_string(arena, columns[i]));
    TRY(table_create(arena, &reader->columns, &reader->table));
    *opened = reader;
    return open_input(arena, reader, path);
}

// An array of objects counts too, so that its message speaks of JSON.
static bool starts_json(Span line) {
    size_t at = 0;
    while (at < line.size && strchr(" \t[", line.data[at])) at++;
    return at == line.size || line.data[at] == '{';
}

static Status take_line(RecordReader *reader, Span line) {
    size_t number = reader->next_line = reader->lines.number;
    if (reader->layout == LAYOUT_LINES) return row_add(&reader->next_texts, line);
    if (reader->layout != LAYOUT_TABLE && is_blank(line)) return OK;
    if (reader->layout == LAYOUT_UNDECIDED)
        reader->layout = starts_json(line) ? LAYOUT_JSON_LINES : LAYOUT_TABLE;
    if (reader->layout == LAYOUT_TABLE)
        return table_feed(reader->table, line, number, &reader->next_texts, &reader->next_line);
    Status status = json_line_read(line, &reader->columns, &reader->next_texts);
    TRY_IN(status == ERR_NOT_FOUND ? ERR_INVALID : status, "line %zu", number);
    return OK;
}

static bool has_answer(const RecordReader *reader) {
    return reader->status != OK || reader->ended || row_width(&reader->next_texts) > 0;
}

static Status read_lines(RecordReader *reader, bool wait) {
    while (!has_answer(reader)) {
        Span line;
        LineResult result;
        TRY(lines_next(&reader->lines, wait, &line, &result));
        if (result == LINE_NOT_YET) break;
        reader->ended = result == LINE_END;
        if (!reader->ended)
            TRY(take_line(reader, line));
        else if (reader->layout == LAYOUT_TABLE)
            TRY(table_finish(reader->table));
    }
    return OK;
}

static void read_ahead(RecordReader *reader, bool wait) {
    Status status = read_lines(reader, wait);
    if (status == OK) return;
    reader->status = status;
    snprintf(reader->message, sizeof reader->message, "%s", error_message());
}

Status records_next(RecordReader *reader, const Record **record) {
    *record = nullptr;
    read_ahead(reader, true);
    if (reader->status != OK) return fail(reader->status, "%s: %s", reader->name, reader->message);
    if (reader->ended) return OK;
    Row spent = reader->texts;
    reader->texts = reader->next_texts;
    reader->next_texts = spent;
    row_clear(&reader->next_texts);
    reader->record = (Record){.line = reader->next_line};
    for (size_t i = 0; i < row_width(&reader->texts); i++)
        reader->record.texts[i] = row_cell(&reader->texts, i);
    *record = &reader->record;
    return OK;
}

bool records_ready(RecordReader *reader) {
    read_ahead(reader, false);
    return has_answer(reader);
}

void records_position(const RecordReader *reader, uint64_t *done, uint64_t *total) {
    *done = reader->lines.consumed;
    *total = reader->total_size;
}
