#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

Status buffer_reserve(Buffer *buffer, size_t extra) {
    if (buffer->status != OK || extra < buffer->capacity - buffer->size) return buffer->status;
    size_t needed;
    if (!size_add(buffer->size + 1, extra, &needed)) needed = SIZE_MAX;
    buffer->status = array_grow(&buffer->data, &buffer->capacity, needed, 1);
    if (buffer->status == OK) buffer->data[buffer->size] = '\0';
    return buffer->status;
}

Status buffer_append(Buffer *buffer, const void *data, size_t size) {
    TRY(buffer_reserve(buffer, size));
    copy_bytes(buffer->data + buffer->size, data, size);
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return OK;
}

Status buffer_printf(Buffer *buffer, const char *format, ...) {
    enum { USUAL_SIZE = 64 };
    for (size_t needed = USUAL_SIZE;;) {
        TRY(buffer_reserve(buffer, needed));
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        needed = (size_t)vsnprintf(buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (needed < room) {
            buffer->size += needed;
            return OK;
        }
    }
}

void buffer_clear(Buffer *buffer) {
    buffer->size = 0;
    buffer->status = OK;
    if (buffer->data) buffer->data[0] = '\0';
}

void buffer_free(Buffer *buffer) {
    mem_free(buffer->data);
    *buffer = (Buffer){};
}
