#include "base/half.h"
#include "graph/check.h"
#include "graph/onnx.h"
#include "graph/onnx/names.h"
#include "graph/onnx/write.h"

static Status put_graph(Writer *writer, Draft *outer, uint32_t number, const Graph *graph);

static const char *name_of(const Writer *writer, const Value *value) {
    return value ? writer->names[value->id] : "";
}

// The standard domain keeps the spelling that it had.
static void put_domain(Draft *draft, uint32_t number, const char *domain) {
    bool aliased = !domain[0] && span_is(draft->source.fields[number].bytes, STANDARD_DOMAIN_ALIAS);
    put_optional_text(draft, number, aliased ? STANDARD_DOMAIN_ALIAS : domain);
}

static Status put_payload(Writer *writer, Draft *draft, uint32_t number,
                          const Attribute *attribute) {
    bool spelled = !draft->has_source || draft_had(draft, number);
    switch (attribute->kind) {
    case ATTRIBUTE_FLOAT:
        if (spelled || float_bits(attribute->real)) put_float(draft, number, attribute->real);
        return OK;
    case ATTRIBUTE_INT:
        if (spelled || attribute->integer) put_int(draft, number, attribute->integer);
        return OK;
    case ATTRIBUTE_STRING:
        if (spelled || attribute->text.size) put_bytes(draft, number, attribute->text);
        return OK;
    case ATTRIBUTE_TENSOR:
        return put_tensor(writer, draft, number, nullptr, attribute->tensor, attribute->stored);
    case ATTRIBUTE_GRAPH: return put_graph(writer, draft, number, attribute->graph);
    default: break;
    }
    for (size_t i = 0; i < attribute->count; i++) {
        if (attribute->kind == ATTRIBUTE_FLOATS) put_float(draft, number, attribute->reals[i]);
        if (attribute->kind == ATTRIBUTE_INTS) put_int(draft, number, attribute->integers[i]);
        if (attribute->kind == ATTRIBUTE_STRINGS) put_bytes(draft, number, attribute->texts[i]);
    }
    return OK;
}

static Status put_attribute(Writer *writer, Draft *outer, uint32_t number,
                            const Attribute *attribute) {
    Draft draft;
    draft_nest(&draft, outer, number, &ATTR_SCHEMA, attribute->source);
    bool interpreted = !attribute->reference && attribute->kind <= ATTRIBUTE_STRINGS;
    uint32_t payload = attribute->kind + 1; // the fields come in the order of the kinds
    draft.replaced = FIELD_BIT(PB_ATTR_NAME);
    if (interpreted) draft.replaced |= FIELD_BIT(payload) | FIELD_BIT(PB_ATTR_KIND);
    put_optional_text(&draft, PB_ATTR_NAME, attribute->name);
    if (interpreted) {
        TRY(put_payload(writer, &draft, payload, attribute));
        put_int(&draft, PB_ATTR_KIND, attribute->kind);
    }
    draft_end(&draft);
    return OK;
}

static Status put_node(Writer *writer, Draft *outer, uint32_t number, const Node *node,
                       const char *name) {
    Draft draft;
    draft_nest(&draft, outer, number, &NODE_SCHEMA, node->source);
    for (int i = 0; i < node->input_count; i++)
        put_text(&draft, PB_NODE_INPUT, name_of(writer, node->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        put_text(&draft, PB_NODE_OUTPUT, name_of(writer, node->outputs[i]));
    put_optional_text(&draft, PB_NODE_NAME, name);
    put_text(&draft, PB_NODE_OP_TYPE, node->op_type);
    for (int i = 0; i < node->attribute_count; i++)
        TRY(put_attribute(writer, &draft, PB_NODE_ATTRIBUTE, &node->attributes[i]));
    put_domain(&draft, PB_NODE_DOMAIN, node->domain);
    put_optional_text(&draft, PB_NODE_OVERLOAD, node->overload);
    draft_end(&draft);
    return OK;
}

// ONNX Runtime refuses two nodes of one name, so a rewrite's second one goes without.
static Status put_nodes(Writer *writer, Draft *outer, uint32_t number, const Graph *graph) {
    SCOPED_MAP Map taken = {};
    for (Node *node = graph->first; node; node = node->next) {
        const char *name = node->name;
        if (name && map_get(&taken, span_of(name))) name = nullptr;
        if (name && !writer->model->as_read) TRY(map_put(&taken, span_of(name), node));
        TRY(put_node(writer, outer, number, node, name));
    }
    return OK;
}

static bool is_sparse(const Value *value) {
    return value->stored && value->stored->sparse;
}

static Status put_declarations(Writer *writer, Draft *draft, const Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        TRY(put_declaration(writer, draft, PB_GRAPH_INPUT, name_of(writer, input),
                            input->declared));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        TRY(put_declaration(writer, draft, PB_GRAPH_OUTPUT, name_of(writer, output->value),
                            output->declared));
    }
    for (size_t i = 0; i < graph->value_infos.count; i++) {
        const ValueInfo *info = &graph->value_infos.items[i];
        const char *name = info->value ? name_of(writer, info->value) : nullptr;
        if (name || !info->value)
            TRY(put_declaration(writer, draft, PB_GRAPH_VALUE_INFO, name, info->declared));
    }
    return OK;
}

static Status put_graph(Writer *writer, Draft *outer, uint32_t number, const Graph *graph) {
    Draft draft;
    draft_nest(&draft, outer, number, &GRAPH_SCHEMA, graph->source);
    TRY(put_nodes(writer, &draft, PB_GRAPH_NODE, graph));
    put_optional_text(&draft, PB_GRAPH_NAME, graph->name);
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Value *value = graph->initializers.items[i];
        if (is_sparse(value)) continue;
        TRY(put_tensor(writer, &draft, PB_GRAPH_INITIALIZER, name_of(writer, value), value->weight,
                       value->stored));
    }
    TRY(put_declarations(writer, &draft, graph));
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Value *value = graph->initializers.items[i];
        if (is_sparse(value))
            put_sparse_tensor(&draft, PB_GRAPH_SPARSE, name_of(writer, value),
                              value->stored->source);
    }
    draft_end(&draft);
    return OK;
}

// A function never changes, but its tensors may move into or out of external data.
static Status put_function(Writer *writer, Draft *outer, const Function *function) {
    Draft draft;
    draft_nest(&draft, outer, PB_MODEL_FUNCTION, &FUNCTION_SCHEMA, function->source);
    draft.replaced = FIELD_BIT(PB_FUNCTION_NODE) | FIELD_BIT(PB_FUNCTION_DEFAULT);
    TRY(put_nodes(writer, &draft, PB_FUNCTION_NODE, function->body));
    for (size_t i = 0; i < function->defaults.count; i++)
        TRY(put_attribute(writer, &draft, PB_FUNCTION_DEFAULT, &function->defaults.items[i]));
    draft_end(&draft);
    return OK;
}

static void put_opset(Draft *outer, const OpsetImport *import) {
    Draft draft;
    draft_nest(&draft, outer, PB_MODEL_OPSET, &OPSET_SCHEMA, import->source);
    if (draft.has_source)
        put_domain(&draft, PB_OPSET_DOMAIN, import->domain);
    else
        put_text(&draft, PB_OPSET_DOMAIN, import->domain);
    put_optional_int(&draft, PB_OPSET_VERSION, import->version);
    draft_end(&draft);
}

static void put_metadata(Draft *outer, const Metadata *entry) {
    Draft draft;
    draft_nest(&draft, outer, PB_MODEL_METADATA, &ENTRY_SCHEMA, entry->source);
    put_optional_text(&draft, PB_ENTRY_KEY, entry->key);
    if (entry->value.size || !draft.has_source || draft_had(&draft, PB_ENTRY_VALUE))
        put_bytes(&draft, PB_ENTRY_VALUE, entry->value);
    draft_end(&draft);
}

int onnx_ir_version(int opset) {
    static const int last_opset_of_ir[] = {[3] = 8, 9, 10, 11, 14, 18, 20, 22, 23, 24};
    int version = 3;
    while (version < (int)COUNT_OF(last_opset_of_ir) && opset > last_opset_of_ir[version])
        version++;
    return version;
}

Status writer_encode(Writer *writer) {
    const Model *model = writer->model;
    TRY(check_model(model));
    TRY(choose_names(model, &writer->arena, &writer->names));
    Draft draft;
    draft_begin(&draft, &writer->encoder, &MODEL_SCHEMA, model->source);
    draft.replaced &= ~FIELD_BIT(PB_MODEL_TRAINING);
    int64_t ir_version = model->ir_version;
    if (!ir_version && !draft.has_source) ir_version = onnx_ir_version(model_opset(model, ""));
    put_optional_int(&draft, PB_MODEL_IR_VERSION, ir_version);
    put_optional_text(&draft, PB_MODEL_PRODUCER_NAME, model->producer_name);
    put_optional_text(&draft, PB_MODEL_PRODUCER_VERSION, model->producer_version);
    TRY(put_graph(writer, &draft, PB_MODEL_GRAPH, model->graph));
    for (size_t i = 0; i < model->opsets.count; i++) put_opset(&draft, &model->opsets.items[i]);
    for (size_t i = 0; i < model->metadata.count; i++)
        put_metadata(&draft, &model->metadata.items[i]);
    for (size_t i = 0; i < model->functions.count; i++)
        TRY(put_function(writer, &draft, &model->functions.items[i]));
    draft_end(&draft);
    return wire_encoder_finish(&writer->encoder);
}

void writer_free(Writer *writer) {
    wire_encoder_free(&writer->encoder);
    arena_free(&writer->arena);
}
