// Reading fields off the front of a Span.
#pragma once

#include "base/error.h"
#include "base/util.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files' numbers are used where they lie");

// For a literal, which may hold NUL.
#define MAGIC(literal) ((Span){literal, sizeof(literal) - 1})

static inline bool span_starts_with(Span span, Span prefix) {
    return span.size >= prefix.size && span_equal((Span){span.data, prefix.size}, prefix);
}

static inline Status take_bytes(Span *rest, uint64_t size, Span *taken) {
    if (size > rest->size) return fail(ERR_INVALID, "the file is cut short");
    *taken = (Span){rest->data, size};
    *rest = (Span){rest->data + size, rest->size - size};
    return OK;
}

// An unsigned little-endian number of up to 8 bytes.
static inline Status take_number(Span *rest, size_t size, uint64_t *number) {
    Span bytes;
    TRY(take_bytes(rest, size, &bytes));
    *number = 0;
    copy_bytes(number, bytes.data, size);
    return OK;
}

// Bytes that follow their count, which takes `count_size` bytes.
static inline Status take_counted(Span *rest, size_t count_size, Span *taken) {
    uint64_t size;
    TRY(take_number(rest, count_size, &size));
    return take_bytes(rest, size, taken);
}
