#include "text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "text/swar.h"

inline Utf8Verdict utf8_inspect(Span text, size_t *size) {
    uint8_t first = (uint8_t)text.data[0];
    *size = 1;
    if (first < 0x80) return UTF8_VALID;
    if (first < 0xC2 || first > 0xF4) return UTF8_INVALID;
    // The second byte's range excludes overlong forms, surrogates and what lies past U+10FFFF.
    uint8_t low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
    uint8_t high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
    for (size_t wanted = utf8_size(text.data[0]); *size < wanted; ++*size) {
        if (*size == text.size) return UTF8_UNFINISHED;
        uint8_t byte = (uint8_t)text.data[*size];
        if (byte < low || byte > high) return UTF8_INVALID;
        low = 0x80;
        high = 0xBF;
    }
    return UTF8_VALID;
}

Status utf8_check(Span text) {
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        Span rest = {text.data + at, text.size - at};
        uint64_t block = rest.size >= SWAR_WIDTH ? swar_load(rest.data) : UINT64_MAX;
        if (!(block & swar_repeat(0x80)))
            size = SWAR_WIDTH;
        else if (!(block & 0x80))
            size = swar_leading(~block & swar_repeat(0x80));
        else if ((block & 0xC0E0) == 0x80C0 && block & 0x1E) // two bytes, and not overlong
            size = 2;
        else if (utf8_inspect(rest, &size) != UTF8_VALID)
            return fail(ERR_INVALID, "invalid UTF-8 at byte %zu", at + 1);
    }
    return OK;
}

size_t utf8_count(Span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += !utf8_continues(text.data[i]);
    return count;
}

size_t utf8_put(uint32_t code, char *out) {
    return (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)out);
}

// The tokenizers library knows punctuation, marks and controls from Unicode 8, and its other
// properties from later versions. These ranges hold its answers where utf8proc's may be others.
typedef struct {
    uint32_t first, last;
    int32_t value;
} Difference;

#include "text/unicode_differences.inc"

static int compare_with_range(const void *key, const void *item) {
    uint32_t code = *(const uint32_t *)key;
    const Difference *range = item;
    return (code > range->last) - (code < range->first);
}

#define find_difference(table, code)                                                               \
    ((const Difference *)bsearch(&(code), table, COUNT_OF(table), sizeof *(table),                 \
                                 compare_with_range))

static bool category_between(uint32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    return category >= first && category <= last;
}

static CharClass classify(uint32_t code) {
    if ((code >= '\t' && code <= '\r') || code == 0x85 ||
        category_between(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP))
        return CHAR_SPACE;
    const Difference *difference = find_difference(class_differences, code);
    if (difference) return (CharClass)difference->value;
    if (category_between(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO)) return CHAR_LETTER;
    if (category_between(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO)) return CHAR_NUMBER;
    if (category_between(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO)) return CHAR_CONTROL;
    if (code < 0x80 || category_between(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO))
        return CHAR_PUNCTUATION;
    return utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_MN ? CHAR_MARK : CHAR_OTHER;
}

// An old accent stands in for the marks of Unicode 16 and 17 that can end a short grapheme.
static int32_t for_graphemes(uint32_t code) {
    bool is_new_mark =
        code == 0x897 || (code >= 0x1ACF && code <= 0x1ADD) || (code >= 0x1AE0 && code <= 0x1AEB);
    return is_new_mark ? 0x300 : (int32_t)code;
}

_Atomic uint8_t known_char_traits[CHARACTER_COUNT];

uint8_t learn_char_traits(uint32_t code) {
    int32_t stand_in = for_graphemes(code);
    bool alone = code != '\r' && utf8proc_grapheme_break(stand_in, stand_in);
    uint8_t traits = (uint8_t)(classify(code) | (alone ? CHAR_STANDS_ALONE : 0));
    atomic_store_explicit(&known_char_traits[code], traits, memory_order_relaxed);
    return traits;
}

bool char_is_word(uint32_t code) {
    const Difference *difference = find_difference(word_differences, code);
    if (difference) return difference->value;
    return category_between(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_PC;
}

uint8_t char_combining_class(uint32_t code) {
    uint8_t combining = (uint8_t)utf8proc_get_property((int32_t)code)->combining_class;
    return combining && !find_difference(normalization_differences, code) ? combining : 0;
}

size_t char_decompose(uint32_t code, uint32_t out[LONGEST_DECOMPOSITION]) {
    utf8proc_ssize_t count = utf8proc_decompose_char(
        (int32_t)code, (int32_t *)out, LONGEST_DECOMPOSITION, UTF8PROC_DECOMPOSE, nullptr);
    if (count > 0 && count <= LONGEST_DECOMPOSITION &&
        !find_difference(normalization_differences, code))
        return (size_t)count;
    out[0] = code;
    return 1;
}

size_t char_lowercase(uint32_t code, uint32_t out[LONGEST_LOWERCASE]) {
    const Difference *shift = find_difference(lowercase_differences, code);
    out[0] = (uint32_t)(shift ? (int32_t)code + shift->value : utf8proc_tolower((int32_t)code));
    if (code != 0x130) return 1;
    out[1] = 0x307; // a dotted capital I keeps its dot
    return 2;
}

size_t grapheme_end(Span text, size_t start) {
    size_t end = start;
    int32_t state = 0;
    for (uint32_t last = utf8_next(text.data, &end); end < text.size;) {
        size_t after = end;
        uint32_t next = utf8_next(text.data, &after);
        if (char_traits(last) & char_traits(next) & CHAR_STANDS_ALONE) break;
        if (utf8proc_grapheme_break_stateful(for_graphemes(last), for_graphemes(next), &state))
            break;
        last = next;
        end = after;
    }
    return end;
}

size_t skip_spaces(Span text, size_t at) {
    for (size_t next = at; at < text.size; at = next)
        if (char_class(utf8_next(text.data, &next)) != CHAR_SPACE) break;
    return at;
}

size_t skip_spaces_back(Span text, size_t at) {
    for (size_t next = at; at > 0; at = next)
        if (char_class(utf8_previous(text.data, &next)) != CHAR_SPACE) break;
    return at;
}
