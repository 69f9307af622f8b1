#include "families/sentence.h"

enum { MAX_MODULES = 64 };

static const char *const kind_names[] = {
    [MODULE_POOLING] = "Pooling",
    [MODULE_DENSE] = "Dense",
    [MODULE_LAYER_NORM] = "LayerNorm",
    [MODULE_NORMALIZE] = "Normalize",
};

const struct PoolingName pooling_names[POOL_COUNT] = {
    [POOL_FIRST] = {"cls", "pooling_mode_cls_token"},
    [POOL_MAX] = {"max", "pooling_mode_max_tokens"},
    [POOL_MEAN] = {"mean", "pooling_mode_mean_tokens"},
    [POOL_MEAN_SQRT] = {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    [POOL_WEIGHTED_MEAN] = {"weightedmean", "pooling_mode_weightedmean_tokens"},
    [POOL_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
};

const char *module_kind_name(ModuleKind kind) {
    return kind_names[kind];
}

// The path of a class changes between releases, and its name does not.
static const char *class_of(const cJSON *entry) {
    const char *type = cJSON_GetStringValue(json_get(entry, "type"));
    if (!type) return "";
    return str_starts_with(type, "sentence_transformers.") ? strrchr(type, '.') + 1 : type;
}

static Status folder_of(Source *source, const cJSON *entry, Source **folder) {
    const char *path = "";
    TRY_IN(json_string(entry, "path", &path), "modules.json");
    return source_subfolder(source, path, folder);
}

static Status refuse_module(const cJSON *entry) {
    return fail(ERR_UNSUPPORTED,
                "the sentence-transformers module \"%s\" is not supported here; sard has a "
                "Transformer, then Pooling, then any of Dense, LayerNorm and Normalize",
                class_of(entry));
}

Status sentence_open(Source *source, SentenceModel *sentence) {
    *sentence = (SentenceModel){.source = source, .transformer = source};
    cJSON *listing;
    TRY(source_optional_json(source, "modules.json", &listing));
    if (!listing) return OK;
    if (!cJSON_IsArray(listing) || !listing->child || cJSON_GetArraySize(listing) > MAX_MODULES)
        return fail(ERR_INVALID, "modules.json must list from 1 to %d modules", MAX_MODULES);
    sentence->listing = listing;
    return folder_of(source, listing->child, &sentence->transformer);
}

bool sentence_has_modules(const SentenceModel *sentence) {
    return cJSON_GetArraySize(sentence->listing) > 1;
}

// ---- Settings

// Refuses a setting unless it is absent or has its usual value.
static Status require_text(const cJSON *config, const char *key, const char *usual) {
    const char *value = usual;
    TRY(json_string(config, key, &value));
    if (str_equal(value, usual)) return OK;
    return fail(ERR_UNSUPPORTED, "\"%s\" \"%s\" is not supported", key, value);
}

static Status require_empty(const cJSON *config, const char *key) {
    const cJSON *value = json_get(config, key);
    if (!value || (cJSON_IsObject(value) && !value->child)) return OK;
    return fail(ERR_UNSUPPORTED, "\"%s\" is not supported", key);
}

static Status read_transformer_settings(const cJSON *config, Description *about) {
    static const char *const unsupported[] = {"processing_kwargs", "query_length",
                                              "document_length",   "query_expansion",
                                              "config_args",       "tokenizer_args"};
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) TRY(require_empty(config, unsupported[i]));
    if (about->task == TASK_FEATURE_EXTRACTION)
        TRY(require_text(config, "module_output_name", "token_embeddings"));
    TRY(config_count(config, "max_seq_length", &about->sentence_limit));
    return json_bool(config, "do_lower_case", &about->lower_case);
}

static Status read_model_settings(Arena *arena, const cJSON *settings, Description *about) {
    const char *activation = nullptr;
    TRY(json_string(settings, "activation_fn", &activation));
    if (activation) about->score_activation = score_activation_of(activation);
    TRY(describe_prompts(arena, json_get(settings, "prompts"), about));
    TRY(json_string(settings, "default_prompt_name", &about->default_prompt));
    return config_count(settings, "truncate_dim", &about->truncate_dim);
}

static Status read_settings(Arena *arena, SentenceModel *sentence, Description *about) {
    cJSON *config, *settings;
    TRY(source_optional_json(sentence->transformer, "sentence_bert_config.json", &config));
    if (!config && about->model_type) {
        const char *older = arena_printf(arena, "sentence_%s_config.json", about->model_type);
        TRY_ALLOC(older);
        TRY(source_optional_json(sentence->transformer, older, &config));
    }
    TRY_IN(read_transformer_settings(config, about), "sentence_bert_config.json");
    TRY(source_optional_json(sentence->source, "config_sentence_transformers.json", &settings));
    sentence->settings = settings;
    TRY_IN(read_model_settings(arena, settings, about), "config_sentence_transformers.json");
    return OK;
}

// ---- Modules

static Status add_named_mode(SentenceModule *module, const cJSON *name) {
    for (int mode = 0; cJSON_IsString(name) && mode < POOL_COUNT; mode++) {
        if (!str_equal(name->valuestring, pooling_names[mode].mode)) continue;
        if (module->mode_count == POOL_COUNT) break;
        module->modes[module->mode_count++] = mode;
        return OK;
    }
    return fail(ERR_UNSUPPORTED, "this \"pooling_mode\" is not supported");
}

static Status read_pooling(SentenceModule *module, Description *about) {
    const cJSON *named = json_get(module->config, "pooling_mode");
    if (cJSON_IsArray(named)) {
        for (const cJSON *name = named->child; name; name = name->next)
            TRY(add_named_mode(module, name));
    } else if (named) {
        TRY(add_named_mode(module, named));
    }
    for (int mode = 0; !named && mode < POOL_COUNT; mode++) {
        bool chosen = false;
        TRY(json_bool(module->config, pooling_names[mode].flag, &chosen));
        if (chosen) module->modes[module->mode_count++] = mode;
    }
    if (!module->mode_count) module->modes[module->mode_count++] = POOL_MEAN;
    bool include_prompt = true;
    TRY(json_bool(module->config, "include_prompt", &include_prompt));
    about->pooling_skips_prompt = !include_prompt;
    return OK;
}

static Status read_module(Arena *arena, Source *folder, SentenceModule *module,
                          Description *about) {
    cJSON *config;
    TRY(source_optional_json(folder, "config.json", &config));
    module->config = config;
    if (!config && module->kind != MODULE_NORMALIZE)
        return fail(ERR_INVALID, "its config.json is missing");
    TRY(require_text(config, "module_input_name", "sentence_embedding"));
    TRY(require_text(config, "module_output_name", "sentence_embedding"));
    if (module->kind == MODULE_POOLING) return read_pooling(module, about);
    return module->kind == MODULE_NORMALIZE ? OK : checkpoint_open(arena, folder, &module->weights);
}

static Status read_modules(Arena *arena, SentenceModel *sentence, Description *about) {
    const cJSON *transformer = sentence->listing->child;
    if (!str_equal(class_of(transformer), "Transformer")) return refuse_module(transformer);
    size_t listed = (size_t)cJSON_GetArraySize(sentence->listing);
    TRY_ALLOC(sentence->modules = arena_new(arena, SentenceModule, listed));
    for (const cJSON *entry = transformer->next; entry; entry = entry->next) {
        if (str_equal(class_of(entry), "Dropout")) continue;
        size_t kind = 0;
        while (kind < COUNT_OF(kind_names) && !str_equal(class_of(entry), kind_names[kind])) kind++;
        bool first = sentence->module_count == 0;
        if (kind == COUNT_OF(kind_names) || first != (kind == MODULE_POOLING))
            return refuse_module(entry);
        SentenceModule *module = &sentence->modules[sentence->module_count++];
        module->kind = (ModuleKind)kind;
        Source *folder;
        TRY(folder_of(sentence->source, entry, &folder));
        TRY_IN(read_module(arena, folder, module, about), "the %s module", kind_names[kind]);
    }
    return OK;
}

Status sentence_read(Arena *arena, SentenceModel *sentence, Description *about) {
    bool embeds = about->task == TASK_FEATURE_EXTRACTION;
    if (!sentence->listing || (!embeds && about->task != TASK_TEXT_CLASSIFICATION)) return OK;
    TRY(read_settings(arena, sentence, about));
    return embeds ? read_modules(arena, sentence, about) : OK;
}
