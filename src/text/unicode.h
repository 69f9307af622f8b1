// UTF-8, and character properties as the tokenizers library sees them.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/util.h"

enum { CHARACTER_COUNT = 0x110000, UTF8_LONGEST = 4 };

// ---- UTF-8

typedef enum { UTF8_VALID, UTF8_INVALID, UTF8_UNFINISHED } Utf8Verdict;

// Judges the first character of a text that is not empty. *size is its length, or else the length
// of what one replacement character should stand for.
Utf8Verdict utf8_inspect(Span text, size_t *size);
// The message gives the position of the first bad byte.
Status utf8_check(Span text);

// The next five take valid text.
static inline bool utf8_continues(char byte) {
    return (byte & 0xC0) == 0x80;
}

static inline size_t utf8_size(char first_byte) {
    uint8_t byte = (uint8_t)first_byte;
    return 1U + (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
}

// Returns the character at *at, and moves past it.
static inline uint32_t utf8_next(const char *text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text + *at;
    uint32_t first = bytes[0];
    if (first < 0x80) return *at += 1, first;
    uint32_t code = (first & 0x1F) << 6 | (bytes[1] & 0x3FU);
    if (first < 0xE0) return *at += 2, code;
    code = code << 6 | (bytes[2] & 0x3FU);
    if (first < 0xF0) return *at += 3, code;
    return *at += 4, (code & 0x7FFF) << 6 | (bytes[3] & 0x3FU);
}

// Returns the character before *at, and moves to its start.
static inline uint32_t utf8_previous(const char *text, size_t *at) {
    do --*at;
    while (utf8_continues(text[*at]));
    size_t start = *at;
    return utf8_next(text, &start);
}

size_t utf8_count(Span text);
// Returns how many bytes it wrote.
size_t utf8_put(uint32_t code, char *out);

// ---- Properties

typedef enum {
    CHAR_OTHER = 1,
    CHAR_LETTER,
    CHAR_NUMBER,
    CHAR_SPACE,
    CHAR_PUNCTUATION, // with ASCII's symbols
    CHAR_MARK,        // nonspacing
    CHAR_CONTROL,     // with format and private characters, and U+FFFD
} CharClass;

// A character's traits are its class and this flag: two such never share a grapheme.
enum { CHAR_CLASS_MASK = 7, CHAR_STANDS_ALONE = 8 };

// Filled as characters are met. Threads that race store the same value.
extern _Atomic uint8_t known_char_traits[CHARACTER_COUNT];
uint8_t learn_char_traits(uint32_t code);

static inline uint8_t char_traits(uint32_t code) {
    uint8_t traits = atomic_load_explicit(&known_char_traits[code], memory_order_relaxed);
    return traits ? traits : learn_char_traits(code);
}

static inline CharClass char_class(uint32_t code) {
    return (CharClass)(char_traits(code) & CHAR_CLASS_MASK);
}

// What \w matches.
bool char_is_word(uint32_t code);
// Zero for a character that canonical ordering never moves.
uint8_t char_combining_class(uint32_t code);

// These two return how many characters they wrote.
enum { LONGEST_DECOMPOSITION = 4, LONGEST_LOWERCASE = 2 };
size_t char_decompose(uint32_t code, uint32_t out[LONGEST_DECOMPOSITION]);
size_t char_lowercase(uint32_t code, uint32_t out[LONGEST_LOWERCASE]);

// The end of the extended grapheme cluster that begins at `start`.
size_t grapheme_end(Span text, size_t start);

// Where the white space that begins at `at`, or ends there, stops.
size_t skip_spaces(Span text, size_t at);
size_t skip_spaces_back(Span text, size_t at);
