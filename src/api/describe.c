// What a binding needs to know about a model, as JSON.
#include <inttypes.h>

#include "api/api.h"
#include "families/metadata.h"
#include "graph/onnx/schema.h"

static void append_text(Buffer *out, const char *key, Span text) {
    buffer_printf(out, ", \"%s\": ", key);
    json_append_string(out, text.data ? text : span_of(""));
}

static Span optional_span(const char *text) {
    return span_of(text ? text : "");
}

// A field that the reader passes over. The last occurrence counts.
static Field find_field(Span message, uint32_t number) {
    Field found = {};
    for (Field field; wire_next(&message, &field);)
        if (field.number == number) found = field;
    return found;
}

static Status describe_file(const Model *model, Buffer *out) {
    buffer_printf(out, "{\"version\": %" PRId64,
                  (int64_t)find_field(model->source, PB_MODEL_VERSION).integer);
    append_text(out, "producer_name", optional_span(model->producer_name));
    append_text(out, "domain", find_field(model->source, PB_MODEL_DOMAIN).bytes);
    append_text(out, "description", find_field(model->source, PB_MODEL_DOC).bytes);
    append_text(out, "graph_name", optional_span(model->graph->name));
    append_text(out, "graph_description", find_field(model->graph->source, PB_GRAPH_DOC).bytes);
    return buffer_printf(out, "}");
}

static Status describe_task(const Description *about, Buffer *out) {
    buffer_printf(out, "{\"description\": ");
    TRY(metadata_append_description(out, about));
    append_text(out, "generation_config", optional_span(about->generation_config));
    return buffer_printf(out, "}");
}

static Status describe_tokenizer(const Bundle *bundle, Buffer *out) {
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(bundle, &tokenizer));
    const TokenizerInfo *info = tokenizer_info(tokenizer);
    buffer_printf(out, "{\"size\": %zu, \"max_length\": %zu, \"padding_side\": \"%s\"",
                  info->vocabulary_size, info->max_length, info->pads_left ? "left" : "right");
    buffer_printf(out, ", \"type_ids\": %s, \"ids\": {", info->gives_type_ids ? "true" : "false");
    return buffer_printf(out,
                         "\"pad\": %d, \"unk\": %d, \"bos\": %d, \"eos\": %d, \"cls\": %d, "
                         "\"sep\": %d, \"mask\": %d}}",
                         info->pad_id, info->unk_id, info->bos_id, info->eos_id, info->cls_id,
                         info->sep_id, info->mask_id);
}

static Status describe(const sard_model *model, sard_topic topic, Buffer *out) {
    REQUIRE(model);
    if (topic == SARD_TOPIC_TOKENIZER) return describe_tokenizer(model->bundle, out);
    TRY(require_graph(model));
    if (topic == SARD_TOPIC_FILE) return describe_file(model->bundle->model, out);
    if (topic == SARD_TOPIC_TASK) return describe_task(&model->bundle->about, out);
    return fail(ERR_ARGUMENT, "unknown topic %d", (int)topic);
}

sard_status sard_model_describe(const sard_model *model, sard_topic topic, char **json) {
    if (!json) return publish(fail(ERR_ARGUMENT, "json is NULL"));
    Buffer text = {};
    Status status = describe(model, topic, &text);
    if (status != OK) buffer_free(&text);
    *json = text.data;
    return publish(status);
}

int64_t sard_model_token_id(const sard_model *model, sard_text token) {
    const Tokenizer *tokenizer;
    if (bundle_tokenizer(model->bundle, &tokenizer) != OK) return NO_TOKEN;
    return tokenizer_id(tokenizer, (Span){token.data, token.size});
}
