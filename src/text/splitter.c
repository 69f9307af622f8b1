#include "text/splitter.h"

#include "text/byte_sets.h"
#include "text/component.h"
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

// ---- Words are found a block at a time, since no branch could predict where one ends.

// Every byte of a character is in the set of its class.
typedef struct {
    ByteSet by_class[CHAR_CLASS_MASK + 1];
    ByteSet firsts; // of each character
    ByteSet blanks, apostrophes, markers;
} Block;

// `text` begins with the block.
static inline Block classify_block(Span text) {
    ByteSet inside = text.size < BYTE_SET_SIZE ? ((ByteSet)1 << text.size) - 1 : ~(ByteSet)0;
    ByteSet letters = bytes_between(text.data, 'a', 'z') | bytes_between(text.data, 'A', 'Z');
    ByteSet numbers = bytes_between(text.data, '0', '9');
    ByteSet visible = bytes_between(text.data, '!', '~'),
            blanks = bytes_between(text.data, ' ', ' ');
    Block block = {{[CHAR_LETTER] = letters,
                    [CHAR_NUMBER] = numbers,
                    [CHAR_SPACE] = blanks,
                    [CHAR_PUNCTUATION] = visible & ~(letters | numbers)},
                   (visible | blanks) & inside,
                   blanks,
                   bytes_between(text.data, '\'', '\'')};
    for (ByteSet rest = inside & ~block.firsts; rest;) {
        size_t first = first_in(rest), next = first;
        uint32_t code = utf8_next(text.data, &next);
        ByteSet bytes = (((ByteSet)1 << (next - first)) - 1) << first;
        block.by_class[char_class(code)] |= bytes;
        block.firsts |= (ByteSet)1 << first;
        block.markers |= (ByteSet)(code == 0x2581) << first;
        rest &= ~bytes;
    }
    return block;
}

static size_t contraction_size(Span text, size_t at) {
    static const char *const endings[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (size <= text.size - at && memcmp(text.data + at, endings[i], size) == 0) return size;
    }
    return 0;
}

static ByteSet edges_of(ByteSet set) {
    return set ^ set << 1;
}

// GPT-2's pattern: 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
static inline ByteSet byte_level_cuts(const Block *block, Span text, bool begins_word) {
    ByteSet spaces = block->by_class[CHAR_SPACE];
    ByteSet cuts = edges_of(block->by_class[CHAR_LETTER]) | edges_of(block->by_class[CHAR_NUMBER]) |
                   edges_of(spaces);
    cuts = (cuts & ~(block->blanks << 1) & block->firsts) | begins_word;
    for (ByteSet runs = spaces & spaces << 1 & block->firsts; runs; runs &= runs - 1) {
        size_t first = first_in(runs), next = first + utf8_size(text.data[first]);
        if (next < text.size && char_class(utf8_next(text.data, &next)) != CHAR_SPACE)
            cuts |= (ByteSet)1 << first;
    }
    for (ByteSet quotes = block->apostrophes & cuts; quotes; quotes &= quotes - 1) {
        size_t first = first_in(quotes), size = contraction_size(text, first);
        if (size) cuts = (cuts & ~((ByteSet)2 << first)) | (ByteSet)1 << size << first;
    }
    return cuts;
}

// The bytes at which a word, or something dropped, begins. That of the first byte means nothing.
static inline ByteSet find_cuts(const Splitter *splitter, const Block *block, ByteSet dropped,
                                Span text, bool begins_word) {
    if (splitter->kind == SPLIT_BYTE_LEVEL) return byte_level_cuts(block, text, begins_word);
    bool is_bert = splitter->kind == SPLIT_BERT;
    ByteSet alone = dropped | (is_bert ? block->by_class[CHAR_PUNCTUATION] : 0);
    return (alone | alone << 1 | (is_bert ? 0 : block->blanks | block->markers)) & block->firsts;
}

size_t split_words(const Splitter *splitter, TracedText text, size_t *at,
                   Word words[static WORD_BATCH]) {
    bool drops_spaces = splitter->kind == SPLIT_BERT || splitter->drops_spaces;
    size_t count = 0, start = *at;
    // A block begins with a word, or else goes on with one that filled the last block.
    for (size_t first = start; start < text.size && count + BYTE_SET_SIZE <= WORD_BATCH;) {
        Span rest = {text.data + first, text.size - first};
        Block block = classify_block(rest);
        ByteSet dropped = drops_spaces ? block.by_class[CHAR_SPACE] : 0;
        ByteSet cuts = find_cuts(splitter, &block, dropped, rest, first == start) & ~(ByteSet)1;
        if (rest.size < BYTE_SET_SIZE) cuts |= (ByteSet)1 << rest.size;
        if (!cuts) {
            first += last_in(block.firsts);
            continue;
        }
        Word *earliest = &words[count];
        ByteSet starts = (cuts | 1) & ~dropped;
        for (ByteSet ends = cuts & ~(dropped << 1); ends; ends &= ends - 1, starts &= starts - 1)
            words[count++] =
                (Word){(uint32_t)(first + first_in(starts)), (uint32_t)(first + first_in(ends))};
        if (first != start) earliest->start = (uint32_t)start;
        start = first += last_in(cuts);
    }
    *at = start;
    return count;
}
