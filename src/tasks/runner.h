// All that changes while a model runs: threads, executors and tokenizer scratch. It serves one
// thread at a time.
#pragma once

#include "families/bundle.h"
#include "runtime/executor.h"
#include "search/draft_record.h"
#include "tasks/plan_cache.h"

typedef struct {
    const Plan *plan;
    Executor *executor;
} RunnerPlan;

// Set the first six members and zero the rest. The runner owns the team.
typedef struct {
    const Bundle *bundle;
    PlanCache *plans;
    Team *team;
    bool profile;
    Precision precision; // of every plan
    StepWatcher watcher;

    ARRAY(RunnerPlan) ready;
    Encoder **encoders; // one per thread of the team, each made on first need
    DraftRecord drafting;

    bool text_failed; // whether the last task failed because of one text
    size_t failed_text;
} Runner;

void runner_free(Runner *runner);

// The plan for a request, with this runner's executor for it.
Status runner_prepare(Runner *runner, const PlanRequest *request, RunnerPlan *prepared);

// Passes a status on, and notes which text caused it if it is a failure.
static inline Status runner_blame(Runner *runner, size_t text, Status status) {
    if (status != OK) runner->text_failed = true, runner->failed_text = text;
    return status;
}
