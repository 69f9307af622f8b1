// sard.h, as a program would use it.
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "sard.h"
#include "support/testing.h"

#define CLASSIFIER FIXTURES "/models/bert-classifier"

static const sard_text texts[] = {{"the dog", 7}, {"", 0}, {"This film is so bad", 19}};
enum { TEXT_COUNT = COUNT_OF(texts) };

typedef struct {
    float of[TEXT_COUNT];
} Scores;

// Makes no assertion, since other threads and processes call it too. A failure leaves zeros.
static Scores classify_in(sard_session *session) {
    Scores scores = {};
    sard_results *results;
    if (sard_classify(session, texts, nullptr, TEXT_COUNT, nullptr, &results) != SARD_OK)
        return scores;
    for (size_t i = 0; i < TEXT_COUNT; i++) scores.of[i] = sard_results_item(results, i, 0)->score;
    sard_results_free(results);
    return scores;
}

static bool same_scores(Scores a, Scores b) {
    for (size_t i = 0; i < TEXT_COUNT; i++)
        if (a.of[i] != b.of[i] || a.of[i] == 0) return false;
    return true;
}

// The session is then all that holds the model.
static sard_session *session_taking(sard_model *model, int threads) {
    sard_session *session;
    sard_session_options options = {sizeof options, threads};
    assert_ok(sard_session_create(model, &options, &session));
    sard_model_free(model);
    return session;
}

static Scores classify_and_free(sard_model *model) {
    sard_session *session = session_taking(model, 1);
    Scores scores = classify_in(session);
    sard_session_free(session);
    return scores;
}

static sard_model *open_named(const char *name) {
    sard_model *model;
    assert_ok(sard_model_open(name, nullptr, &model));
    return model;
}

static ptrdiff_t read_in_pieces(void *context, void *data, size_t size) {
    Span *rest = context;
    size_t count = MIN(MIN(size, 1000), rest->size);
    memcpy(data, rest->data, count);
    *rest = (Span){rest->data + count, rest->size - count};
    return (ptrdiff_t)count;
}

static int write_to_buffer(void *buffer, const void *data, size_t size) {
    return buffer_append(buffer, data, size) == OK ? 0 : -1;
}

static void assert_saves_as(const sard_model *model, Span expected, Arena *arena) {
    const char *path = path_join(arena, temporary_folder(arena), "new/copy.onnx");
    Span file;
    assert_ok(sard_model_save(model, path));
    assert_ok(file_map(arena, path, &file));
    assert_true(span_equal(file, expected));

    void *data;
    size_t size;
    assert_ok(sard_model_save_bytes(model, &data, &size));
    assert_true(span_equal((Span){data, size}, expected));
    sard_bytes_free(data);

    SCOPED_BUFFER Buffer stream = {};
    assert_ok(sard_model_save_stream(model, write_to_buffer, &stream));
    assert_true(span_equal(buffer_span(&stream), expected));
}

TEST(the_ways_to_open_and_save_agree) {
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "model.onnx");
    sard_model *checkpoint = open_named(CLASSIFIER), *models[3];
    assert_ok(sard_export(checkpoint, path, nullptr, nullptr));
    Span file;
    assert_ok(file_map(&arena, path, &file));
    assert_saves_as(checkpoint, file, &arena);
    Scores expected = classify_and_free(checkpoint);

    char *unaligned = arena_alloc(&arena, file.size + 1, 1);
    memcpy(++unaligned, file.data, file.size);
    models[0] = open_named(path);
    assert_ok(sard_model_open_bytes(unaligned, file.size, nullptr, &models[1]));
    assert_ok(
        sard_model_open_stream(read_in_pieces, &(Span){file.data, file.size}, nullptr, &models[2]));
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        assert_saves_as(models[i], file, &arena);
        assert_true(same_scores(classify_and_free(models[i]), expected));
    }
}

static ptrdiff_t refuse_to_read(void *context, void *data, size_t size) {
    (void)context, (void)data, (void)size;
    return errno = EACCES, -1;
}

static int refuse_to_write(void *context, const void *data, size_t size) {
    (void)context, (void)data, (void)size;
    return errno = ENOSPC, -1;
}

TEST(failures_say_why_and_hand_over_nothing) {
    sard_model *model = open_named(CLASSIFIER), *other = model;
    assert_fails(sard_model_open_stream(refuse_to_read, nullptr, nullptr, &other), ERR_IO,
                 "denied");
    assert_null(other);
    assert_fails(sard_model_open("/no/such.onnx", nullptr, &other), ERR_NOT_FOUND, "such.onnx");
    assert_fails(sard_model_open(nullptr, nullptr, &other), ERR_ARGUMENT, "NULL");
    assert_fails(sard_model_save_stream(model, refuse_to_write, nullptr), ERR_IO, "No space");

    sard_session *session = session_taking(model, 2);
    sard_results *results;
    size_t failed;
    // Long enough that the team encodes them.
    static char spaces[20000];
    memset(spaces, ' ', sizeof spaces);
    sard_text bad[] = {{spaces, sizeof spaces}, {"a", 1}, {"\xff", 1}};
    assert_fails(sard_classify(session, bad, nullptr, 3, nullptr, &results), ERR_INVALID, "UTF-8");
    assert_null(results);
    assert_true(sard_session_failed_text(session, &failed) && failed == 2);
    assert_fails(sard_fill(session, bad, 1, nullptr, &results), ERR_UNSUPPORTED, "fill-mask");
    assert_false(sard_session_failed_text(session, &failed));
    assert_ok(sard_classify(session, nullptr, nullptr, 0, nullptr, &results));
    assert_null(sard_results_row(results, 0));
    sard_results_free(results);
    sard_session_free(session);
}

TEST(options_may_be_older_or_newer) {
    sard_model *model = open_named(CLASSIFIER);
    sard_session *session;
    size_t oldest = sizeof oldest;
    assert_ok(sard_session_create(model, (sard_session_options *)&oldest, &session));
    sard_session_free(session);

    struct {
        sard_session_options known;
        size_t unknown;
    } newer = {{sizeof newer, .threads = 3}};
    assert_ok(sard_session_create(model, &newer.known, &session));
    assert_int_equal(sard_session_threads(session), 3);
    sard_session_free(session);
    newer.unknown = 1;
    assert_fails(sard_session_create(model, &newer.known, &session), ERR_UNSUPPORTED, "lacks");
    assert_fails(sard_session_create(model, &(sard_session_options){}, &session), ERR_ARGUMENT,
                 "size");
    sard_model_free(model);
}

TEST(tensors_are_matched_by_name) {
    sard_model *model = open_named(FIXTURES "/models/distilbert-qa");
    assert_string_equal(sard_model_input(model, 1)->name, "attention_mask");
    assert_null(sard_model_input(model, 2));
    sard_session *session = session_taking(model, 1);
    const int64_t shape[] = {1, 3}, mask[] = {1, 1, 1};
    const int32_t ids[] = {2, 9, 3};
    sard_tensor inputs[] = {{"attention_mask", SARD_INT64, 2, shape, mask},
                            {"input_ids", SARD_INT32, 2, shape, ids}};
    const sard_tensor *outputs;
    size_t count;
    assert_ok(sard_run(session, inputs, 2, nullptr, &outputs, &count));
    assert_int_equal(count, 2);
    float end = ((const float *)outputs[1].data)[2];

    const char *wanted[] = {"end_logits", "start_logits"};
    sard_run_options options = {sizeof options, wanted, 2, .no_rewrites = true};
    assert_ok(sard_run(session, inputs, 2, &options, &outputs, &count));
    assert_string_equal(outputs[0].name, "end_logits");
    assert_float_equal(((const float *)outputs[0].data)[2], end, 1e-4);

    assert_fails(sard_run(session, inputs, 1, nullptr, &outputs, &count), ERR_ARGUMENT,
                 "input_ids");
    inputs[1].shape = (int64_t[]){1, -3};
    assert_fails(sard_run(session, inputs, 2, nullptr, &outputs, &count), ERR_INVALID, "input_ids");
    inputs[1] = inputs[0];
    assert_fails(sard_run(session, inputs, 2, nullptr, &outputs, &count), ERR_ARGUMENT, "twice");
    sard_session_free(session);
}

TEST(a_tokenizer_opens_alone) {
    sard_open_options options = {sizeof options, SARD_FOR_TOKENIZING};
    sard_model *model;
    assert_ok(sard_model_open(CLASSIFIER, &options, &model));
    assert_fails(sard_model_save(model, "/no/such.onnx"), ERR_ARGUMENT, "tokenizer");
    sard_session *session = session_taking(model, 1);
    sard_results *results;
    assert_fails(sard_classify(session, texts, nullptr, 1, nullptr, &results), ERR_ARGUMENT,
                 "tokenizer");
    assert_ok(sard_tokenize(session, texts, nullptr, 1, nullptr, &results));
    const sard_row *row = sard_results_row(results, 0);
    sard_text decoded;
    assert_ok(sard_decode(session, row->ids, row->token_count, true, &decoded));
    assert_string_equal(decoded.data, "the dog");
    sard_session_free(session);
    assert_int_equal(row->offsets[2 * row->token_count - 3], 7); // results outlive their model
    sard_results_free(results);
}

typedef struct {
    pthread_t thread;
    const sard_model *model;
    Scores expected;
    int matches;
} Caller;

enum { CALLERS = 8, CALLS = 10 };

static void *call_repeatedly(void *context) {
    Caller *caller = context;
    sard_session *session;
    sard_session_options options = {sizeof options, .threads = 2};
    if (sard_session_create(caller->model, &options, &session) != SARD_OK) return nullptr;
    for (int i = 0; i < CALLS; i++)
        caller->matches += same_scores(classify_in(session), caller->expected);
    sard_session_free(session);
    return nullptr;
}

TEST(threads_share_a_model_from_its_first_use) {
    Scores expected = classify_and_free(open_named(CLASSIFIER));
    sard_model *model = open_named(CLASSIFIER);
    Caller callers[CALLERS];
    for (Caller *caller = callers; caller < callers + CALLERS; caller++) {
        *caller = (Caller){.model = model, .expected = expected};
        assert_int_equal(pthread_create(&caller->thread, nullptr, call_repeatedly, caller), 0);
    }
    for (Caller *caller = callers; caller < callers + CALLERS; caller++)
        pthread_join(caller->thread, nullptr);
    for (Caller *caller = callers; caller < callers + CALLERS; caller++)
        assert_int_equal(caller->matches, CALLS);
    sard_model_free(model);
}

TEST(threads_with_batches_of_their_own_give_the_same_scores) {
    enum { MANY = 600 * TEXT_COUNT };
    static sard_text many[MANY];
    for (size_t i = 0; i < MANY; i++) many[i] = texts[i % TEXT_COUNT];
    Scores expected = classify_and_free(open_named(CLASSIFIER));
    sard_session *session = session_taking(open_named(CLASSIFIER), 3);
    sard_results *results;
    assert_ok(sard_classify(session, many, nullptr, MANY, nullptr, &results));
    for (size_t i = 0; i < MANY; i++)
        assert_true(sard_results_item(results, i, 0)->score == expected.of[i % TEXT_COUNT]);
    sard_results_free(results);
    sard_session_free(session);
}

TEST(a_session_survives_fork) {
    sard_session *session = session_taking(open_named(CLASSIFIER), 3);
    Scores expected = classify_in(session);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool same = same_scores(classify_in(session), expected);
        sard_session_free(session);
        _exit(!same);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(same_scores(classify_in(session), expected));
    sard_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ways_to_open_and_save_agree),
        cmocka_unit_test(failures_say_why_and_hand_over_nothing),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(tensors_are_matched_by_name),
        cmocka_unit_test(a_tokenizer_opens_alone),
        cmocka_unit_test(threads_share_a_model_from_its_first_use),
        cmocka_unit_test(threads_with_batches_of_their_own_give_the_same_scores),
        cmocka_unit_test(a_session_survives_fork),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
