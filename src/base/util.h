// Small arithmetic helpers and the borrowed byte range.
#pragma once

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

enum { CACHE_LINE = 64 };

static inline size_t ceil_div(size_t value, size_t divisor) {
    return (value + divisor - 1) / divisor;
}

static inline size_t round_up(size_t value, size_t multiple) {
    return ceil_div(value, multiple) * multiple;
}

// Both return false on overflow.
static inline bool size_mul(size_t a, size_t b, size_t *product) {
    return !ckd_mul(product, a, b);
}

static inline bool size_add(size_t a, size_t b, size_t *sum) {
    return !ckd_add(sum, a, b);
}

// memcpy, but defined for the null pointers that empty ranges may have.
static inline void copy_bytes(void *to, const void *from, size_t size) {
    if (size) memcpy(to, from, size);
}

static inline bool str_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

static inline bool str_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool str_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && str_equal(text + length - suffix_length, suffix);
}

// Borrowed bytes, not NUL-terminated.
typedef struct {
    const char *data;
    size_t size;
} Span;

// The arguments for "%.*s".
#define SPAN_ARGS(span) (int)(span).size, (span).data

static inline Span span_of(const char *text) {
    return (Span){text, strlen(text)};
}

static inline bool span_equal(Span a, Span b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(Span span, const char *text) {
    return span_equal(span, span_of(text));
}
