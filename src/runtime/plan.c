#include "runtime/plan.h"

#include "passes/expand.h"
#include "passes/inline.h"
#include "passes/prune.h"
#include "runtime/fuse_convolution.h"
#include "runtime/schedule.h"
#include "runtime/support.h"
#include "runtime/tune.h"

static Status choose_outputs(Graph *graph, const PlanOptions *options) {
    if (options->output_count == 0) return OK;
    SCOPED(mem_release) bool *keep = mem_zalloc(graph->outputs.count, sizeof *keep);
    TRY_ALLOC(keep);
    for (size_t i = 0; i < options->output_count; i++) {
        int position = graph_find_output(graph, options->outputs[i]);
        if (position < 0)
            return fail(ERR_ARGUMENT, "the model has no output \"%s\"", options->outputs[i]);
        keep[position] = true;
    }
    graph_keep_outputs(graph, keep);
    return OK;
}

// Leaves only live nodes, with functions and other vendors' operators spelled out.
static Status keep_live_nodes(Model *model, const PlanOptions *options) {
    TRY(choose_outputs(model->graph, options));
    TRY(inline_functions(model));
    TRY(expand_vendor_operators(model));
    return prune_model(model);
}

static Status rewrite(Model *model, const PlanOptions *options) {
    TRY(simplify_quantized(model, options->precision));
    TRY(fuse_convolutions(model));
    TRY(fuse_linears(model, options->precision));
    bool folded;
    TRY(fold_unused_bytes(model, &folded));
    if (folded) TRY(fuse_linears(model, options->precision));
    TRY(skip_unread_rows(model, options->real_tokens_only));
    TRY(group_linears(model));
    TRY(reorder_caches_in_place(model));
    return prune_model(model);
}

Status plan_check_support(const Model *model) {
    SCOPED_MODEL Model *copy = nullptr;
    TRY(model_clone(model, &copy));
    TRY(keep_live_nodes(copy, &(PlanOptions){}));
    return refuse_unsupported(copy, true);
}

static Status build(Plan *plan, const Model *model, WeightStore *store,
                    const PlanOptions *options) {
    plan->keeps_caches = options->keeps_caches;
    if (!store) TRY(weight_store_create(&plan->own_store));
    TRY(model_clone(model, &plan->model));
    TRY(keep_live_nodes(plan->model, options));
    TRY(refuse_unsupported(plan->model, false));
    if (!options->literal) TRY(rewrite(plan->model, options));
    return schedule_plan(plan, store ? store : plan->own_store);
}

Status plan_create(const Model *model, WeightStore *store, const PlanOptions *options,
                   Plan **plan) {
    TRY_ALLOC(*plan = mem_zalloc(1, sizeof **plan));
    Status status = build(*plan, model, store, options ? options : &(PlanOptions){});
    if (status != OK) {
        plan_free(*plan);
        *plan = nullptr;
    }
    return status;
}

void plan_free(Plan *plan) {
    if (!plan) return;
    model_free(plan->model);
    weight_store_free(plan->own_store);
    mem_free(plan);
}

const Graph *plan_graph(const Plan *plan) {
    return plan->model->graph;
}
