// The targets for tokenizers' files and for files of texts.
#include "formats/records.h"
#include "formats/source.h"
#include "targets.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

static void check_encoding(const Tokenizer *tokenizer, const Encoding *encoding, Span text) {
    for (size_t i = 0; i < encoding->count; i++) {
        PROMISE((size_t)encoding->ids[i] < tokenizer_info(tokenizer)->vocabulary_size);
        if (!encoding->byte_offsets) continue;
        TokenRange range = encoding->byte_offsets[i];
        PROMISE(range.start <= range.end && range.end <= text.size);
    }
}

static Status check_decoding(const Tokenizer *tokenizer, const Encoding *encoding, unsigned flags) {
    SCOPED_BUFFER Buffer whole = {};
    SCOPED_BUFFER Buffer pieces = {};
    SCOPED(decoder_free) Decoder decoder = {tokenizer, flags};
    TRY(tokenizer_decode(tokenizer, encoding->ids, encoding->count, flags, &whole));
    for (size_t i = 0; i < encoding->count; i++)
        TRY(decoder_push(&decoder, encoding->ids[i], &pieces));
    TRY(decoder_finish(&decoder, &pieces));
    PROMISE(utf8_check(buffer_span(&whole)) == OK);
    PROMISE(span_equal(buffer_span(&whole), buffer_span(&pieces)));
    return OK;
}

static Status use_encoder(const Tokenizer *tokenizer, Encoder *encoder, Span text) {
    Encoding encoding;
    for (unsigned offsets = 0; offsets < 2; offsets++) {
        TRY(encoder_encode(encoder, text, nullptr, &(EncodeOptions){.offsets = offsets},
                           &encoding));
        check_encoding(tokenizer, &encoding, text);
        TRY(check_decoding(tokenizer, &encoding, offsets ? DECODE_SKIP_SPECIAL : 0));
    }
    TRY(encoder_encode(encoder, text, &text, &(EncodeOptions){.max_length = 12}, &encoding));
    PROMISE(encoding.count <= 12);
    EncodeOptions windows = {.max_length = 24, .stride = 3, .offsets = true};
    TRY(encoder_encode(encoder, text, nullptr, &windows, &encoding));
    for (bool found = true; found;) {
        check_encoding(tokenizer, &encoding, text);
        TRY(encoder_next_window(encoder, &encoding, &found));
    }
    return OK;
}

static void free_encoder(void *encoder) {
    encoder_free(encoder);
}

// A text, and then the files of a tokenizer.
Status fuzz_tokenizer(Span input) {
    SCOPED_ARENA Arena arena = {};
    Source *source;
    const Tokenizer *tokenizer;
    Encoder *encoder;
    TRY(source_open(&arena, write_folder(&arena, &input), (SourceOptions){}, &source));
    TRY(tokenizer_load(&arena, source, nullptr, &tokenizer));
    TRY(encoder_create(tokenizer, &encoder));
    TRY(arena_defer(&arena, free_encoder, encoder));
    TRY_ALLOC(input.data = arena_copy(&arena, input.data, input.size));
    TRY(use_encoder(tokenizer, encoder, input));

    SCOPED_BUFFER Buffer json = {};
    SCOPED_BUFFER Buffer config = {};
    TRY(tokenizer_write(tokenizer, &json, &config));
    return tokenizer_parse(&arena, buffer_span(&json), buffer_span(&config), nullptr, &tokenizer);
}

static Status read_records(Arena *arena, const char *path, size_t column_count) {
    static const char *const columns[] = {"text", "pair"};
    RecordReader *reader;
    const Record *record;
    TRY(records_open(arena, path, columns, column_count, &reader));
    for (size_t line = 0;; line = record->line) {
        if (line % 2) records_ready(reader);
        TRY(records_next(reader, &record));
        if (!record) return OK;
        PROMISE(column_count ? record->line > line : record->line == line + 1);
        for (size_t i = 0; i < MAX(column_count, 1); i++)
            PROMISE(record->texts[i].data && utf8_check(record->texts[i]) == OK);
    }
}

Status fuzz_records(Span input) {
    SCOPED_ARENA Arena arena = {};
    const char *path = write_file(&arena, "records", input);
    for (size_t column_count = 0; column_count < MAX_RECORD_TEXTS; column_count++)
        if (read_records(&arena, path, column_count) != OK)
            PROMISE(strstr(error_message(), "line"));
    return read_records(&arena, path, MAX_RECORD_TEXTS);
}
