// Sessions, and runs on named tensors.
#include <stdlib.h>

#include "api/api.h"
#include "runtime/pool.h"

static Status create_session(const sard_model *model, const sard_session_options *given,
                             sard_session **session) {
    REQUIRE(session);
    *session = nullptr;
    REQUIRE(model);
    sard_session_options options;
    TRY(copy_options(given, &options, sizeof options));
    SCOPED(mem_release) sard_session *created = mem_zalloc(1, sizeof *created);
    TRY_ALLOC(created);
    created->runner = (Runner){&model->running.view, model->plans, .profile = options.profile,
                               .precision = model->precision};
    TRY(team_create(options.threads, &created->runner.team));
    created->model = (sard_model *)model;
    created->model->holders++;
    *session = created;
    created = nullptr;
    return OK;
}

sard_status sard_session_create(const sard_model *model, const sard_session_options *options,
                                sard_session **session) {
    return publish(create_session(model, options, session));
}

void sard_session_free(sard_session *session) {
    if (!session) return;
    arena_free(&session->lent);
    runner_free(&session->runner);
    sard_model_free(session->model);
    mem_free(session);
}

int sard_session_threads(const sard_session *session) {
    return team_size(session->runner.team);
}

void session_start_call(sard_session *session) {
    arena_free(&session->lent);
    session->last_run = (struct LastRun){};
    session->runner.text_failed = false;
}

static Status fail_unknown(const char *kind, const char *name, const sard_port *ports,
                           size_t count) {
    SCOPED_BUFFER Buffer names = {};
    for (size_t i = 0; i < count; i++)
        TRY(buffer_printf(&names, "%s%s", i ? ", " : "", ports[i].name));
    return fail(ERR_INVALID, "the model has no %s '%s'; it has %s", kind, name,
                count ? names.data : "none");
}

static Status order_inputs(const sard_model *model, const sard_tensor *given, size_t count,
                           Tensor *inputs) {
    for (size_t i = 0; i < count; i++) {
        const char *name = given[i].name;
        REQUIRE(name);
        int index = graph_find_input(model->bundle->model->graph, name);
        if (index < 0) return fail_unknown("input", name, model->inputs.items, model->inputs.count);
        if (inputs[index].type != TYPE_UNDEFINED)
            return fail(ERR_ARGUMENT, "input '%s' is given twice", name);
        TRY_IN(accept_tensor(&given[i], &inputs[index]), "input '%s'", name);
    }
    return OK;
}

// Lists the wanted outputs once each and in the model's order, so that equal wishes share a plan.
static Status choose_outputs(const sard_model *model, const sard_run_options *options, Arena *arena,
                             PlanOptions *plan) {
    bool *wanted = arena_new(arena, bool, model->outputs.count);
    const char **names = arena_new(arena, const char *, model->outputs.count);
    TRY_ALLOC(wanted && names);
    for (size_t i = 0; i < options->output_count; i++) {
        REQUIRE(options->outputs && options->outputs[i]);
        int index = graph_find_output(model->bundle->model->graph, options->outputs[i]);
        if (index < 0)
            return fail_unknown("output", options->outputs[i], model->outputs.items,
                                model->outputs.count);
        wanted[index] = true;
    }
    for (size_t i = 0; i < model->outputs.count; i++)
        if (wanted[i]) names[plan->output_count++] = model->outputs.items[i].name;
    if (plan->output_count == model->outputs.count) plan->output_count = 0;
    plan->outputs = names;
    return OK;
}

static Status run_tensors(sard_session *session, const sard_tensor *given, size_t given_count,
                          const sard_run_options *given_options, const sard_tensor **outputs,
                          size_t *output_count) {
    REQUIRE(session);
    REQUIRE(outputs && output_count);
    REQUIRE(given || given_count == 0);
    const sard_model *model = session->model;
    TRY(require_running(model));
    sard_run_options options;
    TRY(copy_options(given_options, &options, sizeof options));

    SCOPED_ARENA Arena arena = {};
    Tensor *inputs = arena_new(&arena, Tensor, model->inputs.count);
    TRY_ALLOC(inputs);
    TRY(order_inputs(model, given, given_count, inputs));
    PlanRequest request = {model->running.view.model, .options.literal = options.no_rewrites};
    TRY(choose_outputs(model, &options, &arena, &request.options));
    session_start_call(session);
    RunnerPlan prepared;
    TRY(runner_prepare(&session->runner, &request, &prepared));
    const Tensor *computed;
    Status status = executor_run(prepared.executor, inputs, &computed);
    if (status != OK) return bundle_explain_failure(model->bundle, inputs), status;

    const Graph *graph = plan_graph(prepared.plan);
    size_t count = options.output_count ? options.output_count : graph->outputs.count;
    sard_tensor *tensors = arena_new(&session->lent, sard_tensor, count);
    size_t *places = arena_new(&session->lent, size_t, count);
    TRY_ALLOC(tensors && places);
    for (size_t i = 0; i < count; i++) {
        size_t at = options.output_count ? (size_t)graph_find_output(graph, options.outputs[i]) : i;
        tensors[i] = publish_tensor(graph->outputs.items[at].value->name, &computed[at]);
        places[i] = at;
    }
    session->last_run = (struct LastRun){prepared.executor, tensors, places, count};
    *outputs = tensors;
    *output_count = count;
    return OK;
}

sard_status sard_run(sard_session *session, const sard_tensor *inputs, size_t input_count,
                     const sard_run_options *options, const sard_tensor **outputs,
                     size_t *output_count) {
    return publish(run_tensors(session, inputs, input_count, options, outputs, output_count));
}

static Status take_output(sard_session *session, size_t index, void **data, size_t *size) {
    REQUIRE(data && size);
    *data = nullptr;
    REQUIRE(session);
    const struct LastRun *run = &session->last_run;
    if (index >= run->count || run->places[index] == SIZE_MAX)
        return fail(ERR_ARGUMENT, "the session's last call left no output %zu to take", index);
    if (run->outputs[index].type == SARD_STRING)
        return fail(ERR_ARGUMENT, "the output '%s' holds strings", run->outputs[index].name);
    size_t place = run->places[index], wishes = 0;
    for (size_t i = 0; i < run->count; i++) wishes += run->places[i] == place;
    TRY(executor_take_output(run->executor, place, wishes > 1, data, size));
    run->places[index] = SIZE_MAX;
    return OK;
}

sard_status sard_take_output(sard_session *session, size_t index, void **data, size_t *size) {
    return publish(take_output(session, index, data, size));
}

void sard_output_free(void *data) {
    block_free_loose(data);
}

static int slowest_first(const void *left, const void *right) {
    const sard_operator_time *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static Status sum_profiles(sard_session *session, const sard_operator_time **times, size_t *count) {
    REQUIRE(session);
    const Runner *runner = &session->runner;
    if (!runner->profile) return fail(ERR_ARGUMENT, "the session was not created to profile");
    session_start_call(session);
    ARRAY(sard_operator_time) totals = {};
    for (size_t plan = 0; plan < runner->ready.count; plan++) {
        size_t part_count;
        const OperatorTime *parts =
            executor_profile(runner->ready.items[plan].executor, &part_count);
        for (size_t i = 0; i < part_count; i++) {
            size_t at = 0;
            while (at < totals.count && !str_equal(totals.items[at].name, parts[i].op_type)) at++;
            if (at == totals.count)
                TRY(arena_push(&session->lent, &totals, (sard_operator_time){parts[i].op_type}));
            totals.items[at].calls += parts[i].calls;
            totals.items[at].seconds += parts[i].seconds;
        }
    }
    if (totals.count) qsort(totals.items, totals.count, sizeof *totals.items, slowest_first);
    *times = totals.items;
    *count = totals.count;
    return OK;
}

sard_status sard_session_profile(sard_session *session, const sard_operator_time **times,
                                 size_t *count) {
    return publish(sum_profiles(session, times, count));
}
