// Outputs that a program takes over from a session.
#include "sard.h"
#include "support/testing.h"

enum { LENGTH = 40, MANY_ROWS = 32 };

static sard_session *open_encoder(void) {
    sard_model *model;
    sard_session *session;
    assert_ok(sard_model_open(FIXTURES "/models/roberta-base", nullptr, &model));
    assert_ok(sard_session_create(model, &(sard_session_options){sizeof(sard_session_options), 1},
                                  &session));
    sard_model_free(model);
    return session;
}

// Asks for the hidden states `times` times over.
static const sard_tensor *encode(sard_session *session, int64_t rows, int64_t token, size_t times) {
    static int64_t ids[MANY_ROWS * LENGTH], mask[MANY_ROWS * LENGTH];
    for (size_t i = 0; i < COUNT_OF(ids); i++) ids[i] = token, mask[i] = 1;
    int64_t shape[] = {rows, LENGTH};
    sard_tensor inputs[] = {{"input_ids", SARD_INT64, 2, shape, ids},
                            {"attention_mask", SARD_INT64, 2, shape, mask}};
    const char *wanted[] = {"last_hidden_state", "last_hidden_state"};
    sard_run_options options = {sizeof options, wanted, times};
    const sard_tensor *outputs;
    size_t count;
    assert_ok(sard_run(session, inputs, 2, &options, &outputs, &count));
    return outputs;
}

TEST(a_large_output_is_not_copied_and_outlives_its_session) {
    sard_session *session = open_encoder();
    const sard_tensor *lent = encode(session, MANY_ROWS, 7, 1);
    void *first, *second;
    size_t size;
    assert_ok(sard_take_output(session, 0, &first, &size));
    assert_ptr_equal(first, lent->data);
    assert_int_equal(size, sizeof(float) * MANY_ROWS * LENGTH * (size_t)lent->shape[2]);
    assert_fails(sard_take_output(session, 0, &second, &size), ERR_ARGUMENT, "no output 0");

    assert_memory_not_equal(encode(session, MANY_ROWS, 8, 1)->data, first, size);
    encode(session, MANY_ROWS, 7, 1);
    assert_ok(sard_take_output(session, 0, &second, &size));
    sard_session_free(session);
    assert_memory_equal(first, second, size);
    sard_output_free(first);
    sard_output_free(second);
}

TEST(small_and_shared_outputs_are_copied) {
    sard_session *session = open_encoder();
    for (size_t times = 1; times <= 2; times++) {
        const sard_tensor *lent = encode(session, times == 1 ? 1 : MANY_ROWS, 7, times);
        void *taken;
        size_t size;
        assert_ok(sard_take_output(session, 0, &taken, &size));
        assert_ptr_not_equal(taken, lent->data);
        assert_memory_equal(taken, lent->data, size);
        sard_output_free(taken);
    }
    sard_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_output_is_not_copied_and_outlives_its_session),
        cmocka_unit_test(small_and_shared_outputs_are_copied),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
