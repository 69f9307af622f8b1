// Runs a plan. An executor owns all that changes, and serves one thread at a time.
#pragma once

#include "ops/operator.h"
#include "runtime/plan.h"

typedef struct Executor Executor;

// The plan and the team must outlive it. `team` may be nullptr, or shared with other executors that
// the same thread runs.
Status executor_create(const Plan *plan, Team *team, Executor **executor);
void executor_free(Executor *executor);

// `inputs` has a tensor for each input of plan_graph, in order; TYPE_UNDEFINED asks for its
// default. Types and shapes are checked against the declarations, and int32 is widened where the
// graph wants int64. The outputs, in order, last until the next run and may point into the inputs.
Status executor_run(Executor *executor, const Tensor *inputs, const Tensor **outputs);

// Hands over the elements of one of the last run's outputs, for block_free_loose. They are copied
// only if they are few or shared, or if the executor `keeps` them for another reader.
Status executor_take_output(Executor *executor, size_t index, bool keeps, void **data,
                            size_t *bytes);

// Whether the threads of its team may each run inputs of their own, on executors with no team. They
// may once the weights are packed, which they would otherwise all do at once.
bool executor_can_split(const Executor *executor);
// That thread's executor, which this one owns.
Status executor_solo(Executor *executor, int thread, Executor **solo);

// Gives up the last run's outputs early.
void executor_drop_outputs(Executor *executor);

// For making inputs in the executor's own memory. Every hold must be gone before it is freed.
OpHost *executor_host(Executor *executor);

// Shown each step that succeeds, at any depth, with its inputs and outputs. Zeroed sees nothing.
typedef struct {
    void (*see)(void *context, const OpCall *call);
    void *context;
} StepWatcher;

void executor_watch(Executor *executor, StepWatcher watcher);

typedef struct {
    const char *op_type;
    size_t calls;
    double seconds; // without the subgraphs that it ran
} OperatorTime;

// From now on, times each operator.
void executor_start_profile(Executor *executor);
// The totals so far, the longest first, valid until the next run.
const OperatorTime *executor_profile(Executor *executor, size_t *count);
