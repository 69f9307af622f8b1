#include "convert/quantize.h"

#include <inttypes.h>

#include "convert/budget.h"
#include "convert/narrow.h"
#include "convert/output_path.h"
#include "convert/sample_inputs.h"
#include "convert/sensitivity.h"
#include "convert/verify_report.h"
#include "graph/onnx.h"
#include "passes/infer.h"
#include "passes/lower.h"

typedef struct {
    const Bundle *bundle;
    const char *path;
    ExportOptions options;
    InputSamples samples;
    Map kept_wide;
    size_t narrowed; // matrices, in the last attempt
    QuantizeReport *report;
} Job;

static void job_free(Job *job) {
    map_free(&job->kept_wide);
}

static Status count_products(Job *job, const Model *model) {
    SCOPED_ARENA Arena arena = {};
    MatrixSummaries matrices = {};
    TRY(list_matrices(model, &arena, &matrices));
    for (size_t i = 0; i < matrices.count; i++) {
        MatrixSummary matrix = matrices.items[i];
        bool is_narrow = matrix.suits_int8 && !map_get(&job->kept_wide, span_of(matrix.name));
        uint64_t products = matrix.products * matrix.depth * matrix.width;
        job->report->products += products;
        job->report->int8_products += is_narrow ? products : 0;
        job->narrowed += is_narrow;
    }
    return OK;
}

static Status quantize_export(void *context, Model *model) {
    Job *job = context;
    uint64_t size;
    TRY(onnx_size(model, &size));
    job->report->bytes_before += size;
    TRY(expose_matrices(job->bundle, model));
    if (!job->bundle->from_checkpoint) {
        TRY(infer_shapes(model));
        TRY(lower_added_nodes(model));
    }
    TRY(count_products(job, model));
    if (!job->narrowed)
        return fail(ERR_UNSUPPORTED, "%s has no float32 matrix that is worth quantizing",
                    job->bundle->name);
    const VerifyOptions *check = &job->options.check;
    TRY(quantize_weights(
        model, &(QuantizeOptions){&job->kept_wide, .samples = job->samples, .team = check->team}));
    return record_budget(model, budget_with_defaults(check->budget));
}

static Status attempt(Job *job) {
    QuantizeReport *report = job->report;
    export_report_free(&report->written);
    report->bytes_before = report->products = report->int8_products = job->narrowed = 0;
    return export_bundle(job->bundle, job->path, &job->options, &report->written);
}

static bool broke_budget(const Job *job, Status status) {
    return status == ERR_MISMATCH && job->report->written.check.loss > 1;
}

static Status keep_wide(Job *job, const LayerRun *run) {
    for (size_t i = 0; i < run->count; i++) {
        const char *name = run->layers[i].name;
        if (map_get(&job->kept_wide, span_of(name))) continue;
        TRY(map_put(&job->kept_wide, span_of(name), job));
        TRY(arena_push(&job->report->arena, &job->report->kept_wide, name));
    }
    return OK;
}

static double loss_from(const Ranking *ranking, size_t first) {
    double loss = 0;
    for (size_t i = first; i < ranking->count; i++) loss += ranking->runs[i].loss;
    return loss;
}

// Losses roughly add up, which tells how many more runs to widen before a file is worth writing.
static Status widen_until_it_passes(Job *job) {
    Ranking ranking;
    TRY(rank_layers(job->bundle, job->samples, &job->options.check, &job->report->arena, &ranking));
    for (size_t wide = 0; wide + 1 < ranking.count;) {
        double affordable = loss_from(&ranking, wide) / job->report->written.check.loss;
        do TRY(keep_wide(job, &ranking.runs[wide++]));
        while (wide + 1 < ranking.count && loss_from(&ranking, wide) > affordable);
        Status status = attempt(job);
        if (!broke_budget(job, status)) return status;
    }
    return fail(ERR_MISMATCH, "even the least sensitive layers of %s break the budget in int8",
                job->bundle->name);
}

Status quantize_bundle(const Bundle *bundle, const char *path, const ExportOptions *options,
                       QuantizeReport *report) {
    if (model_is_quantized(bundle->model))
        return fail(ERR_ARGUMENT, "%s is quantized already", bundle->name);
    if (options->check.has_rtol || options->check.has_atol)
        return fail(ERR_ARGUMENT,
                    "a quantized model is judged by an error budget, not a tolerance");
    if (!path)
        TRY(default_output_path(bundle, "quantized", bundle->encoder, &report->arena, &path));
    SCOPED_ARENA Arena scratch = {};
    SCOPED(job_free) Job job = {bundle, path, *options, .report = report};
    job.options.edit = (ExportEdit){quantize_export, &job};
    SCOPED_NARROW_BUNDLE NarrowBundle exposed = {};
    TRY(narrow_bundle_copy(bundle, &exposed));
    TRY(sample_inputs(&exposed.view, team_size(options->check.team), &scratch, &job.samples));
    Status status = attempt(&job);
    return broke_budget(&job, status) ? widen_until_it_passes(&job) : status;
}

// ---- The report

void quantize_report_free(QuantizeReport *report) {
    export_report_free(&report->written);
    arena_free(&report->arena);
    *report = (QuantizeReport){};
}

static double int8_share(const QuantizeReport *report) {
    return (double)report->int8_products / (double)MAX(report->products, 1);
}

static Status extend_json(const QuantizeReport *report, Buffer *out) {
    out->size -= strlen("}\n");
    buffer_printf(out, ", \"bytes_before\": %" PRIu64 ", \"int8_share\": %.6g, \"kept_wide\": [",
                  report->bytes_before, int8_share(report));
    for (size_t i = 0; i < report->kept_wide.count; i++) {
        if (i) buffer_printf(out, ", ");
        json_append_string(out, span_of(report->kept_wide.items[i]));
    }
    return buffer_printf(out, "]}\n");
}

Status quantize_report_write(const QuantizeReport *report, bool json, Buffer *out) {
    if (!report->written.check.tolerance) return OK;
    TRY(export_report_write(&report->written, json, out));
    if (json) return extend_json(report, out);
    if (!report->written.bytes) return OK;
    buffer_printf(out,
                  "That is %.1f%% of %.1f MB. %.1f%% of its projections' arithmetic is in int8.\n",
                  100 * (double)report->written.bytes / (double)report->bytes_before,
                  (double)report->bytes_before / 1e6, 100 * int8_share(report));
    if (report->kept_wide.count)
        buffer_printf(out, "Kept in float32, to stay within the budget:\n");
    for (size_t i = 0; i < report->kept_wide.count; i++) {
        buffer_printf(out, "  ");
        append_printable(out, report->kept_wide.items[i]);
        buffer_printf(out, "\n");
    }
    return out->status;
}
