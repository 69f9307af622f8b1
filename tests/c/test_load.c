// sard inside a busy server. tests/full runs this under ThreadSanitizer, and with more requests.
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "support/jobs.h"

enum { CALLERS = 8, ROUNDS = 3 };

typedef struct {
    JobRun run;
    pthread_barrier_t *start;
    int threads;
    sard_status status;
} Caller;

static sard_status start_session(JobRun *run, int threads) {
    sard_session_options options = {sizeof options, .threads = threads};
    return sard_session_create(run->model, &options, &run->session);
}

static sard_status repeat(JobRun *run) {
    sard_status status = SARD_OK;
    for (int i = 0; status == SARD_OK && i < (run->output ? 1 : ROUNDS); i++)
        status = run->job->act(run);
    return status;
}

static void *call(void *context) {
    Caller *caller = context;
    caller->status = start_session(&caller->run, caller->threads);
    if (caller->start) pthread_barrier_wait(caller->start);
    if (caller->status == SARD_OK) caller->status = repeat(&caller->run);
    if (caller->status != SARD_OK) fprintf(stderr, "%s\n", sard_last_error());
    sard_session_free(caller->run.session);
    return nullptr;
}

// The model is fresh, so that the callers race to load its tokenizer, to plan and to pack. Those
// that write all write to one name.
static void share_a_model(const Job *job, const char *models) {
    SCOPED_ARENA Arena arena = {};
    const char *folder = temporary_folder(&arena);
    JobRun run = {job, .output = job->output ? path_join(&arena, folder, job->output) : nullptr};
    assert_ok(job_open(job, models, &run.model));
    Caller alone = {run, .threads = 1}, callers[CALLERS];
    call(&alone);
    assert_ok(alone.status);
    sard_model_free(run.model);
    uint64_t files = folder_digest(folder, true);
    remove_tree((void *)folder);

    assert_ok(job_open(job, models, &run.model));
    pthread_barrier_t start;
    pthread_barrier_init(&start, nullptr, CALLERS);
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (Caller){run, &start, 1 + i % 3};
        assert_int_equal(pthread_create(&threads[i], nullptr, call, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], nullptr);
    pthread_barrier_destroy(&start);
    sard_model_free(run.model);
    print_message("%s\n", job->name);
    for (int i = 0; i < CALLERS; i++) {
        assert_ok(callers[i].status);
        if (!job->output) assert_int_equal(callers[i].run.digest, alone.run.digest);
    }
    if (job->output) assert_int_equal(folder_digest(folder, true), files);
}

TEST(eight_threads_get_the_answers_of_one) {
    for (size_t i = 0; i < RUNNING_JOB_COUNT; i++) share_a_model(&RUNNING_JOBS[i], *state);
}

TEST(eight_threads_write_the_files_of_one) {
    for (const Job *job = WRITING_JOBS; job < WRITING_JOBS + WRITING_JOB_COUNT; job++)
        if (str_ends_with(job->output, ".onnx")) share_a_model(job, *state);
}

// ---- Between requests

static JobRun warm_run(const Job *job, const char *models) {
    JobRun run = {job};
    assert_ok(job_open(job, models, &run.model));
    assert_ok(start_session(&run, 4));
    assert_ok(repeat(&run));
    usleep(100000); // the workers fall asleep, and hold none of a sanitizer's locks
    return run;
}

static void end_run(JobRun *run) {
    sard_session_free(run->session);
    sard_model_free(run->model);
}

// A worker that spun would use all of the time, and one that polled would keep waking.
TEST(an_idle_session_uses_no_processor) {
    for (const Job *job = RUNNING_JOBS; job < RUNNING_JOBS + RUNNING_JOB_COUNT; job++) {
        if (!job->threads) continue;
        JobRun run = warm_run(job, *state);
        struct rusage before, after;
        getrusage(RUSAGE_SELF, &before);
        clock_t start = clock();
        usleep(300000);
        assert_in_range(clock() - start, 0, CLOCKS_PER_SEC / 50);
        getrusage(RUSAGE_SELF, &after);
        assert_in_range(after.ru_nvcsw - before.ru_nvcsw, 0, 10);
        end_run(&run);
    }
}

TEST(a_forked_child_uses_and_frees_a_session) {
    for (const Job *job = RUNNING_JOBS; job < RUNNING_JOBS + RUNNING_JOB_COUNT; job++) {
        if (!job->threads) continue;
        JobRun run = warm_run(job, *state);
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            uint64_t parents = run.digest;
            run.digest = 0;
            bool right = repeat(&run) == SARD_OK && run.digest == parents;
            end_run(&run);
            _exit(!right);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
        end_run(&run);
    }
}

TEST(the_thread_count_follows_affinity) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    JobRun run = {RUNNING_JOBS};
    assert_ok(job_open(run.job, *state, &run.model));
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    sard_status status = start_session(&run, 0);
    sched_setaffinity(0, sizeof all, &all);
    assert_ok(status);
    assert_int_equal(sard_session_threads(run.session), 1);
    end_run(&run);
}

// ---- Memory

// A sanitizer holds on to what is freed. Without one, the resident size shows fragments too.
static size_t memory_in_use(void) {
    if (allocated_bytes) return allocated_bytes();
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_true(file && fgets(line, sizeof line, file));
    if (file) fclose(file);
    return strtoul(strchr(line, ' '), nullptr, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

enum { MOST_TEXTS = 6, MOST_LETTERS = 30 };

static void serve_a_request(sard_session *const sessions[3], uint64_t *seed) {
    char letters[MOST_TEXTS][MOST_LETTERS];
    sard_text texts[MOST_TEXTS];
    size_t count = 1 + random_bits(seed) % MOST_TEXTS;
    for (size_t i = 0; i < count; i++) { // words that no cache has seen
        for (size_t j = 0; j < MOST_LETTERS; j++)
            letters[i][j] = (char)(j % 4 == 3 ? ' ' : 'a' + random_bits(seed) % 26);
        texts[i] = (sard_text){letters[i], 1 + random_bits(seed) % MOST_LETTERS};
    }
    sard_results *results;
    unsigned kind = random_bits(seed) % 8;
    if (kind < 2) {
        sard_setting settings[] = {
            {"max_new_tokens", (char[]){(char)('1' + random_bits(seed) % 6), '\0'}},
            {"num_beams", kind ? "3" : "1"}};
        sard_generate_options options = {sizeof options, settings, COUNT_OF(settings)};
        assert_ok(sard_generate(sessions[0], texts, count, &options, &results));
    } else if (kind < 4) {
        assert_ok(sard_tag(sessions[1], texts, count, nullptr, &results));
    } else {
        assert_ok(sard_classify(sessions[2], texts, nullptr, count, nullptr, &results));
    }
    sard_results_free(results);
}

// A tokenizer's cache of words grows once, when it has seen much text.
static void grow_word_cache(sard_session *session) {
    static char words[1 << 16];
    for (size_t i = 0; i < sizeof words; i++) words[i] = "the "[i % 4];
    sard_text text = {words, sizeof words};
    sard_tokenize_options options = {sizeof options, .no_offsets = true};
    sard_results *results;
    assert_ok(sard_tokenize(session, &text, nullptr, 1, &options, &results));
    sard_results_free(results);
}

// Buffers come and go with the shapes, so each tenth of the requests is judged by its mean.
TEST(memory_is_flat_over_requests_of_random_shapes) {
    static const char *const paths[] = {FIXTURES "/generators/gpt2-lm",
                                        FIXTURES "/models/mpnet-tagger",
                                        FIXTURES "/models/bert-classifier"};
    enum { PARTS = 10, SAMPLES = 20, SLACK = 256 << 10 };
    const char *asked = getenv("SARD_TEST_REQUESTS");
    size_t requests = asked ? strtoul(asked, nullptr, 10) : 2000, means[PARTS] = {};
    sard_session *sessions[COUNT_OF(paths)];
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        JobRun run = {};
        assert_ok(sard_model_open(paths[i], nullptr, &run.model));
        assert_ok(start_session(&run, 2));
        grow_word_cache(sessions[i] = run.session);
        sard_model_free(run.model);
    }
    uint64_t seed = 1;
    for (size_t sample = 0; sample < (size_t)PARTS * SAMPLES; sample++) {
        for (size_t i = 0; i < requests / PARTS / SAMPLES; i++) serve_a_request(sessions, &seed);
        means[sample / SAMPLES] += memory_in_use() / SAMPLES;
    }
    for (size_t i = 0; i < COUNT_OF(paths); i++) sard_session_free(sessions[i]);
    for (size_t part = 0; part < PARTS; part++) print_message("%zu kB\n", means[part] / 1000);
    assert_in_range(means[PARTS - 1], 0, MAX(means[1], means[2]) + SLACK);
}

int main(int count, char **words) {
    SCOPED_ARENA Arena arena = {};
    void *models = (void *)prepare_models(&arena);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(eight_threads_get_the_answers_of_one, models),
        cmocka_unit_test_prestate(eight_threads_write_the_files_of_one, models),
        cmocka_unit_test_prestate(an_idle_session_uses_no_processor, models),
        cmocka_unit_test_prestate(a_forked_child_uses_and_frees_a_session, models),
        cmocka_unit_test_prestate(the_thread_count_follows_affinity, models),
        cmocka_unit_test(memory_is_flat_over_requests_of_random_shapes),
    };
    if (count > 1) cmocka_set_test_filter(words[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
