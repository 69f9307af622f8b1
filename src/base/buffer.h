// Growable bytes. A failure sticks, so that a run of appends needs one check at its end.
#pragma once

#include "base/error.h"
#include "base/util.h"

// Zeroed is empty. Once anything was appended, a NUL follows the contents.
typedef struct {
    char *data;
    size_t size, capacity;
    Status status;
} Buffer;

#define SCOPED_BUFFER SCOPED(buffer_free)

// Makes room for `extra` more bytes and the NUL. Each of these returns buffer->status.
Status buffer_reserve(Buffer *buffer, size_t extra);
Status buffer_append(Buffer *buffer, const void *data, size_t size);
Status buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);

static inline const char *buffer_text(const Buffer *buffer) {
    return buffer->data ? buffer->data : "";
}

static inline Span buffer_span(const Buffer *buffer) {
    return (Span){buffer_text(buffer), buffer->size};
}
