// Vocabularies and merges are scanned in place: a tree of them costs more time and memory than all
// the rest of loading, and cJSON's strings cannot hold NUL. Every other member goes to cJSON.
#include <errno.h>
#include <math.h>

#include "text/component.h"
#include "text/files.h"
#include "text/unicode.h"

typedef struct {
    const char *start, *at, *end;
    Contents *contents;
    Buffer text; // the last key or Unigram token
} Scanner;

static void scanner_free(Scanner *scanner) {
    buffer_free(&scanner->text);
}

static Status syntax_error(const Scanner *scanner) {
    if (scanner->at == scanner->end) return fail(ERR_INVALID, "the JSON is cut short");
    return fail(ERR_INVALID, "invalid JSON at byte %td", scanner->at - scanner->start + 1);
}

// The next character that is not white space, or NUL at the end.
static inline char peek(Scanner *scanner) {
    for (; scanner->at < scanner->end; scanner->at++) {
        char next = *scanner->at;
        if (next != ' ' && next != '\n' && next != '\r' && next != '\t') return next;
    }
    return '\0';
}

static inline bool accept(Scanner *scanner, char wanted) {
    bool found = peek(scanner) == wanted;
    scanner->at += found;
    return found;
}

static inline Status expect(Scanner *scanner, char wanted) {
    return accept(scanner, wanted) ? OK : syntax_error(scanner);
}

static Status scan_hex(Scanner *scanner, uint32_t *unit) {
    *unit = 0;
    for (int i = 0; i < 4; i++, scanner->at++) {
        if (scanner->at == scanner->end) return syntax_error(scanner);
        uint32_t digit = (uint32_t)*scanner->at - '0',
                 letter = (uint32_t)(*scanner->at | ' ') - 'a';
        if (digit > 9 && letter > 5) return syntax_error(scanner);
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return OK;
}

// Begins after the backslash.
static Status scan_escape(Scanner *scanner, Buffer *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (scanner->at == scanner->end) return syntax_error(scanner);
    char letter = *scanner->at++;
    const char *simple = memchr(letters, letter, sizeof letters - 1);
    if (simple) return buffer_append(out, meanings + (simple - letters), 1);
    if (letter != 'u') return syntax_error(scanner);
    uint32_t code, low = 0;
    TRY(scan_hex(scanner, &code));
    if (code >= 0xD800 && code < 0xE000) {
        if (scanner->end - scanner->at > 2 && memcmp(scanner->at, "\\u", 2) == 0) {
            scanner->at += 2;
            TRY(scan_hex(scanner, &low));
        }
        if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) return syntax_error(scanner);
        code = 0x10000 + ((code - 0xD800) << 10 | (low - 0xDC00));
    }
    char bytes[UTF8_LONGEST];
    return buffer_append(out, bytes, utf8_put(code, bytes));
}

static Status scan_string(Scanner *scanner, Buffer *out) {
    TRY(expect(scanner, '"'));
    for (;;) {
        const char *at = scanner->at;
        while (at < scanner->end && *at != '"' && *at != '\\') at++;
        TRY(buffer_append(out, scanner->at, (size_t)(at - scanner->at)));
        scanner->at = at;
        if (at == scanner->end) return syntax_error(scanner);
        if (*scanner->at++ == '"') return OK;
        TRY(scan_escape(scanner, out));
    }
}

// The caller deletes the value.
static Status scan_value(Scanner *scanner, cJSON **value) {
    if (!peek(scanner)) return syntax_error(scanner);
    size_t size = (size_t)(scanner->end - scanner->at);
    errno = 0; // cJSON does not say why it failed
    *value = cJSON_ParseWithLengthOpts(scanner->at, size, &scanner->at, false);
    if (!*value && errno == ENOMEM) return fail(ERR_MEMORY, "out of memory");
    return *value ? OK : syntax_error(scanner);
}

// The quotient, correctly rounded.
static double divide(uint64_t digits, uint64_t scale) {
    if (scale == 1 || !digits) return (double)digits;
    int up = __builtin_clzll(digits), down = __builtin_clzll(scale);
    unsigned __int128 dividend = (unsigned __int128)(digits << up) << 63;
    uint64_t quotient = (uint64_t)(dividend / (scale << down));
    bool has_remainder = (unsigned __int128)quotient * (scale << down) != dividend;
    return ldexp((double)(quotient | has_remainder), down - up - 63);
}

static Status scan_number(Scanner *scanner, double *number) {
    enum { MOST_DIGITS = 19 };
    bool negative = peek(scanner) == '-', in_fraction = false;
    const char *at = scanner->at + negative;
    uint64_t digits = 0, scale = 1;
    size_t count = 0;
    for (; at < scanner->end && (*at == '.' ? !in_fraction : *at >= '0' && *at <= '9'); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        digits = digits * 10 + (uint64_t)(*at - '0');
        scale *= in_fraction ? 10 : 1;
        count++;
    }
    if (count && count <= MOST_DIGITS && at < scanner->end && (*at | ' ') != 'e') {
        bool twice = scanner->contents->rounds_twice;
        *number = twice ? (double)digits / (double)scale : divide(digits, scale);
        if (negative) *number = -*number;
        scanner->at = at;
        return OK;
    }
    cJSON *value = nullptr;
    TRY(scan_value(scanner, &value));
    bool is_number = cJSON_IsNumber(value);
    *number = value->valuedouble;
    cJSON_Delete(value);
    return is_number ? OK : syntax_error(scanner);
}

typedef Status ItemScanner(Scanner *scanner, cJSON *parent);

// `brackets` is "{}" or "[]".
static inline Status scan_items(Scanner *scanner, const char *brackets, ItemScanner *scan_item,
                                cJSON *parent) {
    TRY(expect(scanner, brackets[0]));
    if (accept(scanner, brackets[1])) return OK;
    do TRY(scan_item(scanner, parent));
    while (accept(scanner, ','));
    return expect(scanner, brackets[1]);
}

static Status scan_token_and_id(Scanner *scanner, cJSON *parent) {
    (void)parent;
    Vocabulary *vocabulary = &scanner->contents->model->vocabulary;
    size_t start = vocabulary->text.size;
    double id;
    TRY(scan_string(scanner, &vocabulary->text));
    TRY(expect(scanner, ':'));
    TRY(scan_number(scanner, &id));
    return vocabulary_commit(vocabulary, start, (int64_t)MAX(-1, MIN(id, MOST_TOKENS)));
}

static Status scan_token_and_score(Scanner *scanner, cJSON *parent) {
    (void)parent;
    double score;
    buffer_clear(&scanner->text);
    TRY(expect(scanner, '['));
    TRY(scan_string(scanner, &scanner->text));
    TRY(expect(scanner, ','));
    peek(scanner);
    const char *start = scanner->at;
    TRY(scan_number(scanner, &score));
    Buffer *spelled = &scanner->contents->model->unigram.spelled_scores;
    buffer_append(spelled, start, (size_t)(scanner->at - start));
    TRY(buffer_append(spelled, "", 1));
    TRY(expect(scanner, ']'));
    return add_scored_token(scanner->contents->model, buffer_span(&scanner->text), score);
}

static Status scan_merge(Scanner *scanner, cJSON *parent) {
    (void)parent;
    MergeList *merges = &scanner->contents->merges;
    size_t start = merges->text.size;
    if (!accept(scanner, '[')) {
        TRY(scan_string(scanner, &merges->text));
        return split_merge(merges, start);
    }
    for (const char *after = ",]"; *after; after++) {
        TRY(scan_string(scanner, &merges->text));
        TRY(array_push(&merges->ends, merges->text.size));
        TRY(expect(scanner, *after));
    }
    return OK;
}

static Status scan_key(Scanner *scanner, const char **key) {
    buffer_clear(&scanner->text);
    TRY(scan_string(scanner, &scanner->text));
    *key = buffer_text(&scanner->text);
    return expect(scanner, ':');
}

static Status keep_member(cJSON *parent, const char *key, cJSON *value) {
    if (value && cJSON_AddItemToObject(parent, key, value)) return OK;
    cJSON_Delete(value);
    return fail(ERR_MEMORY, "out of memory");
}

static Status scan_model_member(Scanner *scanner, cJSON *model) {
    const char *key;
    TRY(scan_key(scanner, &key));
    if (str_equal(key, "merges")) {
        scanner->contents->model->kind = TOKENIZER_BPE;
        return scan_items(scanner, "[]", scan_merge, nullptr);
    }
    if (str_equal(key, "vocab") && peek(scanner) == '[') {
        scanner->contents->model->kind = TOKENIZER_UNIGRAM;
        return scan_items(scanner, "[]", scan_token_and_score, nullptr);
    }
    if (str_equal(key, "vocab")) return scan_items(scanner, "{}", scan_token_and_id, nullptr);
    cJSON *value = nullptr;
    TRY(scan_value(scanner, &value));
    return keep_member(model, key, value);
}

static Status scan_document_member(Scanner *scanner, cJSON *document) {
    const char *key;
    TRY(scan_key(scanner, &key));
    cJSON *value = nullptr;
    if (!str_equal(key, "model")) {
        TRY(scan_value(scanner, &value));
        return keep_member(document, key, value);
    }
    TRY(keep_member(document, key, value = cJSON_CreateObject()));
    return scan_items(scanner, "{}", scan_model_member, value);
}

static Status scan_document(Span text, Contents *contents, ItemScanner *scan_member) {
    TRY(utf8_check(text));
    SCOPED(scanner_free) Scanner scanner = {text.data, text.data, text.data + text.size, contents};
    TRY(scan_items(&scanner, "{}", scan_member, contents->document));
    peek(&scanner);
    return scanner.at == scanner.end ? OK : syntax_error(&scanner);
}

Status read_vocab_json(Span text, Contents *contents) {
    contents->model->kind = TOKENIZER_BPE;
    return scan_document(text, contents, scan_token_and_id);
}

Status read_tokenizer_json(Span text, Contents *contents) {
    // Old files name no type, so the kind comes from what the model holds.
    contents->model->kind = TOKENIZER_WORDPIECE;
    TRY(json_parse(contents->arena, span_of("{}"), &contents->document));
    TRY(scan_document(text, contents, scan_document_member));
    const cJSON *model = json_get(contents->document, "model");
    if (!model) return fail(ERR_INVALID, "it has no \"model\"");
    if (json_get(model, "type") && !component_is(model, model_names[contents->model->kind]))
        return unsupported_component("tokenizer model", model);
    return OK;
}
