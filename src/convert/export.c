#include "convert/export.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "convert/export_folder.h"
#include "convert/export_interface.h"
#include "convert/export_search.h"
#include "convert/verify_one_file.h"
#include "families/metadata.h"
#include "families/parts.h"
#include "families/text_graph.h"
#include "graph/onnx.h"
#include "passes/lower.h"
#include "search/step_ports.h"

static const ExportOptions default_options;

// A model without one still runs on tensors. Leaves *tokenizer nullptr then.
static Status find_tokenizer(const Bundle *bundle, const Tokenizer **tokenizer) {
    Status status = bundle_tokenizer(bundle, tokenizer);
    if (status != OK) *tokenizer = nullptr;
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

static bool is_generator_checkpoint(const Bundle *bundle) {
    return bundle->from_checkpoint && task_generates(bundle->about.task);
}

// The graph that a single file holds.
static GraphForm choose_form(const Bundle *bundle, const ExportOptions *options) {
    bool alone = is_generator_checkpoint(bundle) && !step_graph_has_source(bundle->model->graph);
    return alone && !selects_a_cache(options) ? FORM_NO_CACHE : bundle->about.form;
}

// A foreign graph's pooling may lie in the files beside it, which the export will not have.
static Status copy_for_export(const Bundle *bundle, GraphForm form, Model **copy,
                              Description *about) {
    *about = bundle->about;
    about->form = form;
    if (bundle->encoder)
        return model_clone(form == FORM_ENCODER ? bundle->encoder : bundle->model, copy);
    if (form != bundle->about.form) return bundle_build_form(bundle, about, copy);
    TRY(model_clone(bundle->model, copy));
    const SentenceModel *sentence = &bundle->parts->sentence;
    if (!sentence->module_count || about->tensors[ROLE_SENTENCE_EMBEDDING]) return OK;
    return append_pooling(*copy, sentence, about);
}

static Status export_form(const Bundle *bundle, const ExportOptions *options, GraphForm form,
                          Model **model) {
    if (form != FORM_ENCODER && form != FORM_DECODER) TRY(bundle_require_one_graph(bundle));
    SCOPED_MODEL Model *copy = nullptr;
    Description about = bundle->about;
    TRY(check_one_file_options(options));
    TRY(options->search ? build_search(bundle, options, &about, &copy)
                        : copy_for_export(bundle, form, &copy, &about));
    if (options->text) TRY(add_bundle_text(bundle, copy, &about));
    if (form == FORM_ENCODER) about.task = TASK_FEATURE_EXTRACTION;
    TRY(select_inputs(copy, options, &about));
    TRY(set_opset(bundle, copy, options->opset));
    TRY(apply_renames(copy, options, &about));
    if (about.task != TASK_UNKNOWN) {
        const Tokenizer *tokenizer;
        TRY(find_tokenizer(bundle, &tokenizer));
        TRY(metadata_write(copy, &about, tokenizer));
    }
    if (options->edit.apply) TRY(options->edit.apply(options->edit.context, copy));
    *model = copy;
    copy = nullptr;
    return OK;
}

Status export_model(const Bundle *bundle, const ExportOptions *options, Model **model) {
    if (!options) options = &default_options;
    return export_form(bundle, options, choose_form(bundle, options), model);
}

// ---- Writing and checking

typedef struct {
    const Bundle *bundle;
    const ExportOptions *options;
    ExportReport *report;
    ExportFolder *folder; // nullptr for a single file
    const Model *model;
    const char *path;
    const Model *written_encoder; // while its decoder is written; nullptr if it has no file
    bool encoder_has_data;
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
    SCOPED_BUNDLE Bundle *written = nullptr;
    TRY(bundle_open(path, nullptr, &written));
    written->name = report->path;
    written->encoder = export->written_encoder;
    report->external_data = has_external_data(written->model->graph);
    report->has_tokenizer = metadata_has_tokenizer(written->model);
    report->needs_extensions = model_needs_extensions(written->model);
    if (verify_is_one_file(written))
        return verify_bundles(written, export->bundle, &export->options->check, &report->check);

    // Tensors without a role are paired by name, so the reference takes the new names too.
    Bundle reference = *export->bundle;
    SCOPED_MODEL Model *renamed = nullptr;
    TRY(copy_for_export(export->bundle, choose_form(export->bundle, export->options), &renamed,
                        &reference.about));
    TRY(apply_renames(renamed, export->options, &reference.about));
    reference.model = renamed;
    return verify_bundles(written, &reference, &export->options->check, &report->check);
}

static Status write_model(Export *export) {
    OnnxWriteOptions writing = {export->options->external_data, check_written_file, export,
                                export->folder ? &export->folder->outputs : nullptr};
    return onnx_write_file(export->model, export->path, &writing);
}

// The two are checked together, so the decoder is written as the encoder's check.
static Status write_decoder_of(void *context, const char *encoder_path) {
    Export *export = context;
    SCOPED_MODEL Model *encoder = nullptr;
    TRY(onnx_read_file(encoder_path, &encoder));
    export->encoder_has_data = has_external_data(encoder->graph);
    export->written_encoder = encoder;
    Status status = write_model(export);
    export->written_encoder = nullptr;
    return status;
}

static Status write_encoder_and_decoder(Export *export) {
    SCOPED_MODEL Model *encoder = nullptr;
    TRY(export_form(export->bundle, export->options, FORM_ENCODER, &encoder));
    OnnxWriteOptions writing = {export->options->external_data, write_decoder_of, export,
                                &export->folder->outputs};
    return onnx_write_file(encoder, export->folder->encoder_path, &writing);
}

// Cannot fail, since the files have their names by now.
static void count_bytes(ExportReport *report, const char *path, bool has_data) {
    for (int i = 0; i <= has_data; i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%s%s", path, i ? "_data" : "");
        struct stat status;
        if (stat(name, &status) == 0) report->bytes += (uint64_t)status.st_size;
    }
}

static Status export_to_folder(Export export, bool has_encoder) {
    ExportReport *report = export.report;
    Arena *arena = &report->check.arena;
    const char *path = export.path;
    const Tokenizer *tokenizer;
    TRY(find_tokenizer(export.bundle, &tokenizer));
    SCOPED_EXPORT_FOLDER ExportFolder folder = {};
    TRY(export_folder_open(&folder, path, export.bundle, tokenizer, has_encoder));
    TRY_ALLOC(report->path = path_join(arena, path, folder.model_name));
    if (has_encoder)
        TRY_ALLOC(report->encoder_path = path_join(arena, path, path_name(folder.encoder_path)));
    export.folder = &folder;
    export.path = folder.model_path;
    TRY(has_encoder ? write_encoder_and_decoder(&export) : write_model(&export));
    TRY(export_folder_commit(&folder));
    if (has_encoder) count_bytes(report, report->encoder_path, export.encoder_has_data);
    return OK;
}

Status export_bundle(const Bundle *bundle, const char *path, const ExportOptions *options,
                     ExportReport *report) {
    if (!options) options = &default_options;
    bool single = str_ends_with(path, ".onnx");
    if (!single && (options->search || options->text || verify_is_one_file(bundle)))
        return fail(ERR_ARGUMENT, "a search or a tokenizer in the graph makes one file: end the "
                                  "output's name in .onnx");
    GraphForm form = choose_form(bundle, options);
    bool splits = form == FORM_WHOLE && is_generator_checkpoint(bundle) &&
                  step_graph_has_source(bundle->model->graph);
    bool has_encoder = !single && (splits || bundle->encoder);
    if (has_encoder && (options->input_count || options->rename_count))
        return fail(ERR_ARGUMENT,
                    "the inputs and names of an encoder and its decoder are fixed in a folder; "
                    "end the output's name in .onnx");
    SCOPED_MODEL Model *model = nullptr;
    TRY(export_form(bundle, options, has_encoder ? FORM_DECODER : form, &model));
    report->opset = model_opset(model, "");
    report->task = bundle->about.task;
    Export export = {bundle, options, report, .model = model, .path = path};
    TRY_ALLOC(report->path = arena_string(&report->check.arena, path));
    TRY(single ? write_model(&export) : export_to_folder(export, has_encoder));
    count_bytes(report, report->path, report->external_data);
    return OK;
}

// ---- The report

void export_report_free(ExportReport *report) {
    verify_report_free(&report->check);
    *report = (ExportReport){};
}

static Status write_json(const ExportReport *report, Buffer *out) {
    buffer_printf(out, "{\"path\": ");
    json_append_string(out, span_of(report->path));
    buffer_printf(out,
                  ", \"bytes\": %llu, \"task\": \"%s\", \"opset\": %d, \"external_data\": %s, "
                  "\"tokenizer\": %s, \"needs_extensions\": %s, \"check\": ",
                  (unsigned long long)report->bytes, task_name(report->task), report->opset,
                  report->external_data ? "true" : "false",
                  report->has_tokenizer ? "true" : "false",
                  report->needs_extensions ? "true" : "false");
    TRY(verify_report_write(&report->check, true, out));
    out->size--; // its newline
    return buffer_printf(out, "}\n");
}

Status export_report_write(const ExportReport *report, bool json, Buffer *out) {
    if (!report->check.tolerance) return OK;
    if (json) return write_json(report, out);
    TRY(verify_report_write(&report->check, false, out));
    if (!report->bytes) return OK;
    buffer_printf(out, "Wrote %s", report->path);
    if (report->encoder_path) buffer_printf(out, " and %s", path_name(report->encoder_path));
    buffer_printf(out, ": %.1f MB, opset %d", (double)report->bytes / 1e6, report->opset);
    if (report->task) buffer_printf(out, ", %s", task_name(report->task));
    if (report->external_data) buffer_printf(out, ", weights in %s_data", path_name(report->path));
    if (report->task && !report->has_tokenizer) buffer_printf(out, ", no tokenizer");
    if (report->needs_extensions)
        buffer_printf(out, "\nONNX Runtime needs onnxruntime-extensions to run it.");
    return buffer_printf(out, "\n");
}
