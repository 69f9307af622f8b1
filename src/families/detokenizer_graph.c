// Standard nodes expand a row's ids to bytes and repair their UTF-8, since a runtime may refuse a
// broken string. BpeDecoder then only joins bytes, a row at a time: it misreads a batch.
#include "families/text_graph.h"
#include "ops/contrib/contrib.h"
#include "text/plain_bpe.h"
#include "text/unicode.h"

// BpeDecoder's ids after those of the bytes, and the character that spells its byte 0.
enum { REPLACEMENT = 256, NOTHING = 257, FIRST_SPELLING = 0x100 };
enum { MOST_FOLLOWERS = UTF8_LONGEST - 1 };

// Token i has the bytes from starts[i] to starts[i + 1]. One more, empty, stands for unknown ids.
typedef struct {
    Value *bytes, *starts;
    int64_t count, longest;
} TokenTable;

static TokenTable emit_token_table(Builder *builder, const Tokenizer *tokenizer) {
    size_t count = tokenizer_info(tokenizer)->vocabulary_size;
    TokenTable table = {.count = (int64_t)count};
    SCOPED(mem_release) int64_t *starts = mem_zalloc(count + 2, sizeof *starts);
    if (!starts) return builder_fail(builder, ERR_MEMORY), table;
    SCOPED_BUFFER Buffer bytes = {};
    for (int64_t id = 0; id < table.count; id++) {
        if (!tokenizer_is_special(tokenizer, id)) plain_bpe_append_token(tokenizer, id, &bytes);
        starts[id + 1] = starts[id + 2] = (int64_t)bytes.size;
        table.longest = MAX(table.longest, starts[id + 1] - starts[id]);
    }
    // A NUL would end the string, so it becomes a byte that is replaced.
    for (size_t i = 0; i < bytes.size; i++)
        if (!bytes.data[i]) bytes.data[i] = '\xFF';
    builder_fail(builder, bytes.status);
    table.bytes = emit_tensor(builder, &(Tensor){TYPE_UINT8, 1, {(Dim)bytes.size}, bytes.data});
    table.starts = emit_ints(builder, (IntList){starts, count + 2});
    return table;
}

static Value *expand_to_bytes(Builder *builder, TokenTable table, Value *ids) {
    Value *is_negative = apply_int(builder, "Less", ids, 0);
    Value *is_past = apply_int(builder, "Greater", ids, table.count);
    Value *is_unknown = apply(builder, "Or", is_negative, is_past);
    ids = insert_axes(builder, choose(builder, is_unknown, emit_int(builder, table.count), ids),
                      INTS(1));
    Value *starts = apply(builder, "Gather", table.starts, ids);
    Value *ends = apply(builder, "Gather", table.starts, apply_int(builder, "Add", ids, 1));
    Value *places =
        apply(builder, "Add", starts, count_to(builder, emit_int(builder, table.longest)));
    Value *inside = apply(builder, "Less", places, ends);
    inside = apply(builder, "Reshape", inside, emit_ints(builder, INTS(-1)));
    places = apply(builder, "Compress", places, inside);
    return cast_to(builder, apply(builder, "Gather", table.bytes, places), TYPE_INT64);
}

// ---- Repairing UTF-8

// By first byte: the size of its character, 0 if it starts none, and the range of the second byte.
typedef struct {
    int64_t sizes[256], lowest[256], highest[256];
} FirstBytes;

static void describe_first_bytes(FirstBytes *firsts) {
    for (int first = 0; first < 256; first++) {
        firsts->sizes[first] = first < 0x80;
        firsts->lowest[first] = 256;
        firsts->highest[first] = 0;
        for (int second = 0x80; first >= 0x80 && second < 0xC0; second++) {
            const char bytes[] = {(char)first, (char)second, '\x80', '\x80'};
            size_t size;
            if (utf8_inspect((Span){bytes, sizeof bytes}, &size) != UTF8_VALID) continue;
            firsts->sizes[first] = (int64_t)size;
            firsts->lowest[first] = MIN(firsts->lowest[first], second);
            firsts->highest[first] = second;
        }
    }
}

static Value *look_up(Builder *builder, const int64_t table[256], Value *bytes) {
    return apply(builder, "Gather", emit_ints(builder, (IntList){table, 256}), bytes);
}

// Element i is row[i + distance], or 0 past either end.
static Value *shifted(Builder *builder, Value *row, int distance) {
    static const int64_t zeros[MOST_FOLLOWERS];
    Value *padding = emit_ints(builder, (IntList){zeros, (size_t)MAX(distance, -distance)});
    if (distance < 0)
        return slice_axis(builder, join(builder, VALUES(padding, row), 0), 0, 0, distance);
    return slice_axis(builder, join(builder, VALUES(row, padding), 0), 0, distance, INT64_MAX);
}

// How many bytes from each on could start a character of `sizes` bytes: 1 at least.
static Value *sound_lengths(Builder *builder, const FirstBytes *firsts, Value *bytes,
                            Value *sizes) {
    Value *second = shifted(builder, bytes, 1);
    Value *below = apply(builder, "Less", second, look_up(builder, firsts->lowest, bytes));
    Value *above = apply(builder, "Greater", second, look_up(builder, firsts->highest, bytes));
    Value *goes_on = apply(builder, "Not", apply(builder, "Or", below, above), nullptr);
    Value *lengths = apply_int(builder, "Add", cast_to(builder, goes_on, TYPE_INT64), 1);
    for (int distance = 2; distance <= MOST_FOLLOWERS; distance++) {
        Value *top_bits = apply_int(builder, "Div", shifted(builder, bytes, distance), 0x40);
        goes_on = apply(builder, "And", goes_on, apply_int(builder, "Equal", top_bits, 2));
        goes_on = apply(builder, "And", goes_on, apply_int(builder, "Greater", sizes, distance));
        lengths = apply(builder, "Add", lengths, cast_to(builder, goes_on, TYPE_INT64));
    }
    return lengths;
}

// Whether a run of these lengths that starts before a byte reaches it.
static Value *is_follower(Builder *builder, Value *lengths) {
    Value *reached = nullptr;
    for (int distance = 1; distance <= MOST_FOLLOWERS; distance++) {
        Value *reaches =
            apply_int(builder, "Greater", shifted(builder, lengths, -distance), distance);
        reached = reached ? apply(builder, "Or", reached, reaches) : reaches;
    }
    return reached;
}

// Each stray byte, and each character that breaks off, becomes one U+FFFD.
static Value *repair(Builder *builder, Value *bytes) {
    FirstBytes firsts;
    describe_first_bytes(&firsts);
    Value *sizes = look_up(builder, firsts.sizes, bytes);
    Value *lengths = sound_lengths(builder, &firsts, bytes, sizes);
    Value *is_whole = apply(builder, "Equal", lengths, sizes);
    Value *whole_lengths = choose(builder, is_whole, lengths, emit_int(builder, 0));
    Value *is_sound = apply(builder, "Or", is_whole, is_follower(builder, whole_lengths));
    Value *follows = is_follower(builder, lengths), *nothing = emit_int(builder, NOTHING);
    Value *mended = choose(builder, follows, nothing, emit_int(builder, REPLACEMENT));
    return choose(builder, is_sound, bytes, mended);
}

// ---- Strings

static void append_spelling(Buffer *out, Span bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        char spelled[UTF8_LONGEST];
        buffer_append(out, spelled, utf8_put(FIRST_SPELLING + (uint8_t)bytes.data[i], spelled));
    }
    buffer_printf(out, "\n");
}

static Value *join_bytes(Builder *builder, Value *bytes) {
    SCOPED_BUFFER Buffer tokens = {}, spellings = {}, skipped = {};
    for (int byte = 0; byte < 256; byte++) {
        append_spelling(&tokens, (Span){&(char){(char)byte}, 1});
        buffer_printf(&spellings, "%d\t%d\n", FIRST_SPELLING + byte, byte);
    }
    append_spelling(&tokens, span_of("\uFFFD"));
    builder_fail(builder, tokens.status);
    builder_fail(builder, spellings.status);
    builder_fail(builder, buffer_printf(&skipped, "%d", NOTHING));
    // BpeDecoder divides by the length of its row.
    bytes = join(builder, VALUES(bytes, emit_ints(builder, INTS(NOTHING))), 0);
    Node *node = emit_node(builder, CONTRIB_DOMAIN, "BpeDecoder", VALUES(bytes), 1,
                           ATTRS(STRING_ATTR("id_vocab", buffer_text(&tokens)),
                                 STRING_ATTR("byte_decoder", buffer_text(&spellings)),
                                 STRING_ATTR("all_special_ids", buffer_text(&skipped)),
                                 INT_ATTR("skip_special_tokens", 1)));
    return node ? node->outputs[0] : nullptr;
}

// The strings are carried, since a scan of strings crashes some releases of ONNX Runtime.
static void emit_row_body(Builder *body, TokenTable table, Value *ids) {
    const Declaration flag = {TYPE_BOOL, true, 0}, strings = {TYPE_STRING, true, 1, {DIM_UNKNOWN}};
    Value *row = emit_input(body, nullptr, &(Declaration){TYPE_INT64, true, 0});
    Value *goes_on = emit_input(body, nullptr, &flag),
          *before = emit_input(body, nullptr, &strings);
    Value *bytes = expand_to_bytes(body, table, apply(body, "Gather", ids, row));
    Value *text = join_bytes(body, repair(body, bytes));
    emit_output(body, apply(body, "Identity", goes_on, nullptr), nullptr, &flag);
    emit_output(body, join(body, VALUES(before, text), 0), nullptr, &strings);
}

Value *emit_detokenizer(Builder *builder, const Tokenizer *tokenizer, Value *ids) {
    if (builder->status == OK) builder->status = plain_bpe_check_decoding(tokenizer);
    if (builder->status != OK) return nullptr;
    builder_fail(builder, model_set_opset(builder->graph->model, CONTRIB_DOMAIN, 1));
    builder->scope = "detokenizer";
    TokenTable table = emit_token_table(builder, tokenizer);
    Value *rows = size_of(builder, ids, 0);
    Value *always = emit_tensor(builder, &(Tensor){TYPE_BOOL, .data = &(bool){true}});
    Value *none = emit_tensor(builder, &(Tensor){TYPE_STRING, 1, {}});
    Builder body = builder_nest(builder, "detokenize_row");
    emit_row_body(&body, table, ids);
    builder_fail(builder, body.status);
    return emit(builder, "Loop", VALUES(rows, always, none), ATTRS(GRAPH_ATTR("body", body.graph)));
}
