#include "families/generation.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { DEFAULT_NEW_TOKENS = 20 };

typedef enum { WHOLE, REAL, FLAG, STOPPING, TOKENS } SettingKind;

typedef struct {
    const char *name;
    size_t offset, size;
    SettingKind kind;
    double lowest, highest;
} Setting;

#define SETTING(member, ...)                                                                       \
    {#member, offsetof(GenerationSettings, member), sizeof DEFAULTS.member, __VA_ARGS__}

static const GenerationSettings DEFAULTS = {
    .max_length = SETTING_UNSET,
    .max_new_tokens = SETTING_UNSET,
    .min_new_tokens = SETTING_UNSET,
    .num_beams = 1,
    .length_penalty = 1,
    .repetition_penalty = 1,
    .top_k = 50,
    .seed = SETTING_UNSET,
    .temperature = 1,
    .top_p = 1,
    .draft_tokens = SETTING_UNSET,
    .bos_token_id = SETTING_UNSET,
    .pad_token_id = SETTING_UNSET,
    .decoder_start_token_id = SETTING_UNSET,
    .forced_bos_token_id = SETTING_UNSET,
};

static const Setting SETTINGS[] = {
    SETTING(max_length, WHOLE, 1, INT32_MAX),
    SETTING(max_new_tokens, WHOLE, 1, INT32_MAX),
    SETTING(min_length, WHOLE, 0, INT32_MAX),
    SETTING(min_new_tokens, WHOLE, 0, INT32_MAX),
    SETTING(num_beams, WHOLE, 1, MAX_BEAMS),
    SETTING(no_repeat_ngram_size, WHOLE, 0, INT32_MAX),
    SETTING(length_penalty, REAL, -1e6, 1e6),
    SETTING(repetition_penalty, REAL, 1e-6, 1e6),
    SETTING(early_stopping, STOPPING),
    SETTING(do_sample, FLAG),
    SETTING(top_k, WHOLE, 0, INT32_MAX),
    SETTING(seed, WHOLE, 0, 0x1p53),
    SETTING(temperature, REAL, 0, 1e6),
    SETTING(top_p, REAL, 0, 1),
    SETTING(draft_tokens, WHOLE, 0, MAX_DRAFT_TOKENS),
    SETTING(bos_token_id, WHOLE, 0, INT32_MAX),
    SETTING(pad_token_id, WHOLE, SETTING_UNSET, INT32_MAX),
    SETTING(decoder_start_token_id, WHOLE, 0, INT32_MAX),
    SETTING(forced_bos_token_id, WHOLE, 0, INT32_MAX),
    SETTING(eos_token_id, TOKENS, 0, INT32_MAX),
    SETTING(forced_eos_token_id, TOKENS, 0, INT32_MAX),
};

// Each does nothing when it is null, false, an empty list or its neutral number.
static const struct {
    const char *name;
    double neutral;
} LACKING[] = {
    {"bad_words_ids", NAN},
    {"begin_suppress_tokens", NAN},
    {"constraints", NAN},
    {"diversity_penalty", 0},
    {"dola_layers", NAN},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"exponential_decay_length_penalty", NAN},
    {"force_words_ids", NAN},
    {"forced_decoder_ids", NAN},
    {"guidance_scale", 1},
    {"max_time", NAN},
    {"min_p", 0},
    {"num_beam_groups", 1},
    {"num_return_sequences", 1},
    {"penalty_alpha", 0},
    {"remove_invalid_values", NAN},
    {"renormalize_logits", NAN},
    {"sequence_bias", NAN},
    {"stop_strings", NAN},
    {"suppress_tokens", NAN},
    {"token_healing", NAN},
    {"top_h", NAN},
    {"typical_p", 1},
    {"watermarking_config", NAN},
};

// Starts of names that change how transformers works or what it reports, but not the tokens.
static const char *const HARMLESS[] = {
    "_",          "transformers_version", "use_cache", "cache_",     "output_",         "return_",
    "assistant_", "num_assistant_",       "compile_",  "low_memory", "disable_compile", "target_",
};

static Status read_number(const Setting *setting, const cJSON *value, double *number) {
    *number = value->valuedouble;
    bool whole = setting->kind != REAL;
    if (cJSON_IsNumber(value) && *number >= setting->lowest && *number <= setting->highest &&
        (!whole || *number == floor(*number)))
        return OK;
    return fail(ERR_INVALID, "%s must be a %snumber from %.16g to %.16g", setting->name,
                whole ? "whole " : "", setting->lowest, setting->highest);
}

static Status read_tokens(const Setting *setting, const cJSON *value, TokenSet *set) {
    bool list = cJSON_IsArray(value);
    *set = (TokenSet){};
    for (const cJSON *item = list ? value->child : value; item;
         item = list ? item->next : nullptr) {
        double id;
        TRY(read_number(setting, item, &id));
        if (set->count == MAX_END_TOKENS)
            return fail(ERR_UNSUPPORTED, "%s may list %d ids at most", setting->name,
                        MAX_END_TOKENS);
        set->ids[set->count++] = (int64_t)id;
    }
    return OK;
}

static Status read_setting(GenerationSettings *settings, const Setting *setting,
                           const cJSON *value) {
    void *member = (char *)settings + setting->offset;
    double number;
    if (cJSON_IsNull(value)) {
        memcpy(member, (const char *)&DEFAULTS + setting->offset, setting->size);
    } else if (setting->kind == TOKENS) {
        TRY(read_tokens(setting, value, member));
    } else if (setting->kind == WHOLE) {
        TRY(read_number(setting, value, &number));
        *(int64_t *)member = (int64_t)number;
    } else if (setting->kind == REAL) {
        TRY(read_number(setting, value, member));
    } else if (setting->kind == FLAG) {
        if (!cJSON_IsBool(value))
            return fail(ERR_INVALID, "%s must be true or false", setting->name);
        *(bool *)member = cJSON_IsTrue(value);
    } else if (cJSON_IsBool(value)) {
        settings->early_stopping = cJSON_IsTrue(value) ? EARLY_STOPPING_ON : EARLY_STOPPING_OFF;
    } else if (cJSON_IsString(value) && str_equal(value->valuestring, "never")) {
        settings->early_stopping = EARLY_STOPPING_NEVER;
    } else {
        return fail(ERR_INVALID, "%s must be true, false or never", setting->name);
    }
    return OK;
}

static bool does_nothing(const cJSON *value, double neutral) {
    return cJSON_IsNull(value) || cJSON_IsFalse(value) || (cJSON_IsArray(value) && !value->child) ||
           (cJSON_IsNumber(value) && value->valuedouble == neutral);
}

static const Setting *find_setting(const char *name) {
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        if (str_equal(name, SETTINGS[i].name)) return &SETTINGS[i];
    return nullptr;
}

static int find_lacking(const char *name) {
    for (size_t i = 0; i < COUNT_OF(LACKING); i++)
        if (str_equal(name, LACKING[i].name)) return (int)i;
    return -1;
}

static bool is_setting(const char *name) {
    return find_setting(name) || find_lacking(name) >= 0;
}

static bool is_harmless(const char *name) {
    for (size_t i = 0; i < COUNT_OF(HARMLESS); i++)
        if (str_starts_with(name, HARMLESS[i])) return true;
    return false;
}

static Status apply(GenerationSettings *settings, const char *name, const cJSON *value) {
    int lacking = find_lacking(name);
    const Setting *setting = find_setting(name);
    if (setting) return read_setting(settings, setting, value);
    if (lacking < 0) return fail(ERR_ARGUMENT, "there is no generation setting \"%s\"", name);
    settings->lacking &= ~(UINT64_C(1) << lacking);
    settings->lacking |= (uint64_t)!does_nothing(value, LACKING[lacking].neutral) << lacking;
    return OK;
}

Status generation_parse(const char *config, GenerationSettings *settings) {
    SCOPED_ARENA Arena arena = {};
    *settings = DEFAULTS;
    cJSON *document;
    TRY_IN(json_parse(&arena, span_of(config ? config : "{}"), &document),
           "generation_config.json");
    if (!cJSON_IsObject(document)) return fail(ERR_INVALID, "generation_config.json is no object");
    for (const cJSON *member = document->child; member; member = member->next) {
        if (str_equal(member->string, "seed")) continue; // ours, and no checkpoint's to set
        if (is_setting(member->string))
            TRY_IN(apply(settings, member->string, member), "generation_config.json");
        else if (!is_harmless(member->string) && !cJSON_IsNull(member))
            snprintf(settings->unknown, sizeof settings->unknown, "%s", member->string);
    }
    return OK;
}

Status generation_gather(Arena *arena, const cJSON *model_config, const char **config) {
    SCOPED_BUFFER Buffer text = {};
    const cJSON *member = cJSON_IsObject(model_config) ? model_config->child : nullptr;
    for (; member; member = member->next) {
        if (!is_setting(member->string) || cJSON_IsNull(member)) continue;
        char *value = cJSON_PrintUnformatted(member);
        if (!value) return fail(ERR_MEMORY, "out of memory");
        buffer_printf(&text, "%s\n  \"%s\": %s", text.size ? "," : "", member->string, value);
        cJSON_free(value);
    }
    TRY(text.status);
    TRY_ALLOC(*config = arena_printf(arena, "{%s\n}", buffer_text(&text)));
    return OK;
}

// What is no JSON, such as a bare word, is a string.
static Status parse_setting(Arena *arena, const char *value, cJSON **parsed) {
    Status status = json_parse(arena, span_of(value), parsed);
    if (status == OK || status == ERR_MEMORY) return status;
    TRY_ALLOC(*parsed = arena_new(arena, cJSON, 1));
    **parsed = (cJSON){.type = cJSON_String, .valuestring = (char *)value};
    return OK;
}

Status generation_set(GenerationSettings *settings, const char *name, const char *value) {
    SCOPED_ARENA Arena arena = {};
    cJSON *parsed;
    TRY(parse_setting(&arena, value, &parsed));
    if (cJSON_IsNull(parsed) && str_equal(name, settings->unknown)) {
        settings->unknown[0] = '\0';
        return OK;
    }
    return apply(settings, name, parsed) == OK ? OK : ERR_ARGUMENT;
}

Status generation_check(const GenerationSettings *settings) {
    if (settings->lacking || settings->unknown[0])
        return fail(ERR_UNSUPPORTED, "the generation setting \"%s\" is not supported",
                    settings->lacking ? LACKING[__builtin_ctzll(settings->lacking)].name
                                      : settings->unknown);
    if (settings->do_sample && settings->num_beams > 1)
        return fail(ERR_UNSUPPORTED,
                    "sampling with %" PRId64 " beams is not supported: set "
                    "num_beams to 1",
                    settings->num_beams);
    if (settings->do_sample && settings->temperature == 0)
        return fail(ERR_ARGUMENT, "sampling needs a temperature above 0");
    return OK;
}

// Whether a caller's choices would be ignored without sampling. A temperature of 0 means greedy.
static bool shapes_sampling(const GenerationSettings *chosen, const GenerationSettings *own) {
    double temperature = chosen->temperature;
    return (temperature != own->temperature && temperature != 1 && temperature != 0) ||
           (chosen->top_k != own->top_k && chosen->top_k != DEFAULTS.top_k) ||
           (chosen->top_p != own->top_p && chosen->top_p != 1);
}

Status generation_choose(const char *config, SettingList choices, GenerationSettings *settings) {
    TRY(generation_parse(config, settings));
    GenerationSettings own = *settings;
    for (size_t i = 0; i < choices.count; i++)
        TRY(generation_set(settings, choices.items[i].name, choices.items[i].value));
    if (!settings->do_sample && shapes_sampling(settings, &own))
        return fail(ERR_ARGUMENT, "temperature, top_k and top_p need do_sample");
    return generation_check(settings);
}

Status generation_merge(const char *config, SettingList choices, Buffer *merged) {
    GenerationSettings settings;
    TRY(generation_choose(config, choices, &settings));
    SCOPED_ARENA Arena arena = {};
    cJSON *document, *parsed;
    TRY(json_parse(&arena, span_of(config ? config : "{}"), &document));
    for (size_t i = 0; i < choices.count; i++) {
        SettingChoice choice = choices.items[i];
        TRY(parse_setting(&arena, choice.value, &parsed));
        cJSON *value = cJSON_Duplicate(parsed, true);
        cJSON_DeleteItemFromObjectCaseSensitive(document, choice.name);
        if (cJSON_AddItemToObject(document, choice.name, value)) continue;
        cJSON_Delete(value);
        return fail(ERR_MEMORY, "out of memory");
    }
    char *text = cJSON_PrintUnformatted(document);
    if (!text) return fail(ERR_MEMORY, "out of memory");
    buffer_printf(merged, "%s", text);
    cJSON_free(text);
    return merged->status;
}

const char *generation_difference(const GenerationSettings *a, const GenerationSettings *b) {
    GenerationSettings other = *b;
    other.draft_tokens = a->draft_tokens;
    if (!a->do_sample) {
        other.top_k = a->top_k, other.top_p = a->top_p;
        other.seed = a->seed, other.temperature = a->temperature;
    }
    for (const Setting *setting = SETTINGS; setting < SETTINGS + COUNT_OF(SETTINGS); setting++)
        if (memcmp((const char *)a + setting->offset, (const char *)&other + setting->offset,
                   setting->size) != 0)
            return setting->name;
    return nullptr;
}

Status generation_start_token(const GenerationSettings *settings, int64_t *token) {
    *token = settings->decoder_start_token_id;
    if (*token == SETTING_UNSET) *token = settings->bos_token_id;
    if (*token != SETTING_UNSET) return OK;
    return fail(ERR_INVALID, "the model has no decoder_start_token_id");
}

size_t generation_max_length(const GenerationSettings *settings, size_t prompt_length,
                             size_t position_limit) {
    if (settings->max_new_tokens != SETTING_UNSET)
        return prompt_length + (size_t)settings->max_new_tokens;
    if (settings->max_length != SETTING_UNSET) return (size_t)settings->max_length;
    return MIN(prompt_length + DEFAULT_NEW_TOKENS, position_limit ? position_limit : SIZE_MAX);
}

size_t generation_min_length(const GenerationSettings *settings, size_t prompt_length) {
    if (settings->min_new_tokens == SETTING_UNSET) return (size_t)settings->min_length;
    return prompt_length + (size_t)settings->min_new_tokens;
}

Status generation_check_room(const GenerationSettings *settings, size_t length, size_t limit) {
    size_t most = generation_max_length(settings, length, limit);
    if (limit && length >= limit)
        return fail(ERR_INVALID, "the prompt's %zu tokens leave no room: the model's limit is %zu",
                    length, limit);
    if (most <= length)
        return fail(ERR_INVALID,
                    "max_length is %zu, but the sequence starts with %zu tokens: "
                    "set max_new_tokens",
                    most, length);
    if (limit && most > limit + 1) // the last token is never read
        return fail(ERR_INVALID,
                    "%zu tokens and %zu new ones pass the model's limit of %zu: ask "
                    "for %zu at most",
                    length, most - length, limit, limit + 1 - length);
    return OK;
}
