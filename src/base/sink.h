// Where written bytes go: a buffer, a caller's stream, or a file that appears whole or not at all.
#pragma once

#include <stdio.h>

#include "base/buffer.h"
#include "base/temporary.h"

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
    Temporary temporary; // none for a device or a pipe, which is written directly
    bool replaces;       // then it reaches the disk first, or a power cut could lose old and new
} OutputFile;

#define SCOPED_OUTPUT SCOPED(output_close)

// Creates missing folders.
Status output_open(OutputFile *file, const char *path);
// The same, with the temporary file in `folder`. nullptr puts it beside the final name.
Status output_open_in(OutputFile *file, const char *folder, const char *path);
// Refuses a device or a pipe: "..., which is needed PURPOSE".
Status output_require_regular(const OutputFile *file, const char *purpose);
Sink output_sink(OutputFile *file);
Status output_flush(OutputFile *file);
// Reports what could not be written. output_commit does this too.
Status output_close_stream(OutputFile *file);
Status output_commit(OutputFile *file);
// Discards what was not committed.
void output_close(OutputFile *file);

Status file_write(const char *path, Span contents);
