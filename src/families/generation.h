// The settings of text generation, with the names and meanings of transformers' GenerationConfig.
#pragma once

#include "base/json.h"

enum { SETTING_UNSET = -1, MAX_END_TOKENS = 16, MAX_BEAMS = 1024, MAX_DRAFT_TOKENS = 64 };

typedef enum { EARLY_STOPPING_OFF, EARLY_STOPPING_ON, EARLY_STOPPING_NEVER } EarlyStopping;

typedef struct {
    size_t count;
    int64_t ids[MAX_END_TOKENS];
} TokenSet;

// A plain value: copy it to change it. Lengths and token ids may be SETTING_UNSET.
typedef struct {
    int64_t max_length, max_new_tokens, min_length, min_new_tokens;
    int64_t num_beams, no_repeat_ngram_size;
    double length_penalty, repetition_penalty;
    EarlyStopping early_stopping;

    bool do_sample;
    int64_t top_k, seed;
    double temperature, top_p;

    int64_t draft_tokens; // how many to guess ahead; SETTING_UNSET for as many as pay

    int64_t bos_token_id, pad_token_id, decoder_start_token_id, forced_bos_token_id;
    TokenSet eos_token_id, forced_eos_token_id;

    // Settings in force that sard lacks. Only generating fails on them, and only if they stay.
    uint64_t lacking;
    char unknown[64];
} GenerationSettings;

// The defaults, under the text of a generation_config.json, which may be nullptr.
Status generation_parse(const char *config, GenerationSettings *settings);

// A generation_config.json from the settings that older checkpoints keep in config.json.
Status generation_gather(Arena *arena, const cJSON *model_config, const char **config);

typedef struct {
    const char *name, *value;
} SettingChoice;

typedef struct {
    const SettingChoice *items;
    size_t count;
} SettingList;

// Applies a caller's choice, spelled as in JSON, where "null" restores the default. The quotes of
// a word may be left out.
Status generation_set(GenerationSettings *settings, const char *name, const char *value);

// Refuses settings that sard lacks or that cannot go together.
Status generation_check(const GenerationSettings *settings);

// Parses, applies the caller's choices and checks.
Status generation_choose(const char *config, SettingList choices, GenerationSettings *settings);

// Appends the generation_config.json that has the choices in it. Refuses as generation_choose does.
Status generation_merge(const char *config, SettingList choices, Buffer *merged);

// The name of a setting by which a search with `b` differs from one with `a`, or nullptr.
const char *generation_difference(const GenerationSettings *a, const GenerationSettings *b);

// What a decoder starts from after an encoder.
Status generation_start_token(const GenerationSettings *settings, int64_t *token);

static inline bool token_set_has(const TokenSet *set, int64_t id) {
    for (size_t i = 0; i < set->count; i++)
        if (set->ids[i] == id) return true;
    return false;
}

// How long a sequence may and must get, with the `prompt_length` tokens that it starts from.
// `position_limit` caps only the default; it is 0 for a model with no position table.
size_t generation_max_length(const GenerationSettings *settings, size_t prompt_length,
                             size_t position_limit);
size_t generation_min_length(const GenerationSettings *settings, size_t prompt_length);

// Refuses a sequence of that length if it leaves no room for the tokens that the settings ask for.
Status generation_check_room(const GenerationSettings *settings, size_t length, size_t limit);
