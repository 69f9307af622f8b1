#include "convert/sensitivity.h"

#include <stdlib.h>

#include "convert/budget.h"
#include "convert/narrow.h"

typedef struct {
    const Bundle *bundle;
    InputSamples samples;
    VerifyOptions check;
    MatrixSummaries layers;
} Survey;

static Status list_layers(Survey *survey, Arena *arena) {
    SCOPED_NARROW_BUNDLE NarrowBundle copy = {};
    TRY(narrow_bundle_copy(survey->bundle, &copy));
    MatrixSummaries all = {};
    if (copy.encoder) TRY(list_matrices(copy.encoder, arena, &all));
    TRY(list_matrices(copy.model, arena, &all));
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i].suits_int8) TRY(arena_push(arena, &survey->layers, all.items[i]));
    return OK;
}

// Comparing layers takes less text than judging the whole, though counting tokens takes more than
// summing errors.
static Status choose_texts(const Bundle *bundle, VerifyOptions *check) {
    VerifyOptions settled = *check;
    settled.precision = PRECISION_INT8;
    TRY(settle_budget(bundle, bundle, &settled));
    check->texts = settled.texts;
    check->text_count = MIN(settled.text_count, task_generates(bundle->about.task) ? 40U : 12U);
    return OK;
}

static Status measure_run(const Survey *survey, LayerRun *run) {
    SCOPED_MAP Map others = {};
    for (size_t i = 0; i < survey->layers.count; i++) {
        MatrixSummary *layer = &survey->layers.items[i];
        if (layer < run->layers || layer >= run->layers + run->count)
            TRY(map_put(&others, span_of(layer->name), layer));
    }
    SCOPED_NARROW_BUNDLE NarrowBundle trial = {};
    TRY(narrow_bundle_copy(survey->bundle, &trial));
    QuantizeOptions options = {&others, .samples = survey->samples, .team = survey->check.team};
    TRY(narrow_bundle_quantize(&trial, &options));
    TRY(record_budget(trial.model, budget_with_defaults(survey->check.budget)));
    SCOPED_VERIFY_REPORT VerifyReport report = {};
    Status status = verify_bundles(&trial.view, survey->bundle, &survey->check, &report);
    run->loss = report.loss;
    return report.loss > 1 ? OK : status;
}

static LayerRun *worst_divisible(Ranking *ranking) {
    LayerRun *worst = nullptr;
    for (LayerRun *run = ranking->runs; run < ranking->runs + ranking->count; run++)
        if (run->count > 1 && (!worst || run->loss > worst->loss)) worst = run;
    return worst;
}

static double loss_per_weight(const LayerRun *run) {
    double weights = 0;
    for (size_t i = 0; i < run->count; i++)
        weights += (double)(run->layers[i].depth * run->layers[i].width);
    return run->loss / weights;
}

static int most_harmful_first(const void *left, const void *right) {
    const LayerRun *a = left, *b = right;
    double first = loss_per_weight(a), second = loss_per_weight(b);
    if (first != second) return first > second ? -1 : 1;
    return a->layers < b->layers ? -1 : 1;
}

// Halving the worst run again and again finds one bad layer among hundreds in a few trials.
Status rank_layers(const Bundle *bundle, InputSamples samples, const VerifyOptions *check,
                   Arena *arena, Ranking *ranking) {
    Survey survey = {bundle, samples, *check};
    TRY(choose_texts(bundle, &survey.check));
    TRY(list_layers(&survey, arena));
    *ranking = (Ranking){{{survey.layers.items, survey.layers.count}}, survey.layers.count > 0};
    for (LayerRun *run; ranking->count < MAX_LAYER_RUNS && (run = worst_divisible(ranking));) {
        size_t half = run->count / 2;
        LayerRun *rest = &ranking->runs[ranking->count++];
        *rest = (LayerRun){run->layers + half, run->count - half};
        run->count = half;
        TRY(measure_run(&survey, run));
        TRY(measure_run(&survey, rest));
    }
    qsort(ranking->runs, ranking->count, sizeof *ranking->runs, most_harmful_first);
    return OK;
}
