// Exporting, checking and shrinking.
#include "api/api.h"
#include "convert/export.h"
#include "convert/optimize.h"
#include "convert/quantize.h"
#include "graph/onnx.h"

typedef struct {
    sard_report report; // first, so that the caller's pointer leads back here
    Buffer text, json;
} Report;

typedef Status ReportWriter(const void *source, bool json, Buffer *out);

void sard_report_free(sard_report *report) {
    if (!report) return;
    buffer_free(&((Report *)report)->text);
    buffer_free(&((Report *)report)->json);
    mem_free(report);
}

// Passes on the status of the work, which has a report if it succeeded or if its check missed.
static Status publish_report(Status status, ReportWriter *write, const void *source,
                             sard_report **out) {
    if (!out || (status != OK && status != ERR_MISMATCH)) return status;
    Report *report = mem_zalloc(1, sizeof *report);
    TRY_ALLOC(report);
    if (write(source, false, &report->text) != OK || write(source, true, &report->json) != OK) {
        sard_report_free(&report->report);
        return ERR_MEMORY;
    }
    report->report = (sard_report){buffer_text(&report->text), buffer_text(&report->json)};
    *out = &report->report;
    return status;
}

static void free_team(void *team) {
    team_free(team);
}

// The check's team lasts as long as the arena.
static Status accept_check(const sard_verify_options *given, Arena *arena, VerifyOptions *check) {
    sard_verify_options options;
    TRY(copy_options(given, &options, sizeof options));
    REQUIRE(options.texts || options.text_count == 0);
    if ((options.has_rtol && !(options.rtol >= 0)) || (options.has_atol && !(options.atol >= 0)))
        return fail(ERR_ARGUMENT, "a tolerance must be zero or more");
    if (!(options.max_error >= 0 && options.max_error <= 1) ||
        !(options.min_agreement >= 0 && options.min_agreement <= 1))
        return fail(ERR_ARGUMENT, "an error budget is a share from 0 to 1, such as 0.03 for 3%%");
    *check = (VerifyOptions){.has_rtol = options.has_rtol,
                             .has_atol = options.has_atol,
                             .rtol = options.rtol,
                             .atol = options.atol,
                             .budget = {options.max_error, options.min_agreement},
                             .texts = spans_of(options.texts),
                             .second_texts = spans_of(options.pairs),
                             .text_count = options.text_count};
    TRY(team_create(options.threads, &check->team));
    return arena_defer(arena, free_team, check->team);
}

static Status write_verify_report(const void *report, bool json, Buffer *out) {
    return verify_report_write(report, json, out);
}

static Status verify(const sard_model *model, const char *against,
                     const sard_verify_options *options, sard_report **out) {
    if (out) *out = nullptr;
    TRY(require_graph(model));
    SCOPED_ARENA Arena arena = {};
    VerifyOptions check;
    TRY(accept_check(options, &arena, &check));
    SCOPED_VERIFY_REPORT VerifyReport report = {};
    check.precision = model->precision;
    const Bundle *running = &model->running.view;
    Status status = against ? verify_against(running, against, &check, &report)
                            : verify_bundles(running, model->bundle, &check, &report);
    return publish_report(status, write_verify_report, &report, out);
}

sard_status sard_verify(const sard_model *model, const char *against,
                        const sard_verify_options *options, sard_report **report) {
    return publish(verify(model, against, options, report));
}

static Status accept_export(const sard_export_options *given, Arena *arena,
                            ExportOptions *accepted) {
    sard_export_options options;
    TRY(copy_options(given, &options, sizeof options));
    REQUIRE(options.inputs || options.input_count == 0);
    REQUIRE(options.renames || options.rename_count == 0);
    *accepted = (ExportOptions){.opset = options.opset,
                                .external_data = options.external_data,
                                .inputs = options.inputs,
                                .input_count = options.input_count,
                                .renames = options.renames,
                                .rename_count = options.rename_count,
                                .search = options.search,
                                .text = options.text};
    TRY(accept_settings(options.settings, options.setting_count, &accepted->settings));
    return accept_check(options.check, arena, &accepted->check);
}

static Status write_export_report(const void *report, bool json, Buffer *out) {
    return export_report_write(report, json, out);
}

static Status export_to_path(const sard_model *model, const char *path,
                             const sard_export_options *given, sard_report **out) {
    if (out) *out = nullptr;
    TRY(require_stored_precision(model));
    REQUIRE(path);
    SCOPED_ARENA Arena arena = {};
    ExportOptions options;
    TRY(accept_export(given, &arena, &options));
    SCOPED_EXPORT_REPORT ExportReport report = {};
    Status status = export_bundle(model->bundle, path, &options, &report);
    return publish_report(status, write_export_report, &report, out);
}

sard_status sard_export(const sard_model *model, const char *path,
                        const sard_export_options *options, sard_report **report) {
    return publish(export_to_path(model, path, options, report));
}

static Status export_to_stream(const sard_model *model, CallerStream stream,
                               const sard_export_options *given) {
    TRY(require_stored_precision(model));
    REQUIRE(stream.write);
    SCOPED_ARENA Arena arena = {};
    ExportOptions options;
    TRY(accept_export(given, &arena, &options));
    if (options.external_data) return fail(ERR_ARGUMENT, "a stream cannot have external data");
    SCOPED_MODEL Model *exported = nullptr;
    TRY(export_model(model->bundle, &options, &exported));
    return onnx_write(exported, caller_sink(&stream));
}

sard_status sard_export_stream(const sard_model *model, sard_write_function write, void *context,
                               const sard_export_options *options) {
    return publish(export_to_stream(model, (CallerStream){write, context}, options));
}

static Status accept_optimize(const sard_optimize_options *given, Arena *arena,
                              VerifyOptions *check) {
    sard_optimize_options options;
    TRY(copy_options(given, &options, sizeof options));
    return accept_check(options.check, arena, check);
}

static Status write_optimize_report(const void *report, bool json, Buffer *out) {
    return optimize_report_write(report, json, out);
}

static Status optimize_to_path(const sard_model *model, const char *path,
                               const sard_optimize_options *given, sard_report **out) {
    if (out) *out = nullptr;
    TRY(require_stored_precision(model));
    SCOPED_ARENA Arena arena = {};
    VerifyOptions check;
    TRY(accept_optimize(given, &arena, &check));
    SCOPED_OPTIMIZE_REPORT OptimizeReport report = {};
    Status status = optimize_bundle(model->bundle, path, &check, &report);
    return publish_report(status, write_optimize_report, &report, out);
}

sard_status sard_optimize(const sard_model *model, const char *path,
                          const sard_optimize_options *options, sard_report **report) {
    return publish(optimize_to_path(model, path, options, report));
}

static Status optimize_to_stream(const sard_model *model, CallerStream stream,
                                 const sard_optimize_options *given) {
    TRY(require_stored_precision(model));
    REQUIRE(stream.write);
    if (model->bundle->from_checkpoint)
        return fail(ERR_ARGUMENT, "%s is a checkpoint; export it first", model->bundle->name);
    TRY(bundle_require_one_graph(model->bundle));
    SCOPED_ARENA Arena arena = {};
    VerifyOptions check;
    TRY(accept_optimize(given, &arena, &check));
    SCOPED_MODEL Model *optimized = nullptr;
    TRY(optimize_model(model->bundle->model, &optimized));
    SCOPED_VERIFY_REPORT VerifyReport report = {};
    TRY(optimize_check(model->bundle, optimized, &check, &report));
    return onnx_write(optimized, caller_sink(&stream));
}

sard_status sard_optimize_stream(const sard_model *model, sard_write_function write, void *context,
                                 const sard_optimize_options *options) {
    return publish(optimize_to_stream(model, (CallerStream){write, context}, options));
}

static Status write_quantize_report(const void *report, bool json, Buffer *out) {
    return quantize_report_write(report, json, out);
}

static Status quantize(const sard_model *model, const char *path, const sard_export_options *given,
                       sard_report **out) {
    if (out) *out = nullptr;
    TRY(require_graph(model));
    if (model->precision == PRECISION_INT16)
        return fail(ERR_ARGUMENT, "files are quantized to int8; int16 needs no file");
    SCOPED_ARENA Arena arena = {};
    ExportOptions options;
    TRY(accept_export(given, &arena, &options));
    options.check.precision = model->precision;
    SCOPED_QUANTIZE_REPORT QuantizeReport report = {};
    Status status = quantize_bundle(model->bundle, path, &options, &report);
    return publish_report(status, write_quantize_report, &report, out);
}

sard_status sard_quantize(const sard_model *model, const char *path,
                          const sard_export_options *options, sard_report **report) {
    return publish(quantize(model, path, options, report));
}
