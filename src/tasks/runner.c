#include "tasks/runner.h"

void runner_free(Runner *runner) {
    for (size_t i = 0; i < runner->ready.count; i++) executor_free(runner->ready.items[i].executor);
    mem_free(runner->ready.items);
    for (int i = 0; runner->encoders && i < team_size(runner->team); i++)
        if (runner->encoders[i]) encoder_free(runner->encoders[i]);
    mem_free(runner->encoders);
    team_free(runner->team);
}

Status runner_prepare(Runner *runner, const PlanRequest *request, RunnerPlan *prepared) {
    PlanRequest own = *request;
    own.options.precision = runner->precision;
    TRY(plan_cache_get(runner->plans, &own, &prepared->plan));
    for (size_t i = 0; i < runner->ready.count; i++) {
        if (runner->ready.items[i].plan != prepared->plan) continue;
        *prepared = runner->ready.items[i];
        return OK;
    }
    TRY(array_reserve(&runner->ready, runner->ready.count + 1));
    TRY(executor_create(prepared->plan, runner->team, &prepared->executor));
    executor_watch(prepared->executor, runner->watcher);
    if (runner->profile) executor_start_profile(prepared->executor);
    runner->ready.items[runner->ready.count++] = *prepared;
    return OK;
}
