// GPT2Tokenizer only cuts words. Its own added tokens, truncation and padding differ from
// transformers', so other nodes do all that.
//
// Before it runs, each added token is rewritten as a code between two markers, which it finds
// whole. Afterwards the codes become the tokens' ids, and the markers are dropped.
#include <ctype.h>

#include "families/text_graph.h"
#include "ops/contrib/contrib.h"
#include "text/plain_bpe.h"

#define MARKER PLAIN_BPE_MARKER
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

static const char CODES[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// ---- Added tokens

// Whether `b` can start within `a`.
static bool starts_within(Span a, Span b) {
    for (size_t at = 0; at < a.size; at++)
        if (memcmp(a.data + at, b.data, MIN(a.size - at, b.size)) == 0) return true;
    return false;
}

static bool overlap(Span a, Span b) {
    return starts_within(a, b) || starts_within(b, a);
}

// They are rewritten one after another, so none may match a part of another or of its rewriting.
static Status check_added(const BpeRules *rules) {
    if (rules->added.count > strlen(CODES))
        return fail(ERR_UNSUPPORTED, "a tokenizer in a graph can have %zu added tokens, not %zu",
                    strlen(CODES), rules->added.count);
    for (size_t i = 0; i < rules->added.count; i++) {
        Span token = rules->added.items[i].content;
        if (span_is(token, MARKER)) continue;
        bool clashes = overlap(token, span_of(MARKER)) || (token.size == 1 && isalnum(*token.data));
        for (size_t j = 0; j < i; j++) clashes |= overlap(token, rules->added.items[j].content);
        if (clashes)
            return fail(ERR_UNSUPPORTED,
                        "ONNX's text operators cannot express the added token \"%.*s\", which "
                        "overlaps another",
                        SPAN_ARGS(token));
    }
    return OK;
}

static Value *emit_string(Builder *builder, Span text) {
    return emit_tensor(builder, &(Tensor){TYPE_STRING, 1, {1}, &text});
}

// Empties the pattern.
static Value *replace_all(Builder *builder, Value *texts, Buffer *pattern, const char *rewrite) {
    builder_fail(builder, pattern->status);
    Value *from = emit_string(builder, buffer_span(pattern));
    Value *to = emit_string(builder, span_of(rewrite));
    buffer_clear(pattern);
    Node *node = emit_node(builder, CONTRIB_DOMAIN, "StringRegexReplace", VALUES(texts, from, to),
                           1, NO_ATTRS);
    return node ? node->outputs[0] : nullptr;
}

static void append_literal(Buffer *pattern, Span text) {
    for (size_t i = 0; i < text.size; i++) {
        if (strchr("\\^$.|?*+()[]{}", text.data[i])) buffer_append(pattern, "\\", 1);
        buffer_append(pattern, text.data + i, 1);
    }
}

static Value *mark_token(Builder *builder, Value *texts, WholeToken token, char code) {
    char marked[] = MARKER "?" MARKER;
    marked[strlen(MARKER)] = code;
    SCOPED_BUFFER Buffer pattern = {};
    append_literal(&pattern, token.content);
    if (token.rstrip) buffer_printf(&pattern, "[%s]*", WHITE_SPACE);
    texts = replace_all(builder, texts, &pattern, marked);
    if (!token.lstrip) return texts;
    // Starting before the white space keeps a backtracking matcher linear.
    buffer_printf(&pattern, "(^|[^%s])[%s]+(", WHITE_SPACE, WHITE_SPACE);
    append_literal(&pattern, (Span){marked, strlen(MARKER) + 1});
    buffer_printf(&pattern, ")");
    return replace_all(builder, texts, &pattern, "\\1\\2");
}

// The marker's own text goes first. If it is no token, it is broken where a word ends anyway.
static Value *mark_added(Builder *builder, const BpeRules *rules, Value *texts) {
    size_t own = 0, count = rules->added.count;
    while (own < count && !span_is(rules->added.items[own].content, MARKER)) own++;
    if (own < count) {
        texts = mark_token(builder, texts, rules->added.items[own], CODES[own]);
    } else {
        SCOPED_BUFFER Buffer pattern = {};
        append_literal(&pattern, span_of(MARKER));
        texts = replace_all(builder, texts, &pattern, "<|" MARKER MARKER "endoftext|>");
    }
    for (size_t i = 0; i < count; i++)
        if (i != own) texts = mark_token(builder, texts, rules->added.items[i], CODES[i]);
    return texts;
}

// ---- Rows of ids

static Value *running_sums(Builder *builder, Value *rows) {
    return apply(builder, "CumSum", rows, emit_int(builder, 1));
}

static Value *row_sums(Builder *builder, Value *rows) {
    return apply(builder, "ReduceSum", rows, emit_ints(builder, INTS(1)));
}

static Value *as_numbers(Builder *builder, Value *flags) {
    return cast_to(builder, flags, TYPE_INT64);
}

// From here on, a mask's zeros may lie anywhere in its row.
static Tokenized read_marks(Builder *builder, const BpeRules *rules, Tokenized marked) {
    Value *markers = as_numbers(builder, apply_int(builder, "Equal", marked.ids, rules->marker_id));
    Value *inside = apply_int(builder, "Mod", running_sums(builder, markers), 2);
    Value *is_code = cast_to(builder, inside, TYPE_BOOL);
    Value *codes = choose(builder, is_code, marked.ids, emit_int(builder, NO_TOKEN));
    Value *ids = marked.ids;
    for (size_t i = 0; i < rules->added.count; i++) {
        Value *matches = apply_int(builder, "Equal", codes, rules->byte_ids[(uint8_t)CODES[i]]);
        ids = choose(builder, matches, emit_int(builder, rules->added.items[i].id), ids);
    }
    return (Tokenized){ids, apply(builder, "Sub", marked.mask, markers)};
}

static Value *keep_at_most(Builder *builder, Value *mask, int64_t room, bool cuts_left) {
    Value *places = running_sums(builder, mask);
    if (cuts_left) places = apply(builder, "Sub", row_sums(builder, mask), places);
    Value *fits = apply_int(builder, "Less", places, room + !cuts_left);
    return apply(builder, "Mul", mask, as_numbers(builder, fits));
}

// `shown` is a column of ones and zeros.
static Tokenized add_column(Builder *builder, Tokenized rows, int64_t id, Value *shown,
                            bool first) {
    Value *ids = fill_like(builder, shown, id);
    rows.ids = join(builder, first ? VALUES(ids, rows.ids) : VALUES(rows.ids, ids), 1);
    rows.mask = join(builder, first ? VALUES(shown, rows.mask) : VALUES(rows.mask, shown), 1);
    return rows;
}

static Tokenized add_special(Builder *builder, const BpeRules *rules, Tokenized rows,
                             int64_t empty_id) {
    Value *counts = row_sums(builder, rows.mask), *ones = fill_like(builder, counts, 1);
    for (size_t i = rules->around[0].count; i-- > 0;)
        rows = add_column(builder, rows, rules->around[0].items[i], ones, true);
    for (size_t i = 0; i < rules->around[1].count; i++)
        rows = add_column(builder, rows, rules->around[1].items[i], ones, false);
    if (empty_id < 0 || rules->around[0].count || rules->around[1].count) return rows;
    Value *is_empty = as_numbers(builder, apply_int(builder, "Equal", counts, 0));
    return add_column(builder, rows, empty_id, is_empty, true);
}

// Moves each row's tokens together. What is masked goes to a spare last column, which is cut off.
static Tokenized close_gaps(Builder *builder, Tokenized rows, TokenRows layout) {
    Value *counts = row_sums(builder, rows.mask), *zero = emit_ints(builder, INTS(0));
    Value *width = emit(builder, "ReduceMax", VALUES(counts, zero), ATTRS(INT_ATTR("keepdims", 0)));
    width = apply_int(builder, "Max", width, 0); // of no rows
    Value *columns = apply_int(builder, "Sub", running_sums(builder, rows.mask), 1);
    if (layout.pads_left)
        columns = apply(builder, "Add", columns, apply(builder, "Sub", width, counts));
    columns = choose(builder, cast_to(builder, rows.mask, TYPE_BOOL), columns, width);
    Value *batch = leading_sizes(builder, counts, 1);
    Value *shape = join(builder, VALUES(batch, apply_int(builder, "Add", width, 1)), 0);
    Value *one = emit_ints(builder, INTS(1)), *parts[] = {rows.ids, rows.mask};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        Value *padding = apply(builder, "Expand", emit_int(builder, i ? 0 : layout.pad_id), shape);
        Value *placed = emit(builder, "ScatterElements", VALUES(padding, columns, parts[i]),
                             ATTRS(INT_ATTR("axis", 1)));
        parts[i] = emit(builder, "Slice", VALUES(placed, zero, width, one), NO_ATTRS);
    }
    return (Tokenized){parts[0], parts[1]};
}

static Tokenized cut_words(Builder *builder, const Tokenizer *tokenizer, Value *texts) {
    SCOPED_BUFFER Buffer vocabulary = {}, merges = {};
    if (builder->status == OK) builder->status = plain_bpe_write(tokenizer, &vocabulary, &merges);
    Node *node = emit_node(builder, CONTRIB_DOMAIN, "GPT2Tokenizer", VALUES(texts), 2,
                           ATTRS(STRING_ATTR("vocab", buffer_text(&vocabulary)),
                                 STRING_ATTR("merges", buffer_text(&merges)),
                                 INT_ATTR("padding_length", -1)));
    return node ? (Tokenized){node->outputs[0], node->outputs[1]} : (Tokenized){};
}

Tokenized emit_tokenizer(Builder *builder, const Tokenizer *tokenizer, Value *texts,
                         TokenRows layout) {
    SCOPED_ARENA Arena arena = {};
    BpeRules rules;
    if (builder->status == OK) builder->status = plain_bpe_rules(&arena, tokenizer, &rules);
    if (builder->status == OK) builder->status = check_added(&rules);
    if (builder->status != OK) return (Tokenized){};
    builder_fail(builder, model_set_opset(builder->graph->model, CONTRIB_DOMAIN, 1));
    builder->scope = "tokenizer";

    Tokenized rows = cut_words(builder, tokenizer, mark_added(builder, &rules, texts));
    rows = read_marks(builder, &rules, rows);
    const TokenizerInfo *info = tokenizer_info(tokenizer);
    int64_t room = (int64_t)layout.max_length - (int64_t)info->special_count[0];
    if (layout.max_length) rows.mask = keep_at_most(builder, rows.mask, room, info->truncates_left);
    return close_gaps(builder, add_special(builder, &rules, rows, layout.empty_id), layout);
}
