// Finds a tokenizer's files, and puts it together from them.
#include "base/file.h"
#include "formats/source.h"
#include "text/component.h"
#include "text/special_tokens.h"
#include "text/unicode.h"

typedef enum { TOKENIZER_JSON, VOCAB_TXT, VOCAB_JSON, SPIECE, FAIRSEQ_SPIECE, FORMAT_COUNT } Format;

static const struct {
    const char *name;
    const char *model_type; // whose family reads it when the model's own cannot
} formats[FORMAT_COUNT] = {{"tokenizer.json", nullptr},
                           {"vocab.txt", "bert"},
                           {"vocab.json", "gpt2"},
                           {"spiece.model", "t5"},
                           {"sentencepiece.bpe.model", "xlm-roberta"}};

typedef struct {
    Arena scratch;
    Tokenizer *tokenizer;
    Contents contents;
    TokenSettings settings;
    bool is_alone; // no settings came with the vocabulary, not even a model's folder
} Loader;

void token_model_free(Model *model) {
    vocabulary_free(&model->vocabulary);
    mem_free(model->bpe.merges.items);
    mem_free(model->bpe.slots);
    mem_free(model->bpe.byte_outcomes);
    mem_free(model->unigram.scores.items);
    buffer_free(&model->unigram.spelled_scores);
    mem_free(model->unigram.trie.items);
}

static void free_tokenizer(void *pointer) {
    Tokenizer *tokenizer = pointer;
    added_tokens_free(&tokenizer->added);
    token_model_free(&tokenizer->model);
}

static void loader_free(Loader *loader) {
    contents_free(&loader->contents);
    arena_free(&loader->scratch);
}

static Status loader_start(Loader *loader, Arena *arena, const char *model_type) {
    TRY_ALLOC(loader->tokenizer = arena_new(arena, Tokenizer, 1));
    loader->contents = (Contents){arena, &loader->tokenizer->model};
    loader->settings.family = family_of_model(model_type);
    return arena_defer(arena, free_tokenizer, loader->tokenizer);
}

// ---- Putting it together

static Status read_side(const cJSON *config, const char *key, const cJSON *fallback, bool *left) {
    const char *side = "right", *direction = "Right";
    TRY(json_string(fallback, "direction", &direction));
    if (str_equal(direction, "Left")) side = "left";
    TRY(json_string(config, key, &side));
    *left = str_equal(side, "left");
    return *left || str_equal(side, "right") ? OK : unsupported_setting("the tokenizer", key);
}

static Status read_options(const cJSON *document, Tokenizer *tokenizer) {
    const cJSON *config = tokenizer->config;
    TokenizerInfo *info = &tokenizer->info;
    double max_length = 0;
    TRY(json_number(config, "max_len", &max_length));
    TRY(json_number(config, "model_max_length", &max_length));
    // transformers writes 1e30 for no limit.
    info->max_length = max_length > 0 && max_length <= INT32_MAX ? (size_t)max_length : 0;
    TRY(read_side(config, "truncation_side", json_get(document, "truncation"),
                  &info->truncates_left));
    TRY(read_side(config, "padding_side", json_get(document, "padding"), &info->pads_left));
    TRY(json_bool(config, "split_special_tokens", &tokenizer->added.splits_special));
    bool wanted = false, allowed = tokenizer->model.kind != TOKENIZER_BPE;
    TRY(json_bool(config, "clean_up_tokenization_spaces", &wanted));
    if (!allowed) TRY(json_bool(config, CLEAN_UP_BPE_KEY, &allowed));
    tokenizer->cleans_up_spaces = wanted && allowed;
    return OK;
}

static bool gives_type_ids(const Tokenizer *tokenizer) {
    const cJSON *names = json_get(tokenizer->config, "model_input_names");
    if (!cJSON_IsArray(names))
        return str_equal(tokenizer->class_name, "BertTokenizer") ||
               str_equal(tokenizer->class_name, PLAIN_CLASS);
    for (const cJSON *name = names->child; name; name = name->next)
        if (cJSON_IsString(name) && str_equal(name->valuestring, "token_type_ids")) return true;
    return false;
}

static void describe(Tokenizer *tokenizer) {
    TokenizerInfo *info = &tokenizer->info;
    const AddedTokens *added = &tokenizer->added;
    info->kind = tokenizer->model.kind;
    info->gives_type_ids = gives_type_ids(tokenizer);
    info->vocabulary_size = tokenizer->model.vocabulary.tokens.count;
    for (size_t i = 0; i < added->tokens.count; i++)
        info->vocabulary_size = MAX(info->vocabulary_size, (size_t)added->tokens.items[i]->id + 1);
    int32_t *const ids[NAMED_TOKEN_COUNT] = {&info->bos_id, &info->eos_id, &info->unk_id,
                                             &info->sep_id, &info->pad_id, &info->cls_id,
                                             &info->mask_id};
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++) {
        const char *token = tokenizer->named_tokens[name];
        *ids[name] = token ? tokenizer_id(tokenizer, span_of(token)) : NO_TOKEN;
    }
}

static Status prepare_stages(Loader *loader, const cJSON *model_settings) {
    Tokenizer *tokenizer = loader->tokenizer;
    Model *model = &tokenizer->model;
    TRY(normalizer_parse(loader->contents.arena, tokenizer->recipe.normalizer,
                         &tokenizer->normalizer));
    TRY(splitter_parse(tokenizer->recipe.pre_tokenizer, &tokenizer->splitter));
    TRY(joiner_parse(tokenizer->recipe.decoder, &tokenizer->joiner));
    if ((model->kind == TOKENIZER_BPE) != (tokenizer->splitter.kind == SPLIT_BYTE_LEVEL))
        return fail(ERR_UNSUPPORTED, "unsupported pre-tokenizer for %s: %s",
                    model_names[model->kind], component_type(tokenizer->recipe.pre_tokenizer));
    if (!model->vocabulary.tokens.count) return fail(ERR_INVALID, "the vocabulary is empty");
    TRY(vocabulary_index(&model->vocabulary));
    if (model->kind == TOKENIZER_WORDPIECE) return wordpiece_prepare(model, model_settings);
    if (model->kind == TOKENIZER_UNIGRAM) return unigram_prepare(model, model_settings);
    return bpe_prepare(model, model_settings, &loader->contents.merges);
}

static Status assemble(Loader *loader, const Tokenizer **result) {
    Tokenizer *tokenizer = loader->tokenizer;
    const Contents *contents = &loader->contents;
    const cJSON *document = contents->document, *model_settings = json_get(document, "model");
    const Family *family = loader->settings.family;
    if (family && family->kind != tokenizer->model.kind) family = loader->settings.family = nullptr;
    bool builds = family && !(document && loader->is_alone);
    tokenizer->class_name = builds ? family->class_name : PLAIN_CLASS;
    tokenizer->config = loader->settings.config;
    tokenizer->recipe =
        (Recipe){json_get(document, "normalizer"), json_get(document, "pre_tokenizer"),
                 json_get(document, "post_processor"), json_get(document, "decoder")};
    TRY(read_options(document, tokenizer));
    TRY(name_special_tokens(&loader->settings, contents, tokenizer));
    if (builds) TRY(family_stages(family, contents, tokenizer, &model_settings));
    TRY(prepare_stages(loader, model_settings));
    TRY(add_listed_tokens(&loader->settings, contents, builds, tokenizer));
    TRY(added_tokens_finish(contents->arena, &tokenizer->added, &tokenizer->normalizer));
    describe(tokenizer);
    if (builds) TRY(family_post_processor(family, contents, tokenizer));
    TRY(layout_parse(tokenizer->recipe.post_processor, tokenizer->info.vocabulary_size,
                     &tokenizer->layout));
    for (size_t i = 0; i < 2; i++)
        tokenizer->info.special_count[i] = tokenizer->layout.templates[i].count - (i + 1);
    *result = tokenizer;
    return OK;
}

// ---- Settings

static Status parse_object(Arena *arena, Span text, const cJSON **object) {
    cJSON *parsed;
    TRY(utf8_check(text));
    TRY(json_parse(arena, text, &parsed));
    *object = parsed;
    return cJSON_IsObject(parsed) ? OK : fail(ERR_INVALID, "it must hold a JSON object");
}

// A class that the file names beats the model's type.
static Status read_class(Loader *loader, const cJSON *object) {
    const char *class_name = nullptr;
    TRY(json_string(object, "tokenizer_class", &class_name));
    return class_name ? family_of_class(class_name, &loader->settings.family) : OK;
}

static Status read_object(Loader *loader, Source *source, const char *name, const cJSON **object) {
    const char *path;
    Span text;
    TRY(source_optional_file(source, name, &path));
    if (!path) return OK;
    TRY(file_map(&loader->scratch, path, &text));
    TRY_IN(parse_object(loader->contents.arena, text, object), "%s", path);
    return OK;
}

static Status read_settings(Loader *loader, Source *source) {
    TokenSettings *settings = &loader->settings;
    TRY(read_object(loader, source, "tokenizer_config.json", &settings->config));
    const cJSON *classed = settings->config;
    if (!json_get(classed, "tokenizer_class")) {
        cJSON *model_config;
        const char *model_type = nullptr;
        TRY(source_optional_json(source, "config.json", &model_config));
        TRY(json_string(classed = model_config, "model_type", &model_type));
        if (family_of_model(model_type)) settings->family = family_of_model(model_type);
    }
    TRY(read_class(loader, classed));
    if (json_get(settings->config, "added_tokens_decoder")) return OK;
    TRY(read_object(loader, source, "special_tokens_map.json", &settings->special_map));
    return read_object(loader, source, "added_tokens.json", &settings->added_tokens);
}

// ---- Vocabularies

// Its special tokens are not all among the pieces.
static Status read_pieces(Loader *loader, Span bytes) {
    Contents *contents = &loader->contents;
    TRY(name_special_tokens(&loader->settings, contents, loader->tokenizer));
    const char *const *named = loader->tokenizer->named_tokens;
    if (loader->settings.family->frame == FRAME_XLM_ROBERTA) {
        const char *const fairseq[] = {named[BOS], named[PAD], named[EOS], named[UNK], named[MASK]};
        for (size_t i = 0; i < COUNT_OF(fairseq); i++)
            if (!fairseq[i])
                return fail(ERR_INVALID, "one of XLM-RoBERTa's special tokens is null");
        TRY(read_sentencepiece(bytes, fairseq, contents));
        return add_scored_token(contents->model, span_of(named[MASK]), 0);
    }
    size_t sentinels;
    TRY(read_sentencepiece(bytes, nullptr, contents));
    TRY(count_sentinels(&loader->settings, &sentinels));
    while (sentinels--) {
        const char *token = arena_printf(&loader->scratch, SENTINEL_FORMAT, sentinels);
        TRY_ALLOC(token);
        TRY(add_scored_token(contents->model, span_of(token), 0));
    }
    return OK;
}

static Status read_text(Loader *loader, Format format, Span text) {
    if (format == TOKENIZER_JSON) {
        const Family *own = loader->settings.family;
        loader->contents.rounds_twice = !own || own->kind != TOKENIZER_UNIGRAM || loader->is_alone;
        return read_tokenizer_json(text, &loader->contents);
    }
    const Family *usual = family_of_model(formats[format].model_type),
                 **family = &loader->settings.family;
    if (!*family || (*family)->kind != usual->kind) *family = usual;
    if (format == VOCAB_TXT) return read_vocab_txt(text, &loader->contents);
    if (format == VOCAB_JSON) return read_vocab_json(text, &loader->contents);
    return read_pieces(loader, text);
}

static Status load_from(Loader *loader, Source *source, Format format, const char *path,
                        const Tokenizer **tokenizer) {
    SCOPED_ARENA Arena mappings = {};
    Span text;
    TRY(file_map(&mappings, path, &text));
    TRY_IN(read_text(loader, format, text), "%s", path);
    if (format == VOCAB_JSON) {
        const char *merges;
        TRY(source_optional_file(source, "merges.txt", &merges));
        if (!merges) return fail(ERR_INVALID, "%s needs a merges.txt beside it", path);
        TRY(file_map(&mappings, merges, &text));
        TRY_IN(read_merges_txt(text, &loader->contents), "%s", merges);
    }
    arena_free(&mappings);
    TRY_IN(assemble(loader, tokenizer), "%s", path);
    return OK;
}

// tokenizer.json comes first, and then the files of the model's own family.
static Status find_vocabulary(const Family *family, Source *source, Format *format,
                              const char **path) {
    for (int round = 0; round < 2; round++) {
        for (*format = 0; *format < FORMAT_COUNT; ++*format) {
            const Family *usual = family_of_model(formats[*format].model_type);
            bool is_own = !usual || (family && family->kind == usual->kind);
            if (is_own == (round > 0)) continue;
            TRY(source_optional_file(source, formats[*format].name, path));
            if (*path) return OK;
        }
    }
    return fail(ERR_NOT_FOUND,
                "%s has no tokenizer.json, vocab.txt, vocab.json or SentencePiece model%s",
                source_name(source), source_absence_note(source));
}

Status tokenizer_load(Arena *arena, Source *source, const char *model_type,
                      const Tokenizer **tokenizer) {
    SCOPED(loader_free) Loader loader = {};
    Format format;
    const char *path;
    TRY(loader_start(&loader, arena, model_type));
    TRY(read_settings(&loader, source));
    TRY(find_vocabulary(loader.settings.family, source, &format, &path));
    return load_from(&loader, source, format, path, tokenizer);
}

static Format format_of(const char *name) {
    if (str_ends_with(name, ".model")) return strstr(name, ".bpe.") ? FAIRSEQ_SPIECE : SPIECE;
    if (!str_ends_with(name, ".json")) return VOCAB_TXT;
    return str_ends_with(name, "vocab.json") ? VOCAB_JSON : TOKENIZER_JSON;
}

Status tokenizer_load_file(Arena *arena, const char *path, const char *model_type,
                           const Tokenizer **tokenizer) {
    SCOPED(loader_free) Loader loader = {};
    TRY(loader_start(&loader, arena, model_type));
    if (!path_exists(path)) return fail(ERR_NOT_FOUND, "%s does not exist", path);
    const char *folder = path_folder(&loader.scratch, path), *name = path_name(path);
    TRY_ALLOC(folder);
    Source *source;
    TRY(source_open(&loader.scratch, folder, (SourceOptions){}, &source));
    Format format = format_of(name);
    if (str_equal(name, formats[format].name)) TRY(read_settings(&loader, source));
    loader.is_alone = !loader.settings.config;
    return load_from(&loader, source, format, path, tokenizer);
}

Status tokenizer_parse(Arena *arena, Span json, Span config, const char *model_type,
                       const Tokenizer **tokenizer) {
    SCOPED(loader_free) Loader loader = {.is_alone = !config.size};
    TRY(loader_start(&loader, arena, model_type));
    if (config.size)
        TRY_IN(parse_object(arena, config, &loader.settings.config), "tokenizer_config.json");
    TRY(read_class(&loader, loader.settings.config));
    TRY_IN(read_text(&loader, TOKENIZER_JSON, json), "tokenizer.json");
    TRY_IN(assemble(&loader, tokenizer), "tokenizer.json");
    return OK;
}
