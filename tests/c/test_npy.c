// Agreement with NumPy itself is tested through the command, in tests/python/test_arrays.py.
#include "support/testing.h"

#include <unistd.h>

#include "base/file.h"
#include "formats/npy.h"

static const float ROWS[] = {1, 2, 3, 4, 5, 6};

static void write_rows(NpyMatrix *matrix, const char *path) {
    assert_ok(npy_matrix_open(matrix, path, 2));
    assert_ok(npy_matrix_append(matrix, ROWS, 1));
    assert_ok(npy_matrix_append(matrix, nullptr, 0));
    assert_ok(npy_matrix_append(matrix, ROWS + 2, 2));
}

static void assert_is_the_matrix(Span written) {
    SCOPED_BUFFER Buffer whole = {};
    assert_ok(npy_write(buffer_sink(&whole), &(Tensor){TYPE_FLOAT32, 2, {3, 2}, (void *)ROWS}));
    assert_true(span_equal(written, buffer_span(&whole)));
}

TEST(a_matrix_appears_when_it_is_committed) {
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "x.npy");
    SCOPED_NPY_MATRIX NpyMatrix matrix = {};
    write_rows(&matrix, path);
    assert_false(path_exists(path));
    assert_ok(npy_matrix_commit(&matrix));
    Span written;
    assert_ok(file_map(&arena, path, &written));
    assert_is_the_matrix(written);
}

TEST(a_matrix_can_go_to_a_pipe) {
    SCOPED_ARENA Arena arena = {};
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    SCOPED_NPY_MATRIX NpyMatrix matrix = {};
    write_rows(&matrix, arena_printf(&arena, "/dev/fd/%d", ends[1]));
    assert_ok(npy_matrix_commit(&matrix));
    char written[1024];
    assert_is_the_matrix((Span){written, (size_t)read(ends[0], written, sizeof written)});
    close(ends[0]);
    close(ends[1]);
}

TEST(bfloat16_is_widened) {
    SCOPED_BUFFER Buffer out = {};
    uint16_t halves[] = {0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0x40c0};
    assert_ok(npy_write(buffer_sink(&out), &(Tensor){TYPE_BFLOAT16, 2, {3, 2}, halves}));
    assert_is_the_matrix(buffer_span(&out));
}

static Status parse_with_header(const char *type, const char *shape) {
    SCOPED_ARENA Arena arena = {};
    const char *header =
        arena_printf(&arena, "{'descr': %s, 'fortran_order': True, 'shape': %s}", type, shape);
    const char *file =
        arena_printf(&arena, "\x93NUMPY\1%c%c%c%s12345678", 0, (int)strlen(header), 0, header);
    NpyArrays arrays;
    return npy_parse(&arena, (Span){file, 10 + strlen(header) + 8}, &arrays);
}

TEST(headers_are_checked) {
    assert_ok(parse_with_header("'>i2'", "(2L, 2L)"));
    assert_fails(parse_with_header("'<f4'", "(3,)"), ERR_INVALID, "cut short");
    assert_fails(parse_with_header("'|S1'", "(9999999999,)"), ERR_INVALID, "cut short");
    assert_fails(parse_with_header("'<U999999999999999'", "(99999,)"), ERR_INVALID, "malformed");
    assert_fails(parse_with_header("'<f4'", "(-1,)"), ERR_INVALID, "malformed");
    assert_fails(parse_with_header("'<U1'", "(2,)"), ERR_INVALID, "no character");
    assert_fails(parse_with_header("'<U0'", "(9999999999,)"), ERR_UNSUPPORTED, "'<U0'");
    assert_fails(parse_with_header("'<M8[s]'", "()"), ERR_UNSUPPORTED, "'<M8[s]'");
    assert_fails(parse_with_header("'<f4'", "(1,1,1,1,1,1,1,1,1)"), ERR_UNSUPPORTED, "8 axes");
}

TEST(a_damaged_archive_does_no_harm) {
    SCOPED_ARENA Arena mapping = {};
    Span whole;
    assert_ok(file_map(&mapping, FIXTURES "/weight_formats/expected.npz", &whole));
    uint64_t seed = 1;
    for (size_t at = 0; at < whole.size; at++) {
        SCOPED_ARENA Arena arena = {};
        NpyArrays arrays;
        char *bytes = arena_copy(&arena, whole.data, whole.size);
        assert_int_not_equal(npy_parse(&arena, (Span){bytes, at}, &arrays), OK);
        bytes[at] = (char)random_bits(&seed);
        assert_int_not_equal(npy_parse(&arena, (Span){bytes, whole.size}, &arrays), ERR_MEMORY);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matrix_appears_when_it_is_committed),
        cmocka_unit_test(a_matrix_can_go_to_a_pipe),
        cmocka_unit_test(bfloat16_is_widened),
        cmocka_unit_test(headers_are_checked),
        cmocka_unit_test(a_damaged_archive_does_no_harm),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
