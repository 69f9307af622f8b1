#include "text/character_map.h"

#include "text/swar.h"
#include "text/unicode.h"

enum {
    LONGEST_REPLACEMENT = 64,
    // A longer grapheme is looked up character by character.
    LONGEST_WHOLE_GRAPHEME = 5,
};

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

Status character_map_spell(Span rules, Buffer *base64) {
    for (size_t at = 0; at < rules.size; at += 3) {
        uint8_t bytes[3] = {};
        size_t size = MIN(rules.size - at, sizeof bytes);
        memcpy(bytes, rules.data + at, size);
        uint32_t bits = (uint32_t)(bytes[0] << 16 | bytes[1] << 8 | bytes[2]);
        char digits[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= size; i++) digits[i] = base64_digits[bits >> (18 - 6 * i) & 63];
        buffer_append(base64, digits, sizeof digits);
    }
    return base64->status;
}

static bool read_base64(Span text, char *bytes, size_t *size) {
    uint8_t values[256];
    memset(values, UINT8_MAX, sizeof values);
    for (uint8_t i = 0; i < 64; i++) values[(uint8_t)base64_digits[i]] = i;
    uint32_t bits = 0, bit_count = 0;
    size_t written = 0;
    for (size_t i = 0; i < text.size && text.data[i] != '='; i++) {
        uint8_t value = values[(uint8_t)text.data[i]];
        if (value == UINT8_MAX) return false;
        bits = bits << 6 | value;
        bit_count += 6;
        if (bit_count < 8) continue;
        bit_count -= 8;
        bytes[written++] = (char)(bits >> bit_count);
    }
    *size = written;
    return true;
}

static size_t unit_offset(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & 1U << 9 ? 8 : 0);
}

// The replacement of the key's shortest prefix that has one, or nullptr.
static inline const char *find_rule(const CharacterMap *map, Span key) {
    size_t node = unit_offset(map->units[0]);
    for (size_t i = 0; i < key.size && key.data[i]; i++) {
        node ^= (uint8_t)key.data[i];
        if (node >= map->unit_count) break;
        uint32_t unit = map->units[node];
        if ((unit & 0x800000FF) != (uint8_t)key.data[i]) break;
        node ^= unit_offset(unit);
        if (!(unit & 1U << 8) || node >= map->unit_count) continue;
        size_t start = map->units[node] & 0x7FFFFFFF;
        if (start >= map->replacements.size || utf8_continues(map->replacements.data[start])) break;
        return map->replacements.data + start;
    }
    return nullptr;
}

static bool replacements_are_short(Span replacements) {
    for (size_t at = 0, size = 0; at < replacements.size; at += size + 1)
        if ((size = strlen(replacements.data + at)) > LONGEST_REPLACEMENT) return false;
    return true;
}

Status character_map_parse(Arena *arena, Span base64, CharacterMap *map) {
    // The trie's size in bytes comes first. The zeros left over end the last string.
    uint32_t *words = arena_new(arena, uint32_t, base64.size / 16 * 3 + 4);
    TRY_ALLOC(words);
    size_t size = 0;
    bool sound = read_base64(base64, (char *)words, &size) && size > sizeof *words &&
                 words[0] >= sizeof *words && words[0] <= size - sizeof *words;
    if (sound) {
        size_t end = sizeof *words + words[0];
        *map = (CharacterMap){words + 1, words[0] / sizeof *words,
                              (Span){(char *)words + end, size - end}, true};
    }
    if (!sound || utf8_check(map->replacements) != OK)
        return fail(ERR_INVALID, "the precompiled character map is damaged");
    if (!replacements_are_short(map->replacements))
        return fail(ERR_UNSUPPORTED, "a replacement in the character map is longer than %d bytes",
                    LONGEST_REPLACEMENT);
    for (int byte = ' '; byte <= '~'; byte++)
        if (find_rule(map, (Span){&(char){(char)byte}, 1})) map->keeps_ascii = false;
    return OK;
}

// Hands out the input's characters as origins, one for each character written, the way the
// tokenizers library does. It falls behind after a deletion at the very start.
typedef struct {
    TracedText input;
    size_t next;
    bool last_was_extra; // the last character written took no origin of its own
} Tracer;

static uint32_t take_origin(Tracer *tracer) {
    uint32_t origin = tracer->input.origins[tracer->next];
    tracer->next += utf8_size(tracer->input.data[tracer->next]);
    return origin;
}

// Gives origins to the last `size` bytes of `out`, which stand for `replaced`.
static void trace(Tracer *tracer, Span replaced, size_t size, TextBuffer *out) {
    size_t sources = utf8_count(replaced), end = out->bytes.count;
    uint32_t *origins = out->origins.items, origin = 0;
    if (end == 0) return;
    size_t at = end - size;
    if (size == 0 && tracer->last_was_extra) utf8_previous(out->bytes.items, &at);
    for (; at < end; at++) {
        if (!utf8_continues(out->bytes.items[at])) {
            tracer->last_was_extra = sources == 0;
            if (sources) origin = take_origin(tracer), sources--;
        }
        origins[at] = origin;
    }
    for (; sources; sources--) take_origin(tracer);
}

// `rule` is nullptr to keep the text as it is.
static inline Status write_text(Tracer *tracer, Span text, const char *rule, TextBuffer *out) {
    Span written = rule ? span_of(rule) : text;
    TRY(text_reserve(out, written.size));
    if (!rule && text.size <= SWAR_WIDTH)
        memcpy(text_end(out), text.data, SWAR_WIDTH);
    else
        memcpy(text_end(out), written.data, written.size);
    out->bytes.count += written.size;
    if (out->traced) trace(tracer, text, written.size, out);
    return OK;
}

static Status write_grapheme(const CharacterMap *map, Tracer *tracer, Span text, TextBuffer *out) {
    const char *rule = text.size <= LONGEST_WHOLE_GRAPHEME ? find_rule(map, text) : nullptr;
    if (rule || text.size == utf8_size(text.data[0])) return write_text(tracer, text, rule, out);
    for (size_t at = 0; at < text.size;) {
        Span character = {text.data + at, utf8_size(text.data[at])};
        TRY(write_text(tracer, character, find_rule(map, character), out));
        at += character.size;
    }
    return OK;
}

// The end of the printable ASCII from `at`, less a last character that a mark may follow.
static size_t plain_end(TracedText text, size_t start) {
    size_t end = start, printable = SWAR_WIDTH;
    for (; end < text.size && printable == SWAR_WIDTH; end += printable)
        printable = swar_leading(swar_between(swar_load(text.data + end), ' ', '~'));
    if (end >= text.size) return text.size;
    return end > start ? end - 1 : start;
}

Status character_map_apply(const CharacterMap *map, TracedText text, TextBuffer *out) {
    Tracer tracer = {.input = text};
    for (size_t at = 0, end = 0; at < text.size; at = end) {
        bool is_ascii = !(text.data[at] & 0x80);
        if (is_ascii && map->keeps_ascii && (end = plain_end(text, at)) > at) {
            TRY(write_text(&tracer, (Span){text.data + at, end - at}, nullptr, out));
        } else {
            end = grapheme_end(traced_span(text), at);
            TRY(write_grapheme(map, &tracer, (Span){text.data + at, end - at}, out));
        }
    }
    return OK;
}
