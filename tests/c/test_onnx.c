#include <dirent.h>

#include "base/file.h"
#include "base/half.h"
#include "graph/builder.h"
#include "graph/check.h"
#include "graph/onnx.h"
#include "passes/deduplicate.h"
#include "passes/inline.h"
#include "passes/prune.h"
#include "support/testing.h"

static const Declaration FLOATS = {.type = TYPE_FLOAT32, .is_tensor = true, .rank = RANK_UNKNOWN};

static Span fixture(Arena *arena) {
    Span bytes;
    assert_ok(file_map(arena, FIXTURES "/onnx/everything.onnx", &bytes));
    return bytes;
}

static const Weight *find_weight(const Model *model, const char *name) {
    const Value *value = map_get(&model->names, span_of(name));
    assert_non_null(value);
    return value->weight;
}

static void assert_holds(const Model *model, const char *name, const void *expected, size_t size) {
    assert_int_equal(weight_byte_size(find_weight(model, name)), size);
    assert_memory_equal(find_weight(model, name)->data, expected, size);
}

// `bytes` must outlive the result.
static Model *rewritten(const Model *model, Buffer *bytes) {
    Model *read = nullptr;
    assert_ok(onnx_write(model, buffer_sink(bytes)));
    assert_ok(onnx_read_bytes(buffer_span(bytes), nullptr, &read));
    return read;
}

TEST(typed_fields_are_decoded_and_raw_bytes_stay_in_place) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_MODEL Model *model = nullptr, *mapped = nullptr;
    Span bytes = fixture(&arena);
    assert_ok(onnx_read_bytes(bytes, nullptr, &model));
    assert_holds(model, "halves", (uint16_t[]){0x3800, 0xc200}, 4);
    assert_holds(model, "doubles", (double[]){0.1, 1e300}, 16);
    assert_holds(model, "longs", (int64_t[]){-1, INT64_C(1) << 40}, 16);
    assert_holds(model, "unsigned", (uint32_t[]){UINT32_MAX}, 4);
    assert_holds(model, "nibbles", (uint8_t[]){0x78, 0x01}, 2);
    assert_true(span_is(((const Span *)find_weight(model, "words")->data)[1], "a b"));
    const Weight *matrix = find_weight(model, "matrix");
    assert_in_range((uintptr_t)matrix->data, (uintptr_t)bytes.data,
                    (uintptr_t)bytes.data + bytes.size);
    assert_false(matrix->mapped);
    assert_ok(onnx_read_file(FIXTURES "/onnx/everything.onnx", &mapped));
    assert_true(find_weight(mapped, "matrix")->mapped);
    assert_false(find_weight(mapped, "longs")->mapped);
}

TEST(a_model_saved_as_read_keeps_its_bytes) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer saved = {};
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(onnx_read_bytes(fixture(&arena), nullptr, &model));
    assert_ok(onnx_write(model, buffer_sink(&saved)));
    assert_true(span_equal(buffer_span(&saved), model->source));
}

TEST(unreadable_parts_are_refused_only_when_used) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(onnx_read_bytes(fixture(&arena), nullptr, &model));
    assert_ok(inline_functions(model));
    assert_fails(check_runnable(model), ERR_UNSUPPORTED, "Odd node");
    node_remove(model->graph->last);
    assert_ok(check_runnable(model));
    Node *first = model->graph->first;
    assert_ok(node_set_input(first, 1, map_get(&model->names, span_of("scattered"))));
    assert_fails(check_runnable(model), ERR_UNSUPPORTED, "'scattered' is sparse");
    assert_ok(node_set_input(first, 1, map_get(&model->names, span_of("deep"))));
    assert_fails(check_runnable(model), ERR_UNSUPPORTED, "more than 8 dimensions");
}

// Whatever the reader accepts, the passes take and the writer gives back in a readable form.
static bool survives(Span bytes) {
    SCOPED_MODEL Model *model = nullptr, *copy = nullptr;
    if (onnx_read_bytes(bytes, nullptr, &model) != OK) return false;
    SCOPED_BUFFER Buffer saved = {}, shrunk = {};
    model_free(rewritten(model, &saved));
    assert_ok(model_clone(model, &copy));
    if (inline_functions(copy) != OK) return true;
    assert_ok(deduplicate_weights(copy, &(DuplicateCounts){}));
    assert_ok(prune_model(copy));
    model_free(rewritten(copy, &shrunk));
    return true;
}

TEST(truncated_files_are_refused) {
    SCOPED_ARENA Arena arena = {};
    Span whole = fixture(&arena);
    size_t accepted = 0;
    for (size_t size = 0; size < whole.size; size++)
        accepted += survives((Span){arena_copy(&arena, whole.data, size), size});
    // A cut between the model's last top-level fields leaves a well-formed message.
    assert_in_range(accepted, 0, 5);
    Model *model;
    assert_fails(onnx_read_bytes((Span){whole.data, whole.size / 2}, nullptr, &model), ERR_INVALID,
                 "truncated");
}

TEST(mutated_files_are_refused_or_survive) {
    SCOPED_ARENA Arena arena = {};
    Span whole = fixture(&arena);
    char *bytes = arena_alloc(&arena, whole.size, 1);
    uint64_t seed = 1;
    size_t accepted = 0;
    enum { ROUNDS = 6000 };
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(bytes, whole.data, whole.size);
        for (int i = 0; i <= round % 3; i++) {
            char *byte = &bytes[random_bits(&seed) % whole.size];
            *byte = (char)(round % 2 ? random_bits(&seed) : *byte ^ 1U << random_bits(&seed) % 8);
        }
        accepted += survives((Span){bytes, whole.size});
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
}

TEST(other_formats_are_named) {
    static const char safetensors[] = "\x08\0\0\0\0\0\0\0{}      ";
    Model *model;
    assert_fails(onnx_read_bytes((Span){safetensors, sizeof safetensors - 1}, nullptr, &model),
                 ERR_INVALID, "safetensors");
    assert_fails(
        onnx_read_bytes(span_of("version https://git-lfs.github.com/spec/v1\n"), nullptr, &model),
        ERR_INVALID, "Git LFS pointer");
    assert_fails(onnx_read_bytes((Span){}, nullptr, &model), ERR_INVALID, "empty");
    assert_fails(onnx_read_bytes(span_of("hello"), nullptr, &model), ERR_INVALID,
                 "not an ONNX model");
}

// Each weight is an output.
static Model *model_of(const Weight *weights, size_t count) {
    Model *model = nullptr;
    assert_ok(model_create(&model));
    Builder b = {.graph = model->graph};
    for (size_t i = 0; i < count; i++)
        emit_output(&b, emit_weight(&b, nullptr, weights[i]), nullptr, &FLOATS);
    assert_ok(b.status);
    return model;
}

static void assert_weights(const Model *model, const Weight *weights, size_t count) {
    assert_int_equal(model->graph->initializers.count, count);
    for (size_t i = 0; i < count; i++)
        assert_true(weight_equal(model->graph->initializers.items[i]->weight, &weights[i]));
}

static Weight random_halves(Arena *arena, Dim rows, Dim columns, uint64_t seed) {
    uint16_t *halves = arena_new(arena, uint16_t, (size_t)(rows * columns));
    for (Dim i = 0; i < rows * columns; i++) halves[i] = float16_from_float(random_float(&seed));
    return weight_dense(TYPE_FLOAT16, 2, (Dim[]){rows, columns}, halves);
}

TEST(views_are_written_dense_and_aligned) {
    SCOPED_ARENA Arena arena = {};
    Weight halves = random_halves(&arena, 701, 803, 1), wide = weight_as_float32(halves);
    enum { COUNT = 200 };
    Weight *weights = arena_new(&arena, Weight, COUNT);
    weights[0] = halves;
    weights[1] = wide;
    weights[2] = weight_transposed(wide);
    weights[3] = weight_slice(wide, 1, 3, 500);
    // Sizes on both sides of where a length needs another byte.
    for (Dim i = 4; i < COUNT; i++)
        weights[i] = weight_dense(TYPE_UINT8, 1, &(Dim){i % 2 ? 60 + i : 16200 + i}, halves.data);
    SCOPED_BUFFER Buffer bytes = {}, again = {};
    SCOPED_MODEL Model *model = model_of(weights, COUNT);
    SCOPED_MODEL Model *read = rewritten(model, &bytes);
    assert_weights(read, weights, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        const char *data = read->graph->initializers.items[i]->weight->data;
        assert_int_equal((data - bytes.data) % 64, 0);
    }
    uint64_t size;
    assert_ok(onnx_size(model, &size));
    assert_int_equal(size, bytes.size);
    assert_ok(onnx_write(read, buffer_sink(&again)));
    assert_true(span_equal(buffer_span(&bytes), buffer_span(&again)));
}

TEST(a_message_past_two_gigabytes_is_refused_before_it_starts) {
    float zero = 0;
    Weight huge = weight_dense(TYPE_FLOAT32, 1, &(Dim){1 << 29}, &zero);
    huge.strides[0] = 0;
    SCOPED_MODEL Model *model = model_of(&huge, 1);
    SCOPED_BUFFER Buffer bytes = {};
    assert_fails(onnx_write(model, buffer_sink(&bytes)), ERR_UNSUPPORTED, "save it to a path");
    assert_int_equal(bytes.size, 0);
}

TEST(names_that_a_reader_would_confuse_are_changed) {
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(model_create(&model));
    Builder b = {.graph = model->graph}, body = builder_nest(&b, "body");
    Value *x = emit_input(&b, "x", &FLOATS), *early = emit(&b, "Neg", VALUES(x), NO_ATTRS);
    Value *hiding = emit_input(&body, nullptr, &FLOATS);
    Value *inner = emit(&body, "Sub", VALUES(hiding, x), NO_ATTRS);
    emit_output(&body, inner, nullptr, &FLOATS);
    Value *y = emit(&b, "Scan", VALUES(early), ATTRS(GRAPH_ATTR("body", body.graph)));
    emit_output(&b, y, "y", &FLOATS);
    assert_ok(b.status);
    hiding->name = inner->name = "x";
    early->name = "y";
    y->producer->name = early->producer->name;

    SCOPED_BUFFER Buffer bytes = {};
    SCOPED_MODEL Model *read = rewritten(model, &bytes);
    const Graph *graph = read->graph, *nested = graph->last->attributes[0].graph;
    assert_int_equal(graph_find_input(graph, "x"), 0);
    assert_int_equal(graph_find_output(graph, "y"), 0);
    assert_ptr_equal(graph->outputs.items[0].value->producer, graph->last);
    assert_ptr_equal(nested->first->inputs[0], nested->inputs.items[0]);
    assert_ptr_equal(nested->first->inputs[1], graph->inputs.items[0]);
    assert_null(graph->last->name);
}

static size_t count_files(const char *folder) {
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    size_t count = 0;
    while (listing && readdir(listing)) count++;
    if (listing) closedir(listing);
    return count - 2;
}

static void assert_file_holds(const char *path, const Weight *weights, size_t count) {
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(onnx_read_file(path, &model));
    assert_weights(model, weights, count);
}

static Status read_and_reject(void *weight, const char *path) {
    assert_file_holds(path, weight, 1);
    error_set("rejected");
    return ERR_MISMATCH;
}

TEST(a_model_and_its_data_are_replaced_together_or_not_at_all) {
    SCOPED_ARENA Arena arena = {};
    const char *folder = temporary_folder(&arena), *path = path_join(&arena, folder, "a b.onnx");
    Weight weights[] = {random_halves(&arena, 33, 41, 1), random_halves(&arena, 700, 800, 2)};
    OnnxWriteOptions external = {.external_data = true};
    SCOPED_MODEL Model *both = model_of(weights, 2), *second = model_of(weights + 1, 1);
    assert_ok(onnx_write_file(both, path, &external));
    assert_true(path_exists(path_join(&arena, folder, "a b.onnx_data")));

    for (int with_data = 0; with_data < 2; with_data++) {
        OnnxWriteOptions rejecting = {with_data, read_and_reject, weights + 1};
        assert_fails(onnx_write_file(second, path, &rejecting), ERR_MISMATCH, "rejected");
        assert_file_holds(path, weights, 2);
        assert_int_equal(count_files(folder), 2);
    }

    SCOPED_MODEL Model *input = nullptr;
    assert_ok(onnx_read_file(path, &input));
    assert_ok(onnx_write_file(input, path, &external));
    assert_file_holds(path, weights, 2);
    assert_ok(onnx_write_file(second, path, &external));
    assert_file_holds(path, weights + 1, 1);
    assert_weights(input, weights, 2);
    assert_int_equal(count_files(folder), 2);
}

TEST(inlining_resolves_references_through_nested_calls) {
    SCOPED_ARENA Arena arena = {};
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(onnx_read_bytes(fixture(&arena), nullptr, &model));
    for (int given = 0; given < 2; given++) {
        SCOPED_MODEL Model *copy = nullptr;
        assert_ok(model_clone(model, &copy));
        const Value *called = map_get(&copy->names, span_of("called"));
        called->producer->attribute_count = given;
        assert_ok(inline_functions(copy));
        assert_ok(check_model(copy));
        assert_true(node_is(called->producer, "Add"));
        const Node *ramp = called->producer->inputs[0]->producer;
        assert_true(node_is(ramp, "LeakyRelu"));
        assert_true(node_float(ramp, "alpha", 0) == (given ? 0.5F : 0.25F));
    }
    assert_int_equal(model->functions.count, 2);
}

TEST(opsets_have_their_lowest_ir_versions) {
    static const int expected[] = {[11] = 6, 7, 7, 7, 8, 8, 8, 8, 9, 9, 10, 10, 11, 12, 13, 13};
    for (int opset = 11; opset < (int)COUNT_OF(expected); opset++)
        assert_int_equal(onnx_ir_version(opset), expected[opset]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_fields_are_decoded_and_raw_bytes_stay_in_place),
        cmocka_unit_test(a_model_saved_as_read_keeps_its_bytes),
        cmocka_unit_test(unreadable_parts_are_refused_only_when_used),
        cmocka_unit_test(truncated_files_are_refused),
        cmocka_unit_test(mutated_files_are_refused_or_survive),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(views_are_written_dense_and_aligned),
        cmocka_unit_test(a_message_past_two_gigabytes_is_refused_before_it_starts),
        cmocka_unit_test(names_that_a_reader_would_confuse_are_changed),
        cmocka_unit_test(a_model_and_its_data_are_replaced_together_or_not_at_all),
        cmocka_unit_test(inlining_resolves_references_through_nested_calls),
        cmocka_unit_test(opsets_have_their_lowest_ir_versions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
