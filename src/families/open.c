// From a name to a bundle: finds out what kind of model it is, and gathers its parts.
#include "base/file.h"
#include "base/interrupt.h"
#include "families/family.h"
#include "families/generation.h"
#include "families/metadata.h"
#include "families/parts.h"
#include "families/text_graph.h"
#include "graph/onnx.h"
#include "passes/prune.h"

typedef struct {
    Bundle *bundle;
    struct BundleParts *parts;
    Arena *arena;
    BundleOptions options;
    Source *config_source; // of the caller's config, when that is a folder or on the hub
} Opening;

static bool is_file(const char *path) {
    return path_exists(path) && !path_is_folder(path);
}

static bool is_weights_file(const char *path) {
    static const char *const endings[] = {".safetensors", ".bin", ".pt",
                                          ".pth",         ".h5",  ".index.json"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (str_ends_with(path, endings[i])) return true;
    return false;
}

// The revision is the model's own, and does not apply to parts from elsewhere.
static Status open_source(Opening *opening, const char *name, Source **source) {
    SourceOptions options = {.progress = opening->options.progress};
    return source_open(opening->arena, name, options, source);
}

static void add_tokenizer_source(Opening *opening, Source *source) {
    struct BundleParts *parts = opening->parts;
    if (source && !parts->tokenizer_is_given)
        parts->tokenizer_sources[parts->tokenizer_source_count++] = source;
}

// ---- The caller's parts

static Status take_tokenizer(Opening *opening, const char *name) {
    if (is_file(name)) {
        TRY_ALLOC(opening->parts->tokenizer_file = arena_string(opening->arena, name));
    } else {
        Source *source;
        TRY(open_source(opening, name, &source));
        add_tokenizer_source(opening, source);
    }
    opening->parts->tokenizer_is_given = true;
    return OK;
}

static Status take_config(Opening *opening, const char *name) {
    const char *path = name;
    if (!is_file(name)) {
        TRY(open_source(opening, name, &opening->config_source));
        TRY(source_file(opening->config_source, "config.json", &path));
    }
    cJSON *config;
    TRY(json_load(opening->arena, path, &config));
    opening->parts->config = config;
    return OK;
}

static Status start_opening(const char *name, const BundleOptions *options, Opening *opening) {
    if (options) opening->options = *options;
    TRY(bundle_create(name, &opening->bundle));
    opening->parts = opening->bundle->parts;
    opening->arena = &opening->parts->arena;
    if (opening->options.tokenizer) TRY(take_tokenizer(opening, opening->options.tokenizer));
    return opening->options.config ? take_config(opening, opening->options.config) : OK;
}

static Status finish_opening(Opening *opening, Status status, Bundle **bundle) {
    *bundle = status == OK ? opening->bundle : nullptr;
    if (status != OK) return bundle_free(opening->bundle), status;
    opening->bundle->model = opening->parts->model;
    opening->bundle->encoder = opening->parts->encoder;
    return OK;
}

// Takes config.json and modules.json from a source, unless they are known already.
static Status look_for_config(Opening *opening, Source *source) {
    struct BundleParts *parts = opening->parts;
    if (!parts->sentence.listing) TRY(sentence_open(source, &parts->sentence));
    if (parts->config) return OK;
    cJSON *config;
    TRY(source_optional_json(parts->sentence.transformer, "config.json", &config));
    parts->config = config;
    return OK;
}

// Changes nothing if the source, which may be nullptr, lacks the file.
static Status read_generation_config(Opening *opening, Source *source) {
    Description *about = &opening->bundle->about;
    const char *path = nullptr;
    if (source && task_generates(about->task))
        TRY(source_optional_file(source, "generation_config.json", &path));
    if (!path) return OK;
    Span text;
    TRY(file_map(opening->arena, path, &text));
    TRY_ALLOC(about->generation_config = arena_span(opening->arena, text));
    return OK;
}

// From the first of two sources that has the file, or else from config.json.
static Status find_generation_config(Opening *opening, Source *first, Source *second) {
    const char **config = &opening->bundle->about.generation_config;
    TRY(read_generation_config(opening, first));
    if (!*config) TRY(read_generation_config(opening, second));
    if (*config || !task_generates(opening->bundle->about.task)) return OK;
    return generation_gather(opening->arena, opening->parts->config, config);
}

// ---- ONNX models

typedef struct {
    Source *items[2]; // the model's folder and its parent; either may be nullptr
} SideSources;

static Status open_side_folders(Opening *opening, const char *folder, SideSources *sides) {
    const char *parent = path_join(opening->arena, folder, "..");
    TRY_ALLOC(parent);
    if (!path_is_folder(folder)) return OK; // or it would be taken for a hub name
    TRY(open_source(opening, folder, &sides->items[0]));
    return path_is_folder(parent) ? open_source(opening, parent, &sides->items[1]) : OK;
}

static Status read_side_files(Opening *opening, const char *folder, SideSources sides) {
    struct BundleParts *parts = opening->parts;
    Description *about = &opening->bundle->about;
    if (folder) TRY(open_side_folders(opening, folder, &sides));
    for (size_t i = 0; i < COUNT_OF(sides.items); i++) {
        if (!sides.items[i]) continue;
        TRY(look_for_config(opening, sides.items[i]));
        add_tokenizer_source(opening, sides.items[i]);
    }
    add_tokenizer_source(opening, opening->config_source);
    TRY_IN(describe_foreign_graph(opening->arena, parts->model->graph, parts->config,
                                  opening->options.task, about),
           "config.json");
    about->position_limit = config_position_limit(parts->config);
    TRY(find_generation_config(opening, sides.items[0], sides.items[1]));
    return sentence_read(opening->arena, &parts->sentence, about);
}

static Status describe_foreign(Opening *opening, const char *folder, SideSources sides) {
    struct BundleParts *parts = opening->parts;
    Status status = read_side_files(opening, folder, sides);
    if (status == OK || status_ends_call(status) || opening->options.task != TASK_UNKNOWN)
        return status;
    parts->side_status = status;
    TRY_ALLOC(parts->side_message = arena_string(opening->arena, error_message()));
    opening->bundle->about = (Description){};
    describe_tensors(parts->model->graph, &opening->bundle->about);
    return OK;
}

// The side files are in `sides`, or else in `folder` and its parent. There may be neither.
static Status describe_onnx(Opening *opening, const char *folder, SideSources sides) {
    Description *about = &opening->bundle->about;
    const Model *model = opening->parts->model;
    if (opening->options.weights)
        return fail(ERR_ARGUMENT, "an ONNX model has its own weights, and cannot take others");
    if (!metadata_is_present(model)) {
        TRY(describe_foreign(opening, folder, sides));
    } else if (opening->options.config) {
        return fail(ERR_ARGUMENT,
                    "a file that sard exported has its own config, and cannot take another");
    } else {
        TRY(metadata_read_description(opening->arena, model, about));
    }
    Task wanted = opening->options.task;
    if (wanted == TASK_UNKNOWN || about->task == TASK_UNKNOWN || about->task == wanted ||
        (task_generates(wanted) && task_generates(about->task)))
        return OK;
    return fail(ERR_UNSUPPORTED, "it was exported for %s, not for %s", task_name(about->task),
                task_name(wanted));
}

static Status open_onnx_file(Opening *opening, const char *path) {
    const char *folder = path_folder(opening->arena, path);
    TRY_ALLOC(folder);
    TRY(onnx_read_file(path, &opening->parts->model));
    TRY_IN(describe_onnx(opening, folder, (SideSources){}), "%s", opening->bundle->name);
    return OK;
}

// Its external data, if it has any, is fetched too.
static Status read_from_source(Opening *opening, Source *source, const char *name, Model **model) {
    const char *path, *data = arena_printf(opening->arena, "%s_data", name);
    TRY_ALLOC(data);
    TRY(source_optional_file(source, data, &path));
    TRY(source_file(source, name, &path));
    return onnx_read_file(path, model);
}

static Status refuse_unmerged_decoder(Source *source) {
    static const char *const names[] = {"decoder_model.onnx", "onnx/decoder_model.onnx"};
    const char *path;
    TRY(source_any_file(source, names, COUNT_OF(names), &path));
    if (!path) return OK;
    return fail(ERR_UNSUPPORTED,
                "%s has decoder_model.onnx, but sard needs decoder_model_merged.onnx: export the "
                "checkpoint with sard, or with Optimum and a task that ends in -with-past",
                source_name(source));
}

// Leaves the bundle without a model if the source holds none.
static Status look_for_onnx(Opening *opening, Source *source) {
    static const char *const names[] = {"model.onnx", "onnx/model.onnx",
                                        "decoder_model_merged.onnx",
                                        "onnx/decoder_model_merged.onnx"};
    struct BundleParts *parts = opening->parts;
    const char *path, *name = nullptr;
    TRY(source_any_file(source, names, COUNT_OF(names), &path));
    for (size_t i = 0; path && i < COUNT_OF(names); i++) {
        const char *own_path = path_join(opening->arena, "", names[i]);
        TRY_ALLOC(own_path);
        if (str_ends_with(path, own_path)) name = names[i];
    }
    if (!name) return refuse_unmerged_decoder(source);
    // A local folder may itself be called "onnx".
    Status found = source_file(source, name, &path);
    if (status_ends_call(found)) return found;
    if (found != OK) name = path_name(name);
    TRY(read_from_source(opening, source, name, &parts->model));
    if (graph_find_input(parts->model->graph, "encoder_hidden_states") >= 0)
        TRY(read_from_source(opening, source,
                             name == path_name(name) ? "encoder_model.onnx"
                                                     : "onnx/encoder_model.onnx",
                             &parts->encoder));
    TRY(source_file(source, name, &path));
    const char *folder = path_folder(opening->arena, path);
    TRY_ALLOC(folder);
    bool is_local = path_is_folder(opening->bundle->name);
    TRY_IN(describe_onnx(opening, is_local ? folder : nullptr,
                         (SideSources){{is_local ? nullptr : source}}),
           "%s", opening->bundle->name);
    // Users edit a folder's settings, and every other tool obeys that file.
    return read_generation_config(opening, source);
}

// ---- Checkpoints

static Status open_weights(Opening *opening, const Checkpoint **checkpoint) {
    const char *name = opening->options.weights;
    if (name && is_file(name)) return checkpoint_open_file(opening->arena, name, checkpoint);
    Source *source = opening->parts->sentence.transformer;
    if (name) TRY(open_source(opening, name, &source));
    return checkpoint_open(opening->arena, source, checkpoint);
}

static Status build_model(Opening *opening, const Family *family, const Checkpoint *checkpoint) {
    struct BundleParts *parts = opening->parts;
    Description *about = &opening->bundle->about;
    about->task = opening->options.task;
    if (about->task == TASK_UNKNOWN && sentence_has_modules(&parts->sentence))
        about->task = TASK_FEATURE_EXTRACTION;
    if (sentence_has_modules(&parts->sentence) && about->task == TASK_FEATURE_EXTRACTION)
        about->form = FORM_EMBEDDER;
    opening->bundle->from_checkpoint = true;
    parts->family = family;
    parts->checkpoint = checkpoint;
    TRY(model_create(&parts->model));
    TRY(family_build(family, parts->config, checkpoint, about, parts->model));
    TRY(find_generation_config(opening, parts->sentence.transformer, opening->config_source));
    TRY(sentence_read(opening->arena, &parts->sentence, about));
    if (!parts->sentence.module_count) return OK;

    // The pooler is a part of pretraining that a sentence model leaves untrained.
    graph_keep_outputs(parts->model->graph, (const bool[]){true, false});
    about->tensors[ROLE_POOLER_OUTPUT] = nullptr;
    TRY(append_pooling(parts->model, &parts->sentence, about));
    return prune_model(parts->model);
}

// The architecture is settled first, so that no weights are fetched in vain.
static Status find_checkpoint(Opening *opening, const Family **family,
                              const Checkpoint **checkpoint) {
    const char *name = opening->bundle->name;
    if (!opening->parts->config)
        return fail(ERR_NOT_FOUND, "%s has no config.json%s; name one with --config", name,
                    source_absence_note(opening->parts->sentence.source));
    TRY_IN(family_find(opening->parts->config, family), "%s", name);
    return open_weights(opening, checkpoint);
}

static void use_checkpoint_tokenizer(Opening *opening) {
    add_tokenizer_source(opening, opening->parts->sentence.transformer);
    add_tokenizer_source(opening, opening->config_source);
}

static Status build_without_weights(Opening *opening) {
    Bundle *bundle = opening->bundle;
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(bundle, &tokenizer));
    bundle->from_checkpoint = true;
    bundle->about.task = opening->options.task;
    bundle->about.position_limit = config_position_limit(opening->parts->config);
    TRY(model_create(&opening->parts->model));
    TRY_IN(build_text_part(opening->parts->model, tokenizer, bundle_max_length(bundle, tokenizer),
                           &bundle->about),
           "%s", bundle->name);
    return OK;
}

static Status open_from_source(Opening *opening, Source *source) {
    TRY(look_for_config(opening, source));
    if (opening->options.tokenizer_only || task_is_text_part(opening->options.task)) {
        use_checkpoint_tokenizer(opening);
        TRY(json_string(opening->parts->config, "model_type", &opening->bundle->about.model_type));
        return opening->options.tokenizer_only ? OK : build_without_weights(opening);
    }
    const Family *family = nullptr;
    const Checkpoint *checkpoint = nullptr;
    Status status = find_checkpoint(opening, &family, &checkpoint);
    if (status == OK) {
        use_checkpoint_tokenizer(opening);
        TRY_IN(build_model(opening, family, checkpoint), "%s", opening->bundle->name);
        return OK;
    }
    if (opening->options.weights || (family && status != ERR_NOT_FOUND)) return status;
    const char *reason = arena_string(opening->arena, error_message());
    TRY_ALLOC(reason);
    TRY(look_for_onnx(opening, source));
    return opening->parts->model ? OK : fail(status, "%s", reason);
}

static Status open_file(Opening *opening, const char *path) {
    if (opening->options.revision)
        return fail(ERR_ARGUMENT, "%s is a file, and only a model on the hub has revisions", path);
    if (!is_weights_file(path)) return open_onnx_file(opening, path);
    if (opening->options.weights)
        return fail(ERR_ARGUMENT, "%s is a file of weights, and cannot take others", path);
    opening->options.weights = path;
    const char *folder = path_folder(opening->arena, path);
    TRY_ALLOC(folder);
    Source *source;
    TRY(open_source(opening, folder, &source));
    return open_from_source(opening, source);
}

static Status open_named(Opening *opening, const char *name) {
    if (is_file(name)) return open_file(opening, name);
    if (str_ends_with(name, ".onnx") && !path_exists(name))
        return fail(ERR_NOT_FOUND, "cannot open %s: no such file", name);
    SourceOptions options = {opening->options.revision, opening->options.progress};
    Source *source;
    TRY(source_open(opening->arena, name, options, &source));
    return open_from_source(opening, source);
}

Status bundle_open(const char *name, const BundleOptions *options, Bundle **bundle) {
    Opening opening = {};
    Status status = start_opening(name, options, &opening);
    if (status == OK) status = open_named(&opening, name);
    return finish_opening(&opening, status, bundle);
}

Status bundle_open_bytes(Span bytes, const char *folder, const BundleOptions *options,
                         Bundle **bundle) {
    Opening opening = {};
    Status status = start_opening("the model", options, &opening);
    if (status == OK) status = onnx_read_bytes(bytes, folder, &opening.parts->model);
    if (status == OK) status = describe_onnx(&opening, folder, (SideSources){});
    return finish_opening(&opening, status, bundle);
}
