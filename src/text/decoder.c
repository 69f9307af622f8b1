#include "text/component.h"
#include "text/parts.h"
#include "text/unicode.h"

Status joiner_parse(const cJSON *json, Joiner *joiner) {
    *joiner = (Joiner){.kind = JOIN_WITH_SPACES};
    if (component_is(json, "WordPiece")) {
        const char *prefix = "##";
        TRY(json_string(json, "prefix", &prefix));
        *joiner = (Joiner){JOIN_WORDPIECE, span_of(prefix), .tidies = true};
        return json_bool(json, "cleanup", &joiner->tidies);
    }
    if (component_is(json, "Metaspace")) {
        joiner->kind = JOIN_METASPACE;
        return metaspace_parse(json, &joiner->trims_first);
    }
    if (component_is(json, "ByteLevel")) joiner->kind = JOIN_BYTES;
    return json && joiner->kind != JOIN_BYTES ? unsupported_component("decoder", json) : OK;
}

static void cut_to(Buffer *buffer, size_t size) {
    buffer->size = size;
    if (buffer->data) buffer->data[size] = '\0';
}

static void drop_front(Buffer *buffer, size_t size) {
    if (size) memmove(buffer->data, buffer->data + size, buffer->size - size);
    cut_to(buffer, buffer->size - size);
}

// Replaces from `start` on, by something no longer.
static void replace_all(Buffer *buffer, size_t start, const char *pattern,
                        const char *replacement) {
    Span old = span_of(pattern), new = span_of(replacement);
    size_t written = start;
    for (size_t at = start; at < buffer->size;) {
        if (buffer->size - at >= old.size && span_equal((Span){buffer->data + at, old.size}, old)) {
            copy_bytes(buffer->data + written, new.data, new.size);
            at += old.size;
            written += new.size;
        } else {
            buffer->data[written++] = buffer->data[at++];
        }
    }
    cut_to(buffer, written);
}

// The WordPiece decoder does this to each token, and transformers to the whole text.
static void tidy_spaces(Buffer *buffer, size_t start, bool is_token) {
    static const char *const rules[][2] = {
        {" .", "."},     {" ?", "?"},   {" !", "!"},   {" ,", ","},     {" ' ", "'"},
        {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        replace_all(buffer, start, rules[i][0], rules[i][1]);
    if (is_token) replace_all(buffer, start, " do not", " don't");
}

// Where the end of the text begins that one of those rules might match once more follows.
static size_t unsettled_start(Span text) {
    size_t start = text.size;
    for (size_t at = text.size; at > 0 && text.data[at - 1] && strchr(" 'nvr", text.data[at - 1]);)
        if (text.data[--at] == ' ') start = at;
    return start;
}

void append_spelled_bytes(Buffer *out, Span token) {
    size_t start = out->size;
    if (buffer_reserve(out, token.size) != OK) return;
    for (size_t at = 0; at < token.size;) {
        int byte = byte_spelled_by(utf8_next(token.data, &at));
        if (byte < 0) {
            out->size = start;
            buffer_append(out, token.data, token.size);
            return;
        }
        out->data[out->size++] = (char)byte;
    }
    cut_to(out, out->size);
}

static Status append_token(Decoder *decoder, Span token) {
    const Joiner *joiner = &decoder->tokenizer->joiner;
    Buffer *out = &decoder->bytes;
    size_t start = out->size, skip = joiner->prefix.size;
    bool is_first = !decoder->started;
    decoder->started = true;
    if (joiner->kind == JOIN_BYTES) {
        append_spelled_bytes(out, token);
    } else if (joiner->kind == JOIN_METASPACE) {
        buffer_append(out, token.data, token.size);
        replace_all(out, start, SPACE_MARKER, is_first && joiner->trims_first ? "" : " ");
    } else {
        bool continues = !is_first && joiner->kind == JOIN_WORDPIECE && token.size >= skip &&
                         span_equal((Span){token.data, skip}, joiner->prefix);
        if (continues) token = (Span){token.data + skip, token.size - skip};
        if (!continues && !is_first) buffer_append(out, " ", 1);
        buffer_append(out, token.data, token.size);
        if (joiner->tidies) tidy_spaces(out, start, true);
    }
    return out->status;
}

static Status append_id(Decoder *decoder, int32_t id) {
    Span token = tokenizer_token(decoder->tokenizer, id);
    bool skipped =
        decoder->flags & DECODE_SKIP_SPECIAL && tokenizer_is_special(decoder->tokenizer, id);
    return token.data && !skipped ? append_token(decoder, token) : OK;
}

// Moves whole characters from `bytes` to `text`, with U+FFFD for what is broken.
static Status repair(Decoder *decoder, bool is_end) {
    Span bytes = buffer_span(&decoder->bytes);
    size_t at = 0, copied = 0;
    for (size_t size = 0; at < bytes.size; at += size) {
        Utf8Verdict verdict = utf8_inspect((Span){bytes.data + at, bytes.size - at}, &size);
        if (verdict == UTF8_VALID) continue;
        if (verdict == UTF8_UNFINISHED && !is_end) break;
        buffer_append(&decoder->text, bytes.data + copied, at - copied);
        buffer_printf(&decoder->text, "\uFFFD");
        copied = at + size;
    }
    buffer_append(&decoder->text, bytes.data + copied, at - copied);
    drop_front(&decoder->bytes, at);
    return decoder->text.status;
}

static Status release(Decoder *decoder, bool is_end, Buffer *out) {
    TRY(repair(decoder, is_end));
    bool cleans_up = decoder->tokenizer->cleans_up_spaces && !(decoder->flags & DECODE_NO_CLEAN_UP);
    Span text = buffer_span(&decoder->text);
    size_t size = cleans_up && !is_end ? unsettled_start(text) : text.size, start = out->size;
    TRY(buffer_append(out, text.data, size));
    if (cleans_up) tidy_spaces(out, start, false);
    drop_front(&decoder->text, size);
    return OK;
}

Status decoder_push(Decoder *decoder, int32_t id, Buffer *out) {
    TRY(append_id(decoder, id));
    return release(decoder, false, out);
}

Status decoder_finish(Decoder *decoder, Buffer *out) {
    decoder->started = false;
    return release(decoder, true, out);
}

void decoder_free(Decoder *decoder) {
    buffer_free(&decoder->bytes);
    buffer_free(&decoder->text);
}

Status tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count,
                        unsigned flags, Buffer *out) {
    SCOPED(decoder_free) Decoder decoder = {tokenizer, flags};
    for (size_t i = 0; i < count; i++) TRY(append_id(&decoder, ids[i]));
    return decoder_finish(&decoder, out);
}

Status tokenizer_join(const Tokenizer *tokenizer, const Span *tokens, size_t count, Buffer *out) {
    SCOPED(decoder_free) Decoder decoder = {tokenizer, DECODE_NO_CLEAN_UP};
    for (size_t i = 0; i < count; i++) {
        TRY(utf8_check(tokens[i]));
        TRY(append_token(&decoder, tokens[i]));
    }
    return decoder_finish(&decoder, out);
}
