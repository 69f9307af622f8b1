// Users' texts, streamed from a file or a pipe in bounded memory.
#pragma once

#include "base/arena.h"

enum { MAX_RECORD_TEXTS = 2 };

typedef struct {
    Span texts[MAX_RECORD_TEXTS]; // valid UTF-8: one for each column asked for, or the whole line
    size_t line;                  // where the record starts, from 1
} Record;

// It lives until its arena is freed.
typedef struct RecordReader RecordReader;

// A nullptr path or "-" is standard input. With no columns each line is a text, an empty one too.
// With one or two, the input is JSON Lines if it starts with "{", and otherwise CSV or TSV under a
// header. A file named *.csv, *.tsv or *.jsonl needs columns.
Status records_open(Arena *arena, const char *path, const char *const *columns, size_t column_count,
                    RecordReader **reader);

// Waits for the next record, which lasts until the next call of records_next. *record is nullptr
// at the end. A row that cannot be read is an error that names its line, and is never skipped.
Status records_next(RecordReader *reader, const Record **record);

// Whether records_next would return without waiting for a writer. A caller that gathers batches
// should answer what it holds when this is false.
bool records_ready(RecordReader *reader);

// Bytes taken so far, out of a total that is 0 for a pipe.
void records_position(const RecordReader *reader, uint64_t *done, uint64_t *total);
