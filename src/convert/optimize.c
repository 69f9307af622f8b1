#include "convert/optimize.h"

#include <inttypes.h>

#include "base/json.h"
#include "convert/output_path.h"
#include "convert/verify_one_file.h"
#include "graph/check.h"
#include "graph/onnx.h"
#include "passes/fold.h"
#include "passes/prune.h"
#include "runtime/plan.h"

static uint64_t stored_size(const Model *model) {
    return model->source.size + model->external_size;
}

// Merging comes before folding, which would give each copy a form of its own, and again after it,
// for the constants that were nodes.
static Status shrink(Model *model, DuplicateCounts *duplicates) {
    TRY(prune_model(model));
    TRY(check_runnable(model));
    TRY(deduplicate_weights(model, duplicates));
    TRY(prune_model(model));
    TRY(fold_constants(model, FOLD_FOR_SAVING));
    TRY(prune_model(model));
    TRY(deduplicate_weights(model, duplicates));
    return prune_model(model);
}

static Status make_optimized(const Model *original, DuplicateCounts *duplicates, Model **result) {
    if (!original->source.data)
        return fail(ERR_ARGUMENT,
                    "only an ONNX model can be optimized: export the checkpoint first");
    if (original->has_training_info)
        return fail(ERR_UNSUPPORTED,
                    "the model has training information, which may read any of its values");
    SCOPED_MODEL Model *model = nullptr;
    TRY(model_clone(original, &model));
    TRY(shrink(model, duplicates));
    uint64_t size;
    TRY(onnx_size(model, &size));
    model->unpadded = size > stored_size(original); // alignment is paid for out of the savings
    *result = model;
    model = nullptr;
    return OK;
}

Status optimize_model(const Model *original, Model **optimized) {
    return make_optimized(original, &(DuplicateCounts){}, optimized);
}

static Status count_nodes(Graph *graph, void *count) {
    for (const Node *node = graph->first; node; node = node->next) ++*(size_t *)count;
    return OK;
}

Status optimize_check(const Bundle *original, const Model *optimized, const VerifyOptions *options,
                      VerifyReport *report) {
    // Made-up numbers would hardly enter a search's Loop, or reach a tokenizer's rules.
    if (!verify_is_one_file(original))
        return verify_models(optimized, original->model, options, report);
    Bundle result = *original;
    result.model = optimized;
    result.name = "the result";
    return verify_bundles(&result, original, options, report);
}

typedef struct {
    const Bundle *original;
    const VerifyOptions *options;
    OptimizeReport *report;
} Check;

static Status check_written(void *context, const char *path) {
    const Check *check = context;
    SCOPED_MODEL Model *written = nullptr;
    TRY(onnx_read_file(path, &written));
    check->report->bytes_after = stored_size(written);
    return optimize_check(check->original, written, check->options, &check->report->check);
}

Status optimize_bundle(const Bundle *bundle, const char *path, const VerifyOptions *check,
                       OptimizeReport *report) {
    TRY(bundle_require_one_graph(bundle));
    const Model *original = bundle->model;
    SCOPED_MODEL Model *model = nullptr;
    TRY(make_optimized(original, &report->duplicates, &model));
    TRY_IN(plan_check_support(original), "the result could not be checked");
    if (!path) TRY(default_output_path(bundle, "optimized", false, &report->check.arena, &path));
    TRY_ALLOC(report->path = arena_string(&report->check.arena, path));
    report->bytes_before = stored_size(original);
    TRY(graph_walk(original->graph, count_nodes, &report->nodes_before));
    TRY(graph_walk(model->graph, count_nodes, &report->nodes_after));
    OnnxWriteOptions options = {.check = check_written,
                                .check_context = &(Check){bundle, check, report}};
    return onnx_write_file(model, path, &options);
}

static int64_t bytes_saved(const OptimizeReport *report) {
    return (int64_t)report->bytes_before - (int64_t)report->bytes_after;
}

static Status write_json(const OptimizeReport *report, Buffer *out) {
    buffer_printf(out, "{\"path\": ");
    TRY(json_append_string(out, span_of(report->path)));
    buffer_printf(out,
                  ", \"bytes_before\": %" PRIu64 ", \"bytes_after\": %" PRIu64
                  ", \"bytes_saved\": %" PRId64 ", \"nodes_before\": %zu, \"nodes_after\": %zu, "
                  "\"merged\": %zu, \"transposed\": %zu, \"check\": ",
                  report->bytes_before, report->bytes_after, bytes_saved(report),
                  report->nodes_before, report->nodes_after, report->duplicates.merged,
                  report->duplicates.transposed);
    SCOPED_BUFFER Buffer check = {};
    TRY(verify_report_write(&report->check, true, &check));
    buffer_append(out, check.data, strcspn(buffer_text(&check), "\n"));
    return buffer_printf(out, "}\n");
}

Status optimize_report_write(const OptimizeReport *report, bool json, Buffer *out) {
    if (json) return write_json(report, out);
    buffer_printf(out,
                  "wrote %s: %" PRIu64 " bytes, from %" PRIu64 "; saved %" PRId64 " (%.1f%%)\n",
                  report->path, report->bytes_after, report->bytes_before, bytes_saved(report),
                  100.0 * (double)bytes_saved(report) / (double)report->bytes_before);
    buffer_printf(out, "merged %zu equal and %zu transposed weights; %zu nodes, from %zu\n",
                  report->duplicates.merged, report->duplicates.transposed, report->nodes_after,
                  report->nodes_before);
    return verify_report_write(&report->check, false, out);
}

void optimize_report_free(OptimizeReport *report) {
    verify_report_free(&report->check);
    *report = (OptimizeReport){};
}
