#include "runtime/schedule.h"

#include "runtime/weight_store.h"

typedef struct {
    Plan *plan;
    WeightStore *store;
    bool *read_later; // by value id, while walking a graph backwards
    Step *step;
} Scheduler;

static Status hold_initializers(Graph *graph, void *context) {
    Scheduler *scheduler = context;
    Plan *plan = scheduler->plan;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Value *value = graph->initializers.items[i];
        TRY(weight_store_hold(scheduler->store, value->weight, &plan->model->arena,
                              &plan->constants[value->id]));
    }
    return OK;
}

static Status bind_step(Plan *plan, const Node *node, Step *step) {
    Arena *arena = &plan->model->arena;
    *step = (Step){.node = node, .index = plan->step_count++};
    TRY(operator_bind(node, arena, &step->op, &step->params));
    TRY_ALLOC(step->constants = arena_new(arena, Constant *, (size_t)node->input_count));
    for (int i = 0; i < node->input_count; i++)
        if (value_constant(node->inputs[i]))
            step->constants[i] = plan->constants[node->inputs[i]->id];
    return OK;
}

// Outer values are their own graph's to release, after the node that holds this one.
static Status release_if_last(Value *value, void *context) {
    Scheduler *scheduler = context;
    if (!value || value->graph != scheduler->step->node->graph || value_constant(value) ||
        scheduler->read_later[value->id])
        return OK;
    scheduler->read_later[value->id] = true;
    return arena_push(&scheduler->plan->model->arena, &scheduler->step->last_reads, value->id);
}

static Status survive_if_unread(Scheduler *scheduler, Schedule *schedule, const Value *value) {
    if (value->graph != schedule->graph || value_constant(value) ||
        scheduler->read_later[value->id])
        return OK;
    scheduler->read_later[value->id] = true;
    return arena_push(&scheduler->plan->model->arena, &schedule->survivors, value->id);
}

static Status plan_lifetimes(Scheduler *scheduler, Schedule *schedule) {
    const Graph *graph = schedule->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(survive_if_unread(scheduler, schedule, graph->outputs.items[i].value));
    for (size_t i = schedule->steps.count; i-- > 0;) {
        scheduler->step = &schedule->steps.items[i];
        const Node *node = scheduler->step->node;
        for (int output = 0; output < node->output_count; output++)
            TRY(release_if_last(node->outputs[output], scheduler));
        TRY(node_visit_reads(node, release_if_last, scheduler));
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(survive_if_unread(scheduler, schedule, graph->inputs.items[i]));
    return OK;
}

static Status schedule_graph(Graph *graph, void *context) {
    Scheduler *scheduler = context;
    Plan *plan = scheduler->plan;
    Schedule schedule = {.graph = graph};
    for (const Node *node = graph->first; node; node = node->next) {
        Step step;
        TRY(bind_step(plan, node, &step));
        TRY(arena_push(&plan->model->arena, &schedule.steps, step));
    }
    TRY(plan_lifetimes(scheduler, &schedule));
    return arena_push(&plan->model->arena, &plan->schedules, schedule);
}

Status schedule_plan(Plan *plan, WeightStore *store) {
    Model *model = plan->model;
    size_t value_count = (size_t)model->value_count;
    SCOPED(mem_release) bool *read_later = mem_zalloc(value_count, sizeof *read_later);
    TRY_ALLOC(read_later);
    TRY_ALLOC(plan->constants = arena_new(&model->arena, Constant *, value_count));
    Scheduler scheduler = {.plan = plan, .store = store, .read_later = read_later};
    TRY(graph_walk(model->graph, hold_initializers, &scheduler));
    return graph_walk(model->graph, schedule_graph, &scheduler);
}

const Schedule *plan_schedule(const Plan *plan, const Graph *graph) {
    const Schedule *schedule = plan->schedules.items;
    while (schedule->graph != graph) schedule++;
    return schedule;
}
