// A model in figures, and what becomes of its nodes when it runs.
#include <stdlib.h>

#include "api/api.h"
#include "base/interrupt.h"
#include "base/map.h"
#include "ops/contrib/contrib.h"
#include "ops/operator.h"

typedef struct {
    Map by_name; // of sard_count
    ARRAY(sard_count *) counts;
} Tally;

typedef struct {
    sard_summary summary; // first, so that the caller's pointer leads back here
    Arena arena;
    Tally written, fused, unfused;
} Survey;

static Status add_to_tally(Tally *tally, const char *name, Arena *arena) {
    sard_count *count = map_get(&tally->by_name, span_of(name));
    if (!count) {
        TRY_ALLOC(count = arena_new(arena, sard_count, 1));
        TRY_ALLOC(count->name = arena_string(arena, name));
        TRY(arena_push(arena, &tally->counts, count));
        TRY(map_put(&tally->by_name, span_of(count->name), count));
    }
    count->number++;
    return OK;
}

static int commonest_first(const void *left, const void *right) {
    const sard_count *a = left, *b = right;
    if (a->number != b->number) return a->number > b->number ? -1 : 1;
    return strcmp(a->name, b->name);
}

static Status list_tally(const Tally *tally, Arena *arena, const sard_count **list, size_t *count) {
    *count = tally->counts.count;
    sard_count *sorted = arena_new(arena, sard_count, *count);
    TRY_ALLOC(*list = sorted);
    for (size_t i = 0; i < *count; i++) sorted[i] = *tally->counts.items[i];
    qsort(sorted, *count, sizeof *sorted, commonest_first);
    return OK;
}

static void count_weight(sard_summary *summary, const Weight *weight) {
    summary->weight_count++;
    summary->parameters += weight_count(weight);
    summary->weight_bytes += weight_byte_size(weight);
}

static Status survey_written(Graph *graph, void *context) {
    Survey *survey = context;
    for (size_t i = 0; i < graph->initializers.count; i++)
        if (graph->initializers.items[i]->weight)
            count_weight(&survey->summary, graph->initializers.items[i]->weight);
    for (const Node *node = graph->first; node; node = node->next) {
        const char *name = *node->domain
                               ? arena_printf(&survey->arena, "%s.%s", node->domain, node->op_type)
                               : node->op_type;
        TRY_ALLOC(name);
        TRY(add_to_tally(&survey->written, name, &survey->arena));
        if (str_equal(node->domain, CONTRIB_DOMAIN))
            survey->summary.needs = "onnxruntime-extensions";
    }
    return OK;
}

// The operators that only plans use, and the large standard ones that raising finds.
static bool is_fused(const Node *node) {
    return str_equal(node->domain, MACHINE_DOMAIN) || node_is(node, "Attention") ||
           node_is(node, "LayerNormalization") || node_is(node, "RMSNormalization") ||
           node_is(node, "Gelu");
}

static Status survey_planned(Graph *graph, void *context) {
    Survey *survey = context;
    for (const Node *node = graph->first; node; node = node->next)
        TRY(add_to_tally(is_fused(node) ? &survey->fused : &survey->unfused, node->op_type,
                         &survey->arena));
    return OK;
}

static Status survey_plan(const sard_model *model, Survey *survey) {
    const Plan *plan;
    PlanRequest request = {model->running.view.model, .options.precision = model->precision};
    Status status = plan_check_support(request.model);
    if (status == OK) status = plan_cache_get(model->plans, &request, &plan);
    if (status == OK) return graph_walk((Graph *)plan_graph(plan), survey_planned, survey);
    if (status_ends_call(status)) return status;
    TRY_ALLOC(survey->summary.lacking = arena_string(&survey->arena, error_message()));
    return OK;
}

static Status survey_model(const sard_model *model, Survey *survey) {
    TRY(require_graph(model));
    const Model *source = model->bundle->model;
    sard_summary *summary = &survey->summary;
    Arena *arena = &survey->arena;
    const char *name = source->producer_name ? source->producer_name : "";
    const char *version = source->producer_version ? source->producer_version : "";
    TRY_ALLOC(summary->producer =
                  arena_printf(arena, "%s%s%s", name, *version ? " " : "", version));
    summary->ir_version = source->ir_version;

    summary->opset_count = source->opsets.count;
    sard_count *opsets = arena_new(arena, sard_count, summary->opset_count);
    TRY_ALLOC(summary->opsets = opsets);
    for (size_t i = 0; i < summary->opset_count; i++) {
        TRY_ALLOC(opsets[i].name = arena_string(arena, source->opsets.items[i].domain));
        opsets[i].number = source->opsets.items[i].version;
    }
    TRY(graph_walk(source->graph, survey_written, survey));
    TRY(survey_plan(model, survey));
    TRY(list_tally(&survey->written, arena, &summary->operators, &summary->operator_count));
    TRY(list_tally(&survey->fused, arena, &summary->fused, &summary->fused_count));
    return list_tally(&survey->unfused, arena, &summary->unfused, &summary->unfused_count);
}

sard_status sard_model_summarize(const sard_model *model, sard_summary **summary) {
    Survey *survey = mem_zalloc(1, sizeof *survey);
    Status status = survey ? survey_model(model, survey) : ERR_MEMORY;
    *summary = (sard_summary *)survey;
    if (status != OK) sard_summary_free(*summary), *summary = nullptr;
    return publish(status);
}

void sard_summary_free(sard_summary *summary) {
    if (!summary) return;
    Survey *survey = (Survey *)summary;
    map_free(&survey->written.by_name);
    map_free(&survey->fused.by_name);
    map_free(&survey->unfused.by_name);
    arena_free(&survey->arena);
    mem_free(survey);
}
