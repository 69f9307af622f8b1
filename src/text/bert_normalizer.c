#include "text/bert_normalizer.h"

#include <stdlib.h>

#include "text/swar.h"
#include "text/unicode.h"

typedef struct Decomposed {
    uint32_t code;
    uint32_t position; // before canonical ordering
    uint8_t combining_class;
    bool leads; // it is the first that its source character gave
} Decomposed;

// What a character turns into, unless that depends on its neighbours.
typedef struct KnownCharacter {
    uint32_t key; // the character plus one
    uint8_t size;
    char bytes[11];
} KnownCharacter;

enum { KNOWN_CHARACTERS = 1 << 14 };

static bool is_chinese(uint32_t code) {
    static const uint32_t ranges[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                         {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                         {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1]) return true;
    return false;
}

static bool is_unwanted(uint32_t code) {
    return char_class(code) == CHAR_CONTROL || code == '\v' || code == '\f' || code == 0x85;
}

static Status push(BertScratch *scratch, uint32_t code, uint8_t combining_class, bool leads) {
    Decomposed character = {code, (uint32_t)scratch->characters.count, combining_class, leads};
    return array_push(&scratch->characters, character);
}

static Status expand(BertOptions options, BertScratch *scratch, uint32_t code, uint32_t origin) {
    if (options.clean && is_unwanted(code)) return OK;
    if (options.clean && char_class(code) == CHAR_SPACE) code = ' ';
    TRY(array_push(&scratch->origins, origin));
    bool spaced = options.space_chinese && is_chinese(code);
    if (spaced) TRY(push(scratch, ' ', 0, true));
    uint32_t parts[LONGEST_DECOMPOSITION] = {code};
    size_t count = options.strip_accents ? char_decompose(code, parts) : 1;
    for (size_t i = 0; i < count; i++) {
        uint8_t combining_class = options.strip_accents ? char_combining_class(parts[i]) : 0;
        TRY(push(scratch, parts[i], combining_class, i == 0 && !spaced));
    }
    return spaced ? push(scratch, ' ', 0, false) : OK;
}

static int compare_marks(const void *left, const void *right) {
    const Decomposed *a = left, *b = right;
    if (a->combining_class != b->combining_class) return a->combining_class - b->combining_class;
    return (a->position > b->position) - (a->position < b->position);
}

static void order_marks(Decomposed *characters, size_t count) {
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && characters[end].combining_class) end++;
        if (end - start > 1)
            qsort(characters + start, end - start, sizeof *characters, compare_marks);
    }
}

// The whole rule. *movable tells whether the result has a mark that neighbours could reorder.
static Status normalize_fully(BertOptions options, BertScratch *scratch, TracedText text,
                              TextBuffer *out, bool *movable) {
    scratch->characters.count = scratch->origins.count = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t origin = traced_origin(text, at);
        TRY(expand(options, scratch, utf8_next(text.data, &at), origin));
    }
    order_marks(scratch->characters.items, scratch->characters.count);
    *movable = false;
    // Origins stay in their places while marks move, as in the tokenizers library.
    for (size_t i = 0, sources = 0; i < scratch->characters.count; i++) {
        Decomposed character = scratch->characters.items[i];
        sources += character.leads;
        if (options.strip_accents && char_class(character.code) == CHAR_MARK) continue;
        *movable |= character.combining_class != 0;
        uint32_t codes[LONGEST_LOWERCASE] = {character.code};
        size_t count = options.lowercase ? char_lowercase(character.code, codes) : 1;
        char bytes[LONGEST_LOWERCASE * UTF8_LONGEST];
        size_t size = 0;
        for (size_t k = 0; k < count; k++) size += utf8_put(codes[k], bytes + size);
        TRY(text_insert(out, (Span){bytes, size}, scratch->origins.items[MAX(sources, 1) - 1]));
    }
    return OK;
}

static bool is_printable_ascii(char byte) {
    return byte >= ' ' && byte <= '~';
}

// Normalizes what lies between *at and the next printable ASCII, which marks never move across.
static Status normalize_stretch(BertOptions options, BertScratch *scratch, TracedText text,
                                size_t *at, TextBuffer *out) {
    if (!scratch->known)
        TRY_ALLOC(scratch->known = mem_zalloc(KNOWN_CHARACTERS, sizeof *scratch->known));
    size_t start = *at, out_start = out->bytes.count, end = start;
    while (end < text.size && !is_printable_ascii(text.data[end])) end++;
    *at = end;
    bool movable = false;
    for (size_t from = start, to = start; to < end && !movable; from = to) {
        uint32_t code = utf8_next(text.data, &to);
        KnownCharacter *known = &scratch->known[code % KNOWN_CHARACTERS];
        if (known->key == code + 1) {
            TRY(text_reserve(out, sizeof known->bytes));
            memcpy(text_end(out), known->bytes, sizeof known->bytes);
            text_commit(out, known->size, traced_origin(text, from));
            continue;
        }
        size_t before = out->bytes.count;
        TRY(normalize_fully(options, scratch, traced_slice(text, from, to), out, &movable));
        size_t size = out->bytes.count - before;
        if (movable || size > sizeof known->bytes) continue;
        *known = (KnownCharacter){code + 1, (uint8_t)size};
        memcpy(known->bytes, out->bytes.items + before, size);
    }
    if (!movable) return OK;
    out->bytes.count = out_start;
    return normalize_fully(options, scratch, traced_slice(text, start, end), out, &movable);
}

// Returns how much printable ASCII the text began with. `out` has room for all the text.
static size_t copy_printable(bool lowercase, TracedText text, TextBuffer *out) {
    char *to = text_end(out);
    uint64_t case_bits = lowercase ? swar_repeat('a' - 'A') : 0;
    size_t size = 0;
    for (; size < text.size; size += SWAR_WIDTH) {
        uint64_t block = swar_load(text.data + size);
        uint64_t lowered = block | (swar_between(block, 'A', 'Z') >> 2 & case_bits);
        memcpy(to + size, &lowered, sizeof lowered);
        size_t printable = swar_leading(swar_between(block, ' ', '~'));
        if (printable == SWAR_WIDTH) continue;
        size += printable;
        break;
    }
    size = MIN(size, text.size);
    if (text.origins)
        copy_bytes(out->origins.items + out->bytes.count, text.origins, size * sizeof(uint32_t));
    out->bytes.count += size;
    return size;
}

Status bert_normalize(BertOptions options, BertScratch *scratch, TracedText text, TextBuffer *out) {
    for (size_t at = 0; at < text.size;) {
        TRY(text_reserve(out, text.size - at));
        at += copy_printable(options.lowercase, traced_slice(text, at, text.size), out);
        if (at < text.size) TRY(normalize_stretch(options, scratch, text, &at, out));
    }
    return OK;
}

void bert_scratch_free(BertScratch *scratch) {
    mem_free(scratch->known);
    mem_free(scratch->characters.items);
    mem_free(scratch->origins.items);
}
