#include "formats/records/table.h"

#include <csv.h>

#include "formats/bytes.h"
#include "formats/records/lines.h"

enum { MAX_TITLE_LINES = 30, MAX_COLUMNS = 1 << 20 };

typedef struct {
    char separator;
    bool padded; // spaces around a cell are layout, as in "id, text"
} Dialect;

// The last is for a lone column, whose commas are text: no line holds a NUL.
static const Dialect dialects[] = {{',', false}, {';', false}, {'\t', false},
                                   {'|', false}, {',', true},  {';', true},
                                   {'\t', true}, {'|', true},  {'\0', false}};

// Splits lines into the cells of one row.
typedef struct {
    struct csv_parser parser;
    Row row;
    bool row_ended;
    Status status; // of the callbacks
} Splitter;

struct Table {
    const Columns *columns;
    Splitter splitter;
    Row titles; // the lines before the header, from line 1 and with blank ones
    bool has_header, has_rows;
    size_t width, named_width; // of the header, with and without empty cells at its end
    size_t indices[MAX_RECORD_TEXTS];
    size_t row_line, row_size; // of an unfinished row; 0 between rows
};

// ---- libcsv

static int is_padding(unsigned char byte) {
    return byte == ' ';
}

static int is_never_padding(unsigned char byte) {
    (void)byte;
    return false;
}

static int is_line_feed(unsigned char byte) {
    return byte == '\n';
}

static void *resize(void *memory, size_t size) {
    return mem_resize(memory, size, 1);
}

static void on_cell(void *data, size_t size, void *context) {
    Splitter *splitter = context;
    if (splitter->status != OK) return;
    splitter->status = row_width(&splitter->row) < MAX_COLUMNS
                           ? row_add(&splitter->row, (Span){data, size})
                           : fail(ERR_UNSUPPORTED, "the row has more than %d cells", MAX_COLUMNS);
}

static void on_row_end(int terminator, void *context) {
    (void)terminator;
    ((Splitter *)context)->row_ended = true;
}

static void splitter_free(Splitter *splitter) {
    csv_free(&splitter->parser);
    row_free(&splitter->row);
}

static void splitter_start(Splitter *splitter, Dialect dialect) {
    splitter_free(splitter);
    *splitter = (Splitter){};
    struct csv_parser *parser = &splitter->parser;
    csv_init(parser, CSV_STRICT);
    csv_set_delim(parser, (unsigned char)dialect.separator);
    csv_set_space_func(parser, dialect.padded ? is_padding : is_never_padding);
    csv_set_term_func(parser, is_line_feed);
    csv_set_realloc_func(parser, resize);
    csv_set_free_func(parser, mem_free);
    csv_set_blk_size(parser, 64 << 10);
}

static Status split_bytes(Splitter *splitter, Span bytes) {
    struct csv_parser *parser = &splitter->parser;
    for (size_t done = 0; done < bytes.size; done++) {
        done +=
            csv_parse(parser, bytes.data + done, bytes.size - done, on_cell, on_row_end, splitter);
        if (done == bytes.size) break;
        if (csv_error(parser) != CSV_EPARSE) return ERR_MEMORY;
        if (parser->quoted)
            return fail(ERR_INVALID, "a cell that starts with a quote must end with one, and "
                                     "double those inside it");
        // A quote inside a bare cell, as in 5" nails, is text to every other reader too.
        csv_set_opts(parser, 0);
        size_t taken = csv_parse(parser, bytes.data + done, 1, on_cell, on_row_end, splitter);
        csv_set_opts(parser, CSV_STRICT);
        if (taken == 0) return ERR_MEMORY;
    }
    return splitter->status;
}

static Status split_line(Splitter *splitter, Span line) {
    if (splitter->row_ended) row_clear(&splitter->row);
    splitter->row_ended = false;
    TRY(split_bytes(splitter, line));
    return split_bytes(splitter, span_of("\n"));
}

// For a line that may be no row at all, which then has no cells.
static Status split_alone(Splitter *splitter, Dialect dialect, Span line) {
    splitter_start(splitter, dialect);
    Status status = split_line(splitter, line);
    if (status != OK || !splitter->row_ended) row_clear(&splitter->row);
    return status == ERR_MEMORY ? status : OK;
}

// ---- The header

static size_t count_filled(const Row *row) {
    size_t filled = 0;
    for (size_t i = 0; i < row_width(row); i++) filled += !is_blank(row_cell(row, i));
    return filled;
}

// Explains the failure by the line that looks most like a header.
static Status no_header(Table *table) {
    SCOPED(splitter_free) Splitter splitter = {};
    size_t best_line = 0, best_filled = 0;
    Dialect best = dialects[0];
    for (size_t line = 0; line < row_width(&table->titles) && best_filled < 2; line++) {
        for (size_t i = 0; i < COUNT_OF(dialects); i++) {
            TRY(split_alone(&splitter, dialects[i], row_cell(&table->titles, line)));
            if (count_filled(&splitter.row) <= best_filled) continue;
            best_filled = count_filled(&splitter.row);
            best_line = line;
            best = dialects[i];
        }
    }
    Span header = row_cell(&table->titles, best_line);
    if (span_starts_with(header, span_of("{")))
        return fail(ERR_INVALID, "line %zu: nothing may stand above the first object of JSON Lines",
                    best_line + 1);
    TRY(split_alone(&splitter, best, header));
    Status status = row_find_columns(&splitter.row, table->columns, table->indices);
    if (status == OK) return fail(ERR_INVALID, "no line can be told to be the header");
    error_prefix("line %zu", best_line + 1);
    return status == ERR_NOT_FOUND ? ERR_INVALID : status;
}

// Lines as full as the header are rows, so the name that was found is just one of their values.
static Status check_titles(Table *table, Dialect dialect, size_t header_filled) {
    SCOPED(splitter_free) Splitter splitter = {};
    for (size_t line = 0; line < row_width(&table->titles); line++) {
        TRY(split_alone(&splitter, dialect, row_cell(&table->titles, line)));
        if (count_filled(&splitter.row) >= MAX(header_filled, 2)) return no_header(table);
    }
    return OK;
}

static Status try_header(Table *table, Span line, size_t number, bool *found) {
    SCOPED(splitter_free) Splitter splitter = {};
    const Row *names = &splitter.row;
    *found = false;
    for (size_t i = 0; i < COUNT_OF(dialects) && !*found; i++) {
        TRY(split_alone(&splitter, dialects[i], line));
        // A lone name may prove to be a title, but only a wider header can show that.
        if (row_width(names) < 2 && (dialects[i].separator || table->has_header)) continue;
        size_t indices[MAX_RECORD_TEXTS] = {};
        Status status = row_find_columns(names, table->columns, indices);
        if (status == ERR_NOT_FOUND) continue;
        TRY_IN(status, "line %zu", number);
        TRY(check_titles(table, dialects[i], count_filled(names)));
        memcpy(table->indices, indices, sizeof indices);
        table->width = table->named_width = row_width(names);
        while (table->named_width > MAX(indices[0], indices[1]) + 1 &&
               is_blank(row_cell(names, table->named_width - 1)))
            table->named_width--;
        splitter_start(&table->splitter, dialects[i]);
        *found = table->has_header = true;
    }
    return OK;
}

// ---- Rows

static Status feed_row(Table *table, Span line, Row *texts) {
    table->row_size += line.size + 1;
    if (table->row_size > MAX_RECORD_SIZE)
        return fail(ERR_UNSUPPORTED, "a quote is still open after %d MiB", MAX_RECORD_SIZE >> 20);
    TRY(split_line(&table->splitter, line));
    if (!table->splitter.row_ended) return OK;
    const Row *row = &table->splitter.row;
    size_t width = row_width(row);
    if (width < table->named_width || width > table->width)
        return fail(ERR_INVALID,
                    "the row has %zu cell%s and the header %zu; a text with a separator or a line "
                    "break in it needs quotes",
                    width, width == 1 ? "" : "s", table->width);
    for (size_t i = 0; i < table->columns->count; i++)
        TRY(row_add(texts, row_cell(row, table->indices[i])));
    return OK;
}

static bool is_blank_line(const Table *table, Span line) {
    char separator = (char)table->splitter.parser.delim_char;
    return is_blank(line) && !memchr(line.data, separator, line.size);
}

Status table_feed(Table *table, Span line, size_t number, Row *texts, size_t *first_line) {
    if (!table->has_header || (table->width == 1 && !table->has_rows)) {
        while (!table->has_header && row_width(&table->titles) + 1 < MIN(number, MAX_TITLE_LINES))
            TRY(row_add(&table->titles, span_of("")));
        bool found;
        TRY(try_header(table, line, number, &found));
        if (found) return OK;
    }
    if (!table->has_header) {
        TRY(row_add(&table->titles, line));
        return row_width(&table->titles) > MAX_TITLE_LINES ? no_header(table) : OK;
    }
    if (!table->row_line) {
        if (is_blank_line(table, line)) return OK;
        table->row_line = number;
        table->has_rows = true;
    }
    TRY_IN(feed_row(table, line, texts), "line %zu", table->row_line);
    if (table->splitter.row_ended) {
        *first_line = table->row_line;
        table->row_line = table->row_size = 0;
    }
    return OK;
}

Status table_finish(Table *table) {
    if (!table->has_header) return no_header(table);
    if (!table->row_line) return OK;
    return fail(ERR_INVALID, "line %zu: a quote is opened and never closed", table->row_line);
}

static void table_free(void *resource) {
    Table *table = resource;
    splitter_free(&table->splitter);
    row_free(&table->titles);
}

Status table_create(Arena *arena, const Columns *columns, Table **table) {
    TRY_ALLOC(*table = arena_new(arena, Table, 1));
    (*table)->columns = columns;
    return arena_defer(arena, table_free, *table);
}
