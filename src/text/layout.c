#include "text/layout.h"

#include "text/component.h"

typedef struct {
    Template *template;
    size_t vocabulary_size;
} Filler;

static Status add_item(Filler filler, LayoutItem item) {
    if (filler.template->count == COUNT_OF(filler.template->items))
        return fail(ERR_UNSUPPORTED, "a template has more than %zu items", filler.template->count);
    filler.template->items[filler.template->count++] = item;
    return OK;
}

static Status add_special(Filler filler, const cJSON *id, uint8_t type) {
    if (!cJSON_IsNumber(id) || id->valueint < 0 || (size_t)id->valueint >= filler.vocabulary_size)
        return fail(ERR_INVALID, "the post-processor adds a token that the vocabulary lacks");
    return add_item(filler, (LayoutItem){id->valueint, -1, type});
}

static Status add_template_item(Filler filler, const cJSON *item, const cJSON *specials) {
    const cJSON *sequence = json_get(item, "Sequence");
    const cJSON *fields = sequence ? sequence : json_get(item, "SpecialToken");
    const char *name = "";
    int64_t type = 0;
    TRY(json_string(fields, "id", &name));
    TRY(json_int(fields, "type_id", &type));
    if (type < 0 || type > UINT8_MAX) return unsupported_setting("a template", "type_id");
    if (sequence)
        return add_item(filler, (LayoutItem){0, (int8_t)str_equal(name, "B"), (uint8_t)type});
    const cJSON *ids = json_get(json_get(specials, name), "ids"), *id;
    if (!ids || !ids->child)
        return fail(ERR_INVALID, "a template names the unknown special token \"%s\"", name);
    cJSON_ArrayForEach (id, ids) TRY(add_special(filler, id, (uint8_t)type));
    return OK;
}

static Status parse_template(Filler filler, const cJSON *json, bool is_pair) {
    const cJSON *items = json_get(json, is_pair ? "pair" : "single"), *item;
    cJSON_ArrayForEach (item, items)
        TRY(add_template_item(filler, item, json_get(json, "special_tokens")));
    size_t uses[2] = {};
    for (size_t i = 0; i < filler.template->count; i++)
        if (filler.template->items[i].sequence >= 0) uses[filler.template->items[i].sequence]++;
    if (uses[0] == 1 && uses[1] == is_pair) return OK;
    return fail(ERR_UNSUPPORTED, "a template must hold each of its texts once");
}

// The processors that have their templates built in.
static Status parse_fixed(Filler filler, const cJSON *json, bool is_pair) {
    bool is_roberta = component_is(json, "RobertaProcessing");
    bool has_specials = is_roberta || component_is(json, "BertProcessing");
    if (json && !has_specials && !component_is(json, "ByteLevel"))
        return unsupported_component("post-processor", json);
    const cJSON *cls = cJSON_GetArrayItem(json_get(json, "cls"), 1);
    const cJSON *sep = cJSON_GetArrayItem(json_get(json, "sep"), 1);
    if (has_specials) TRY(add_special(filler, cls, 0));
    for (int8_t sequence = 0; sequence <= is_pair; sequence++) {
        uint8_t type = is_roberta ? 0 : (uint8_t)sequence;
        if (is_roberta && sequence) TRY(add_special(filler, sep, type));
        TRY(add_item(filler, (LayoutItem){0, sequence, type}));
        if (has_specials) TRY(add_special(filler, sep, type));
    }
    return OK;
}

Status layout_parse(const cJSON *json, size_t vocabulary_size, Layout *layout) {
    bool can_trim = component_is(json, "RobertaProcessing") || component_is(json, "ByteLevel");
    *layout = (Layout){.trims_offsets = can_trim, .keeps_first_space = can_trim};
    TRY(json_bool(json, "trim_offsets", &layout->trims_offsets));
    TRY(json_bool(json, "add_prefix_space", &layout->keeps_first_space));
    bool is_template = component_is(json, "TemplateProcessing");
    for (size_t i = 0; i < COUNT_OF(layout->templates); i++) {
        Filler filler = {&layout->templates[i], vocabulary_size};
        TRY(is_template ? parse_template(filler, json, i) : parse_fixed(filler, json, i));
    }
    return OK;
}
