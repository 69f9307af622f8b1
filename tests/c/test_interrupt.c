// sard_set_interrupt on runs that would never end.
#include <pthread.h>

#include "graph/builder.h"
#include "graph/onnx.h"
#include "sard.h"
#include "support/testing.h"

// Asks once, as a binding does that turns a signal into an exception.
static bool count_down(void *polls) {
    return --*(int *)polls == 0;
}

// A Loop of `trips` iterations, whose body has no node.
static void write_loop(Buffer *bytes) {
    SCOPED_MODEL Model *model = nullptr;
    assert_ok(model_create(&model));
    Builder builder = {.graph = model->graph};
    const Declaration integer = {.is_tensor = true, .type = TYPE_INT64};
    const Declaration flag = {.is_tensor = true, .type = TYPE_BOOL};
    Value *trips = emit_input(&builder, "trips", &integer);
    Builder body = builder_nest(&builder, "body");
    Value *iteration = emit_input(&body, "iteration", &integer);
    emit_output(&body, emit_input(&body, "goes_on", &flag), "goes_on", &flag);
    emit_input(&body, "carried", &integer);
    emit_output(&body, iteration, "iteration", &integer);
    builder_fail(&builder, body.status);
    Value *last = emit(&builder, "Loop", VALUES(trips, nullptr, trips),
                       ATTRS(GRAPH_ATTR("body", body.graph)));
    emit_output(&builder, last, "last", &integer);
    assert_ok(builder.status);
    assert_ok(onnx_write(model, buffer_sink(bytes)));
}

static sard_status run_loop(sard_session *session, int64_t trips, int64_t *last) {
    sard_tensor input = {"trips", SARD_INT64, .data = &trips};
    const sard_tensor *outputs;
    size_t count;
    sard_status status = sard_run(session, &input, 1, nullptr, &outputs, &count);
    *last = status == SARD_OK ? *(const int64_t *)outputs[0].data : -1;
    return status;
}

static void *run_elsewhere(void *session) {
    int64_t last;
    return run_loop(session, 100, &last) == SARD_OK && last == 99 ? session : nullptr;
}

TEST(an_endless_loop_stops_on_the_thread_that_asked) {
    SCOPED_BUFFER Buffer bytes = {};
    write_loop(&bytes);
    sard_model *model;
    sard_session *session;
    assert_ok(sard_model_open_bytes(bytes.data, bytes.size, nullptr, &model));
    assert_ok(sard_session_create(model, nullptr, &session));

    int polls = 1000;
    int64_t last;
    sard_set_interrupt(count_down, &polls);
    assert_fails(run_loop(session, INT64_MAX, &last), SARD_ERROR_CANCELLED, "interrupted");
    assert_int_equal(polls, 0);

    polls = 1;
    pthread_t thread;
    void *succeeded;
    assert_int_equal(pthread_create(&thread, nullptr, run_elsewhere, session), 0);
    pthread_join(thread, &succeeded);
    assert_non_null(succeeded);

    sard_set_interrupt(nullptr, nullptr);
    assert_ok(run_loop(session, 7, &last));
    assert_int_equal(last, 6);
    assert_int_equal(polls, 1);
    sard_session_free(session);
    sard_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_endless_loop_stops_on_the_thread_that_asked),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
