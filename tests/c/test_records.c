#include "support/testing.h"

#include <unistd.h>

#include "base/file.h"
#include "base/sink.h"
#include "formats/bytes.h"
#include "formats/records.h"

static const char *const COLUMNS[] = {"text", "pair"};

// Renders each record as "line[text][text]".
static Status read_all(Arena *arena, const char *name, Span contents, size_t columns, Buffer *out) {
    const char *path = path_join(arena, temporary_folder(arena), name);
    TRY(file_write(path, contents));
    RecordReader *reader;
    TRY(records_open(arena, path, COLUMNS, columns, &reader));
    for (;;) {
        const Record *record;
        TRY(records_next(reader, &record));
        assert_true(records_ready(reader)); // and the record outlives this
        if (!record) break;
        buffer_printf(out, "%zu", record->line);
        for (size_t i = 0; i < MAX(columns, 1); i++) {
            buffer_printf(out, "[");
            buffer_append(out, record->texts[i].data, record->texts[i].size);
            buffer_printf(out, "]");
        }
    }
    uint64_t done, total;
    records_position(reader, &done, &total);
    assert_true(done == contents.size && total == contents.size);
    return out->status;
}

static void assert_reads(size_t columns, const char *contents, const char *expected) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    assert_ok(read_all(&arena, "input", span_of(contents), columns, &out));
    assert_string_equal(buffer_text(&out), expected);
}

static void assert_refused(size_t columns, const char *contents, const char *words) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    assert_fails(read_all(&arena, "input", span_of(contents), columns, &out), ERR_INVALID, words);
}

TEST(every_line_is_a_text) {
    assert_reads(0, "", "");
    assert_reads(0, "a\n\n b,\"c\" \n", "1[a]2[]3[ b,\"c\" ]");
    assert_reads(0, "\xEF\xBB\xBF{é}\r\nlast", "1[{é}]2[last]");
    assert_reads(0, "one\rtwo\r", "1[one]2[two]");
    assert_reads(0, "one\rtwo\nthree", "1[one\rtwo]2[three]");
}

TEST(other_encodings_are_refused) {
    assert_refused(0, "fine\ncaf\xE9\n", "line 2: byte 4 (0xE9) is not UTF-8");
    assert_refused(1, "\xFF\xFEt", "UTF-16");
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    assert_fails(read_all(&arena, "input", MAGIC("h\0i\0"), 0, &out), ERR_INVALID, "UTF-16");
}

TEST(a_table_is_not_taken_for_lines) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    assert_fails(read_all(&arena, "a.CSV", span_of("text\n"), 0, &out), ERR_ARGUMENT, "--column");
}

TEST(tables_as_people_save_them) {
    assert_reads(2, "pair,id,text\nb,1, a \n", "2[ a ][b]");
    assert_reads(1, "\xEF\xBB\xBFTEXT;id\r\n\r\na, b;1\r\n", "3[a, b]");
    assert_reads(1, "id\ttext\n1\ta;b\n\t\n", "2[a;b]3[]");
    assert_reads(1, "id, text\n1, \"a, b\"\n", "2[a, b]");
    assert_reads(1, "\nReviews, 2024\n,,\nid,text,stars\n1,a,5\n", "5[a]");
    assert_reads(1, "sep=;\nid;text\n1;a\n", "3[a]");
    assert_reads(1, "Text\nid,text\n1,a\n", "3[a]");
    assert_reads(1, "Text,text\nA,a\n", "2[a]");
    assert_reads(1, "id,text,\n1,a\n2,b,\n", "2[a]3[b]");
    assert_reads(1, "id,text\n", "");
}

TEST(quotes) {
    assert_reads(1, "id,text\n1,\"a\r\n\r\n\"\"b\"\"\"\n2,5\" nails\n,\n",
                 "2[a\n\n\"b\"]5[5\" nails]6[]");
    assert_reads(1, "text\nYes, really\n\"\"\n\"a,b\"\ntext\n", "2[Yes, really]3[]4[a,b]5[text]");
    assert_refused(1, "id,text\n1,a\n2,\"open\n3,b\n", "line 3: a quote is opened");
    assert_refused(1, "id,text\n1,\"Hi\" he said\n2,\"b\"\n", "line 2: a cell that starts with");
}

TEST(rows_that_would_not_line_up_are_refused) {
    assert_refused(1, "text,id\na,1\nYes, really,2\n", "line 3: the row has 3 cells");
    assert_refused(1, "text,id\nbroken\nline,1\n", "line 2: the row has 1 cell and");
    assert_refused(1, "Title\nid;review\n1;a\n",
                   "line 2: there is no column \"text\" among [\"id\"");
    assert_refused(1, "id,review\n1,a\n2,text\n3,b\n", "line 1: there is no column");
    assert_refused(2, "id,text\n", "no column \"pair\"");
    assert_refused(1, "text,text\n", "2 columns are named");
}

TEST(json_lines) {
    assert_reads(2, "\n{\"pair\": \"\\u00e9\\n\", \"Text\": \"\\\\u0000\"}\r\n\n",
                 "2[\\u0000][é\n]");
    assert_refused(1, "{\"text\": \"a\"}\n{\"id\": 1}\n", "line 2: there is no column \"text\"");
    assert_refused(1, "# mine\n{\"id\": 1, \"text\": \"a\"}\n", "line 2: nothing may stand above");
    assert_refused(1, "{\"text\": null}\n", "line 1: \"text\" must be a string");
    assert_refused(1, "{\"text\": \"a\\uZZZZb\"}\n", "line 1: not valid JSON Lines");
    assert_refused(1, "{\"text\": \"a\"}{\"text\": \"b\"}\n", "line 1: not valid JSON Lines");
    assert_refused(1, "[\n{\"text\": \"a\"}\n]\n", "line 1: not valid JSON Lines");

    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer out = {};
    assert_ok(read_all(&arena, "input", span_of("{\"text\": \"a\\u0000b\"}"), 1, &out));
    assert_true(span_equal(buffer_span(&out), MAGIC("1[a\0b]")));
}

TEST(lines_may_cross_many_reads) {
    SCOPED_BUFFER Buffer contents = {}, expected = {};
    buffer_printf(&contents, "id,text\n");
    for (int i = 0; i < 40; i++) {
        buffer_printf(&contents, "%d,%*sé\r\n", i, i * i * 100, "");
        buffer_printf(&expected, "%d[%*sé]", i + 2, i * i * 100, "");
    }
    assert_reads(1, contents.data, expected.data);
}

static void send_text(int descriptor, const char *text) {
    assert_int_equal(write(descriptor, text, strlen(text)), strlen(text));
}

TEST(a_pipe_is_ready_only_with_a_whole_record) {
    SCOPED_ARENA Arena arena = {};
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    RecordReader *reader;
    const Record *record;
    assert_ok(
        records_open(&arena, arena_printf(&arena, "/dev/fd/%d", ends[0]), COLUMNS, 1, &reader));
    assert_false(records_ready(reader));
    send_text(ends[1], "id,text\n\n1,\"a\n");
    assert_false(records_ready(reader));
    send_text(ends[1], "b\"\n2,");
    assert_true(records_ready(reader));
    assert_ok(records_next(reader, &record));
    assert_false(records_ready(reader));
    assert_true(span_is(record->texts[0], "a\nb"));

    send_text(ends[1], "c,d\n");
    assert_true(records_ready(reader));
    error_set("another failure in between");
    assert_fails(records_next(reader, &record), ERR_INVALID, "line 5: the row has 3 cells");
    close(ends[0]);
    close(ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_is_a_text),
        cmocka_unit_test(other_encodings_are_refused),
        cmocka_unit_test(a_table_is_not_taken_for_lines),
        cmocka_unit_test(tables_as_people_save_them),
        cmocka_unit_test(quotes),
        cmocka_unit_test(rows_that_would_not_line_up_are_refused),
        cmocka_unit_test(json_lines),
        cmocka_unit_test(lines_may_cross_many_reads),
        cmocka_unit_test(a_pipe_is_ready_only_with_a_whole_record),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
