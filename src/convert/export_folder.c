#include "convert/export_folder.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "families/metadata.h"
#include "families/parts.h"
#include "graph/onnx.h"

enum { WHOLE, DECODER, ENCODER };
static const char *const graph_files[] = {"model.onnx", "decoder_model_merged.onnx",
                                          "encoder_model.onnx"};
static const char *const data_files[] = {"model.onnx_data", "decoder_model_merged.onnx_data",
                                         "encoder_model.onnx_data"};

// Those that one export may have and the next may lack.
static const char *const optional_files[] = {"tokenizer.json",
                                             "tokenizer_config.json",
                                             "modules.json",
                                             "sentence_bert_config.json",
                                             "config_sentence_transformers.json",
                                             "generation_config.json"};

static Status add_file(ExportFolder *folder, const char *name, Span contents) {
    TRY_ALLOC(name);
    TRY_ALLOC(contents.data = arena_span(&folder->arena, contents));
    return arena_push(&folder->arena, &folder->files, (SideFile){name, contents});
}

static Status add_buffer(ExportFolder *folder, const char *name, Buffer *contents) {
    TRY(buffer_printf(contents, "\n"));
    return add_file(folder, name, buffer_span(contents));
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && !str_equal(name, *names)) names++;
    return *names != nullptr;
}

// Appends "{" and the members of `object` but those of a nullptr-terminated list, each with a
// comma.
static Status append_members(Buffer *out, const cJSON *object, const char *const *left_out) {
    buffer_printf(out, "{\n");
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : nullptr; member;
         member = member->next) {
        if (is_among(member->string, left_out)) continue;
        char *value = cJSON_PrintUnformatted(member);
        if (!value) return fail(ERR_MEMORY, "out of memory");
        buffer_printf(out, "  ");
        json_append_string(out, span_of(member->string));
        buffer_printf(out, ": %s,\n", value);
        cJSON_free(value);
    }
    return out->status;
}

// Ends an object that append_members began.
static Status add_object(ExportFolder *folder, const char *name, Buffer *members) {
    TRY(members->status);
    if (members->data[members->size - 2] == ',') members->size -= 2;
    buffer_printf(members, "\n}");
    return add_buffer(folder, name, members);
}

// ---- transformers' files

static Status add_config(ExportFolder *folder, const Bundle *bundle) {
    const Description *about = &bundle->about;
    bool other_head = config_task(bundle->parts->config) != about->task;
    SCOPED_BUFFER Buffer text = {};
    TRY(append_members(&text, bundle->parts->config,
                       (const char *[]){"dtype", "torch_dtype", "id2label", "label2id",
                                        "num_labels", "_num_labels",
                                        other_head ? "architectures" : nullptr, nullptr}));
    for (int inverse = 0; about->label_count && inverse < 2; inverse++) {
        buffer_printf(&text, "  \"%s\": {", inverse ? "label2id" : "id2label");
        for (size_t i = 0; i < about->label_count; i++) {
            if (i) buffer_printf(&text, ", ");
            if (!inverse) buffer_printf(&text, "\"%zu\": ", i);
            json_append_string(&text, span_of(about->labels[i]));
            if (inverse) buffer_printf(&text, ": %zu", i);
        }
        buffer_printf(&text, "},\n");
    }
    return add_object(folder, "config.json", &text);
}

static Status add_tokenizer(ExportFolder *folder, const Tokenizer *tokenizer) {
    SCOPED_BUFFER Buffer json = {}, config = {};
    TRY(tokenizer_write(tokenizer, &json, &config));
    TRY(add_buffer(folder, "tokenizer.json", &json));
    return add_buffer(folder, "tokenizer_config.json", &config);
}

// ---- sentence-transformers' files, in the older spelling, which every release reads

static bool modes_are_in_flag_order(const SentenceModule *module) {
    for (size_t i = 1; i < module->mode_count; i++)
        if (module->modes[i] <= module->modes[i - 1]) return false;
    return true;
}

static Status append_pooling_flags(Buffer *out, const SentenceModule *module,
                                   const Description *about) {
    size_t width = 0, next = 0;
    TRY(config_count(module->config, "word_embedding_dimension", &width));
    TRY(config_count(module->config, "embedding_dimension", &width));
    buffer_printf(out, "{\n  \"word_embedding_dimension\": %zu,\n", width);
    for (int mode = 0; mode < POOL_COUNT; mode++) {
        bool chosen = next < module->mode_count && (int)module->modes[next] == mode;
        next += chosen;
        buffer_printf(out, "  \"%s\": %s,\n", pooling_names[mode].flag, chosen ? "true" : "false");
    }
    return buffer_printf(out, "  \"include_prompt\": %s,\n",
                         about->pooling_skips_prompt ? "false" : "true");
}

static Status add_module(ExportFolder *folder, const char *path, const SentenceModule *module,
                         const Description *about) {
    Arena *arena = &folder->arena;
    SCOPED_BUFFER Buffer text = {};
    if (module->kind == MODULE_POOLING && modes_are_in_flag_order(module))
        TRY(append_pooling_flags(&text, module, about));
    else
        TRY(append_members(&text, module->config,
                           (const char *[]){"module_input_name", "module_output_name", nullptr}));
    TRY(add_object(folder, path_join(arena, path, "config.json"), &text));
    if (!module->weights) return OK;
    const char *weights = checkpoint_path(module->weights);
    SideFile file = {path_join(arena, path, path_name(weights))};
    TRY_ALLOC(file.name);
    TRY(file_map(arena, weights, &file.contents));
    return arena_push(arena, &folder->files, file);
}

static Status add_modules(ExportFolder *folder, const Bundle *bundle) {
    static const char entry[] = "  {\"idx\": %zu, \"name\": \"%zu\", \"path\": \"%s\", "
                                "\"type\": \"sentence_transformers.models.%s\"}";
    const SentenceModel *sentence = &bundle->parts->sentence;
    SCOPED_BUFFER Buffer listing = {};
    buffer_printf(&listing, "[\n");
    buffer_printf(&listing, entry, (size_t)0, (size_t)0, "", "Transformer");
    for (size_t i = 1; i <= sentence->module_count; i++) {
        const SentenceModule *module = &sentence->modules[i - 1];
        const char *kind = module_kind_name(module->kind);
        const char *path = arena_printf(&folder->arena, "%zu_%s", i, kind);
        TRY_ALLOC(path);
        TRY(add_module(folder, path, module, &bundle->about));
        buffer_printf(&listing, ",\n");
        buffer_printf(&listing, entry, i, i, path, kind);
    }
    buffer_printf(&listing, "\n]");
    return add_buffer(folder, "modules.json", &listing);
}

static Status add_sentence_files(ExportFolder *folder, const Bundle *bundle,
                                 const Tokenizer *tokenizer) {
    const SentenceModel *sentence = &bundle->parts->sentence;
    SCOPED_BUFFER Buffer settings = {}, limits = {};
    if (sentence->settings) {
        TRY(append_members(&settings, sentence->settings,
                           (const char *[]){"__version__", nullptr}));
        TRY(add_object(folder, "config_sentence_transformers.json", &settings));
    }
    if (!sentence->module_count) return OK;
    size_t limit = tokenizer ? bundle_max_length(bundle, tokenizer) : bundle->about.position_limit;
    buffer_printf(&limits, "{\"max_seq_length\": %zu, \"do_lower_case\": %s}", limit,
                  bundle->about.lower_case ? "true" : "false");
    TRY(add_buffer(folder, "sentence_bert_config.json", &limits));
    return add_modules(folder, bundle);
}

// ---- The folder

// A checkpoint's own config and tokenizer are never replaced, even with an export beside them.
static Status find_export_alone(const char *folder, bool *found) {
    Source *source;
    const Checkpoint *checkpoint;
    SCOPED_MODEL Model *model = nullptr;
    SCOPED_ARENA Arena arena = {};
    const char *path;
    TRY(source_open(&arena, folder, (SourceOptions){}, &source));
    TRY(source_any_file(source, graph_files, COUNT_OF(graph_files), &path));
    if (!path) return OK;
    TRY(onnx_read_file(path, &model));
    if (!metadata_is_present(model)) return OK;
    Status status = checkpoint_open(&arena, source, &checkpoint);
    *found = status == ERR_NOT_FOUND;
    return status;
}

static Status require_absent(ExportFolder *folder, const char *name) {
    const char *path = path_join(&folder->arena, folder->path, name);
    TRY_ALLOC(path);
    if (!path_exists(path)) return OK;
    return fail(ERR_IO,
                "%s is not from an earlier export and will not be replaced; choose another folder",
                path);
}

static Status protect_other_files(ExportFolder *folder) {
    bool holds_only_an_export = false;
    Status status = find_export_alone(folder->path, &holds_only_an_export);
    if (status_ends_call(status)) return status;
    if (holds_only_an_export) return OK;
    for (size_t i = 0; i < folder->files.count; i++)
        TRY(require_absent(folder, folder->files.items[i].name));
    for (size_t i = 0; i < COUNT_OF(optional_files); i++)
        TRY(require_absent(folder, optional_files[i]));
    for (size_t i = 0; i < COUNT_OF(graph_files); i++) {
        TRY(require_absent(folder, graph_files[i]));
        TRY(require_absent(folder, data_files[i]));
    }
    return OK;
}

static Status choose_staging(ExportFolder *folder) {
    if (path_exists(folder->path))
        return fail(ERR_IO, "%s is not a folder; the name of a file must end in .onnx",
                    folder->path);
    return temporary_folder_for(&folder->arena, folder->path, &folder->staging);
}

Status export_folder_open(ExportFolder *folder, const char *path, const Bundle *bundle,
                          const Tokenizer *tokenizer, bool has_encoder) {
    if (!bundle->from_checkpoint && !has_encoder)
        return fail(ERR_ARGUMENT,
                    "only a checkpoint exports to a folder; end the output's name in .onnx");
    Span trimmed = span_of(path);
    while (trimmed.size > 1 && path[trimmed.size - 1] == '/') trimmed.size--;
    if (!trimmed.size) return fail(ERR_ARGUMENT, "the output's name is empty");
    TRY_ALLOC(folder->path = arena_span(&folder->arena, trimmed));
    if (bundle->parts->config) TRY(add_config(folder, bundle));
    if (tokenizer) TRY(add_tokenizer(folder, tokenizer));
    TRY(add_sentence_files(folder, bundle, tokenizer));
    if (bundle->about.generation_config)
        TRY(add_file(folder, "generation_config.json", span_of(bundle->about.generation_config)));

    if (!path_is_folder(folder->path)) TRY(choose_staging(folder));
    const char *home = folder->staging.path ? folder->staging.path : folder->path;
    folder->outputs = (OutputSet){home, .is_private = folder->staging.path != nullptr};
    folder->model_name = graph_files[has_encoder ? DECODER : WHOLE];
    TRY_ALLOC(folder->model_path = path_join(&folder->arena, home, folder->model_name));
    if (has_encoder)
        TRY_ALLOC(folder->encoder_path = path_join(&folder->arena, home, graph_files[ENCODER]));
    return folder->staging.path ? OK : protect_other_files(folder);
}

static Status write_side_file(ExportFolder *folder, SideFile file) {
    const char *path = path_join(&folder->arena, folder->outputs.folder, file.name);
    TRY_ALLOC(path);
    OutputFile *output;
    TRY(output_set_add(&folder->outputs, path, &output));
    return sink_write(output_sink(output), file.contents.data, file.contents.size);
}

static Status remove_stale(ExportFolder *folder, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *path = path_join(&folder->arena, folder->outputs.folder, names[i]);
        TRY_ALLOC(path);
        TRY(output_set_remove(&folder->outputs, path));
    }
    return OK;
}

Status export_folder_commit(ExportFolder *folder) {
    TRY(remove_stale(folder, graph_files, COUNT_OF(graph_files)));
    TRY(remove_stale(folder, data_files, COUNT_OF(data_files)));
    for (size_t i = 0; i < folder->files.count; i++)
        TRY(write_side_file(folder, folder->files.items[i]));
    TRY(remove_stale(folder, optional_files, COUNT_OF(optional_files)));
    SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
    TRY(output_set_commit(&folder->outputs));
    return folder->staging.path ? temporary_rename(&folder->staging, folder->path) : OK;
}

void export_folder_close(ExportFolder *folder) {
    output_set_close(&folder->outputs);
    temporary_remove(&folder->staging);
    arena_free(&folder->arena);
    *folder = (ExportFolder){};
}
