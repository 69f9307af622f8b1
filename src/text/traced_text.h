// Text on its way to the model, with the input character that each byte came from.
#pragma once

#include "base/memory.h"

// Bytes past a text's end that may be read, and in a TextBuffer written, so that loops can take
// several at a time.
enum { TEXT_PADDING = 64 };

// Valid UTF-8, followed by padding.
typedef struct {
    const char *data;
    size_t size;
    const uint32_t *origins; // nullptr when nobody asked for offsets
} TracedText;

static inline Span traced_span(TracedText text) {
    return (Span){text.data, text.size};
}

static inline TracedText traced_slice(TracedText text, size_t start, size_t end) {
    return (TracedText){text.data + start, end - start,
                        text.origins ? text.origins + start : nullptr};
}

static inline uint32_t traced_origin(TracedText text, size_t at) {
    return text.origins ? text.origins[at] : 0;
}

// Zeroed is empty.
typedef struct {
    ARRAY(char) bytes;
    ARRAY(uint32_t) origins; // counted by `bytes`
    size_t limit;            // how far it may be filled without growing
    bool traced;
} TextBuffer;

Status text_grow(TextBuffer *buffer, size_t extra);

static inline Status text_reserve(TextBuffer *buffer, size_t extra) {
    return extra <= buffer->limit - buffer->bytes.count ? OK : text_grow(buffer, extra);
}

// Empties the buffer, and makes room.
Status text_restart(TextBuffer *buffer, bool traced, size_t room);
void text_free(TextBuffer *buffer);

// Keeps the text's origins.
Status text_append(TextBuffer *buffer, TracedText text);
// Gives all the bytes one origin.
Status text_insert(TextBuffer *buffer, Span bytes, uint32_t origin);

// Takes in bytes that were written at the end, all with one origin.
static inline void text_commit(TextBuffer *buffer, size_t size, uint32_t origin) {
    if (buffer->traced)
        for (size_t i = 0; i < size; i++) buffer->origins.items[buffer->bytes.count + i] = origin;
    buffer->bytes.count += size;
}

static inline char *text_end(const TextBuffer *buffer) {
    return buffer->bytes.items + buffer->bytes.count;
}

static inline TracedText text_view(const TextBuffer *buffer) {
    return (TracedText){buffer->bytes.items, buffer->bytes.count,
                        buffer->traced ? buffer->origins.items : nullptr};
}
