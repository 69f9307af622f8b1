// Runs every job with one fault at a time: a refused allocation, a cancellation, a full disk,
// Ctrl-C or a kill.
//
// A fault strikes whenever the stack holds a call that has not yet had to pass such a fault on.
// With SARD_TEST_EVERY_FAULT set it strikes at every moment in turn, which tests/full does.
// SARD_TEST_JOB picks one job by name, and an argument picks tests by a pattern.
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "support/jobs.h"

typedef enum { NO_MEMORY, CANCEL, FULL_DISK, CTRL_C, KILL } Fault;
typedef enum { AT_ALLOCATION, AT_POLL, AT_WRITE, AT_RENAME } Moment;

static const char *const FAULT_NAMES[] = {"no memory", "cancel", "full disk", "Ctrl-C", "kill"};
static const Moment MOMENTS[] = {AT_ALLOCATION, AT_POLL, AT_WRITE, AT_WRITE, AT_WRITE};
static const sard_status STATUSES[] = {SARD_ERROR_MEMORY, SARD_ERROR_CANCELLED, SARD_ERROR_IO};

enum { MAX_MOMENTS = 1 << 20, MAX_DEPTH = 64, CALL_SLOTS = 1 << 16 };

static struct {
    Fault fault;
    bool every, armed, over_old, explains, struck_libzip;
    size_t target; // from 1; 0 chooses the moments instead
    atomic_size_t passed;
    bool chosen[MAX_MOMENTS];
    _Atomic(void *) known_calls[CALL_SLOTS];
} plan;

// Present under a sanitizer alone.
void print_stack(void) __asm__("__sanitizer_print_stack_trace") __attribute__((weak));

// The sanitizer allocates before it is ready to check anything.
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define HOOK UNCHECKED __attribute__((visibility("default")))

// Each trial looks for leaks itself. A long quarantine would make every fork slow.
HOOK const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void) {
    return "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=8:allocator_release_to_os_"
           "interval_ms=-1";
}

static bool is_new_call(void *call) {
    for (size_t slot = (uintptr_t)call % CALL_SLOTS;; slot = (slot + 1) % CALL_SLOTS) {
        void *known = nullptr;
        if (atomic_compare_exchange_strong(&plan.known_calls[slot], &known, call)) return true;
        if (known == call) return false;
    }
}

static bool stack_holds_a_new_call(void) {
    void *calls[MAX_DEPTH];
    bool found = false;
    for (int i = backtrace(calls, MAX_DEPTH); i-- > 0;) found |= is_new_call(calls[i]);
    return found;
}

// Whether a library or an exported function of that name is among the innermost callers.
static bool is_inside(const char *name) {
    void *calls[10];
    Dl_info place;
    for (int i = backtrace(calls, COUNT_OF(calls)); i-- > 0;)
        if (dladdr(calls[i], &place) &&
            (strstr(place.dli_fname, name) || (place.dli_sname && strstr(place.dli_sname, name))))
            return true;
    return false;
}

UNCHECKED static bool strikes(Moment moment) {
    bool is_rename = moment == AT_RENAME; // each leaves the files in another state
    if (!plan.armed || (is_rename ? AT_WRITE : moment) != MOMENTS[plan.fault]) return false;
    size_t index = ++plan.passed;
    if (!plan.target && index < MAX_MOMENTS)
        plan.chosen[index] = stack_holds_a_new_call() || (is_rename && plan.over_old);
    if (index != plan.target) return false;
    if (is_inside("pthread_getattr_np")) return false; // the sanitizer, starting a thread
    plan.struck_libzip = is_inside("libzip"); // which loses a few bytes then, in version 1.7
    if (plan.explains && print_stack) print_stack();
    if (plan.fault >= CTRL_C) return raise(plan.fault == KILL ? SIGKILL : SIGINT), false;
    errno = plan.fault == NO_MEMORY ? ENOMEM : ENOSPC;
    return true;
}

// Takes the place of a function of the C library, for the libraries that sard uses as well.
#define REPLACE(Result, name, parameters, success, moment, failure)                                \
    HOOK Result replaced_##name parameters __asm__(#name);                                         \
    Result replaced_##name parameters {                                                            \
        static typeof(replaced_##name) *real;                                                      \
        if (!real) real = (typeof(real))dlsym(RTLD_NEXT, #name);                                   \
        return strikes(moment) ? (failure) : (success);                                            \
    }

// Shows leaks where there is no sanitizer.
static atomic_long live_blocks;

UNCHECKED static void *counted(void *block) {
    live_blocks += block != nullptr;
    return block;
}

// clang-format off
REPLACE(void *, malloc, (size_t size), counted(real(size)), AT_ALLOCATION, nullptr)
REPLACE(void *, calloc, (size_t count, size_t size), counted(real(count, size)), AT_ALLOCATION, nullptr)
REPLACE(void *, realloc, (void *old, size_t size), old ? real(old, size) : counted(real(old, size)), AT_ALLOCATION, nullptr)
REPLACE(int, posix_memalign, (void **to, size_t unit, size_t size), real(to, unit, size) ?: !counted(*to), AT_ALLOCATION, ENOMEM)
REPLACE(size_t, fwrite, (const void *data, size_t size, size_t count, FILE *to), real(data, size, count, to), AT_WRITE, 0)
REPLACE(int, fflush, (FILE *stream), real(stream), AT_WRITE, EOF)
REPLACE(int, fclose, (FILE *stream), real(stream), AT_WRITE, (real(stream), errno = ENOSPC, EOF))
REPLACE(int, fsync, (int descriptor), 0 * descriptor, AT_WRITE, -1) // waiting for the disk would be slow
REPLACE(int, rename, (const char *from, const char *to), real(from, to), AT_RENAME, -1)
REPLACE(int, mkdir, (const char *path, mode_t mode), real(path, mode), AT_WRITE, -1)
// clang-format on

#ifndef __SANITIZE_ADDRESS__
void real_free(void *block) __asm__("__libc_free");
HOOK void replaced_free(void *block) __asm__("free");
void replaced_free(void *block) {
    live_blocks -= block != nullptr;
    real_free(block);
}
#endif

static bool asks_to_stop(void *context) {
    (void)context;
    return strikes(AT_POLL);
}

static void end_by_signal(int number) {
    sard_discard_unfinished_files();
    raise(number);
}

// ---- One trial

// The second run packs the weights.
enum { OPENING, STARTING, FIRST_RUN, SECOND_RUN, STEP_COUNT };

typedef struct {
    const Job *job;
    const char *models, *folder, *output;
    uint64_t answers[STEP_COUNT], old_files, new_files; // an answer is the digest after a step
} Trial;

static bool complain(const Trial *trial, const char *complaint) {
    plan.armed = false;
    if (plan.explains) return false;
    fprintf(stderr, "%s, %s at %zu: %s (last error: %s)\n", trial->job->name,
            FAULT_NAMES[plan.fault], plan.target, complaint, sard_last_error());
    return false;
}

static sard_status take_step(const Trial *trial, JobRun *run, int step) {
    sard_session_options options = {sizeof options, .threads = MAX(trial->job->threads, 1)};
    if (step == OPENING) return job_open(trial->job, trial->models, &run->model);
    if (step == STARTING) return sard_session_create(run->model, &options, &run->session);
    return trial->job->act(run);
}

static bool failed_cleanly(const Trial *trial, sard_status status) {
    plan.armed = false;
    if (plan.fault >= CTRL_C || status != STATUSES[plan.fault])
        return complain(trial, "another status");
    uint64_t files = folder_digest(trial->folder, true);
    // The report is made after the files have their names.
    if (files == trial->old_files || (plan.fault == NO_MEMORY && files == trial->new_files))
        return true;
    return complain(trial, "the files changed");
}

// A step that fails is taken again with the same handles, and is then the last; a sample spares the
// slow jobs that write. The round that chooses the moments notes the answers instead.
static bool take_steps(Trial *trial, JobRun *run) {
    for (int step = OPENING; step <= (trial->output ? FIRST_RUN : SECOND_RUN); step++) {
        sard_status status = take_step(trial, run, step);
        if (status != SARD_OK) {
            if (!failed_cleanly(trial, status)) return false;
            if (step == OPENING || (trial->output && !plan.every)) return true;
            if (take_step(trial, run, step) != SARD_OK) return complain(trial, "it failed again");
        }
        if (!plan.target) trial->answers[step] = run->digest;
        if (run->digest != trial->answers[step]) return complain(trial, "another answer");
        if (status != SARD_OK && step < FIRST_RUN) return true;
        if (status != SARD_OK) break;
    }
    bool went_on = plan.armed && plan.target && plan.passed >= plan.target;
    if (went_on && plan.fault == CANCEL) return complain(trial, "it went on");
    plan.armed = false;
    uint64_t files = folder_digest(trial->folder, true);
    if (!plan.target) trial->new_files = files;
    return files == trial->new_files || complain(trial, "other files");
}

static bool perform(Trial *trial) {
    JobRun run = {trial->job, .output = trial->output};
    plan.passed = 0;
    plan.struck_libzip = false;
    plan.armed = true;
    bool right = take_steps(trial, &run);
    plan.armed = false;
    sard_session_free(run.session);
    sard_model_free(run.model);
    return right;
}

static size_t resources_in_use(void) {
    size_t used = allocated_bytes ? allocated_bytes() : (size_t)live_blocks;
    for (int descriptor = 0; descriptor < 32; descriptor++) used += fcntl(descriptor, F_GETFD) >= 0;
    return used;
}

static bool gives_the_usual(Trial *trial) {
    size_t used = resources_in_use();
    return perform(trial) &&
           (resources_in_use() == used || plan.struck_libzip || complain(trial, "a leak"));
}

static int in_child(Trial *trial) {
    pid_t child = fork();
    if (child == 0) {
        struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND};
        sigaction(SIGINT, &action, nullptr);
        signal(SIGSEGV, SIG_DFL); // cmocka would go on to the next test
        _exit(!gives_the_usual(trial));
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

// The old output is whatever another model exports to, so that no file is the same.
static void reset_folder(const Trial *trial) {
    if (!trial->output ||
        (trial->old_files && folder_digest(trial->folder, true) == trial->old_files))
        return;
    remove_tree((void *)trial->folder);
    assert_ok(make_folders(trial->folder));
    if (!plan.over_old) return;
    sard_model *model;
    sard_verify_options check = {sizeof check, .threads = 1};
    sard_export_options options = {sizeof options, .external_data = true, .check = &check};
    assert_ok(sard_model_open(FIXTURES "/models/distilbert-base", nullptr, &model));
    assert_ok(sard_export(model, trial->output, &options, nullptr));
    sard_model_free(model);
}

// Several files cannot change names at once. In between, a kill must leave no model at all.
static bool no_model_opens(const Trial *trial) {
    if (!trial->output) return false;
    sard_model *model;
    bool opens = sard_model_open(trial->output, nullptr, &model) == SARD_OK;
    sard_model_free(model);
    return !opens && (trial->job->external_data || !str_ends_with(trial->output, ".onnx"));
}

static bool survives(Trial *trial) {
    reset_folder(trial);
    if (plan.fault < CTRL_C) return gives_the_usual(trial);
    int status = in_child(trial);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != (plan.fault == KILL ? SIGKILL : SIGINT))
        return complain(trial, "another end");
    uint64_t files = folder_digest(trial->folder, plan.fault != KILL);
    if (files != trial->old_files && files != trial->new_files)
        return (plan.fault == KILL && no_model_opens(trial)) || complain(trial, "broken files");
    if (plan.fault != KILL || files == trial->new_files) return true;
    size_t target = plan.target;
    plan.target = SIZE_MAX; // the next attempt must clear away what the kill left
    status = in_child(trial);
    plan.target = target;
    return status == 0 || complain(trial, "the next attempt failed");
}

// ---- Sweeps

typedef struct {
    size_t trials, failures;
} Sweep;

static void forget_calls(void) {
    for (size_t slot = 0; slot < CALL_SLOTS; slot++) plan.known_calls[slot] = nullptr;
}

static void sweep_job(Sweep *sweep, Trial trial) {
    SCOPED_ARENA Arena arena = {};
    const char *only = getenv("SARD_TEST_JOB");
    if (only && !str_equal(only, trial.job->name)) return;
    trial.folder = temporary_folder(&arena);
    if (trial.job->output) trial.output = path_join(&arena, trial.folder, trial.job->output);
    reset_folder(&trial);
    trial.old_files = folder_digest(trial.folder, true);
    plan.target = 0;
    assert_true(perform(&trial));
    size_t count = plan.passed, before = sweep->trials;
    assert_true(count < MAX_MOMENTS);
    for (plan.target = 1; plan.target <= count; plan.target++) {
        if (!plan.every && !plan.chosen[plan.target]) continue;
        sweep->trials++;
        if (survives(&trial)) continue;
        sweep->failures++;
        plan.explains = true;
        survives(&trial);
        plan.explains = false;
    }
    print_message("%s: %zu of %zu\n", trial.job->name, sweep->trials - before, count);
}

// What a process keeps for good, such as a library that it loads, must not pass for a leak.
static void warm_up(const char *models) {
    for (const Job *job = RUNNING_JOBS; job < RUNNING_JOBS + RUNNING_JOB_COUNT; job++) {
        Trial trial = {job, models};
        JobRun run = {job};
        for (int step = OPENING; step < STEP_COUNT; step++)
            assert_ok(take_step(&trial, &run, step));
        sard_session_free(run.session);
        sard_model_free(run.model);
    }
}

static void sweep_jobs(Fault fault, const char *models) {
    Sweep sweep = {};
    plan.fault = fault;
    forget_calls();
    bool of_files = MOMENTS[fault] == AT_WRITE;
    for (size_t i = 0; !of_files && i < RUNNING_JOB_COUNT; i++)
        sweep_job(&sweep, (Trial){&RUNNING_JOBS[i], models});
    for (size_t i = 0; i < WRITING_JOB_COUNT; i++)
        for (int over_old = !of_files; over_old < 2; over_old++) {
            plan.over_old = over_old;
            sweep_job(&sweep, (Trial){&WRITING_JOBS[i], models});
        }
    assert_true(sweep.trials > 0);
    assert_int_equal(sweep.failures, 0);
}

TEST(a_refused_allocation_is_an_error_or_does_no_harm) {
    sweep_jobs(NO_MEMORY, *state);
}

TEST(one_request_to_cancel_is_enough) {
    sweep_jobs(CANCEL, *state);
}

TEST(a_full_disk_leaves_the_old_output) {
    sweep_jobs(FULL_DISK, *state);
}

TEST(ctrl_c_leaves_the_old_output_or_the_new_and_nothing_else) {
    sweep_jobs(CTRL_C, *state);
}

TEST(a_kill_leaves_nothing_half_written_under_a_final_name) {
    sweep_jobs(KILL, *state);
}

int main(int count, char **words) {
    SCOPED_ARENA Arena arena = {};
    void *models = (void *)prepare_models(&arena), *first_call;
    backtrace(&first_call, 1); // allocates, this once
    plan.every = getenv("SARD_TEST_EVERY_FAULT") != nullptr;
    warm_up(models);
    sard_set_interrupt(asks_to_stop, nullptr);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_refused_allocation_is_an_error_or_does_no_harm, models),
        cmocka_unit_test_prestate(one_request_to_cancel_is_enough, models),
        cmocka_unit_test_prestate(a_full_disk_leaves_the_old_output, models),
        cmocka_unit_test_prestate(ctrl_c_leaves_the_old_output_or_the_new_and_nothing_else, models),
        cmocka_unit_test_prestate(a_kill_leaves_nothing_half_written_under_a_final_name, models),
    };
    setvbuf(stdout, nullptr, _IONBF, 0); // a crash must not hide which job it was
    if (count > 1) cmocka_set_test_filter(words[1]);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
