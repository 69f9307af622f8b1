// Once a session is warm, a step of generation allocates nothing: more tokens cost no more calls.
#include <stdatomic.h>

#include "sard.h"
#include "support/testing.h"

static atomic_size_t allocations;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);
int __real_posix_memalign(void **memory, size_t alignment, size_t size);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size);

void *__wrap_malloc(size_t size) {
    allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    allocations++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    allocations++;
    return __real_realloc(memory, size);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
    allocations++;
    return __real_posix_memalign(memory, alignment, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)

static size_t count_allocations(sard_session *session, sard_setting search, const char *tokens) {
    static const sard_text prompts[] = {{"This film", 9}, {"a", 1}};
    sard_setting settings[] = {
        search, {"seed", "1"}, {"max_new_tokens", tokens}, {"min_new_tokens", tokens}};
    sard_generate_options options = {sizeof options, settings, COUNT_OF(settings)};
    sard_results *results;
    size_t before = allocations;
    assert_ok(sard_generate(session, prompts, COUNT_OF(prompts), &options, &results));
    size_t count = allocations - before;
    sard_results_free(results);
    return count;
}

static void check_model(const char *name) {
    static const sard_setting searches[] = {
        {"num_beams", "1"}, {"num_beams", "4"}, {"do_sample", "true"}};
    sard_model *model;
    sard_session *session;
    assert_ok(sard_model_open(name, nullptr, &model));
    assert_ok(sard_session_create(model, &(sard_session_options){sizeof(sard_session_options), 2},
                                  &session));
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        for (int warming = 0; warming < 3; warming++) count_allocations(session, searches[i], "40");
        size_t for_many = count_allocations(session, searches[i], "40");
        assert_int_not_equal(for_many, 0);
        assert_int_equal(for_many, count_allocations(session, searches[i], "8"));
    }
    sard_session_free(session);
    sard_model_free(model);
}

TEST(a_decoder_alone) {
    check_model(FIXTURES "/generators/gpt2-lm");
}

TEST(a_decoder_after_an_encoder) {
    check_model(FIXTURES "/generators/bart-lm");
    check_model(FIXTURES "/generators/flan-lm");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_decoder_alone),
        cmocka_unit_test(a_decoder_after_an_encoder),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
