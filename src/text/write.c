// Writes tokenizer.json and tokenizer_config.json.
#include "text/component.h"
#include "text/special_tokens.h"

// Appends a comma and one member.
static Status write_member(Buffer *out, const char *key, const cJSON *value) {
    char *text = value ? cJSON_PrintUnformatted(value) : nullptr;
    if (value && !text) return fail(ERR_MEMORY, "out of memory");
    buffer_printf(out, ",\"%s\":%s", key, text ? text : "null");
    cJSON_free(text);
    return out->status;
}

static void write_added_fields(Buffer *out, const AddedToken *token) {
    buffer_printf(out, "\"content\":");
    json_append_string(out, span_of(token->content));
    buffer_printf(
        out, ",\"single_word\":%s,\"lstrip\":%s,\"rstrip\":%s,\"normalized\":%s,\"special\":%s}",
        spell_flag(token->single_word), spell_flag(token->lstrip), spell_flag(token->rstrip),
        spell_flag(token->normalized), spell_flag(token->special));
}

static void write_token_ids(Buffer *out, const Vocabulary *vocabulary) {
    buffer_printf(out, "\"vocab\":{");
    for (size_t id = 0, written = 0; id < vocabulary->tokens.count; id++) {
        Span token = vocabulary_token(vocabulary, id);
        if (!token.data || vocabulary_find(vocabulary, token) != (int32_t)id) continue;
        if (written++) buffer_append(out, ",", 1);
        json_append_string(out, token);
        buffer_printf(out, ":%zu", id);
    }
    buffer_printf(out, "}");
}

static void write_wordpiece(Buffer *out, const Model *model) {
    buffer_printf(out, "\"unk_token\":");
    json_append_string(out, span_of(model->wordpiece.unknown));
    buffer_printf(out, ",\"continuing_subword_prefix\":");
    json_append_string(out, model->wordpiece.prefix);
    buffer_printf(out, ",\"max_input_chars_per_word\":%zu,", model->wordpiece.longest_word);
    write_token_ids(out, &model->vocabulary);
}

static void write_bpe(Buffer *out, const Model *model) {
    const Vocabulary *vocabulary = &model->vocabulary;
    if (model->unknown_id != NO_TOKEN) {
        buffer_printf(out, "\"unk_token\":");
        json_append_string(out, vocabulary_token(vocabulary, (size_t)model->unknown_id));
        buffer_printf(out, ",");
    }
    write_token_ids(out, vocabulary);
    buffer_printf(out, ",\"merges\":[");
    for (size_t rank = 0; rank < model->bpe.merges.count; rank++) {
        Merge merge = model->bpe.merges.items[rank];
        if (rank) buffer_append(out, ",", 1);
        buffer_append(out, "[", 1);
        json_append_string(out, vocabulary_token(vocabulary, (size_t)merge.left));
        buffer_append(out, ",", 1);
        json_append_string(out, vocabulary_token(vocabulary, (size_t)merge.right));
        buffer_append(out, "]", 1);
    }
    buffer_printf(out, "]");
}

// Every bit counts, since ties between sums choose tokens, and cJSON's printer may drop the last.
static void write_score(Buffer *out, double score) {
    size_t start = out->size;
    if (buffer_printf(out, "%.17g", score) != OK) return;
    char *comma = strchr(out->data + start, ','); // the host program's locale may write one
    if (comma) *comma = '.';
    // transformers takes no whole number for a score.
    if (!strpbrk(out->data + start, ".e")) buffer_printf(out, ".0");
}

static void write_unigram(Buffer *out, const Model *model) {
    buffer_printf(out, "\"unk_id\":%d,\"vocab\":[", model->unknown_id);
    const char *spelled = model->unigram.spelled_scores.data;
    for (size_t id = 0; id < model->vocabulary.tokens.count; id++) {
        if (id) buffer_append(out, ",", 1);
        buffer_append(out, "[", 1);
        json_append_string(out, vocabulary_token(&model->vocabulary, id));
        buffer_append(out, ",", 1);
        if (spelled) {
            buffer_append(out, spelled, strlen(spelled));
            spelled += strlen(spelled) + 1;
        } else {
            write_score(out, model->unigram.scores.items[id]);
        }
        buffer_append(out, "]", 1);
    }
    buffer_printf(out, "]");
}

static Status write_tokenizer_json(const Tokenizer *tokenizer, Buffer *out) {
    buffer_printf(out,
                  "{\"version\":\"1.0\",\"truncation\":null,\"padding\":null,\"added_tokens\":[");
    for (size_t i = 0; i < tokenizer->added.tokens.count; i++) {
        const AddedToken *token = tokenizer->added.tokens.items[i];
        buffer_printf(out, "%s{\"id\":%d,", i ? "," : "", token->id);
        write_added_fields(out, token);
    }
    buffer_printf(out, "]");
    TRY(write_member(out, "normalizer", tokenizer->recipe.normalizer));
    TRY(write_member(out, "pre_tokenizer", tokenizer->recipe.pre_tokenizer));
    TRY(write_member(out, "post_processor", tokenizer->recipe.post_processor));
    TRY(write_member(out, "decoder", tokenizer->recipe.decoder));
    const Model *model = &tokenizer->model;
    buffer_printf(out, ",\"model\":{\"type\":\"%s\",", model_names[model->kind]);
    switch (model->kind) {
    case TOKENIZER_WORDPIECE: write_wordpiece(out, model); break;
    case TOKENIZER_BPE: write_bpe(out, model); break;
    case TOKENIZER_UNIGRAM: write_unigram(out, model); break;
    }
    return buffer_printf(out, "}}\n");
}

static Status write_config(const Tokenizer *tokenizer, Buffer *out) {
    static const char *const kept_settings[] = {
        "do_lower_case",        "tokenize_chinese_chars", "strip_accents",
        "add_prefix_space",     "trim_offsets",           "extra_ids",
        "split_special_tokens", "model_input_names",      "clean_up_tokenization_spaces",
        CLEAN_UP_BPE_KEY};
    const TokenizerInfo *info = &tokenizer->info;
    buffer_printf(out,
                  "{\"tokenizer_class\":\"%s\",\"truncation_side\":\"%s\",\"padding_side\":\"%s\"",
                  tokenizer->class_name, info->truncates_left ? "left" : "right",
                  info->pads_left ? "left" : "right");
    if (info->max_length) buffer_printf(out, ",\"model_max_length\":%zu", info->max_length);
    for (size_t i = 0; i < COUNT_OF(kept_settings); i++) {
        const cJSON *value = json_get(tokenizer->config, kept_settings[i]);
        if (value) TRY(write_member(out, kept_settings[i], value));
    }
    // Under its older key, which transformers 4 and 5 both read.
    const cJSON *extras = extra_tokens(tokenizer->config);
    if (extras) TRY(write_member(out, "additional_special_tokens", extras));
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++) {
        const char *token = tokenizer->named_tokens[name];
        buffer_printf(out, ",\"%s\":%s", named_token_keys[name], token ? "" : "null");
        if (token) json_append_string(out, span_of(token));
    }
    buffer_printf(out, ",\"added_tokens_decoder\":{");
    for (size_t i = 0; i < tokenizer->added.tokens.count; i++) {
        const AddedToken *token = tokenizer->added.tokens.items[i];
        buffer_printf(out, "%s\"%d\":{", i ? "," : "", token->id);
        write_added_fields(out, token);
    }
    return buffer_printf(out, "}}\n");
}

Status tokenizer_write(const Tokenizer *tokenizer, Buffer *json, Buffer *config) {
    TRY(write_tokenizer_json(tokenizer, json));
    return write_config(tokenizer, config);
}
