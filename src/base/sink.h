// Where written bytes go: a buffer, a caller's stream, or a file that appears whole or not at all.
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/buffer.h"

typedef struct {
    Status (*write)(void *context, const void *data, size_t size);
    void *context;
} Sink;

static inline Status sink_write(Sink sink, const void *data, size_t size) {
    return size ? sink.write(sink.context, data, size) : OK;
}

Sink buffer_sink(Buffer *buffer);

// Written under a temporary name and renamed on commit, so the old file stays whole until then,
// and may be the input. Zeroed is closed.
typedef struct {
    Arena arena;
    FILE *stream;
    const char *path;
    const char *temporary_path; // NULL for a device or a pipe, which is written directly
} OutputFile;

#define SCOPED_OUTPUT SCOPED(output_close)

// Creates missing folders.
Status output_open(OutputFile *file, const char *path);
Sink output_sink(OutputFile *file);
Status output_flush(OutputFile *file);
Status output_commit(OutputFile *file);
// Discards what was not committed.
void output_close(OutputFile *file);
// For a signal handler that is about to end the process: removes every temporary file.
void output_discard_all(void);
// Makes it remove a staging folder too, if that leaves it empty. The path is borrowed meanwhile.
void output_track_folder(const char *path, bool tracked);

Status file_write(const char *path, Span contents);
