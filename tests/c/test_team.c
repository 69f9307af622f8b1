#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/testing.h"

#include "base/team.h"

enum { THREADS = 4, MOST_TASKS = 100 };

typedef struct {
    atomic_int runs[MOST_TASKS];
    atomic_bool bad_thread;
} Tally;

static void count_range(void *context, size_t begin, size_t end, int thread) {
    Tally *tally = context;
    for (size_t item = begin; item < end; item++) tally->runs[item]++;
    if (thread < 0 || thread >= THREADS) tally->bad_thread = true;
}

static bool runs_each_once(Team *team, size_t count, size_t grain) {
    Tally tally = {};
    team_for_ranges(team, count, grain, count_range, &tally);
    for (size_t item = 0; item < MOST_TASKS; item++)
        if (tally.runs[item] != (item < count)) return false;
    return !tally.bad_thread;
}

TEST(every_task_runs_once) {
    Team *team;
    assert_ok(team_create(THREADS, &team));
    uint64_t seed = 1;
    team_begin(team);
    for (int job = 0; job < 5000; job++) {
        size_t count = random_bits(&seed) % MOST_TASKS;
        assert_true(runs_each_once(team, count, random_bits(&seed) % 4));
    }
    team_end(team);
    team_free(team);
    assert_true(runs_each_once(nullptr, MOST_TASKS, 7));
}

TEST(a_forked_child_can_use_and_free_the_team) {
    Team *team;
    assert_ok(team_create(THREADS, &team));
    assert_true(runs_each_once(team, MOST_TASKS, 1));
    usleep(50000); // a sanitizer's locks must not be held across the fork by a starting thread
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool right = runs_each_once(team, MOST_TASKS, 1);
        team_free(team);
        _exit(!right);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    team_free(team);
}

TEST(an_idle_team_uses_no_processor) {
    Team *team;
    assert_ok(team_create(THREADS, &team));
    assert_true(runs_each_once(team, MOST_TASKS, 1));
    clock_t before = clock();
    usleep(200000);
    assert_true(clock() - before < CLOCKS_PER_SEC / 20);
    team_free(team);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(a_forked_child_can_use_and_free_the_team),
        cmocka_unit_test(an_idle_team_uses_no_processor),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
