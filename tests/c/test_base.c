#include <math.h>
#include <sys/stat.h>

#include "support/testing.h"

#include "base/file.h"
#include "base/half.h"
#include "base/json.h"
#include "base/map.h"
#include "base/sink.h"
#include "base/weight.h"

TEST(messages_gain_context_and_lose_control_characters) {
    assert_int_equal(fail(ERR_INVALID, "bad name \"%s\"", "a\x1b[2J\nb"), ERR_INVALID);
    error_prefix("file %d", 7);
    assert_string_equal(error_message(), "file 7: bad name \"a [2J b\"");
}

TEST(sizes_that_overflow_are_refused) {
    SCOPED_ARENA Arena arena = {};
    assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
    size_t bytes;
    assert_ok(checked_byte_size(TYPE_INT4, 1, (Dim[]){5}, &bytes));
    assert_int_equal(bytes, 3);
    assert_fails(checked_byte_size(TYPE_FLOAT32, 3, (Dim[]){0, INT64_MAX, 4}, &bytes),
                 ERR_UNSUPPORTED, "limit");
    assert_fails(checked_byte_size(TYPE_FLOAT32, 1, (Dim[]){-1}, &bytes), ERR_INVALID, "negative");
}

static double float16_value(unsigned bits) {
    unsigned exponent = bits >> 10, fraction = bits & 1023;
    return exponent ? ldexp(1024 + fraction, (int)exponent - 25) : ldexp(fraction, -24);
}

TEST(every_float16_converts_and_ties_round_to_even) {
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        float value = (float)float16_value(bits);
        float tie = (float)((value + float16_value(bits + 1U)) / 2);
        assert_true(float16_to_float(bits) == value);
        assert_int_equal(float16_from_float(-value), bits | 0x8000);
        assert_int_equal(float16_from_float(tie), bits + (bits & 1));
        assert_int_equal(float16_from_float(nextafterf(tie, 0)), bits);
    }
    assert_true(isinf(float16_to_float(0x7c00)));
    assert_true(isnan(float16_to_float(float16_from_float(NAN))));
    assert_true(isnan(bfloat16_to_float(bfloat16_from_float(NAN))));
}

TEST(an_unaligned_transposed_half_view_reads_in_any_pieces) {
    enum { ROWS = 37, COLUMNS = 45, COUNT = ROWS * COLUMNS };
    char stored[1 + COUNT * sizeof(uint16_t)];
    float expected[COUNT], actual[COUNT];
    for (int i = 0; i < COUNT; i++) {
        uint16_t half = float16_from_float((float)i);
        memcpy(stored + 1 + i * sizeof half, &half, sizeof half);
        expected[i % COLUMNS * ROWS + i / COLUMNS] = (float)i;
    }
    Weight view = weight_transposed(
        weight_as_float32(weight_dense(TYPE_FLOAT16, 2, (Dim[]){ROWS, COLUMNS}, stored + 1)));
    assert_null(weight_peek(&view).data);
    for (size_t piece = 1; piece <= COUNT; piece += 83) {
        memset(actual, 0, sizeof actual);
        for (size_t first = 0; first < COUNT; first += piece)
            weight_read(&view, first, MIN(piece, COUNT - first), actual + first);
        assert_memory_equal(actual, expected, sizeof expected);
    }
    Weight plain = weight_dense(TYPE_FLOAT32, 2, (Dim[]){COLUMNS, ROWS}, expected);
    assert_true(weight_equal(&view, &plain));
    expected[COUNT - 1]++;
    assert_false(weight_equal(&view, &plain));
}

TEST(a_map_keeps_its_entries_as_it_grows) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_MAP Map map = {};
    char *keys[500];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i] = arena_printf(&arena, "key %zu", i);
        assert_ok(map_put(&map, span_of(keys[i]), keys[i]));
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_ptr_equal(map_get(&map, span_of(keys[i])), keys[i]);
    assert_null(map_get(&map, span_of("key")));
}

TEST(json_errors_give_the_line_and_strings_are_escaped) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    cJSON *document;
    assert_fails(json_parse(&arena, span_of("{}\n\n}"), &document), ERR_INVALID, "line 3");
    assert_ok(json_parse(&arena, span_of("{\"n\": 1.5}\r\n"), &document));
    int64_t number = 0;
    assert_fails(json_int(document, "n", &number), ERR_INVALID, "whole number");
    assert_ok(json_append_string(&out, (Span){"a\"\0\n\xc3\xa9", 6}));
    assert_string_equal(out.data, "\"a\\\"\\u0000\\n\xc3\xa9\"");
}

TEST(an_output_replaces_the_old_file_only_on_commit) {
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "new/folder/file");
    assert_ok(file_write(path, span_of("old")));
    assert_int_equal(chmod(path, 0600), 0);
    OutputFile abandoned = {};
    assert_ok(output_open(&abandoned, path));
    assert_ok(sink_write(output_sink(&abandoned), "half", 4));
    temporary_remove_all();
    assert_false(path_exists(abandoned.temporary.path));
    output_close(&abandoned);
    Span contents;
    assert_ok(file_map(&arena, path, &contents));
    assert_true(span_is(contents, "old"));

    assert_ok(file_write(path, (Span){contents.data, 2}));
    assert_ok(file_map(&arena, path, &contents));
    assert_true(span_is(contents, "ol"));
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
}

TEST(a_full_disk_is_reported) {
    assert_fails(file_write("/dev/full", span_of("text")), ERR_IO, "No space left");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_gain_context_and_lose_control_characters),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(every_float16_converts_and_ties_round_to_even),
        cmocka_unit_test(an_unaligned_transposed_half_view_reads_in_any_pieces),
        cmocka_unit_test(a_map_keeps_its_entries_as_it_grows),
        cmocka_unit_test(json_errors_give_the_line_and_strings_are_escaped),
        cmocka_unit_test(an_output_replaces_the_old_file_only_on_commit),
        cmocka_unit_test(a_full_disk_is_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
