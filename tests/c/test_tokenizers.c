// Pairs, windows and decoding against transformers' answers, and damaged files.
#include "support/testing.h"

#include "base/file.h"
#include "base/json.h"
#include "base/sink.h"
#include "formats/source.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

static const char *const families[] = {"bert", "mpnet", "roberta", "gpt2", "t5", "xlm-roberta"};

static const char *fixture(Arena *arena, const char *family, const char *name) {
    return arena_printf(arena, FIXTURES "/tokenizers/%s/%s", family, name);
}

static const Tokenizer *load(Arena *arena, const char *family) {
    Source *source;
    const Tokenizer *tokenizer;
    assert_ok(source_open(arena, fixture(arena, family, ""), (SourceOptions){}, &source));
    assert_ok(tokenizer_load(arena, source, nullptr, &tokenizer));
    return tokenizer;
}

static void free_encoder(void *encoder) {
    encoder_free(encoder);
}

static Encoder *new_encoder(Arena *arena, const Tokenizer *tokenizer) {
    Encoder *encoder;
    assert_ok(encoder_create(tokenizer, &encoder));
    assert_ok(arena_defer(arena, free_encoder, encoder));
    return encoder;
}

static int number_at(const cJSON *object, const char *key, size_t index) {
    return cJSON_GetArrayItem(json_get(object, key), (int)index)->valueint;
}

static size_t characters_before(Span text, size_t end) {
    size_t count = 0;
    for (size_t i = 0; i < end; i++) count += (text.data[i] & 0xC0) != 0x80;
    return count;
}

static void check_window(const Encoding *encoding, const cJSON *expected, const Span texts[2]) {
    assert_int_equal(encoding->count, cJSON_GetArraySize(json_get(expected, "ids")));
    for (size_t i = 0; i < encoding->count; i++) {
        assert_int_equal(encoding->ids[i], number_at(expected, "ids", i));
        assert_int_equal(encoding->sequence_ids[i], number_at(expected, "sequence_ids", i));
        if (!encoding->offsets) continue;
        assert_int_equal(encoding->word_ids[i], number_at(expected, "word_ids", i));
        TokenRange range = encoding->offsets[i], bytes = encoding->byte_offsets[i];
        assert_int_equal(range.start, number_at(expected, "offsets", 2 * i));
        assert_int_equal(range.end, number_at(expected, "offsets", 2 * i + 1));
        Span text = texts[encoding->sequence_ids[i] == 1];
        assert_int_equal(characters_before(text, bytes.start), range.start);
        assert_int_equal(characters_before(text, bytes.end), range.end);
    }
}

static void check_encoding(Encoder *encoder, const cJSON *expected, bool offsets) {
    const cJSON *first = json_get(expected, "texts")->child, *second = first->next;
    Span texts[2] = {span_of(first->valuestring), span_of(second ? second->valuestring : "")};
    int64_t max_length = 0, stride = 0;
    const char *truncation = "";
    assert_ok(json_int(expected, "max_length", &max_length));
    assert_ok(json_int(expected, "stride", &stride));
    assert_ok(json_string(expected, "truncation", &truncation));
    EncodeOptions options = {
        (size_t)max_length,
        str_equal(truncation, "only_second") ? TRUNCATE_ONLY_SECOND : TRUNCATE_LONGEST_FIRST,
        (size_t)stride, cJSON_IsFalse(json_get(expected, "add_special_tokens")), offsets};
    Encoding encoding;
    assert_ok(encoder_encode(encoder, texts[0], second ? &texts[1] : nullptr, &options, &encoding));
    assert_int_equal(encoding.truncated, max_length > 0);
    for (size_t i = 0; i < encoding.count; i++)
        assert_int_equal(encoding.type_ids[i], number_at(expected, "type_ids", i));
    const cJSON *windows = json_get(expected, "windows"), *window;
    cJSON_ArrayForEach (window, windows) {
        check_window(&encoding, window, texts);
        bool found = false;
        if (stride) assert_ok(encoder_next_window(encoder, &encoding, &found));
        assert_int_equal(found, window->next != nullptr);
    }
}

static void check_decoding(const Tokenizer *tokenizer, const cJSON *expected, const char *key,
                           unsigned flags) {
    int32_t ids[256];
    size_t count = (size_t)cJSON_GetArraySize(json_get(expected, "ids"));
    SCOPED_BUFFER Buffer whole = {}, streamed = {};
    SCOPED(decoder_free) Decoder decoder = {tokenizer, flags};
    for (size_t i = 0; i < count; i++) {
        ids[i] = number_at(expected, "ids", i);
        assert_ok(decoder_push(&decoder, ids[i], &streamed));
        assert_ok(utf8_check(buffer_span(&streamed)));
    }
    assert_ok(decoder_finish(&decoder, &streamed));
    assert_ok(tokenizer_decode(tokenizer, ids, count, flags, &whole));
    assert_string_equal(buffer_text(&whole), json_get(expected, key)->valuestring);
    assert_string_equal(buffer_text(&streamed), buffer_text(&whole));
}

static void check_answers(Arena *arena, const Tokenizer *tokenizer, const char *family) {
    cJSON *expected;
    assert_ok(json_load(arena, fixture(arena, family, "expected.json"), &expected));
    const TokenizerInfo *info = tokenizer_info(tokenizer);
    assert_int_equal(info->vocabulary_size, json_get(expected, "size")->valueint);
    int32_t named[] = {info->pad_id, info->unk_id, info->bos_id, info->eos_id,
                       info->cls_id, info->sep_id, info->mask_id};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        assert_int_equal(named[i], number_at(expected, "named_ids", i));
    Encoder *encoder = new_encoder(arena, tokenizer);
    const cJSON *encodings = json_get(expected, "encodings"), *item;
    const cJSON *decodings = json_get(expected, "decodings");
    cJSON_ArrayForEach (item, encodings) {
        check_encoding(encoder, item, false);
        check_encoding(encoder, item, true);
    }
    cJSON_ArrayForEach (item, decodings) {
        check_decoding(tokenizer, item, "text", 0);
        check_decoding(tokenizer, item, "without_special", DECODE_SKIP_SPECIAL);
        check_decoding(tokenizer, item, "joined", DECODE_NO_CLEAN_UP);
    }
}

TEST(vocabulary_files_give_transformers_answers) {
    SCOPED_ARENA Arena arena = {};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        check_answers(&arena, load(&arena, families[i]), families[i]);
}

TEST(a_written_tokenizer_gives_them_too) {
    SCOPED_ARENA Arena arena = {};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        SCOPED_BUFFER Buffer json = {}, config = {};
        const Tokenizer *original = load(&arena, families[i]), *copy;
        assert_ok(tokenizer_write(original, &json, &config));
        assert_ok(
            tokenizer_parse(&arena, buffer_span(&json), buffer_span(&config), nullptr, &copy));
        memset(json.data, 0, json.size);
        memset(config.data, 0, config.size);
        check_answers(&arena, copy, families[i]);
        assert_int_equal(tokenizer_info(copy)->max_length, tokenizer_info(original)->max_length);
    }
}

TEST(tokens_and_ids_map_both_ways) {
    SCOPED_ARENA Arena arena = {};
    const Tokenizer *tokenizer = load(&arena, "roberta");
    int64_t size = (int64_t)tokenizer_info(tokenizer)->vocabulary_size;
    for (int64_t id = 0; id < size; id++)
        assert_int_equal(tokenizer_id(tokenizer, tokenizer_token(tokenizer, id)), id);
    assert_null(tokenizer_token(tokenizer, size).data);
    assert_null(tokenizer_token(tokenizer, -1).data);
    assert_int_equal(tokenizer_id(tokenizer, span_of("no such token")), NO_TOKEN);
}

TEST(strings_outside_the_vocabulary_are_joined) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer text = {};
    Span tokens[] = {span_of("Zürich"), span_of("##er"), span_of("See"), span_of("!")};
    assert_ok(tokenizer_join(load(&arena, "bert"), tokens, COUNT_OF(tokens), &text));
    assert_string_equal(buffer_text(&text), "Züricher See!");
}

TEST(invalid_utf8_is_refused_with_its_position) {
    SCOPED_ARENA Arena arena = {};
    Encoder *encoder = new_encoder(&arena, load(&arena, "gpt2"));
    const char *const endings[] = {"\x80",         "\xC3",         "\xC1\xBF........",
                                   "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80",
                                   "\xE4\xB8 ",    "\xC3........", "\xFF"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        Span text = span_of(arena_printf(&arena, "a café or %s", endings[i]));
        Encoding encoding;
        assert_fails(encoder_encode(encoder, text, nullptr, &(EncodeOptions){}, &encoding),
                     ERR_INVALID, "invalid UTF-8 at byte 12");
    }
}

TEST(impossible_truncation_is_refused) {
    SCOPED_ARENA Arena arena = {};
    Encoder *encoder = new_encoder(&arena, load(&arena, "bert"));
    Span text = span_of("a a a a a a a a");
    Encoding encoding;
    bool found;
    EncodeOptions options = {.max_length = 1};
    assert_fails(encoder_encode(encoder, text, nullptr, &options, &encoding), ERR_ARGUMENT,
                 "2 special");
    options = (EncodeOptions){11, TRUNCATE_ONLY_SECOND};
    assert_fails(encoder_encode(encoder, text, &text, &options, &encoding), ERR_INVALID, "no room");
    options = (EncodeOptions){.max_length = 6, .stride = 4};
    assert_ok(encoder_encode(encoder, text, nullptr, &options, &encoding));
    assert_fails(encoder_next_window(encoder, &encoding, &found), ERR_ARGUMENT, "stride of 4");
}

// Each damaged copy either is refused or works; the sanitizers watch both.
static void damage(Arena *arena, const char *family, const char *name, uint64_t *seed) {
    Span original;
    assert_ok(file_map(arena, fixture(arena, family, name), &original));
    const char *path = path_join(arena, temporary_folder(arena), name);
    for (int round = 0; round < 150; round++) {
        SCOPED_ARENA Arena attempt = {};
        char *copy = arena_span(&attempt, original);
        bool cuts = round % 5 == 0;
        size_t size = cuts ? 1 + random_bits(seed) % (original.size - 2) : original.size;
        if (!cuts) copy[random_bits(seed) % size] = (char)random_bits(seed);
        assert_ok(file_write(path, (Span){copy, size}));
        const Tokenizer *tokenizer;
        if (tokenizer_load_file(&attempt, path, family, &tokenizer) != OK) continue;
        assert_false(cuts);
        Encoding encoding;
        SCOPED_BUFFER Buffer text = {};
        if (encoder_encode(new_encoder(&attempt, tokenizer), span_of("\1The ﬁne café… <mask> ｶﾞ"),
                           nullptr, &(EncodeOptions){.offsets = true}, &encoding) != OK)
            continue;
        assert_ok(tokenizer_decode(tokenizer, encoding.ids, encoding.count, 0, &text));
        assert_ok(utf8_check(buffer_span(&text)));
    }
}

TEST(damaged_files_do_no_harm) {
    SCOPED_ARENA Arena arena = {};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        damage(&arena, families[i], "reference.json", &seed);
    damage(&arena, "t5", "spiece.model", &seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vocabulary_files_give_transformers_answers),
        cmocka_unit_test(a_written_tokenizer_gives_them_too),
        cmocka_unit_test(tokens_and_ids_map_both_ways),
        cmocka_unit_test(strings_outside_the_vocabulary_are_joined),
        cmocka_unit_test(invalid_utf8_is_refused_with_its_position),
        cmocka_unit_test(impossible_truncation_is_refused),
        cmocka_unit_test(damaged_files_do_no_harm),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
