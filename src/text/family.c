#include "text/family.h"

#include "text/component.h"

// clang-format off
#define BERT_TOKENS {[UNK] = "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"}
#define ROBERTA_TOKENS(unknown) {"<s>", "</s>", unknown, "</s>", "<pad>", "<s>", "<mask>"}
#define GPT2_TOKENS {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"}
#define T5_TOKENS {[EOS] = "</s>", [UNK] = "<unk>", [PAD] = "<pad>"}
// clang-format on

static const Family families[] = {
    {"BertTokenizer", "bert", TOKENIZER_WORDPIECE, FRAME_BERT, BERT_TOKENS},
    {"DistilBertTokenizer", "distilbert", TOKENIZER_WORDPIECE, FRAME_BERT, BERT_TOKENS},
    {"MPNetTokenizer", "mpnet", TOKENIZER_WORDPIECE, FRAME_MPNET, ROBERTA_TOKENS("[UNK]")},
    {"RobertaTokenizer", "roberta", TOKENIZER_BPE, FRAME_ROBERTA, ROBERTA_TOKENS("<unk>")},
    {"BartTokenizer", "bart", TOKENIZER_BPE, FRAME_ROBERTA, ROBERTA_TOKENS("<unk>")},
    {"GPT2Tokenizer", "gpt2", TOKENIZER_BPE, FRAME_GPT2, GPT2_TOKENS},
    {"XLMRobertaTokenizer", "xlm-roberta", TOKENIZER_UNIGRAM, FRAME_XLM_ROBERTA,
     ROBERTA_TOKENS("<unk>")},
    {"T5Tokenizer", "t5", TOKENIZER_UNIGRAM, FRAME_T5, T5_TOKENS},
};

Status family_of_class(const char *class_name, const Family **family) {
    *family = nullptr;
    Span name = span_of(class_name);
    if (str_ends_with(class_name, "Fast")) name.size -= strlen("Fast");
    if (span_is(name, "PreTrainedTokenizer") || span_is(name, "TokenizersBackend")) return OK;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (span_is(name, families[i].class_name)) *family = &families[i];
    return *family ? OK : fail(ERR_UNSUPPORTED, "unsupported tokenizer class: %s", class_name);
}

const Family *family_of_model(const char *model_type) {
    for (size_t i = 0; model_type && i < COUNT_OF(families); i++)
        if (str_equal(model_type, families[i].model_type)) return &families[i];
    return nullptr;
}

// The stages are spelled as tokenizer.json has them, so that one reader and one writer serve all.
static Status parse_buffer(Arena *arena, const Buffer *text, const cJSON **json) {
    TRY(text->status);
    cJSON *parsed;
    TRY(json_parse(arena, buffer_span(text), &parsed));
    *json = parsed;
    return OK;
}

static Status spell_wordpiece(const Tokenizer *tokenizer, Buffer *out) {
    bool lowercase = true, chinese = true;
    TRY(json_bool(tokenizer->config, "do_lower_case", &lowercase));
    TRY(json_bool(tokenizer->config, "tokenize_chinese_chars", &chinese));
    bool strip_accents = lowercase;
    TRY(json_bool(tokenizer->config, "strip_accents", &strip_accents));
    buffer_printf(out,
                  "{\"normalizer\":{\"type\":\"BertNormalizer\",\"clean_text\":true,"
                  "\"handle_chinese_chars\":%s,\"strip_accents\":%s,\"lowercase\":%s},"
                  "\"pre_tokenizer\":{\"type\":\"BertPreTokenizer\"},"
                  "\"decoder\":{\"type\":\"WordPiece\",\"prefix\":\"##\",\"cleanup\":true},"
                  "\"model\":{\"unk_token\":",
                  spell_flag(chinese), spell_flag(strip_accents), spell_flag(lowercase));
    const char *unknown = tokenizer->named_tokens[UNK];
    json_append_string(out, span_of(unknown ? unknown : "[UNK]"));
    return buffer_printf(out, "}}");
}

static Status spell_bpe(const Tokenizer *tokenizer, Buffer *out) {
    bool adds_space = false;
    TRY(json_bool(tokenizer->config, "add_prefix_space", &adds_space));
    const char *stage = "\"%s\":{\"type\":\"ByteLevel\",\"add_prefix_space\":%s,"
                        "\"trim_offsets\":true,\"use_regex\":true}%c";
    buffer_printf(out, "{");
    buffer_printf(out, stage, "pre_tokenizer", spell_flag(adds_space), ',');
    return buffer_printf(out, stage, "decoder", spell_flag(true), '}');
}

static Status spell_unigram(const Family *family, const Contents *contents,
                            const Tokenizer *tokenizer, Buffer *out) {
    bool adds_space = true, is_t5 = family->frame == FRAME_T5;
    if (!is_t5) TRY(json_bool(tokenizer->config, "add_prefix_space", &adds_space));
    const char *metaspace = "{\"type\":\"Metaspace\",\"replacement\":\"" SPACE_MARKER
                            "\",\"prepend_scheme\":\"%s\",\"split\":true}";
    const char *scheme = adds_space ? "always" : "never";
    buffer_printf(out, "{\"pre_tokenizer\":{\"type\":\"Sequence\","
                       "\"pretokenizers\":[{\"type\":\"WhitespaceSplit\"},");
    buffer_printf(out, metaspace, scheme);
    buffer_printf(out, "]},\"decoder\":");
    buffer_printf(out, metaspace, scheme);
    TRY(contents->character_map.status);
    if (contents->character_map.size)
        buffer_printf(out,
                      ",\"normalizer\":{\"type\":\"Precompiled\",\"precompiled_charsmap\":\"%s\"}",
                      contents->character_map.data);
    return buffer_printf(out, ",\"model\":{\"unk_id\":%d}}", is_t5 ? 2 : 3);
}

static const cJSON *find_character_map(const cJSON *normalizer) {
    if (component_is(normalizer, "Precompiled")) return normalizer;
    const cJSON *steps = json_get(normalizer, "normalizers"), *step;
    cJSON_ArrayForEach (step, steps) {
        if (component_is(step, "Precompiled")) return step;
    }
    return nullptr;
}

Status family_stages(const Family *family, const Contents *contents, Tokenizer *tokenizer,
                     const cJSON **model_settings) {
    SCOPED_BUFFER Buffer text = {};
    switch (family->kind) {
    case TOKENIZER_WORDPIECE: TRY(spell_wordpiece(tokenizer, &text)); break;
    case TOKENIZER_BPE: TRY(spell_bpe(tokenizer, &text)); break;
    case TOKENIZER_UNIGRAM: TRY(spell_unigram(family, contents, tokenizer, &text)); break;
    }
    const cJSON *stages;
    TRY(parse_buffer(contents->arena, &text, &stages));
    Recipe *recipe = &tokenizer->recipe;
    bool keeps_map = family->kind == TOKENIZER_UNIGRAM && contents->document;
    recipe->normalizer =
        keeps_map ? find_character_map(recipe->normalizer) : json_get(stages, "normalizer");
    recipe->pre_tokenizer = json_get(stages, "pre_tokenizer");
    recipe->decoder = json_get(stages, "decoder");
    *model_settings = json_get(stages, "model");
    return OK;
}

// A template is a row of letters: A and B for the texts, ( and ) for the opening and the closing
// token. What follows a bar has type 1.
static void spell_items(const char *letters, const char *const ends[2], Buffer *out) {
    int type = 0;
    for (const char *at = letters; *at; at++) {
        if (*at == '|') type = 1, at++;
        bool is_text = *at == 'A' || *at == 'B';
        buffer_printf(out, "%c{\"%s\":{\"id\":", at == letters ? '[' : ',',
                      is_text ? "Sequence" : "SpecialToken");
        json_append_string(out, is_text ? (Span){at, 1} : span_of(ends[*at == ')']));
        buffer_printf(out, ",\"type_id\":%d}}", type);
    }
    buffer_printf(out, "]");
}

static Status spell_template(const Tokenizer *tokenizer, const char *single, const char *pair,
                             const char *const ends[2], Buffer *out) {
    buffer_printf(out, "{\"type\":\"TemplateProcessing\",\"special_tokens\":{");
    for (size_t i = 0, written = 0; i < 2; i++) {
        if (!strchr(single, "()"[i])) continue;
        if (!ends[i]) return fail(ERR_INVALID, "a special token that frames each text is null");
        if (written++ && str_equal(ends[0], ends[1])) continue;
        Span token = span_of(ends[i]);
        if (written > 1) buffer_printf(out, ",");
        json_append_string(out, token);
        buffer_printf(out, ":{\"id\":");
        json_append_string(out, token);
        buffer_printf(out, ",\"ids\":[%d],\"tokens\":[", tokenizer_id(tokenizer, token));
        json_append_string(out, token);
        buffer_printf(out, "]}");
    }
    buffer_printf(out, "},\"single\":");
    spell_items(single, ends, out);
    buffer_printf(out, ",\"pair\":");
    spell_items(pair, ends, out);
    return buffer_printf(out, "}");
}

static Status spell_roberta(const Tokenizer *tokenizer, const cJSON *settings, Buffer *out) {
    bool trims = true, adds_space = false;
    TRY(json_bool(settings, "trim_offsets", &trims));
    TRY(json_bool(settings, "add_prefix_space", &adds_space));
    buffer_printf(out, "{\"type\":\"RobertaProcessing\"");
    for (size_t i = 0; i < 2; i++) {
        const char *token = tokenizer->named_tokens[i ? CLS : SEP];
        if (!token) return fail(ERR_INVALID, "a special token that frames each text is null");
        buffer_printf(out, ",\"%s\":[", i ? "cls" : "sep");
        json_append_string(out, span_of(token));
        buffer_printf(out, ",%d]", tokenizer_id(tokenizer, span_of(token)));
    }
    return buffer_printf(out, ",\"trim_offsets\":%s,\"add_prefix_space\":%s}", spell_flag(trims),
                         spell_flag(adds_space));
}

static Status spell_gpt2(const Tokenizer *tokenizer, const char *const ends[2], Buffer *out) {
    static const char *const templates[2][2][2] = {{{"A", "A|B"}, {"A)", "A)|B)"}},
                                                   {{"(A", "(A|(B"}, {"(A)", "(A)|(B)"}}};
    bool opens = false, closes = false;
    TRY(json_bool(tokenizer->config, "add_bos_token", &opens));
    TRY(json_bool(tokenizer->config, "add_eos_token", &closes));
    const char *const *chosen = templates[opens && ends[0]][closes && ends[1]];
    return spell_template(tokenizer, chosen[0], chosen[1], ends, out);
}

Status family_post_processor(const Family *family, const Contents *contents, Tokenizer *tokenizer) {
    if (family->frame == FRAME_GPT2 && contents->document) return OK;
    const char *const *named = tokenizer->named_tokens;
    const char *const ends[2] = {named[BOS], named[EOS]}, *const bert_ends[2] = {named[CLS],
                                                                                 named[SEP]};
    SCOPED_BUFFER Buffer text = {};
    switch (family->frame) {
    case FRAME_BERT: TRY(spell_template(tokenizer, "(A)", "(A)|B)", bert_ends, &text)); break;
    case FRAME_ROBERTA: TRY(spell_roberta(tokenizer, tokenizer->config, &text)); break;
    case FRAME_MPNET: TRY(spell_roberta(tokenizer, nullptr, &text)); break;
    case FRAME_GPT2: TRY(spell_gpt2(tokenizer, ends, &text)); break;
    case FRAME_XLM_ROBERTA: TRY(spell_template(tokenizer, "(A)", "(A))B)", ends, &text)); break;
    case FRAME_T5: TRY(spell_template(tokenizer, "A)", "A)B)", ends, &text)); break;
    }
    return parse_buffer(contents->arena, &text, &tokenizer->recipe.post_processor);
}
