#include "runtime/executor.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/interrupt.h"
#include "ops/cache.h"
#include "runtime/feed.h"
#include "runtime/pool.h"
#include "runtime/schedule.h"

typedef struct {
    OpCall call;
    size_t calls;
    double seconds;
} StepState;

struct Executor {
    OpHost host; // first, so that a host is its executor
    const Plan *plan;
    Team *team;
    Arena arena;
    Pool pool;
    ARRAY(Block *) scratch;
    Arena text, previous_text; // the last run's strings may be this run's inputs
    Tensor *values;            // by value id; each holds its data
    Tensor *outputs;
    StepState *steps;
    StepWatcher watcher;
    bool profiling;
    double timed_seconds; // by all steps so far, to take nested ones out of their parent's time
    OperatorTime *profile;
    size_t finished_runs;
    Executor **solos; // one for each thread of the team, made on first need
};

static Status host_allocate(OpHost *host, Tensor *tensor) {
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    TRY_ALLOC(tensor->owner = pool_take(&((Executor *)host)->pool, bytes));
    tensor->data = block_data(tensor->owner);
    return OK;
}

static void host_retain(OpHost *host, const Tensor *tensor) {
    (void)host;
    block_retain(tensor->owner);
}

static void drop(Tensor *tensor) {
    block_release(tensor->owner);
    tensor->owner = tensor->data = nullptr;
    tensor->is_cache = false;
}

static void host_release(OpHost *host, Tensor *tensor) {
    (void)host;
    drop(tensor);
}

static void host_attach(OpHost *host, const Tensor *holder, const Tensor *held) {
    (void)host;
    block_attach(holder->owner, held->owner);
}

static void *host_scratch(OpHost *host, size_t bytes) {
    Executor *executor = (Executor *)host;
    if (array_reserve(&executor->scratch, executor->scratch.count + 1) != OK) return nullptr;
    Block *block = pool_take(&executor->pool, bytes);
    if (!block) return nullptr;
    executor->scratch.items[executor->scratch.count++] = block;
    return block_data(block);
}

static char *host_text(OpHost *host, size_t bytes) {
    return arena_alloc(&((Executor *)host)->text, bytes, 1);
}

static void drop_values(Executor *executor, const ValueIds *ids) {
    for (size_t i = 0; i < ids->count; i++) drop(&executor->values[ids->items[i]]);
}

// A constant that cannot be used where it lies is copied when a reader first needs that.
static Status make_plain(Executor *executor, const Value *value) {
    Tensor *tensor = &executor->values[value->id];
    if (tensor->data || !value->weight) return OK;
    return constant_tensor(executor->plan->constants[value->id], tensor);
}

static Status ready_inputs(Executor *executor, const Step *step, const OpCall *call) {
    const Operator *op = step->op;
    for (int i = 0; i < call->input_count; i++) {
        const Value *input = step->node->inputs[i];
        if (step->constants[i] && !(op->view_inputs >> MIN(i, 31) & 1))
            TRY(make_plain(executor, input));
        if (input && call->inputs[i]->is_cache && !(op->flags & OP_READS_SHAPE_ONLY) &&
            !(op->takes_cache && op->takes_cache(call, i)))
            TRY(cache_make_plain(&executor->host, &executor->values[input->id]));
    }
    return OK;
}

static Status execute(Executor *executor, const Step *step) {
    const Node *node = step->node;
    OpCall *call = &executor->steps[step->index].call;
    TRY(interrupt_poll());
    TRY(ready_inputs(executor, step, call));
    size_t outer_scratch = executor->scratch.count;
    Status status = operator_execute(step->op, call);
    while (executor->scratch.count > outer_scratch)
        block_release(executor->scratch.items[--executor->scratch.count]);
    TRY(status);
    if (executor->watcher.see) executor->watcher.see(executor->watcher.context, call);
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i])
            executor->values[node->outputs[i]->id] = call->outputs[i];
        else
            drop(&call->outputs[i]);
    }
    return OK;
}

static Status execute_timed(Executor *executor, const Step *step) {
    double start = clock_seconds(), timed_before = executor->timed_seconds;
    Status status = execute(executor, step);
    double seconds = clock_seconds() - start;
    executor->steps[step->index].calls++;
    executor->steps[step->index].seconds += seconds - (executor->timed_seconds - timed_before);
    executor->timed_seconds = timed_before + seconds;
    return status;
}

static void mark_constants_reused(const Schedule *schedule) {
    for (size_t i = 0; i < schedule->steps.count; i++) {
        const Step *step = &schedule->steps.items[i];
        for (int input = 0; step->op->view_inputs && input < step->node->input_count; input++) {
            Constant *constant = step->constants[input];
            if (constant && !constant->reused) constant->reused = true;
        }
    }
}

// A Loop copies the elements of its scan outputs, which follow the condition and what it carries.
static bool may_give_cache(const Executor *executor, const Graph *graph, size_t output) {
    if (!graph->parent) return executor->plan->keeps_caches;
    return !node_is(graph->parent, "Loop") || output + 1 < graph->inputs.count;
}

static Status collect_outputs(Executor *executor, const Graph *graph, Tensor *outputs) {
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Value *value = graph->outputs.items[i].value;
        TRY(make_plain(executor, value));
        if (!may_give_cache(executor, graph, i))
            TRY(cache_make_plain(&executor->host, &executor->values[value->id]));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        outputs[i] = executor->values[graph->outputs.items[i].value->id];
        block_retain(outputs[i].owner);
    }
    return OK;
}

// The inputs are in place. Whatever happens, the graph's values hold nothing afterwards.
static Status run_schedule(Executor *executor, const Schedule *schedule, Status status,
                           Tensor *outputs) {
    for (size_t i = 0; i < schedule->steps.count; i++) {
        const Step *step = &schedule->steps.items[i];
        if (status == OK)
            status = executor->profiling ? execute_timed(executor, step) : execute(executor, step);
        drop_values(executor, &step->last_reads);
    }
    if (status == OK) status = collect_outputs(executor, schedule->graph, outputs);
    drop_values(executor, &schedule->survivors);
    if (status == OK) mark_constants_reused(schedule);
    return status;
}

static Status host_run_graph(OpHost *host, const Graph *graph, const Tensor *inputs,
                             Tensor *outputs) {
    TRY(interrupt_poll()); // the body of an endless Loop may have no node
    Executor *executor = (Executor *)host;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        executor->values[graph->inputs.items[i]->id] = inputs[i];
        block_retain(inputs[i].owner);
    }
    bool kept_caches = host->keeps_caches;
    host->keeps_caches |= node_is(graph->parent, "Loop");
    Status status = run_schedule(executor, plan_schedule(executor->plan, graph), OK, outputs);
    host->keeps_caches = kept_caches;
    return status;
}

static Status feed_inputs(Executor *executor, const Graph *graph, const Tensor *inputs) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (inputs[i].type != TYPE_UNDEFINED)
            TRY(feed_input(&executor->host, input, &inputs[i], &executor->values[input->id]));
        else if (input->weight)
            TRY(make_plain(executor, input));
        else
            return fail(ERR_ARGUMENT, "input \"%s\" is missing", input->name);
    }
    return OK;
}

OpHost *executor_host(Executor *executor) {
    return &executor->host;
}

void executor_drop_outputs(Executor *executor) {
    for (size_t i = 0; executor->outputs && i < plan_graph(executor->plan)->outputs.count; i++)
        drop(&executor->outputs[i]);
}

Status executor_take_output(Executor *executor, size_t index, bool keeps, void **data,
                            size_t *bytes) {
    enum { FEW_BYTES = 16 << 10 }; // copied sooner than the next run could replace their block
    Tensor *output = &executor->outputs[index];
    TRY(tensor_byte_size(output, bytes));
    if (!keeps && *bytes > FEW_BYTES && block_cut_loose(output->owner, output->data, *bytes)) {
        *data = output->data;
        output->owner = output->data = nullptr;
        return OK;
    }
    TRY_ALLOC(*data = block_new_loose(*bytes));
    copy_bytes(*data, output->data, *bytes);
    return OK;
}

Status executor_run(Executor *executor, const Tensor *inputs, const Tensor **outputs) {
    const Graph *graph = plan_graph(executor->plan);
    Status status = feed_inputs(executor, graph, inputs);
    executor_drop_outputs(executor); // only now, as they may have come back as inputs
    arena_free(&executor->previous_text);
    executor->previous_text = executor->text;
    executor->text = (Arena){};
    team_begin(executor->team);
    status =
        run_schedule(executor, plan_schedule(executor->plan, graph), status, executor->outputs);
    team_end(executor->team);
    pool_end_run(&executor->pool);
    executor->finished_runs += status == OK;
    *outputs = executor->outputs;
    return status;
}

static Status prepare_call(Executor *executor, const Step *step) {
    const Node *node = step->node;
    const Tensor **inputs = arena_new(&executor->arena, const Tensor *, (size_t)node->input_count);
    Tensor *outputs = arena_new(&executor->arena, Tensor, (size_t)node->output_count);
    TRY_ALLOC(inputs && outputs);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) inputs[i] = &executor->values[node->inputs[i]->id];
    executor->steps[step->index].call = (OpCall){
        .node = node,
        .params = step->params,
        .inputs = inputs,
        .input_count = node->input_count,
        .constants = step->constants,
        .outputs = outputs,
        .output_count = node->output_count,
        .team = executor->team,
        .host = &executor->host,
    };
    return OK;
}

static Status prepare(Executor *executor) {
    const Plan *plan = executor->plan;
    Arena *arena = &executor->arena;
    TRY_ALLOC(executor->values = arena_new(arena, Tensor, (size_t)plan->model->value_count));
    TRY_ALLOC(executor->outputs = arena_new(arena, Tensor, plan_graph(plan)->outputs.count));
    TRY_ALLOC(executor->steps = arena_new(arena, StepState, plan->step_count));
    TRY_ALLOC(executor->profile = arena_new(arena, OperatorTime, plan->step_count));
    size_t threads = (size_t)team_size(executor->team);
    if (threads > 1) TRY_ALLOC(executor->solos = arena_new(arena, Executor *, threads));
    for (size_t i = 0; i < plan->schedules.count; i++) {
        const Schedule *schedule = &plan->schedules.items[i];
        for (size_t j = 0; j < schedule->graph->initializers.count; j++) {
            const Value *value = schedule->graph->initializers.items[j];
            if (value_constant(value)) executor->values[value->id] = weight_peek(value->weight);
        }
        for (size_t j = 0; j < schedule->steps.count; j++)
            TRY(prepare_call(executor, &schedule->steps.items[j]));
    }
    return OK;
}

Status executor_create(const Plan *plan, Team *team, Executor **executor) {
    TRY_ALLOC(*executor = mem_alloc(1, sizeof **executor));
    **executor = (Executor){
        .host = {host_allocate, host_retain, host_release, host_scratch, host_text, host_run_graph,
                 plan->keeps_caches, host_attach},
        .plan = plan,
        .team = team,
    };
    Status status = prepare(*executor);
    if (status != OK) {
        executor_free(*executor);
        *executor = nullptr;
    }
    return status;
}

// The first run reads the weights where they lie, and the second packs them.
bool executor_can_split(const Executor *executor) {
    return executor->solos && executor->finished_runs >= 2 && !executor->watcher.see;
}

Status executor_solo(Executor *executor, int thread, Executor **solo) {
    if (!executor->solos[thread])
        TRY(executor_create(executor->plan, nullptr, &executor->solos[thread]));
    *solo = executor->solos[thread];
    (*solo)->profiling = executor->profiling && thread == 0;
    return OK;
}

void executor_free(Executor *executor) {
    if (!executor) return;
    for (int i = 0; executor->solos && i < team_size(executor->team); i++)
        executor_free(executor->solos[i]);
    executor_drop_outputs(executor);
    pool_free(&executor->pool);
    mem_free(executor->scratch.items);
    arena_free(&executor->text);
    arena_free(&executor->previous_text);
    arena_free(&executor->arena);
    mem_free(executor);
}

void executor_watch(Executor *executor, StepWatcher watcher) {
    executor->watcher = watcher;
}

void executor_start_profile(Executor *executor) {
    executor->profiling = true;
}

static int longest_first(const void *a, const void *b) {
    double left = ((const OperatorTime *)a)->seconds, right = ((const OperatorTime *)b)->seconds;
    return (left < right) - (left > right);
}

const OperatorTime *executor_profile(Executor *executor, size_t *count) {
    OperatorTime *times = executor->profile;
    *count = 0;
    // Solos work side by side, so the time of one stands for all.
    const Executor *solo = executor->solos ? executor->solos[0] : nullptr;
    size_t steps = executor->plan->step_count;
    for (size_t i = 0; i < (solo ? 2 * steps : steps); i++) {
        const StepState *step = i < steps ? &executor->steps[i] : &solo->steps[i - steps];
        if (step->calls == 0) continue;
        size_t at = 0;
        while (at < *count && !str_equal(times[at].op_type, step->call.node->op_type)) at++;
        if (at == *count) times[(*count)++] = (OperatorTime){step->call.node->op_type};
        times[at].calls += step->calls;
        times[at].seconds += step->seconds;
    }
    qsort(times, *count, sizeof *times, longest_first);
    return times;
}
