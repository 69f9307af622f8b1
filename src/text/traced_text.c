#include "text/traced_text.h"

// Positions are 32 bits wide.
enum { LONGEST_TEXT = 1 << 30 };

Status text_grow(TextBuffer *buffer, size_t extra) {
    if (extra > LONGEST_TEXT - buffer->bytes.count)
        return fail(ERR_UNSUPPORTED, "a text is longer than the limit of 1 GiB");
    size_t needed = buffer->bytes.count + extra + TEXT_PADDING;
    TRY(array_reserve(&buffer->bytes, needed));
    if (buffer->traced) TRY(array_reserve(&buffer->origins, buffer->bytes.capacity));
    buffer->limit = MIN(buffer->bytes.capacity - TEXT_PADDING, LONGEST_TEXT);
    return OK;
}

Status text_restart(TextBuffer *buffer, bool traced, size_t room) {
    buffer->bytes.count = 0;
    buffer->traced = traced;
    return text_grow(buffer, room);
}

void text_free(TextBuffer *buffer) {
    mem_free(buffer->bytes.items);
    mem_free(buffer->origins.items);
    *buffer = (TextBuffer){};
}

Status text_append(TextBuffer *buffer, TracedText text) {
    TRY(text_reserve(buffer, text.size));
    copy_bytes(text_end(buffer), text.data, text.size);
    if (text.origins)
        copy_bytes(buffer->origins.items + buffer->bytes.count, text.origins,
                   text.size * sizeof *text.origins);
    buffer->bytes.count += text.size;
    return OK;
}

Status text_insert(TextBuffer *buffer, Span bytes, uint32_t origin) {
    TRY(text_reserve(buffer, bytes.size));
    copy_bytes(text_end(buffer), bytes.data, bytes.size);
    text_commit(buffer, bytes.size, origin);
    return OK;
}
