// The hub's etags: the SHA-256 of a large file, and git's SHA-1 of any other.
#pragma once

#include "base/error.h"
#include "base/util.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

static inline bool is_hex(const char *text, size_t digits) {
    return strspn(text, "0123456789abcdef") == digits && !text[digits];
}

// Hashes the first `size` bytes of an open file. An etag of neither form, as a mirror may send,
// says nothing of the contents and matches any.
Status etag_check(const char *etag, int descriptor, uint64_t size, const char *path, bool *matches);
