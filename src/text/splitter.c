#include "text/splitter.h"

#include "text/component.h"
#include "text/swar.h"
#include "text/unicode.h"

Status metaspace_parse(const cJSON *json, bool *adds_space) {
    TRY(require_text(json, "replacement", SPACE_MARKER));
    *adds_space = true;
    TRY(json_bool(json, "add_prefix_space", adds_space));
    const char *scheme = *adds_space ? "always" : "never";
    TRY(json_string(json, "prepend_scheme", &scheme));
    *adds_space = str_equal(scheme, "always");
    if (*adds_space || str_equal(scheme, "never")) return OK;
    return unsupported_setting("Metaspace", "prepend_scheme");
}

Status splitter_parse(const cJSON *json, Splitter *splitter) {
    *splitter = (Splitter){.kind = SPLIT_BERT};
    if (component_is(json, "Sequence")) {
        const cJSON *steps = json_get(json, "pretokenizers");
        json = cJSON_GetArrayItem(steps, 0);
        if (component_is(json, "WhitespaceSplit") && component_is(json->next, "Metaspace")) {
            splitter->drops_spaces = true;
            json = json->next;
        }
        if (json && json->next)
            return fail(ERR_UNSUPPORTED, "unsupported pre-tokenizer: %s followed by %s",
                        component_type(json), component_type(json->next));
    }
    if (component_is(json, "BertPreTokenizer")) return OK;
    if (component_is(json, "ByteLevel")) {
        *splitter = (Splitter){.kind = SPLIT_BYTE_LEVEL, .adds_space = true};
        TRY(require_flag(json, "use_regex", true));
        return json_bool(json, "add_prefix_space", &splitter->adds_space);
    }
    if (!component_is(json, "Metaspace")) return unsupported_component("pre-tokenizer", json);
    splitter->kind = SPLIT_METASPACE;
    TRY(require_flag(json, "split", true));
    return metaspace_parse(json, &splitter->adds_space);
}

// A set of classes, one bit for each.
typedef unsigned ClassSet;

enum {
    LETTERS = 1 << CHAR_LETTER,
    NUMBERS = 1 << CHAR_NUMBER,
    SPACES = 1 << CHAR_SPACE,
    PUNCTUATION = 1 << CHAR_PUNCTUATION,
    SYMBOLS = PUNCTUATION | 1 << CHAR_OTHER | 1 << CHAR_MARK | 1 << CHAR_CONTROL,
};

static inline ClassSet next_class(TracedText text, size_t *at) {
    return 1U << char_class(utf8_next(text.data, at));
}

static inline size_t skip_classes(TracedText text, size_t at, ClassSet classes) {
    for (size_t next = at; at < text.size && next_class(text, &next) & classes;) at = next;
    return at;
}

// Finds the end of a short word without a branch for each letter.
static inline size_t skip_ascii_letters(TracedText text, size_t at) {
    size_t letters = SWAR_WIDTH;
    for (; letters == SWAR_WIDTH && at < text.size; at += letters)
        letters = swar_leading(swar_letters(swar_load(text.data + at)));
    return MIN(at, text.size);
}

// White space separates words, and each punctuation mark is one.
static inline Word bert_word(TracedText text, size_t start) {
    start += text.data[start] == ' ';
    size_t end = skip_ascii_letters(text, start);
    if (end == start) {
        end = start = skip_classes(text, start, SPACES);
        if (start < text.size && next_class(text, &end) == PUNCTUATION)
            return (Word){(uint32_t)start, (uint32_t)end};
    }
    end = skip_classes(text, end, ~(ClassSet)(SPACES | PUNCTUATION));
    return (Word){(uint32_t)start, (uint32_t)end};
}

static size_t contraction_size(TracedText text, size_t at) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (size <= text.size - at && memcmp(text.data + at, endings[i], size) == 0) return size;
    }
    return 0;
}

// GPT-2's pattern: 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
static inline size_t byte_level_end(TracedText text, size_t start) {
    size_t first = start + (text.data[start] == ' '), end = skip_ascii_letters(text, first);
    if (end > first) return text.data[end] & 0x80 ? skip_classes(text, end, LETTERS) : end;
    if (first == text.size) return first;
    size_t contraction = text.data[start] == '\'' ? contraction_size(text, start) : 0;
    if (contraction) return start + contraction;
    ClassSet found = next_class(text, &end);
    if (found != SPACES) return skip_classes(text, end, found & SYMBOLS ? SYMBOLS : found);
    size_t last = end = skip_classes(text, end, SPACES);
    utf8_previous(text.data, &last);
    return end < text.size && last > start ? last : end;
}

// A word begins at each space or marker, unless white space is dropped.
static inline Word metaspace_word(TracedText text, size_t start, bool drops_spaces) {
    if (drops_spaces) start = skip_classes(text, start + (text.data[start] == ' '), SPACES);
    size_t end = start < text.size ? start + utf8_size(text.data[start]) : start;
    while (end < text.size) {
        size_t visible = swar_leading(swar_between(swar_load(text.data + end), '!', '~'));
        end += visible;
        if (visible == SWAR_WIDTH) continue;
        if (end >= text.size || text.data[end] == ' ') break;
        size_t next = end;
        uint32_t code = utf8_next(text.data, &next);
        if (code == 0x2581 || (drops_spaces && char_class(code) == CHAR_SPACE)) break;
        end = next;
    }
    return (Word){(uint32_t)start, (uint32_t)MIN(end, text.size)};
}

size_t split_words(const Splitter *splitter, TracedText text, size_t *at, Word *words,
                   size_t capacity) {
    size_t count = 0, start = *at;
    while (start < text.size && count < capacity) {
        Word word;
        if (splitter->kind == SPLIT_BERT)
            word = bert_word(text, start);
        else if (splitter->kind == SPLIT_BYTE_LEVEL)
            word = (Word){(uint32_t)start, (uint32_t)byte_level_end(text, start)};
        else
            word = metaspace_word(text, start, splitter->drops_spaces);
        words[count] = word;
        count += word.end > word.start;
        start = word.end;
    }
    *at = start;
    return count;
}
