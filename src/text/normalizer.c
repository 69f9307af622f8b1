#include "text/normalizer.h"

#include "text/component.h"
#include "text/unicode.h"

static Status parse_bert(const cJSON *json, BertOptions *options) {
    *options = (BertOptions){.clean = true, .space_chinese = true, .lowercase = true};
    TRY(json_bool(json, "clean_text", &options->clean));
    TRY(json_bool(json, "handle_chinese_chars", &options->space_chinese));
    TRY(json_bool(json, "lowercase", &options->lowercase));
    options->strip_accents = options->lowercase;
    return json_bool(json, "strip_accents", &options->strip_accents);
}

static Status parse_replace(const cJSON *json, Span *replacement) {
    const char *pattern = "", *content = "";
    TRY(json_string(json_get(json, "pattern"), "Regex", &pattern));
    TRY(json_string(json, "content", &content));
    if (!str_equal(pattern, " {2,}")) return unsupported_setting("Replace", "pattern");
    *replacement = span_of(content);
    return utf8_count(*replacement) > 1 ? unsupported_setting("Replace", "content") : OK;
}

static Status parse_step(Arena *arena, const cJSON *json, NormalizerStep *step) {
    if (component_is(json, "BertNormalizer")) {
        step->kind = NORMALIZE_BERT;
        return parse_bert(json, &step->bert);
    }
    if (component_is(json, "Precompiled")) {
        const char *base64 = "";
        TRY(json_string(json, "precompiled_charsmap", &base64));
        step->kind = NORMALIZE_MAP;
        return character_map_parse(arena, span_of(base64), &step->map);
    }
    if (component_is(json, "Strip")) {
        step->kind = NORMALIZE_STRIP;
        TRY(json_bool(json, "strip_left", &step->strip.left));
        return json_bool(json, "strip_right", &step->strip.right);
    }
    if (!component_is(json, "Replace")) return unsupported_component("normalizer", json);
    step->kind = NORMALIZE_SPACES;
    return parse_replace(json, &step->for_spaces);
}

static Status add_step(Arena *arena, const cJSON *json, Normalizer *normalizer) {
    NormalizerStep step = {};
    TRY(parse_step(arena, json, &step));
    for (size_t i = 0; i < normalizer->count; i++)
        if (normalizer->steps[i].kind == step.kind)
            return fail(ERR_UNSUPPORTED, "unsupported normalizer: a second %s",
                        component_type(json));
    normalizer->steps[normalizer->count++] = step;
    return OK;
}

Status normalizer_parse(Arena *arena, const cJSON *json, Normalizer *normalizer) {
    *normalizer = (Normalizer){};
    if (!component_is(json, "Sequence")) return json ? add_step(arena, json, normalizer) : OK;
    const cJSON *steps = json_get(json, "normalizers"), *step;
    cJSON_ArrayForEach (step, steps) TRY(add_step(arena, step, normalizer));
    return OK;
}

static Status strip(const NormalizerStep *step, TracedText text, TextBuffer *out) {
    size_t end = step->strip.right ? skip_spaces_back(traced_span(text), text.size) : text.size;
    size_t start = step->strip.left ? skip_spaces((Span){text.data, end}, 0) : 0;
    return text_append(out, traced_slice(text, start, end));
}

static Status replace_spaces(Span replacement, TracedText text, TextBuffer *out) {
    size_t at = 0;
    for (const char *run; (run = memmem(text.data + at, text.size - at, "  ", 2));) {
        TRY(text_append(out, traced_slice(text, at, (size_t)(run - text.data))));
        for (at = (size_t)(run - text.data); at < text.size && text.data[at] == ' ';) at++;
        TRY(text_insert(out, replacement, traced_origin(text, at - 1)));
    }
    return text_append(out, traced_slice(text, at, text.size));
}

Status normalize(const Normalizer *normalizer, NormalizerScratch *scratch, TracedText *text) {
    for (size_t i = 0; i < normalizer->count; i++) {
        const NormalizerStep *step = &normalizer->steps[i];
        TextBuffer *out = &scratch->buffers[i % 2];
        TRY(text_restart(out, text->origins != nullptr, text->size));
        switch (step->kind) {
        case NORMALIZE_BERT: TRY(bert_normalize(step->bert, &scratch->bert, *text, out)); break;
        case NORMALIZE_MAP: TRY(character_map_apply(&step->map, *text, out)); break;
        case NORMALIZE_STRIP: TRY(strip(step, *text, out)); break;
        case NORMALIZE_SPACES: TRY(replace_spaces(step->for_spaces, *text, out)); break;
        }
        *text = text_view(out);
    }
    return OK;
}

void normalizer_scratch_free(NormalizerScratch *scratch) {
    text_free(&scratch->buffers[0]);
    text_free(&scratch->buffers[1]);
    bert_scratch_free(&scratch->bert);
}
