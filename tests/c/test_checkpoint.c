#include "support/testing.h"

#include <unistd.h>

#include "base/file.h"
#include "base/sink.h"
#include "formats/bytes.h"
#include "formats/checkpoint.h"

#define SAVED FIXTURES "/weight_formats/"

static Status open_folder(Arena *arena, const char *folder, const Checkpoint **checkpoint) {
    Source *source;
    TRY(source_open(arena, folder, (SourceOptions){}, &source));
    return checkpoint_open(arena, source, checkpoint);
}

static Status open_bytes(Arena *arena, Span bytes, const Checkpoint **checkpoint) {
    const char *path = path_join(arena, temporary_folder(arena), "weights");
    TRY(file_write(path, bytes));
    return checkpoint_open_file(arena, path, checkpoint);
}

static void assert_refused(Span bytes, Status status, const char *words) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    assert_fails(open_bytes(&arena, bytes, &checkpoint), status, words);
}

static void assert_same_weights(const Checkpoint *actual, const Checkpoint *expected, bool mapped) {
    assert_int_equal(checkpoint_count(actual), checkpoint_count(expected));
    for (size_t i = 0; i < checkpoint_count(expected); i++) {
        const NamedWeight *wanted = checkpoint_at(expected, i);
        assert_string_equal(checkpoint_at(actual, i)->name, wanted->name);
        const Weight *weight = checkpoint_find(actual, wanted->name);
        assert_true(weight_equal(weight, &wanted->weight));
        if (weight_count(weight)) assert_int_equal(weight->mapped, mapped);
    }
}

static Span safetensors(Arena *arena, const char *header, Span data) {
    SCOPED_BUFFER Buffer file = {};
    buffer_append(&file, &(uint64_t){strlen(header)}, sizeof(uint64_t));
    buffer_printf(&file, "%s", header);
    assert_ok(buffer_append(&file, data.data, data.size));
    return (Span){arena_copy(arena, file.data, file.size), file.size};
}

static void put(Arena *arena, const char *folder, const char *name, Span contents) {
    assert_ok(file_write(path_join(arena, folder, name), contents));
}

static Span one_byte_weight(Arena *arena, const char *value) {
    return safetensors(arena, "{\"w\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}",
                       span_of(value));
}

TEST(every_format_gives_the_same_names_and_values) {
    static const char *const folders[] = {
        SAVED "safetensors-shards", SAVED "pytorch-zip", SAVED "pytorch-legacy",
        SAVED "pytorch-shards",     SAVED "keras",       SAVED "keras-shards"};
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *expected = nullptr, *actual = nullptr;
    assert_ok(open_folder(&arena, SAVED "safetensors", &expected));
    assert_int_equal(checkpoint_count(expected), 25);
    assert_null(checkpoint_find(expected, "bert.pooler"));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        assert_ok(open_folder(&arena, folders[i], &actual));
        assert_same_weights(actual, expected, true);
        assert_ok(checkpoint_open_file(&arena, checkpoint_path(actual), &actual));
        assert_same_weights(actual, expected, true);
    }
}

TEST(pytorch_views_and_types_are_honoured) {
    static const char *const files[] = {SAVED "views/zip.pt", SAVED "views/legacy.pt",
                                        SAVED "views/protocol-4.pt", SAVED "views/training.pt",
                                        SAVED "views/deflated.pt"};
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *expected = nullptr, *actual = nullptr;
    assert_ok(checkpoint_open_file(&arena, SAVED "views/copies.safetensors", &expected));
    assert_int_equal(checkpoint_find(expected, "bfloat16")->type, TYPE_BFLOAT16);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_ok(checkpoint_open_file(&arena, files[i], &actual));
        assert_same_weights(actual, expected, !strstr(files[i], "deflated"));
        assert_ptr_equal(checkpoint_find(actual, "tied")->data,
                         checkpoint_find(actual, "matrix")->data);
    }
}

TEST(a_pickle_that_needs_code_is_refused_by_name) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    assert_fails(checkpoint_open_file(&arena, SAVED "views/whole-module.pt", &checkpoint),
                 ERR_UNSUPPORTED, "torch.nn.modules.linear.Linear");
    assert_refused(MAGIC("\x80\2cbuiltins\nprint\n)R."), ERR_UNSUPPORTED, "builtins.print");
    assert_refused(MAGIC("\x80\4\x8c\2os\x8c\6getcwd\x93)R."), ERR_UNSUPPORTED, "os.getcwd");
    assert_refused(MAGIC("\x80\2}."), ERR_INVALID, "not written by torch.save");
    assert_refused(MAGIC("\x80\2Nr\xff\xff\xff\xff."), ERR_INVALID, "malformed");
}

// A legacy file with one tensor over a storage of two bytes.
static Span legacy_tensor(Arena *arena, int32_t offset, int32_t length, int32_t stride) {
    Span start = MAGIC("\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\3.}."
                       "}U\1wctorch._utils\n_rebuild_tensor\n"
                       "((U\7storagectorch\nByteStorage\nU\1kU\3cpuK\2NtQJ");
    Span end = MAGIC("\x85tRs.]U\1ka.\2\0\0\0\0\0\0\0xy");
    SCOPED_BUFFER Buffer file = {};
    buffer_append(&file, start.data, start.size);
    buffer_append(&file, &offset, sizeof offset);
    buffer_printf(&file, "J");
    buffer_append(&file, &length, sizeof length);
    buffer_printf(&file, "\x85J");
    buffer_append(&file, &stride, sizeof stride);
    assert_ok(buffer_append(&file, end.data, end.size));
    return (Span){arena_copy(arena, file.data, file.size), file.size};
}

TEST(a_view_stays_inside_its_storage) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    assert_ok(open_bytes(&arena, legacy_tensor(&arena, 1, 1, 1), &checkpoint));
    assert_memory_equal(checkpoint_find(checkpoint, "w")->data, "y", 1);
    assert_refused(legacy_tensor(&arena, 1, 2, 1), ERR_INVALID, "outside its storage");
    assert_refused(legacy_tensor(&arena, 0, 2, 2), ERR_INVALID, "outside its storage");
    assert_refused(legacy_tensor(&arena, 1, 2, -1), ERR_INVALID, "malformed");
    assert_refused(legacy_tensor(&arena, 0, INT32_MAX, 0), ERR_UNSUPPORTED, "repeats");
}

TEST(safetensors_may_be_unaligned) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    const char *header = "{\"h\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[0,4]}} ";
    assert_ok(open_bytes(&arena, safetensors(&arena, header, MAGIC("\0\x3c\0\xc0")), &checkpoint));
    Weight weight = weight_as_float32(*checkpoint_find(checkpoint, "h"));
    assert_int_equal((uintptr_t)weight.data % 2, 1);
    float values[2];
    weight_read(&weight, 0, 2, values);
    assert_true(values[0] == 1 && values[1] == -2);
}

TEST(safetensors_headers_are_checked) {
    static const struct {
        const char *type, *shape, *offsets, *words;
    } cases[] = {
        {"F32", "[2]", "[0,4]", "do not fit"},
        {"F32", "[2]", "[0,8]", "cut short"},
        {"U8", "[2]", "[2,4]", "unused"},
        {"U8", "[-4]", "[0,4]", "sizes"},
        {"U8", "[4]", "[0]", "do not fit"},
        {"F4", "[8]", "[0,4]", "\"F4\""},
        {"U8", "[1,1,1,1,1,1,1,1,4]", "[0,4]", "more than 8"},
    };
    SCOPED_ARENA Arena arena = {};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *header =
            arena_printf(&arena, "{\"w\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":%s}}",
                         cases[i].type, cases[i].shape, cases[i].offsets);
        const Checkpoint *checkpoint = nullptr;
        assert_int_not_equal(
            open_bytes(&arena, safetensors(&arena, header, span_of("1234")), &checkpoint), OK);
        assert_non_null(strstr(error_message(), cases[i].words));
    }
    assert_refused(safetensors(&arena, "{}", span_of("")), ERR_INVALID, "no weights");
}

TEST(a_cycle_in_a_keras_file_ends) {
    enum { LEVEL = 5, FIRST_CHILD = 32 };
    SCOPED_ARENA Arena arena = {};
    Span whole;
    assert_ok(file_map(&arena, SAVED "keras/tf_model.h5", &whole));
    char *bytes = arena_copy(&arena, whole.data, whole.size);
    char *node = memmem(bytes, whole.size, "TREE", 4);
    node[LEVEL] = 1;
    memcpy(node + FIRST_CHILD, &(ptrdiff_t){node - bytes}, sizeof(ptrdiff_t));
    assert_refused((Span){bytes, whole.size}, ERR_INVALID, "more than 100 levels");
}

TEST(other_files_are_told_apart) {
    assert_refused(span_of(""), ERR_INVALID, "empty");
    assert_refused(span_of("<!doctype html>"), ERR_INVALID, "not a safetensors, PyTorch or Keras");
    assert_refused(span_of("version https://git-lfs.github.com/spec/v1\n"), ERR_INVALID, "git lfs");
    assert_refused(span_of("{\"model_type\": \"bert\"}"), ERR_INVALID, "weight_map");
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    assert_fails(checkpoint_open_file(&arena, SAVED "expected.npz", &checkpoint), ERR_INVALID,
                 "data.pkl");
}

TEST(shards_must_exist_inside_the_folder_and_agree) {
    SCOPED_ARENA Arena arena = {};
    const char *outside = temporary_folder(&arena), *index = "model.safetensors.index.json";
    const char *folder = path_join(&arena, outside, "модель 1");
    const Checkpoint *checkpoint = nullptr;
    put(&arena, outside, "secret", one_byte_weight(&arena, "s"));
    put(&arena, folder, "one", one_byte_weight(&arena, "1"));
    assert_fails(open_folder(&arena, folder, &checkpoint), ERR_NOT_FOUND, "no model.safetensors");

    put(&arena, folder, index, span_of("{\"weight_map\": {\"w\": \"one\", \"v\": \"two\"}}"));
    assert_fails(open_folder(&arena, folder, &checkpoint), ERR_NOT_FOUND, "has no two");
    put(&arena, folder, "two", one_byte_weight(&arena, "2"));
    assert_fails(open_folder(&arena, folder, &checkpoint), ERR_INVALID, "two different weights");
    put(&arena, folder, "two", one_byte_weight(&arena, "1"));
    assert_ok(open_folder(&arena, folder, &checkpoint));

    const char *escapes[] = {"../secret", path_join(&arena, outside, "secret")};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        put(&arena, folder, index,
            span_of(arena_printf(&arena, "{\"weight_map\": {\"w\": \"%s\"}}", escapes[i])));
        assert_fails(open_folder(&arena, folder, &checkpoint), ERR_INVALID, "not a path inside");
    }
}

TEST(sources_tell_paths_from_hub_names) {
    static const char *const paths[] = {"./absent", "/absent", "a/b/c",   "absent.onnx",
                                        "absent/",  "~/model", "my model"};
    SCOPED_ARENA Arena arena = {};
    Source *source, *inner;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_fails(source_open(&arena, paths[i], (SourceOptions){}, &source), ERR_NOT_FOUND,
                     "no such file");
        assert_null(strstr(error_message(), "hub"));
    }
    assert_fails(source_open(&arena, SAVED, (SourceOptions){"v1"}, &source), ERR_ARGUMENT,
                 "no revisions");
    assert_ok(source_open(&arena, SAVED, (SourceOptions){}, &source));
    assert_fails(source_subfolder(source, "keras/../..", &inner), ERR_INVALID, "not a path inside");
    assert_ok(source_subfolder(source, "safetensors", &inner));
    cJSON *document;
    assert_ok(source_optional_json(inner, "config.json", &document));
    assert_non_null(json_get(document, "hidden_size"));
    assert_ok(source_optional_json(inner, "modules.json", &document));
    assert_null(document);
}

// A snapshot that was copied without its blobs must not pass for a model without that file.
TEST(a_broken_link_is_an_error_even_for_an_optional_file) {
    SCOPED_ARENA Arena arena = {};
    const char *folder = temporary_folder(&arena);
    assert_int_equal(symlink("../blobs/0", path_join(&arena, folder, "modules.json")), 0);
    Source *source;
    cJSON *document;
    assert_ok(source_open(&arena, folder, (SourceOptions){}, &source));
    assert_fails(source_optional_json(source, "modules.json", &document), ERR_NOT_FOUND, "modules");
}

// Every weight of a file that opens is read, so that the sanitizers see any that lies outside it.
static Status open_and_read(const char *path, Span bytes) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint = nullptr;
    assert_ok(file_write(path, bytes));
    TRY(checkpoint_open_file(&arena, path, &checkpoint));
    for (size_t i = 0; i < checkpoint_count(checkpoint); i++) {
        const Weight *weight = &checkpoint_at(checkpoint, i)->weight;
        weight_read(weight, 0, weight_count(weight),
                    arena_alloc(&arena, weight_byte_size(weight), 1));
    }
    return OK;
}

TEST(cut_files_are_refused_and_damaged_ones_do_no_harm) {
    static const char *const files[] = {SAVED "views/zip.pt", SAVED "views/legacy.pt",
                                        SAVED "views/deflated.pt", SAVED "views/copies.safetensors",
                                        SAVED "keras/tf_model.h5"};
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "weights");
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        Span whole;
        assert_ok(file_map(&arena, files[i], &whole));
        for (size_t part = 0; part < 40; part++) {
            assert_int_not_equal(open_and_read(path, (Span){whole.data, whole.size * part / 40}),
                                 OK);
            assert_non_null(strstr(error_message(), path));
        }
        for (int round = 0; round < 200; round++) {
            char *bytes = arena_copy(&arena, whole.data, whole.size);
            bytes[random_bits(&seed) * whole.size >> 32] = (char)random_bits(&seed);
            assert_int_not_equal(open_and_read(path, (Span){bytes, whole.size}), ERR_MEMORY);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_gives_the_same_names_and_values),
        cmocka_unit_test(pytorch_views_and_types_are_honoured),
        cmocka_unit_test(a_pickle_that_needs_code_is_refused_by_name),
        cmocka_unit_test(a_view_stays_inside_its_storage),
        cmocka_unit_test(safetensors_may_be_unaligned),
        cmocka_unit_test(safetensors_headers_are_checked),
        cmocka_unit_test(a_cycle_in_a_keras_file_ends),
        cmocka_unit_test(other_files_are_told_apart),
        cmocka_unit_test(shards_must_exist_inside_the_folder_and_agree),
        cmocka_unit_test(sources_tell_paths_from_hub_names),
        cmocka_unit_test(a_broken_link_is_an_error_even_for_an_optional_file),
        cmocka_unit_test(cut_files_are_refused_and_damaged_ones_do_no_harm),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
