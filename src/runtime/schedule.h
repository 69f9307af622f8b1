// What a plan holds: for each graph, its nodes bound to operators, and when each value dies.
#pragma once

#include "ops/operator.h"
#include "runtime/plan.h"

typedef ARRAY(int) ValueIds;

typedef struct {
    const Node *node;
    const Operator *op;
    const void *params;
    Constant **constants; // per input
    ValueIds last_reads;  // values to release afterwards
    size_t index;         // among all steps of the plan
} Step;

typedef struct {
    const Graph *graph;
    ARRAY(Step) steps;
    ValueIds survivors; // its own values that no step releases
} Schedule;

struct Plan {
    Model *model; // the rewritten copy, whose arena holds the rest
    WeightStore *own_store;
    Constant **constants; // by value id; nullptr for what is computed
    ARRAY(Schedule) schedules;
    size_t step_count;
    bool keeps_caches;
};

// Fills in everything but the model and the store.
Status schedule_plan(Plan *plan, WeightStore *store);

const Schedule *plan_schedule(const Plan *plan, const Graph *graph);
