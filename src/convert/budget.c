#include "convert/budget.h"

#include "convert/continuation.h"
#include "convert/sample_text.h"
#include "convert/verify_report.h"

static const char BUDGET_KEY[] = "sard.quantization";
static const Budget DEFAULT_BUDGET = {.max_error = 0.03, .min_agreement = 0.95};

enum { NEW_TOKENS = 32, TEXTS_AT_ONCE = 1024 };

bool model_is_quantized(const Model *model) {
    return model_metadata(model, BUDGET_KEY) != nullptr;
}

// In millionths, since whole numbers read the same in every locale.
Status record_budget(Model *model, Budget budget) {
    SCOPED_BUFFER Buffer text = {};
    TRY(buffer_printf(&text, "{\"max_error\": %.0fe-6, \"min_agreement\": %.0fe-6}",
                      MAX(budget.max_error * 1e6, 1), MAX(budget.min_agreement * 1e6, 1)));
    return model_set_metadata(model, BUDGET_KEY, buffer_span(&text));
}

static Status read_budget(const Model *model, Budget *budget) {
    SCOPED_ARENA Arena arena = {};
    cJSON *document;
    TRY(json_parse(&arena, *model_metadata(model, BUDGET_KEY), &document));
    TRY(json_number(document, "max_error", &budget->max_error));
    return json_number(document, "min_agreement", &budget->min_agreement);
}

static Budget with_fallback(Budget budget, Budget fallback) {
    return (Budget){budget.max_error > 0 ? budget.max_error : fallback.max_error,
                    budget.min_agreement > 0 ? budget.min_agreement : fallback.min_agreement};
}

Budget budget_with_defaults(Budget budget) {
    return with_fallback(budget, DEFAULT_BUDGET);
}

static bool texts_fill_inputs(const Bundle *bundle) {
    const Graph *graph = bundle->model->graph;
    for (size_t i = 0; !bundle->about.takes_text && i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->weight) continue;
        if (description_role(&bundle->about, input->name) == ROLE_COUNT) return false;
        for (int axis = 0; input->declared && axis < input->declared->rank; axis++)
            if (input->declared->dims[axis] >= 0) return false;
    }
    return true;
}

static bool both_continue(const Bundle *bundle, const Bundle *reference) {
    return can_continue_texts(bundle) && can_continue_texts(reference);
}

bool takes_texts(const Bundle *bundle, const Bundle *reference) {
    if (task_generates(bundle->about.task)) return both_continue(bundle, reference);
    return texts_fill_inputs(bundle) &&
           (bundle_has_tokenizer(bundle) || bundle_has_tokenizer(reference));
}

Status settle_budget(const Bundle *bundle, const Bundle *reference, VerifyOptions *options) {
    Budget given = options->budget, recorded = {};
    bool is_given = given.max_error > 0 || given.min_agreement > 0;
    if (options->has_rtol || options->has_atol)
        return is_given ? fail(ERR_ARGUMENT, "give a tolerance or an error budget, not both") : OK;
    if (!is_given && !precision_is_narrow(options->precision) && !model_is_quantized(bundle->model))
        return OK;

    bool counts_tokens = reference && both_continue(bundle, reference);
    if (counts_tokens ? given.max_error > 0 : given.min_agreement > 0)
        return fail(ERR_ARGUMENT, "%s is judged by %s", bundle->name,
                    counts_tokens ? "next-token agreement, and not by relative error"
                                  : "relative error, and not by next-token agreement");
    if (model_is_quantized(bundle->model))
        TRY_IN(read_budget(bundle->model, &recorded), "%s", BUDGET_KEY);
    options->budget = budget_with_defaults(with_fallback(given, recorded));
    if (options->text_count || !reference || !takes_texts(bundle, reference)) return OK;
    options->texts = measuring_texts().first;
    options->text_count = measuring_texts().count;
    return OK;
}

// ---- Agreement

bool budget_counts_tokens(const Bundle *bundle, const Bundle *reference,
                          const VerifyOptions *options) {
    return uses_budget(options) && both_continue(bundle, reference);
}

// Up to their first difference the two have read the same tokens, so each of those steps is a fair
// trial, and a graph that holds its own search can be tried too. The last step may be forced.
static void count_steps(const Encoding *own, const Encoding *other, size_t limit,
                        OutputCheck *check) {
    size_t steps = MIN(MIN(own->count, other->count), MAX(limit - 1, 1)), same = 0;
    while (same < steps && own->ids[same] == other->ids[same]) same++;
    check->agreeing_steps += same;
    check->steps += same + (same < steps);
}

// The two take turns, so that only one has its weights packed.
static Status try_texts(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                        Texts texts, OutputCheck *check) {
    bool keeps_beams = bundle->about.takes_text || reference->about.takes_text;
    int threads = team_size(options->team);
    SCOPED_CONTINUER Continuer own = {}, other = {};
    TRY(continuer_start(&other, reference, PRECISION_FLOAT32, threads));
    if (reference->about.form != FORM_SEARCH)
        other.bundle.about.generation_config = bundle->about.generation_config;
    TRY_IN(continue_texts(&other, texts, NEW_TOKENS, keeps_beams), "%s", reference->name);
    continuer_stop(&other);

    TRY(continuer_start(&own, bundle, options->precision, threads));
    TRY_IN(continue_texts(&own, texts, NEW_TOKENS, keeps_beams), "%s", bundle->name);
    for (size_t i = 0; i < texts.count; i++)
        count_steps(own.results.rows[i].encoding, other.results.rows[i].encoding, own.new_tokens,
                    check);
    return OK;
}

Status verify_agreement(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                        VerifyReport *report) {
    OutputCheck *check;
    TRY(report_add_output(report, "next token", &check));
    for (size_t done = 0; done < options->text_count; done += TEXTS_AT_ONCE) {
        Texts texts = {options->texts + done, options->second_texts,
                       MIN(TEXTS_AT_ONCE, options->text_count - done)};
        TRY(try_texts(bundle, reference, options, texts, check));
    }
    if (!check->steps) return fail(ERR_INVALID, "%s wrote no token to compare", bundle->name);
    report->compared =
        arena_printf(&report->arena, "%s with %s (float32)", bundle->name, reference->name);
    report->inputs = arena_printf(&report->arena, "%zu text%s, each continued until the two part",
                                  options->text_count, options->text_count == 1 ? "" : "s");
    TRY_ALLOC(report->compared && report->inputs);
    return report_conclude(report, options);
}
