#include "text/plain_bpe.h"

#include "text/files.h"
#include "text/parts.h"
#include "text/unicode.h"

typedef struct {
    ModelScratch merging;
    ARRAY(int32_t) ids;
    ARRAY(uint32_t) ends;
    Buffer word;
    TextBuffer text;
} Scratch;

static void scratch_free(Scratch *scratch) {
    mem_free(scratch->merging.items);
    mem_free(scratch->ids.items);
    mem_free(scratch->ends.items);
    buffer_free(&scratch->word);
    text_free(&scratch->text);
}

static Status merge_word(const Model *model, Span word, Scratch *scratch, Pieces *pieces) {
    TRY(array_reserve(&scratch->ids, word.size));
    TRY(array_reserve(&scratch->ends, word.size));
    *pieces = (Pieces){scratch->ids.items, scratch->ends.items};
    return bpe_encode(model, word, &scratch->merging, pieces);
}

// ---- Taking a tokenizer apart

static Status refuse(const char *reason) {
    return fail(
        ERR_UNSUPPORTED,
        "ONNX's text operators can express only plain byte-level BPE, and this tokenizer %s",
        reason);
}

static Status check_kind(const Tokenizer *tokenizer) {
    if (tokenizer->info.kind == TOKENIZER_WORDPIECE) return refuse("is WordPiece");
    return tokenizer->info.kind == TOKENIZER_UNIGRAM ? refuse("is Unigram") : OK;
}

Status plain_bpe_check_decoding(const Tokenizer *tokenizer) {
    TRY(check_kind(tokenizer));
    if (tokenizer->joiner.kind != JOIN_BYTES) return refuse("has another decoder");
    return tokenizer->cleans_up_spaces ? refuse("cleans up spaces after decoding") : OK;
}

static Status list_added(Arena *arena, const AddedTokens *added, BpeRules *rules) {
    for (size_t i = 0; i < added->tokens.count; i++) {
        const AddedToken *token = added->tokens.items[i];
        Span content = span_of(token->content);
        if (token->special && added->splits_special) continue;
        if (token->single_word) return refuse("has an added token that must be a single word");
        if (skip_spaces(content, 0) || skip_spaces_back(content, content.size) < content.size)
            return refuse("has an added token that starts or ends with white space");
        TRY(arena_push(arena, &rules->added,
                       (WholeToken){content, token->id, token->lstrip, token->rstrip}));
    }
    return OK;
}

static Status list_bytes(const Model *model, BpeRules *rules) {
    for (int byte = 0; byte < 256; byte++) {
        rules->byte_ids[byte] = model->bpe.byte_ids[byte];
        if (rules->byte_ids[byte] == NO_TOKEN || rules->byte_ids[byte] == model->unknown_id)
            return refuse("lacks a token for some bytes");
    }
    return OK;
}

Status plain_bpe_rules(Arena *arena, const Tokenizer *tokenizer, BpeRules *rules) {
    TRY(check_kind(tokenizer));
    if (tokenizer->normalizer.count) return refuse("normalizes text");
    if (tokenizer->splitter.kind != SPLIT_BYTE_LEVEL) return refuse("has another pre-tokenizer");
    if (tokenizer->splitter.adds_space) return refuse("adds a space before each text");
    *rules = (BpeRules){.marker_id = (int32_t)tokenizer->model.vocabulary.tokens.count};
    const Template *template = &tokenizer->layout.templates[0];
    for (size_t i = 0, side = 0; i < template->count; i++) {
        if (template->items[i].sequence < 0)
            TRY(arena_push(arena, &rules->around[side], template->items[i].id));
        else if (side++)
            return refuse("repeats the text");
    }
    TRY(list_bytes(&tokenizer->model, rules));
    return list_added(arena, &tokenizer->added, rules);
}

// Merging can only ever give a token that its own bytes merge into.
static Status is_reachable(const Model *model, size_t id, Scratch *scratch, bool *reachable) {
    Span token = vocabulary_token(&model->vocabulary, id);
    *reachable = false;
    if (!token.size || span_is(token, PLAIN_BPE_MARKER)) return OK;
    buffer_clear(&scratch->word);
    append_spelled_bytes(&scratch->word, token);
    TRY(scratch->word.status);
    Pieces pieces;
    TRY(merge_word(model, buffer_span(&scratch->word), scratch, &pieces));
    *reachable = pieces.count == 1 && pieces.ids[0] == (int32_t)id;
    return OK;
}

Status plain_bpe_write(const Tokenizer *tokenizer, Buffer *vocabulary, Buffer *merges) {
    const Model *model = &tokenizer->model;
    size_t count = model->vocabulary.tokens.count;
    SCOPED(scratch_free) Scratch scratch = {};
    SCOPED(mem_release) bool *reachable = mem_zalloc(count, sizeof *reachable);
    TRY_ALLOC(reachable);
    buffer_printf(vocabulary, "{");
    for (size_t id = 0; id < count; id++) {
        TRY(is_reachable(model, id, &scratch, &reachable[id]));
        // No word is spelled with a space, so none is taken for one of the others.
        if (reachable[id])
            json_append_string(vocabulary, vocabulary_token(&model->vocabulary, id));
        else
            buffer_printf(vocabulary, "\"unused %zu\"", id);
        buffer_printf(vocabulary, ":%zu,", id);
    }
    TRY(buffer_printf(vocabulary, "\"%s\":%zu}", PLAIN_BPE_MARKER, count));

    size_t written = 0;
    buffer_printf(merges, "#version: 0.2\n");
    for (size_t rank = 0; rank < model->bpe.merges.count; rank++) {
        Merge merge = model->bpe.merges.items[rank];
        if (!reachable[merge.left] || !reachable[merge.right] || !reachable[merge.result]) continue;
        Span left = vocabulary_token(&model->vocabulary, (size_t)merge.left);
        Span right = vocabulary_token(&model->vocabulary, (size_t)merge.right);
        if (!written++ && left.size && left.data[0] == '#')
            return refuse("has a first merge that starts with #");
        buffer_printf(merges, "%.*s %.*s\n", SPAN_ARGS(left), SPAN_ARGS(right));
    }
    return merges->status;
}

void plain_bpe_append_token(const Tokenizer *tokenizer, int64_t id, Buffer *out) {
    append_spelled_bytes(out, tokenizer_token(tokenizer, id));
}

// ---- Encoding

struct PlainBpe {
    Model model;
    int32_t marker_id;
    uint16_t spellings[256];
};

static void release_model(void *model) {
    token_model_free(model);
}

// Every line that starts with # is a comment, up to the first merge.
static Span skip_comments(Span text) {
    while (text.size && text.data[0] == '#') {
        const char *end = memchr(text.data, '\n', text.size);
        size_t size = end ? (size_t)(end + 1 - text.data) : text.size;
        text = (Span){text.data + size, text.size - size};
    }
    return text;
}

Status plain_bpe_parse(Arena *arena, Span vocabulary, Span merges, const PlainBpe **bpe) {
    PlainBpe *self = arena_new(arena, PlainBpe, 1);
    TRY_ALLOC(self);
    TRY(arena_defer(arena, release_model, &self->model));
    SCOPED(contents_free) Contents contents = {arena, &self->model};
    TRY_IN(read_vocab_json(vocabulary, &contents), "'vocab'");
    TRY_IN(read_merges_txt(skip_comments(merges), &contents), "'merges'");
    TRY(vocabulary_index(&self->model.vocabulary));
    TRY(bpe_prepare(&self->model, nullptr, &contents.merges));
    self->marker_id = vocabulary_find(&self->model.vocabulary, span_of(PLAIN_BPE_MARKER));
    if (self->marker_id == NO_TOKEN)
        return fail(ERR_UNSUPPORTED, "the vocabulary lacks %s", PLAIN_BPE_MARKER);
    for (uint32_t code = 0; code <= LAST_BYTE_SPELLING; code++) {
        int byte = byte_spelled_by(code);
        if (byte < 0) continue;
        self->spellings[byte] = (uint16_t)code;
        if (self->model.bpe.byte_ids[byte] == NO_TOKEN)
            return fail(ERR_UNSUPPORTED, "the vocabulary lacks the byte %d", byte);
    }
    *bpe = self;
    return OK;
}

static Status encode_word(const PlainBpe *self, Span word, Scratch *scratch, IdList *ids) {
    buffer_clear(&scratch->word);
    for (size_t i = 0; i < word.size; i++) {
        char spelled[UTF8_LONGEST];
        size_t size = utf8_put(self->spellings[(uint8_t)word.data[i]], spelled);
        TRY(buffer_append(&scratch->word, spelled, size));
    }
    int32_t whole = vocabulary_find(&self->model.vocabulary, buffer_span(&scratch->word));
    if (whole != NO_TOKEN) return array_push(ids, whole);
    Pieces pieces;
    TRY(merge_word(&self->model, word, scratch, &pieces));
    for (size_t i = 0; i < pieces.count; i++) TRY(array_push(ids, pieces.ids[i]));
    return OK;
}

static Status encode_part(const PlainBpe *self, Span part, Scratch *scratch, IdList *ids) {
    static const Splitter splitter = {SPLIT_BYTE_LEVEL};
    TRY(text_restart(&scratch->text, false, 0));
    TRY(text_insert(&scratch->text, part, 0));
    TracedText text = text_view(&scratch->text);
    Word words[WORD_BATCH];
    for (size_t at = 0; at < text.size;)
        for (size_t i = 0, count = split_words(&splitter, text, &at, words); i < count; i++)
            TRY(encode_word(self, traced_span(traced_slice(text, words[i].start, words[i].end)),
                            scratch, ids));
    return OK;
}

Status plain_bpe_encode(const PlainBpe *self, Span text, IdList *ids) {
    const Span marker = span_of(PLAIN_BPE_MARKER);
    if (text.size > INT32_MAX) return fail(ERR_UNSUPPORTED, "a text is past the limit of 2 GB");
    TRY(utf8_check(text));
    SCOPED(scratch_free) Scratch scratch = {};
    while (text.size) {
        const char *found = memmem(text.data, text.size, marker.data, marker.size);
        size_t size = found ? (size_t)(found - text.data) : text.size;
        if (size) TRY(encode_part(self, (Span){text.data, size}, &scratch, ids));
        if (!found) break;
        TRY(array_push(ids, self->marker_id));
        text = (Span){found + marker.size, text.size - size - marker.size};
    }
    return OK;
}
