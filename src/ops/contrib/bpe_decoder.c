// BpeDecoder: each row of ids to one string. Broken UTF-8 stays as it is.
#include <stdlib.h>

#include "ops/contrib/contrib.h"
#include "text/unicode.h"

enum { MAX_TOKEN_ID = 1 << 20, SPELLING_LIMIT = 0x800 };

typedef struct {
    Span bytes; // `data` is nullptr for an id that has no token
    bool special;
} Token;

typedef struct {
    ARRAY(Token) tokens;
    int16_t bytes[SPELLING_LIMIT]; // by the character that spells each, plus one
} Tables;

static Status parse_decoder(const Node *node, void *params) {
    lazy_tables_start(params);
    if (!node_string(node, "id_vocab", "").size || !node_string(node, "byte_decoder", "").size)
        return fail(ERR_INVALID, "'id_vocab' or 'byte_decoder' is missing");
    if (node_int(node, "whitespace_token", 0) || node_int(node, "en_normalization", 0))
        return fail(ERR_UNSUPPORTED, "'whitespace_token' and 'en_normalization' are not supported");
    return OK;
}

static Status shape_decoder(OpCall *call) {
    const Tensor *ids = call->inputs[0];
    TRY(require_type(ids, TYPE_SET(TYPE_INT64), "the ids"));
    TRY(require_rank(ids, 1, 2, "the ids"));
    tensor_describe(&call->outputs[0], TYPE_STRING, 1, ids->rank == 2 ? ids->dims : (Dim[]){1});
    return OK;
}

// ---- The attributes, which are lists of lines

typedef Status LineReader(Arena *arena, char *line, Tables *tables);

static Status read_lines(const Node *node, const char *name, LineReader *read, Arena *arena,
                         Tables *tables) {
    Span text = node_string(node, name, "");
    TRY_IN(utf8_check(text), "'%s'", name);
    char *rest = arena_span(arena, text);
    TRY_ALLOC(rest);
    while (rest && *rest) TRY_IN(read(arena, strsep(&rest, "\n"), tables), "'%s'", name);
    return OK;
}

// Moves past the number, and past a tab after it.
static Status take_number(char **line, size_t limit, size_t *number) {
    char *end;
    *number = strtoull(*line, &end, 10);
    if (end == *line) return fail(ERR_INVALID, "a line lacks a number");
    if (*number >= limit) return fail(ERR_UNSUPPORTED, "a number is not below %zu", limit);
    *line = end + (*end == '\t');
    return OK;
}

static Status read_byte(Arena *arena, char *line, Tables *tables) {
    (void)arena;
    size_t code, byte;
    TRY(take_number(&line, SPELLING_LIMIT, &code));
    TRY(take_number(&line, 256, &byte));
    tables->bytes[code] = (int16_t)(byte + 1);
    return OK;
}

static Status read_token(Arena *arena, char *line, Tables *tables) {
    size_t size = 0;
    for (size_t at = 0; line[at];) {
        uint32_t code = utf8_next(line, &at);
        if (code >= SPELLING_LIMIT || !tables->bytes[code])
            return fail(ERR_INVALID, "token %zu is not spelled in bytes", tables->tokens.count);
        line[size++] = (char)(tables->bytes[code] - 1);
    }
    return arena_push(arena, &tables->tokens, (Token){{line, size}});
}

static Status take_token(Arena *arena, char **line, Tables *tables, Token **token) {
    size_t id;
    TRY(take_number(line, MAX_TOKEN_ID, &id));
    while (tables->tokens.count <= id) TRY(arena_push(arena, &tables->tokens, (Token){}));
    *token = &tables->tokens.items[id];
    return OK;
}

static Status read_added(Arena *arena, char *line, Tables *tables) {
    Token *token;
    TRY(take_token(arena, &line, tables, &token));
    token->bytes = span_of(line);
    return OK;
}

static Status read_special(Arena *arena, char *line, Tables *tables) {
    Token *token;
    TRY(take_token(arena, &line, tables, &token));
    token->special = true;
    return OK;
}

static Status read_tables(const Node *node, Arena *arena, const void **out) {
    Tables *tables = arena_new(arena, Tables, 1);
    TRY_ALLOC(*out = tables);
    TRY(read_lines(node, "byte_decoder", read_byte, arena, tables));
    TRY(read_lines(node, "id_vocab", read_token, arena, tables));
    TRY(read_lines(node, "added_tokens", read_added, arena, tables));
    return read_lines(node, "all_special_ids", read_special, arena, tables);
}

// ---- Running

static Status run_decoder(OpCall *call) {
    const void *found;
    TRY(lazy_tables_get(call, read_tables, &found));
    const Tables *tables = found;
    const Tensor *ids = call->inputs[0];
    bool skips = node_int(call->node, "skip_special_tokens", 0) != 0;
    Span unknown = node_string(call->node, "unk_token", "<|endoftext|>");
    const int64_t *id = ids->data;
    SCOPED_BUFFER Buffer text = {};
    for (size_t row = 0; row < tensor_count(&call->outputs[0]); row++) {
        buffer_clear(&text);
        for (Dim column = 0; column < ids->dims[ids->rank - 1]; column++, id++) {
            Token token = {};
            if ((uint64_t)*id < tables->tokens.count) token = tables->tokens.items[*id];
            if (skips && (token.special || !token.bytes.data)) continue;
            Span bytes = token.bytes.data ? token.bytes : unknown;
            TRY(buffer_append(&text, bytes.data, bytes.size));
        }
        TRY(store_string(call, row, &text));
    }
    return OK;
}

const Operator OP_BPE_DECODER = {
    .name = "BpeDecoder",
    .domain = CONTRIB_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .params_size = sizeof(LazyTables),
    .parse = parse_decoder,
    .release = lazy_tables_free,
    .shape = shape_decoder,
    .run = run_decoder,
};
