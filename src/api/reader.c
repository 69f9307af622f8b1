// Users' texts, gathered into batches for the tasks.
#include "api/api.h"
#include "formats/records.h"

// Enough to sort into even batches and to hide the work between calls, in little memory.
enum { MAX_BATCH_TEXTS = 2048, MAX_BATCH_BYTES = 1 << 20 };

struct sard_reader {
    Arena arena;
    RecordReader *records;
    size_t column_count;
    bool ended;
    Status failure; // held back until the texts before it have been handed out
    const char *failure_message;

    Arena characters; // of the current batch
    sard_batch batch;
    sard_text texts[MAX_RECORD_TEXTS][MAX_BATCH_TEXTS];
    size_t lines[MAX_BATCH_TEXTS];
};

static Status open_reader(const char *path, const char *const *columns, size_t column_count,
                          sard_reader **reader) {
    REQUIRE(reader);
    *reader = nullptr;
    REQUIRE(path);
    REQUIRE(columns || column_count == 0);
    if (column_count > MAX_RECORD_TEXTS)
        return fail(ERR_ARGUMENT, "a text comes from one column, and a pair from two");
    sard_reader *opened = mem_zalloc(1, sizeof *opened);
    TRY_ALLOC(opened);
    opened->column_count = column_count;
    Status status = records_open(&opened->arena, path, columns, column_count, &opened->records);
    if (status == OK)
        *reader = opened;
    else
        sard_reader_free(opened);
    return status;
}

sard_status sard_reader_open(const char *path, const char *const *columns, size_t column_count,
                             sard_reader **reader) {
    return publish(open_reader(path, columns, column_count, reader));
}

static Status gather(sard_reader *reader) {
    size_t *count = &reader->batch.count, bytes = 0;
    while (!reader->ended && *count < MAX_BATCH_TEXTS && bytes < MAX_BATCH_BYTES &&
           (*count == 0 || records_ready(reader->records))) {
        const Record *record;
        TRY(records_next(reader->records, &record));
        reader->ended = !record;
        if (!record) break;
        for (size_t column = 0; column < MAX(reader->column_count, 1); column++) {
            Span text = record->texts[column];
            TRY_ALLOC(text.data = arena_span(&reader->characters, text));
            reader->texts[column][*count] = text_of(text);
            bytes += text.size;
        }
        reader->lines[(*count)++] = record->line;
    }
    return OK;
}

static Status next_batch(sard_reader *reader, const sard_batch **batch) {
    REQUIRE(reader);
    REQUIRE(batch);
    arena_free(&reader->characters);
    reader->batch = (sard_batch){.texts = reader->texts[0],
                                 .pairs = reader->column_count == 2 ? reader->texts[1] : nullptr,
                                 .lines = reader->lines};
    if (reader->failure == OK && (reader->failure = gather(reader)) != OK)
        reader->failure_message = arena_string(&reader->arena, error_message());
    if (reader->failure != OK && reader->batch.count == 0) {
        if (!reader->failure_message) return fail(ERR_MEMORY, "out of memory");
        return fail(reader->failure, "%s", reader->failure_message);
    }
    records_position(reader->records, &reader->batch.bytes_read, &reader->batch.bytes_total);
    *batch = &reader->batch;
    return OK;
}

sard_status sard_reader_next(sard_reader *reader, const sard_batch **batch) {
    return publish(next_batch(reader, batch));
}

void sard_reader_free(sard_reader *reader) {
    if (!reader) return;
    arena_free(&reader->characters);
    arena_free(&reader->arena);
    mem_free(reader);
}
