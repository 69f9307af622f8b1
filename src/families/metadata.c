#include "families/metadata.h"

// A release passes over members that it does not know. So a new member needs a new version only if
// a result would be wrong without it, and a file gets the lowest version that describes it.
static const char FIRST_VERSION[] = "1";
static const char LATEST_VERSION[] = "2"; // has "search" and "text"

static const char FORMAT_KEY[] = "sard.format";
static const char DESCRIPTION_KEY[] = "sard.description";
static const char GENERATION_KEY[] = "sard.generation_config";
static const char TOKENIZER_KEY[] = "sard.tokenizer";
static const char TOKENIZER_CONFIG_KEY[] = "sard.tokenizer_config";

static const char *const score_activation_names[] = {
    [SCORE_UNSPECIFIED] = "",
    [SCORE_IDENTITY] = "identity",
    [SCORE_SIGMOID] = "sigmoid",
    [SCORE_UNSUPPORTED] = "unsupported",
};

bool metadata_is_present(const Model *model) {
    return model_metadata(model, FORMAT_KEY) != nullptr;
}

bool metadata_has_tokenizer(const Model *model) {
    return model_metadata(model, TOKENIZER_KEY) != nullptr;
}

// ---- Writing. Members that have their default are left out.

static void append_separator(Buffer *out) {
    if (out->size && !strchr("{[", out->data[out->size - 1])) buffer_printf(out, ", ");
}

static void append_key(Buffer *out, const char *key) {
    append_separator(out);
    json_append_string(out, span_of(key));
    buffer_printf(out, ": ");
}

static void append_text(Buffer *out, const char *key, const char *text) {
    if (!text) return;
    append_key(out, key);
    json_append_string(out, span_of(text));
}

static void append_count(Buffer *out, const char *key, size_t count) {
    if (count) buffer_printf(out, ", \"%s\": %zu", key, count);
}

static void append_flag(Buffer *out, const char *key, bool flag) {
    if (flag) buffer_printf(out, ", \"%s\": true", key);
}

static void append_lists(Buffer *out, const Description *about) {
    buffer_printf(out, ", \"tensors\": {");
    for (Role role = 0; role < ROLE_COUNT; role++)
        append_text(out, role_name(role), about->tensors[role]);
    buffer_printf(out, "}, \"labels\": [");
    for (size_t i = 0; i < about->label_count; i++) {
        append_separator(out);
        json_append_string(out, span_of(about->labels[i]));
    }
    buffer_printf(out, "], \"prompts\": {");
    for (size_t i = 0; i < about->prompt_count; i++)
        append_text(out, about->prompts[i].name, about->prompts[i].text);
    buffer_printf(out, "}");
}

static Status append_document(Buffer *out, const char *key, const cJSON *document) {
    if (!document) return OK;
    char *text = cJSON_PrintUnformatted(document);
    if (!text) return fail(ERR_MEMORY, "out of memory");
    buffer_printf(out, ", \"%s\": %s", key, text);
    cJSON_free(text);
    return OK;
}

Status metadata_append_description(Buffer *out, const Description *about) {
    buffer_printf(out, "{");
    append_text(out, "task", task_name(about->task));
    append_text(out, "model_type", about->model_type);
    append_flag(out, "search", about->form == FORM_SEARCH);
    append_flag(out, "text", about->takes_text);
    append_lists(out, about);
    if (about->problem_type)
        append_text(out, "problem_type", problem_type_names[about->problem_type]);
    if (about->score_activation)
        append_text(out, "score_activation", score_activation_names[about->score_activation]);
    append_count(out, "position_limit", about->position_limit);
    append_count(out, "sentence_limit", about->sentence_limit);
    append_flag(out, "lower_case", about->lower_case);
    append_text(out, "default_prompt", about->default_prompt);
    append_flag(out, "pooling_skips_prompt", about->pooling_skips_prompt);
    append_count(out, "truncate_dim", about->truncate_dim);
    TRY(append_document(out, "task_specific_params", about->task_settings));
    return buffer_printf(out, "}");
}

Status metadata_write(Model *model, const Description *about, const Tokenizer *tokenizer) {
    SCOPED_BUFFER Buffer description = {}, json = {}, config = {};
    TRY(metadata_append_description(&description, about));
    bool is_plain = about->form != FORM_SEARCH && !about->takes_text;
    TRY(model_set_metadata(model, FORMAT_KEY, span_of(is_plain ? FIRST_VERSION : LATEST_VERSION)));
    TRY(model_set_metadata(model, DESCRIPTION_KEY, buffer_span(&description)));
    if (about->generation_config)
        TRY(model_set_metadata(model, GENERATION_KEY, span_of(about->generation_config)));
    if (!tokenizer) return OK;
    TRY(tokenizer_write(tokenizer, &json, &config));
    TRY(model_set_metadata(model, TOKENIZER_KEY, buffer_span(&json)));
    return model_set_metadata(model, TOKENIZER_CONFIG_KEY, buffer_span(&config));
}

// ---- Reading

static Status read_choice(const cJSON *document, const char *key, const char *const *names,
                          int count, int *choice) {
    const char *name = "";
    TRY(json_string(document, key, &name));
    for (*choice = 0; *choice < count; (*choice)++)
        if (str_equal(name, names[*choice])) return OK;
    return fail(ERR_INVALID, "unknown \"%s\" \"%s\"", key, name);
}

static Status read_labels(Arena *arena, const cJSON *labels, Description *about) {
    if (!labels) return OK;
    TRY_ALLOC(about->labels = arena_new(arena, const char *, (size_t)cJSON_GetArraySize(labels)));
    for (const cJSON *label = labels->child; label; label = label->next) {
        if (!cJSON_IsString(label)) return fail(ERR_INVALID, "\"labels\" must be strings");
        about->labels[about->label_count++] = label->valuestring;
    }
    return OK;
}

static Status read_description(Arena *arena, Span text, Description *about) {
    cJSON *document;
    TRY(json_parse(arena, text, &document));
    const char *task = task_name(TASK_UNKNOWN);
    TRY(json_string(document, "task", &task));
    if (task_from_name(task, &about->task) != OK) return ERR_UNSUPPORTED;
    TRY(json_string(document, "model_type", &about->model_type));
    bool searches = false;
    TRY(json_bool(document, "search", &searches));
    if (searches) about->form = FORM_SEARCH;
    TRY(json_bool(document, "text", &about->takes_text));
    for (Role role = 0; role < ROLE_COUNT; role++)
        TRY(json_string(json_get(document, "tensors"), role_name(role), &about->tensors[role]));
    TRY(read_labels(arena, json_get(document, "labels"), about));
    TRY(describe_prompts(arena, json_get(document, "prompts"), about));
    about->task_settings = json_get(document, "task_specific_params");

    int problem, activation;
    TRY(read_choice(document, "problem_type", problem_type_names, PROBLEM_COUNT, &problem));
    TRY(read_choice(document, "score_activation", score_activation_names,
                    COUNT_OF(score_activation_names), &activation));
    about->problem_type = problem;
    about->score_activation = activation;
    TRY(config_count(document, "position_limit", &about->position_limit));
    TRY(config_count(document, "sentence_limit", &about->sentence_limit));
    TRY(json_bool(document, "lower_case", &about->lower_case));
    TRY(json_string(document, "default_prompt", &about->default_prompt));
    TRY(json_bool(document, "pooling_skips_prompt", &about->pooling_skips_prompt));
    return config_count(document, "truncate_dim", &about->truncate_dim);
}

Status metadata_read_description(Arena *arena, const Model *model, Description *about) {
    Span version = *model_metadata(model, FORMAT_KEY);
    if (!span_is(version, FIRST_VERSION) && !span_is(version, LATEST_VERSION))
        return fail(ERR_UNSUPPORTED,
                    "its metadata has format %.*s, and this release of sard reads up to format %s; "
                    "upgrade sard, or export the model again",
                    (int)MIN(version.size, 20), version.data, LATEST_VERSION);
    const Span *text = model_metadata(model, DESCRIPTION_KEY);
    if (!text) return fail(ERR_INVALID, "its metadata lacks %s", DESCRIPTION_KEY);
    TRY_IN(read_description(arena, *text, about), "%s", DESCRIPTION_KEY);
    const Span *generation = model_metadata(model, GENERATION_KEY);
    if (generation) TRY_ALLOC(about->generation_config = arena_span(arena, *generation));
    // Another tool may have renamed or removed tensors since.
    describe_tensors(model->graph, about);
    return OK;
}

Status metadata_read_tokenizer(Arena *arena, const Model *model, const Tokenizer **tokenizer) {
    const Span *json = model_metadata(model, TOKENIZER_KEY);
    const Span *config = model_metadata(model, TOKENIZER_CONFIG_KEY);
    if (!json) return fail(ERR_NOT_FOUND, "the file holds no tokenizer");
    TRY_IN(tokenizer_parse(arena, *json, config ? *config : span_of(""), nullptr, tokenizer), "%s",
           TOKENIZER_KEY);
    return OK;
}
