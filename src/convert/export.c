#include "convert/export.h"

#include <sys/stat.h>

#include "base/file.h"
#include "convert/export_folder.h"
#include "convert/export_interface.h"
#include "families/metadata.h"
#include "families/parts.h"
#include "graph/onnx.h"
#include "passes/lower.h"

static const ExportOptions default_options;

// A model without one still runs on tensors. Leaves *tokenizer NULL then.
static Status find_tokenizer(const Bundle *bundle, const Tokenizer **tokenizer) {
    Status status = bundle_tokenizer(bundle, tokenizer);
    if (status != OK) *tokenizer = NULL;
    return status == ERR_NOT_FOUND && !bundle->parts->tokenizer_is_given ? OK : status;
}

static Status set_opset(const Bundle *bundle, Model *model, int opset) {
    if (bundle->from_checkpoint) {
        model->producer_name = "sard";
        model->producer_version = SARD_VERSION_TEXT;
        return lower_model(model, opset ? opset : DEFAULT_EXPORT_OPSET);
    }
    if (!opset || opset == model_opset(model, "")) return lower_added_nodes(model);
    return fail(ERR_UNSUPPORTED, "%s has opset %d; for another, export from its checkpoint",
                bundle->name, model_opset(model, ""));
}

// A foreign graph's pooling may lie in the files beside it, which the export will not have.
static Status copy_for_export(const Bundle *bundle, Model **copy, Description *about) {
    *about = bundle->about;
    TRY(model_clone(bundle->model, copy));
    const SentenceModel *sentence = &bundle->parts->sentence;
    if (!sentence->module_count || about->tensors[ROLE_SENTENCE_EMBEDDING]) return OK;
    return append_pooling(*copy, sentence, about);
}

Status export_model(const Bundle *bundle, const ExportOptions *options, Model **model) {
    if (!options) options = &default_options;
    SCOPED_MODEL Model *copy = NULL;
    Description about;
    TRY(copy_for_export(bundle, &copy, &about));
    TRY(select_inputs(copy, options, &about));
    TRY(set_opset(bundle, copy, options->opset));
    TRY(apply_renames(copy, options, &about));
    if (about.task != TASK_UNKNOWN) {
        const Tokenizer *tokenizer;
        TRY(find_tokenizer(bundle, &tokenizer));
        TRY(metadata_write(copy, &about, tokenizer));
    }
    *model = copy;
    copy = NULL;
    return OK;
}

// ---- Writing and checking

typedef struct {
    const Bundle *bundle;
    const ExportOptions *options;
    ExportReport *report;
    ExportFolder *folder; // NULL for a single file
} Export;

static bool has_external_data(const Graph *graph) {
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const StoredTensor *stored = graph->initializers.items[i]->stored;
        if (stored && stored->external) return true;
    }
    return false;
}

static Status check_written_file(void *context, const char *path) {
    const Export *export = context;
    ExportReport *report = export->report;
    SCOPED_BUNDLE Bundle *written = NULL;
    TRY(bundle_open(path, NULL, &written));
    written->name = report->path;
    report->external_data = has_external_data(written->model->graph);
    report->has_tokenizer = metadata_has_tokenizer(written->model);

    // Tensors without a role are paired by name, so the reference takes the new names too.
    Bundle reference = *export->bundle;
    SCOPED_MODEL Model *renamed = NULL;
    TRY(copy_for_export(export->bundle, &renamed, &reference.about));
    TRY(apply_renames(renamed, export->options, &reference.about));
    reference.model = renamed;
    TRY(verify_bundles(written, &reference, &export->options->check, &report->check));
    return export->folder ? export_folder_write_files(export->folder) : OK;
}

static uint64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

Status export_bundle(const Bundle *bundle, const char *path, const ExportOptions *options,
                     ExportReport *report) {
    if (!options) options = &default_options;
    SCOPED_MODEL Model *model = NULL;
    TRY(export_model(bundle, options, &model));
    Arena *arena = &report->check.arena;
    bool single = str_ends_with(path, ".onnx");
    TRY_ALLOC(report->path =
                  single ? arena_string(arena, path) : path_join(arena, path, "model.onnx"));
    const char *data_path = arena_printf(arena, "%s_data", report->path);
    TRY_ALLOC(data_path);
    report->opset = model_opset(model, "");
    report->task = bundle->about.task;

    SCOPED_EXPORT_FOLDER ExportFolder folder = {0};
    if (!single) {
        const Tokenizer *tokenizer;
        TRY(find_tokenizer(bundle, &tokenizer));
        TRY(export_folder_open(&folder, path, bundle, tokenizer));
    }
    Export export = {bundle, options, report, single ? NULL : &folder};
    OnnxWriteOptions writing = {options->external_data, check_written_file, &export};
    TRY(onnx_write_file(model, single ? path : folder.model_path, &writing));
    TRY(single ? OK : export_folder_commit(&folder, report->external_data));
    report->bytes = file_size(report->path) + (report->external_data ? file_size(data_path) : 0);
    return OK;
}

// ---- The report

void export_report_free(ExportReport *report) {
    verify_report_free(&report->check);
    *report = (ExportReport){0};
}

static Status write_json(const ExportReport *report, Buffer *out) {
    buffer_printf(out, "{\"path\": ");
    json_append_string(out, span_of(report->path));
    buffer_printf(out,
                  ", \"bytes\": %llu, \"task\": \"%s\", \"opset\": %d, \"external_data\": %s, "
                  "\"tokenizer\": %s, \"check\": ",
                  (unsigned long long)report->bytes, task_name(report->task), report->opset,
                  report->external_data ? "true" : "false",
                  report->has_tokenizer ? "true" : "false");
    TRY(verify_report_write(&report->check, true, out));
    out->size--; // its newline
    return buffer_printf(out, "}\n");
}

Status export_report_write(const ExportReport *report, bool json, Buffer *out) {
    if (!report->check.tolerance) return OK;
    if (json) return write_json(report, out);
    TRY(verify_report_write(&report->check, false, out));
    if (!report->bytes) return OK;
    buffer_printf(out, "Wrote %s: %.1f MB, opset %d", report->path, (double)report->bytes / 1e6,
                  report->opset);
    if (report->task) buffer_printf(out, ", %s", task_name(report->task));
    if (report->external_data) buffer_printf(out, ", weights in %s_data", path_name(report->path));
    if (report->task && !report->has_tokenizer) buffer_printf(out, ", no tokenizer");
    return buffer_printf(out, "\n");
}
