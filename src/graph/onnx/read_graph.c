// Graphs, nodes and attributes, with names resolved as they are met.
#include "graph/check.h"
#include "graph/construct.h"
#include "graph/onnx/read.h"
#include "graph/scope.h"

enum { MAX_NODE_ARGUMENTS = 1 << 20 };

static Status read_graph(Reader *reader, Span bytes, Scope *outer, Graph *graph);

static Status define(Reader *reader, Scope *scope, Graph *graph, Span written, Value **value) {
    const char *name;
    TRY(wire_text(reader->arena, written, &name));
    if (!name[0]) return fail(ERR_INVALID, "an input or an initializer has no name");
    if (map_get(&scope->values, written))
        return fail(ERR_INVALID, "the name '%s' is defined twice", name);
    TRY(graph_new_value(graph, name, value));
    return map_put(&scope->values, written, *value);
}

static Status resolve(Reader *reader, const Scope *scope, Span written, Value **value) {
    *value = scope_find(scope, written);
    if (*value) return OK;
    const char *name;
    TRY(wire_text(reader->arena, written, &name));
    return fail(ERR_INVALID, "'%s' is used before anything defines it", name);
}

static Status read_list(Reader *reader, const Message *message, Attribute *attribute) {
    if (attribute->kind == ATTRIBUTE_FLOATS) {
        Span reals;
        TRY(message_join(message, PB_ATTR_FLOATS, reader->arena, &reals));
        attribute->reals = (const float *)reals.data;
        attribute->count = reals.size / sizeof(float);
    } else if (attribute->kind == ATTRIBUTE_INTS) {
        void *integers;
        TRY(message_ints(message, PB_ATTR_INTS, sizeof(int64_t), reader->arena, &integers,
                         &attribute->count));
        attribute->integers = integers;
    } else if (attribute->kind == ATTRIBUTE_STRINGS) {
        Span *texts;
        TRY(message_spans(message, PB_ATTR_STRINGS, reader->arena, &texts));
        attribute->texts = texts;
        attribute->count = message->fields[PB_ATTR_STRINGS].count;
    }
    return OK;
}

static Status read_payload(Reader *reader, const Message *message, Scope *scope,
                           Attribute *attribute) {
    const FieldSummary *fields = message->fields;
    Span unused_name;
    switch (attribute->kind) {
    case ATTRIBUTE_FLOAT:
        copy_bytes(&attribute->real, fields[PB_ATTR_FLOAT].bytes.data,
                   fields[PB_ATTR_FLOAT].bytes.size);
        return OK;
    case ATTRIBUTE_INT: attribute->integer = (int64_t)fields[PB_ATTR_INT].integer; return OK;
    case ATTRIBUTE_STRING:
        attribute->text = fields[PB_ATTR_STRING].count ? fields[PB_ATTR_STRING].bytes : span_of("");
        return OK;
    case ATTRIBUTE_TENSOR:
        TRY(read_tensor(reader, fields[PB_ATTR_TENSOR].bytes, &attribute->stored, &unused_name));
        attribute->tensor = &attribute->stored->weight;
        return OK;
    case ATTRIBUTE_GRAPH:
        if (!fields[PB_ATTR_GRAPH].count) return fail(ERR_INVALID, "it holds no graph");
        TRY(graph_create(reader->model, "", &attribute->graph));
        return read_graph(reader, fields[PB_ATTR_GRAPH].bytes, scope, attribute->graph);
    default: return read_list(reader, message, attribute);
    }
}

static Status read_attribute(Reader *reader, Span bytes, Scope *scope, Attribute *attribute) {
    Message message;
    TRY(reader_scan(reader, bytes, &ATTR_SCHEMA, &message));
    *attribute =
        (Attribute){.kind = (AttributeKind)MIN(message.fields[PB_ATTR_KIND].integer, INT32_MAX),
                    .text = {0},
                    .source = bytes};
    TRY(wire_text(reader->arena, message.fields[PB_ATTR_NAME].bytes, &attribute->name));
    if (attribute->kind == 0)
        return fail(ERR_INVALID, "the attribute '%s' has no type", attribute->name);
    Span reference = message.fields[PB_ATTR_REFERENCE].bytes;
    if (reference.size) return wire_text(reader->arena, reference, &attribute->reference);
    Status status = read_payload(reader, &message, scope, attribute);
    if (status != OK && attribute->kind != ATTRIBUTE_GRAPH)
        error_prefix("attribute '%s'", attribute->name);
    return status;
}

static Status read_node_header(Reader *reader, const Message *message, Node *node) {
    const FieldSummary *fields = message->fields;
    TRY(wire_text(reader->arena, fields[PB_NODE_OP_TYPE].bytes, &node->op_type));
    TRY(read_domain(reader->arena, fields[PB_NODE_DOMAIN].bytes, &node->domain));
    if (fields[PB_NODE_NAME].bytes.size)
        TRY(wire_text(reader->arena, fields[PB_NODE_NAME].bytes, &node->name));
    if (fields[PB_NODE_OVERLOAD].bytes.size)
        TRY(wire_text(reader->arena, fields[PB_NODE_OVERLOAD].bytes, &node->overload));
    if (fields[PB_NODE_INPUT].count + fields[PB_NODE_OUTPUT].count > MAX_NODE_ARGUMENTS ||
        fields[PB_NODE_ATTRIBUTE].count > MAX_ATTRIBUTES)
        return fail(ERR_UNSUPPORTED,
                    "a %s node has more than %d inputs and outputs, or %d attributes",
                    node->op_type, MAX_NODE_ARGUMENTS, MAX_ATTRIBUTES);
    node->opset = opset_version(reader->opsets, node->domain);
    node->input_count = (int)fields[PB_NODE_INPUT].count;
    node->output_count = (int)fields[PB_NODE_OUTPUT].count;
    node->attribute_count = (int)fields[PB_NODE_ATTRIBUTE].count;
    return OK;
}

static Status connect_node(Reader *reader, const Message *message, Scope *scope, Node *node) {
    Value *value;
    int index = 0;
    for (Repeated name = repeated(message, PB_NODE_INPUT); repeated_next(&name); index++) {
        if (!name.bytes.size) continue;
        TRY(resolve(reader, scope, name.bytes, &value));
        TRY(node_set_input(node, index, value));
    }
    for (Repeated item = repeated(message, PB_NODE_ATTRIBUTE); repeated_next(&item);) {
        Attribute attribute;
        TRY(read_attribute(reader, item.bytes, scope, &attribute));
        node_add_attribute(node, attribute);
    }
    index = 0;
    for (Repeated name = repeated(message, PB_NODE_OUTPUT); repeated_next(&name); index++) {
        if (!name.bytes.size) continue;
        TRY(define(reader, scope, node->graph, name.bytes, &value));
        if (scope_find(scope->outer, name.bytes))
            return fail(ERR_INVALID, "the name '%s' is defined in an outer graph too", value->name);
        node_set_output(node, index, value);
    }
    return OK;
}

static Status read_nodes(Reader *reader, Repeated items, Scope *scope, Graph *graph) {
    while (repeated_next(&items)) {
        Message message;
        Node *node, header = {.source = items.bytes};
        TRY(reader_scan(reader, items.bytes, &NODE_SCHEMA, &message));
        TRY(read_node_header(reader, &message, &header));
        TRY(graph_add_node(graph, NULL, &header, &node));
        Status status = connect_node(reader, &message, scope, node);
        if (status != OK) return scope->depth > 1 ? status : fail_in_node(status, node);
    }
    return OK;
}

static Status read_info(Reader *reader, Span bytes, const Declaration **declared, Span *name) {
    TRY(reader_count(reader));
    Declaration *declaration = arena_new(reader->arena, Declaration, 1);
    TRY_ALLOC(*declared = declaration);
    return read_declaration(reader->arena, bytes, declaration, name);
}

static Status read_inputs(Reader *reader, Repeated items, Scope *scope, Graph *graph) {
    while (repeated_next(&items)) {
        const Declaration *declared;
        Span name;
        Value *value;
        TRY(read_info(reader, items.bytes, &declared, &name));
        TRY(define(reader, scope, graph, name, &value));
        value->declared = declared;
        TRY(graph_add_input(graph, value));
    }
    return OK;
}

static Status read_initializers(Reader *reader, Repeated items, Scope *scope, Graph *graph) {
    while (repeated_next(&items)) {
        const StoredTensor *stored;
        Span name;
        TRY(items.number == PB_GRAPH_SPARSE
                ? read_sparse_tensor(reader, items.bytes, &stored, &name)
                : read_tensor(reader, items.bytes, &stored, &name));
        Value *value = map_get(&scope->values, name);
        if (!value || value->weight) TRY(define(reader, scope, graph, name, &value));
        value->stored = stored;
        TRY(graph_add_initializer(graph, value, &stored->weight));
    }
    return OK;
}

static Status read_outputs(Reader *reader, Repeated items, const Scope *scope, Graph *graph) {
    while (repeated_next(&items)) {
        const Declaration *declared;
        Span name;
        Value *value;
        TRY(read_info(reader, items.bytes, &declared, &name));
        TRY_IN(resolve(reader, scope, name, &value), "graph output");
        TRY(graph_add_output(graph, value, declared));
    }
    return OK;
}

static Status read_value_infos(Reader *reader, Repeated items, const Scope *scope, Graph *graph) {
    while (repeated_next(&items)) {
        ValueInfo info;
        Span name;
        TRY(read_info(reader, items.bytes, &info.declared, &name));
        info.value = scope_find(scope, name);
        if (info.value && info.value->graph == graph && !info.value->declared)
            info.value->declared = info.declared;
        TRY(arena_push(reader->arena, &graph->value_infos, info));
    }
    return OK;
}

static Status read_graph(Reader *reader, Span bytes, Scope *outer, Graph *graph) {
    SCOPED_SCOPE Scope scope = scope_inside(outer);
    TRY(check_graph_depth(scope.depth));
    Message message;
    TRY(reader_scan(reader, bytes, &GRAPH_SCHEMA, &message));
    graph->source = bytes;
    TRY(wire_text(reader->arena, message.fields[PB_GRAPH_NAME].bytes, &graph->name));
    TRY(read_inputs(reader, repeated(&message, PB_GRAPH_INPUT), &scope, graph));
    TRY(read_initializers(reader, repeated(&message, PB_GRAPH_INITIALIZER), &scope, graph));
    TRY(read_initializers(reader, repeated(&message, PB_GRAPH_SPARSE), &scope, graph));
    TRY(read_nodes(reader, repeated(&message, PB_GRAPH_NODE), &scope, graph));
    TRY(read_outputs(reader, repeated(&message, PB_GRAPH_OUTPUT), &scope, graph));
    return read_value_infos(reader, repeated(&message, PB_GRAPH_VALUE_INFO), &scope, graph);
}

Status read_top_graph(Reader *reader, Span bytes) {
    return read_graph(reader, bytes, NULL, reader->model->graph);
}

Status read_function_body(Reader *reader, const Message *message, Function *function) {
    SCOPED_SCOPE Scope scope = scope_inside(NULL);
    if (message->fields[PB_FUNCTION_DEFAULT].count > MAX_ATTRIBUTES)
        return fail(ERR_UNSUPPORTED, "it has more than %d attributes", MAX_ATTRIBUTES);
    for (Repeated item = repeated(message, PB_FUNCTION_DEFAULT); repeated_next(&item);) {
        Attribute attribute;
        TRY(read_attribute(reader, item.bytes, &scope, &attribute));
        TRY(arena_push(reader->arena, &function->defaults, attribute));
    }
    TRY(graph_create(reader->model, function->name, &function->body));
    Value *value;
    for (Repeated name = repeated(message, PB_FUNCTION_INPUT); repeated_next(&name);) {
        TRY(define(reader, &scope, function->body, name.bytes, &value));
        TRY(graph_add_input(function->body, value));
    }
    TRY(read_nodes(reader, repeated(message, PB_FUNCTION_NODE), &scope, function->body));
    for (Repeated name = repeated(message, PB_FUNCTION_OUTPUT); repeated_next(&name);) {
        TRY(resolve(reader, &scope, name.bytes, &value));
        TRY(graph_add_output(function->body, value, NULL));
    }
    return OK;
}
