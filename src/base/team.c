#include "base/team.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"

// A worker sleeps after this long with no job: in a run, and between runs. The second is enough
// for a loop of short requests to find it awake.
static constexpr double PATIENCE_IN_RUN = 2e-3;
static constexpr double PATIENCE_IDLE = 1e-4;
enum { SPINS_BEFORE_YIELD = 256 };

// A yield that takes this long gave the core to another busy thread. When that happens twice in a
// short while the machine is crowded, and a worker would mostly be preempted with a task in hand.
// So it rests, and leaves the jobs to the leader.
static constexpr double LATE_YIELD = 1e-3;
static constexpr double CROWDING_MEMORY = 3e-2;
static constexpr double WORKER_REST = 5e-3;

// A leader that has waited this long naps, and so frees its core for a worker that was preempted.
static constexpr double LEADER_PATIENCE = 1e-3;
static constexpr double LEADER_NAP = 2e-5;

typedef struct {
    alignas(CACHE_LINE) atomic_size_t next; // the share of tasks that this member starts with
    size_t end;
    alignas(CACHE_LINE) atomic_bool working;
    Team *team;
    pthread_t thread;
    double last_late_yield;
} Member;

struct Team {
    // Odd while a job is open. The leader waits only for workers that joined the job, so one that
    // is asleep or preempted delays nobody.
    alignas(CACHE_LINE) atomic_uint epoch;
    TeamWork *work;
    void *context;
    atomic_int runs;
    atomic_bool stopping;

    alignas(CACHE_LINE) atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int size;
    int started; // members with a thread, the leader included; 0 before first use
    unsigned process;
    Member members[];
};

static atomic_uint forks;

static void count_fork(void) {
    forks++;
}

static void watch_forks(void) {
    pthread_atfork(nullptr, nullptr, count_fork);
}

static bool has_workers(const Team *team) {
    return team->started && team->process == forks;
}

// Spins, and is true every so often, when it is time to let other threads have the core.
static bool has_spun_enough(unsigned *spins) {
    cpu_relax();
    return ++*spins % SPINS_BEFORE_YIELD == 0;
}

static void nap(double seconds) {
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, nullptr);
}

static void take_tasks(Team *team, int thread) {
    for (int i = 0; i < team->size; i++) {
        Member *owner = &team->members[(thread + i) % team->size];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (task < owner->end) team->work(team->context, task, thread);
        }
    }
}

static void sleep_until_woken(Team *team, unsigned seen) {
    pthread_mutex_lock(&team->lock);
    team->sleepers++;
    if (team->epoch == seen && !team->stopping) pthread_cond_wait(&team->wake, &team->lock);
    team->sleepers--;
    pthread_mutex_unlock(&team->lock);
}

static void give_way(Member *self, double since) {
    sched_yield();
    double now = clock_seconds();
    if (now - since < LATE_YIELD) return;
    if (now - self->last_late_yield < CROWDING_MEMORY) nap(WORKER_REST);
    self->last_late_yield = now;
}

static void await_change(Member *self, unsigned seen) {
    Team *team = self->team;
    double since = 0;
    for (unsigned spins = 0; team->epoch == seen && !team->stopping;) {
        if (!has_spun_enough(&spins)) continue;
        double now = clock_seconds();
        if (since == 0) since = now;
        if (now - since < (team->runs ? PATIENCE_IN_RUN : PATIENCE_IDLE)) {
            give_way(self, now);
        } else {
            sleep_until_woken(team, seen);
            since = 0;
        }
    }
}

static void await_workers(Team *team) {
    double since = 0;
    unsigned spins = 0;
    for (int i = 1; i < team->started; i++) {
        while (team->members[i].working) {
            if (!has_spun_enough(&spins)) continue;
            double now = clock_seconds();
            if (since == 0) since = now;
            if (now - since < LEADER_PATIENCE)
                sched_yield();
            else
                nap(LEADER_NAP);
        }
    }
}

static void *serve(void *argument) {
    Member *self = argument;
    Team *team = self->team;
    while (!team->stopping) {
        unsigned epoch = team->epoch;
        if (epoch & 1) {
            self->working = true;
            if (team->epoch == epoch) take_tasks(team, (int)(self - team->members));
            self->working = false;
        }
        await_change(self, epoch);
    }
    return nullptr;
}

// If the system refuses a thread, the others take over its share.
static void start_workers(Team *team) {
    pthread_mutex_init(&team->lock, nullptr);
    pthread_cond_init(&team->wake, nullptr);
    team->sleepers = 0;
    team->process = forks;
    for (int i = 0; i < team->size; i++) team->members[i] = (Member){.team = team};
    sigset_t all, previous; // signals belong to the host program's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (team->started = 1; team->started < team->size; team->started++) {
        Member *member = &team->members[team->started];
        if (pthread_create(&member->thread, nullptr, serve, member) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

static void wake_workers(Team *team) {
    pthread_mutex_lock(&team->lock);
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
}

Status team_create(int threads, Team **team) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (threads < 0 || threads > MAX_THREADS)
        return fail(ERR_ARGUMENT, "the thread count must be at most %d, not %d", MAX_THREADS,
                    threads);
    pthread_once(&once, watch_forks);
    if (threads == 0) threads = cpu_count();
    threads = MIN(threads, MAX_THREADS);
    size_t bytes = sizeof(Team) + (size_t)threads * sizeof(Member);
    TRY_ALLOC(*team = mem_alloc_aligned(bytes));
    memset(*team, 0, bytes);
    (*team)->size = threads;
    return OK;
}

void team_free(Team *team) {
    if (team && has_workers(team)) {
        team->stopping = true;
        wake_workers(team);
        for (int i = 1; i < team->started; i++) pthread_join(team->members[i].thread, nullptr);
        pthread_cond_destroy(&team->wake);
        pthread_mutex_destroy(&team->lock);
    }
    mem_free(team);
}

int team_size(const Team *team) {
    return team ? team->size : 1;
}

void team_begin(Team *team) {
    if (team && team->runs++ == 0 && has_workers(team) && team->sleepers) wake_workers(team);
}

void team_end(Team *team) {
    if (team) team->runs--;
}

void team_for(Team *team, size_t count, TeamWork *work, void *context) {
    if (count <= 1 || team_size(team) == 1) {
        for (size_t task = 0; task < count; task++) work(context, task, 0);
        return;
    }
    if (!has_workers(team)) start_workers(team);
    size_t size = (size_t)team->size;
    for (size_t i = 0; i < size; i++) {
        Member *member = &team->members[i];
        atomic_store_explicit(&member->next, ceil_div(count * i, size), memory_order_relaxed);
        member->end = ceil_div(count * (i + 1), size);
    }
    team->work = work;
    team->context = context;
    team->epoch++;
    if (team->sleepers) wake_workers(team);
    take_tasks(team, 0);
    team->epoch++;
    await_workers(team);
    team->context = nullptr;
}

typedef struct {
    TeamRangeWork *work;
    void *context;
    size_t count, grain;
} RangeJob;

static void run_range(void *context, size_t task, int thread) {
    const RangeJob *job = context;
    size_t begin = task * job->grain;
    job->work(job->context, begin, MIN(begin + job->grain, job->count), thread);
}

void team_for_ranges(Team *team, size_t count, size_t grain, TeamRangeWork *work, void *context) {
    RangeJob job = {work, context, count, MAX(grain, 1)};
    team_for(team, ceil_div(count, job.grain), run_range, &job);
}
