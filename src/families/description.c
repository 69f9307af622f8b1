#include "families/description.h"

#include <stdlib.h>

// A foreign graph declares its label count at no cost to its size.
enum { MAX_LABELS = 1 << 22 };

Task config_task(const cJSON *config) {
    const char *name =
        cJSON_GetStringValue(cJSON_GetArrayItem(json_get(config, "architectures"), 0));
    return name ? task_of_architecture(name) : TASK_UNKNOWN;
}

Status config_count(const cJSON *config, const char *key, size_t *count) {
    if (!json_get(config, key)) return OK;
    int64_t number = 0;
    TRY(json_int(config, key, &number));
    if (number < 1 || number > INT32_MAX)
        return fail(ERR_INVALID, "\"%s\" must be from 1 to %d", key, INT32_MAX);
    *count = (size_t)number;
    return OK;
}

Role description_role(const Description *about, const char *name) {
    Role role = 0;
    while (role < ROLE_COUNT && !(about->tensors[role] && str_equal(about->tensors[role], name)))
        role++;
    return role;
}

// ---- config.json

static Status read_label_names(Arena *arena, const cJSON *names, Description *about) {
    for (const cJSON *entry = names->child; entry; entry = entry->next) {
        char *end;
        size_t id = strtoull(entry->string, &end, 10);
        if (*end || end == entry->string || id >= about->label_count || about->labels[id])
            return fail(ERR_INVALID, "\"id2label\" must number its labels from 0, but has \"%s\"",
                        entry->string);
        about->labels[id] = cJSON_GetStringValue(entry);
        if (cJSON_IsNumber(entry))
            TRY_ALLOC(about->labels[id] = arena_printf(arena, "%d", entry->valueint));
    }
    return OK;
}

static Status read_labels(Arena *arena, const cJSON *config, Description *about) {
    const cJSON *names = json_get(config, "id2label");
    size_t named = cJSON_IsObject(names) ? (size_t)cJSON_GetArraySize(names) : 0;
    if (!about->label_count) about->label_count = named;
    if (about->label_count > MAX_LABELS)
        return fail(ERR_UNSUPPORTED, "%zu labels are more than the limit of %d", about->label_count,
                    MAX_LABELS);
    TRY_ALLOC(about->labels = arena_new(arena, const char *, about->label_count));
    // Names for another number of labels belong to another head.
    if (named && named == about->label_count) TRY(read_label_names(arena, names, about));
    for (size_t i = 0; i < about->label_count; i++)
        if (!about->labels[i]) TRY_ALLOC(about->labels[i] = arena_printf(arena, "LABEL_%zu", i));
    return OK;
}

const char *const problem_type_names[PROBLEM_COUNT] = {"", "single_label_classification",
                                                       "multi_label_classification", "regression"};

static Status read_problem_type(const cJSON *config, Description *about) {
    const char *name = "";
    TRY(json_string(config, "problem_type", &name));
    for (int type = 0; type < PROBLEM_COUNT; type++)
        if (str_equal(name, problem_type_names[type])) return about->problem_type = type, OK;
    return fail(ERR_UNSUPPORTED, "unknown \"problem_type\" \"%s\"", name);
}

ScoreActivation score_activation_of(const char *class_name) {
    if (!class_name) return SCORE_UNSPECIFIED;
    if (!str_starts_with(class_name, "torch.")) return SCORE_UNSUPPORTED;
    if (str_ends_with(class_name, ".Identity")) return SCORE_IDENTITY;
    return str_ends_with(class_name, ".Sigmoid") ? SCORE_SIGMOID : SCORE_UNSUPPORTED;
}

Status describe_from_config(Arena *arena, const cJSON *config, Description *about) {
    TRY(json_string(config, "model_type", &about->model_type));
    if (task_generates(about->task))
        about->task_settings = json_get(config, "task_specific_params");
    if (about->task != TASK_TEXT_CLASSIFICATION && about->task != TASK_TOKEN_CLASSIFICATION)
        return OK;
    const char *activation = nullptr;
    TRY(json_string(config, "sbert_ce_default_activation_function", &activation));
    TRY(json_string(json_get(config, "sentence_transformers"), "activation_fn", &activation));
    about->score_activation = score_activation_of(activation);
    TRY(read_problem_type(config, about));
    return read_labels(arena, config, about);
}

Status describe_prompts(Arena *arena, const cJSON *prompts, Description *about) {
    if (!prompts) return OK;
    if (!cJSON_IsObject(prompts)) return fail(ERR_INVALID, "\"prompts\" must be an object");
    TRY_ALLOC(about->prompts = arena_new(arena, Prompt, (size_t)cJSON_GetArraySize(prompts)));
    for (const cJSON *entry = prompts->child; entry; entry = entry->next) {
        if (cJSON_IsNull(entry)) continue;
        if (!cJSON_IsString(entry))
            return fail(ERR_INVALID, "the prompt \"%s\" must be a string", entry->string);
        about->prompts[about->prompt_count++] = (Prompt){entry->string, entry->valuestring};
    }
    return OK;
}

// ---- The graph itself

static bool graph_has_tensor(const Graph *graph, Role role, const char *name) {
    return name && (role < FIRST_OUTPUT_ROLE ? graph_find_input(graph, name)
                                             : graph_find_output(graph, name)) >= 0;
}

void describe_tensors(const Graph *graph, Description *about) {
    static const char *const other_names[ROLE_COUNT] = {
        [ROLE_ATTENTION_MASK] = "input_mask",
        [ROLE_TOKEN_TYPE_IDS] = "segment_ids",
        [ROLE_LAST_HIDDEN_STATE] = "token_embeddings",
    };
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (graph_has_tensor(graph, role, about->tensors[role])) continue;
        const char *name = role_name(role);
        if (!graph_has_tensor(graph, role, name)) name = other_names[role];
        bool open =
            graph_has_tensor(graph, role, name) && description_role(about, name) == ROLE_COUNT;
        about->tensors[role] = open ? name : nullptr;
    }
}

static int declared_rank(const Declaration *declared) {
    return declared ? declared->rank : RANK_UNKNOWN;
}

// 0 when it is not declared.
static Dim declared_width(const Declaration *declared) {
    return declared_rank(declared) > 0 ? MAX(declared->dims[declared->rank - 1], 0) : 0;
}

static Task task_of_logits(const Declaration *ids, const Declaration *logits, const cJSON *config,
                           Task wanted) {
    if (declared_rank(ids) == 3) return TASK_MULTIPLE_CHOICE;
    if (declared_rank(logits) == 2) return TASK_TEXT_CLASSIFICATION;
    Task task = config_task(config) ? config_task(config) : wanted;
    if (declared_rank(logits) != 3) return task;
    // A decoder's logits have the same shape as these two.
    bool fits = task == TASK_FILL_MASK || task == TASK_TOKEN_CLASSIFICATION || task_generates(task);
    return fits ? task : TASK_UNKNOWN;
}

// Hand-made exports often call their one input and first output something else.
static void describe_unusual_names(const Graph *graph, const cJSON *config, Description *about) {
    const Declaration *input =
        graph->inputs.count == 1 ? graph->inputs.items[0]->declared : nullptr;
    if (declared_rank(input) == 2 && type_is_integer(input->type))
        about->tensors[ROLE_INPUT_IDS] = graph->inputs.items[0]->name;
    for (Role role = FIRST_OUTPUT_ROLE; role < ROLE_COUNT; role++)
        if (about->tensors[role]) return;
    if (!config || !graph->outputs.count) return;

    const GraphOutput *first = &graph->outputs.items[0];
    Task task = config_task(config);
    double width = (double)declared_width(first->declared);
    bool hidden = width == cJSON_GetNumberValue(json_get(config, "hidden_size")) ||
                  width == cJSON_GetNumberValue(json_get(config, "dim"));
    if (hidden && declared_rank(first->declared) == 3) {
        about->tensors[ROLE_LAST_HIDDEN_STATE] = first->value->name;
    } else if (task == TASK_QUESTION_ANSWERING && graph->outputs.count == 2) {
        about->tensors[ROLE_START_LOGITS] = first->value->name;
        about->tensors[ROLE_END_LOGITS] = graph->outputs.items[1].value->name;
    } else if (task != TASK_UNKNOWN && !hidden && graph->outputs.count == 1) {
        about->tensors[ROLE_LOGITS] = first->value->name;
    }
}

Status describe_foreign_graph(Arena *arena, const Graph *graph, const cJSON *config, Task wanted,
                              Description *about) {
    describe_tensors(graph, about);
    describe_unusual_names(graph, config, about);
    const char *const *names = about->tensors;
    if (!names[ROLE_INPUT_IDS]) return OK;
    if (names[ROLE_LOGITS]) {
        const Value *ids = graph->inputs.items[graph_find_input(graph, names[ROLE_INPUT_IDS])];
        GraphOutput logits = graph->outputs.items[graph_find_output(graph, names[ROLE_LOGITS])];
        about->task = task_of_logits(ids->declared, logits.declared, config, wanted);
        if (graph_find_input(graph, "past_key_values.0.key") >= 0)
            about->task = TASK_TEXT_GENERATION;
        if (graph_find_input(graph, "past_key_values.0.decoder.key") >= 0)
            about->task = TASK_TEXT2TEXT_GENERATION;
        if (about->task == TASK_TEXT_CLASSIFICATION || about->task == TASK_TOKEN_CLASSIFICATION)
            about->label_count = (size_t)declared_width(logits.declared);
    } else if (names[ROLE_START_LOGITS] && names[ROLE_END_LOGITS]) {
        about->task = TASK_QUESTION_ANSWERING;
    } else if (names[ROLE_LAST_HIDDEN_STATE] || names[ROLE_SENTENCE_EMBEDDING]) {
        about->task = TASK_FEATURE_EXTRACTION;
    }
    return describe_from_config(arena, config, about);
}
