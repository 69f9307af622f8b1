// Graphs, nodes and attributes, with names resolved as they are met.
#include "graph/check.h"
#include "graph/construct.h"
#include "graph/onnx/read.h"
#include "graph/scope.h"

enum { MAX_NODE_ARGUMENTS = 1 << 20, MAX_GRAPH_ARGUMENTS = 1 << 16 };

// A graph that is being read.
typedef struct Level {
    Scope scope;
    struct Level *outer;
    Graph *graph;
    Repeated nodes; // all of them, until look_ahead has been through them
    Map ahead;      // by name: values made before their nodes were read
} Level;

static Level level_inside(Level *outer, Graph *graph) {
    return (Level){
        .scope = scope_inside(outer ? &outer->scope : nullptr), .outer = outer, .graph = graph};
}

static void level_free(Level *level) {
    scope_free(&level->scope);
    map_free(&level->ahead);
}

static Status read_graph(Reader *reader, Span bytes, Level *outer, Graph *graph);

static Status define(Reader *reader, Level *level, Span written, Value **value) {
    const char *name;
    TRY(wire_text(reader->arena, written, &name));
    if (!name[0]) return fail(ERR_INVALID, "an input or an initializer has no name");
    if (map_get(&level->scope.values, written))
        return fail(ERR_INVALID, "the name '%s' is defined twice", name);
    *value = map_get(&level->ahead, written);
    if (!*value) TRY(graph_new_value(level->graph, name, value));
    return map_put(&level->scope.values, written, *value);
}

// Some converters append nodes out of order, and ONNX Runtime runs their files. So a name that is
// not known yet is looked for among the later nodes, and the graph is sorted at its end.
static Status look_ahead(Reader *reader, Level *level) {
    while (repeated_next(&level->nodes)) {
        Message node;
        TRY(message_scan(level->nodes.bytes, &NODE_SCHEMA, &node));
        for (Repeated output = repeated(&node, PB_NODE_OUTPUT); repeated_next(&output);) {
            if (!output.bytes.size || map_get(&level->scope.values, output.bytes)) continue;
            const char *name;
            Value *value;
            TRY(wire_text(reader->arena, output.bytes, &name));
            TRY(graph_new_value(level->graph, name, &value));
            TRY(map_put(&level->ahead, output.bytes, value));
        }
    }
    return OK;
}

static Status resolve(Reader *reader, Level *level, Span written, Value **value) {
    *value = scope_find(&level->scope, written);
    for (; level && !*value; level = level->outer) {
        TRY(look_ahead(reader, level));
        *value = map_get(&level->ahead, written);
    }
    if (*value) return OK;
    const char *name;
    TRY(wire_text(reader->arena, written, &name));
    return fail(ERR_INVALID, "nothing defines '%s'", name);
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
    for (Repeated item = repeated(message, PB_ATTR_TENSORS); repeated_next(&item);)
        TRY(check_copied_tensor(item.bytes));
    return OK;
}

static Status read_payload(Reader *reader, const Message *message, Level *level,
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
        return read_graph(reader, fields[PB_ATTR_GRAPH].bytes, level, attribute->graph);
    default: return read_list(reader, message, attribute);
    }
}

static Status read_attribute(Reader *reader, Span bytes, Level *level, Attribute *attribute) {
    Message message;
    TRY(reader_scan(reader, bytes, &ATTR_SCHEMA, &message));
    *attribute =
        (Attribute){.kind = (AttributeKind)MIN(message.fields[PB_ATTR_KIND].integer, INT32_MAX),
                    .text = {},
                    .source = bytes};
    TRY(wire_text(reader->arena, message.fields[PB_ATTR_NAME].bytes, &attribute->name));
    if (attribute->kind == 0)
        return fail(ERR_INVALID, "the attribute '%s' has no type", attribute->name);
    Span reference = message.fields[PB_ATTR_REFERENCE].bytes;
    if (reference.size) return wire_text(reader->arena, reference, &attribute->reference);
    Status status = read_payload(reader, &message, level, attribute);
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

static Status connect_node(Reader *reader, const Message *message, Level *level, Node *node) {
    Value *value;
    int index = 0;
    for (Repeated name = repeated(message, PB_NODE_INPUT); repeated_next(&name); index++) {
        if (!name.bytes.size) continue;
        TRY(resolve(reader, level, name.bytes, &value));
        TRY(node_set_input(node, index, value));
    }
    for (Repeated item = repeated(message, PB_NODE_ATTRIBUTE); repeated_next(&item);) {
        Attribute attribute;
        TRY(read_attribute(reader, item.bytes, level, &attribute));
        node_add_attribute(node, attribute);
    }
    index = 0;
    for (Repeated name = repeated(message, PB_NODE_OUTPUT); repeated_next(&name); index++) {
        if (!name.bytes.size) continue;
        TRY(define(reader, level, name.bytes, &value));
        if (scope_find(level->scope.outer, name.bytes))
            return fail(ERR_INVALID, "the name '%s' is defined in an outer graph too", value->name);
        node_set_output(node, index, value);
    }
    return OK;
}

static Status read_nodes(Reader *reader, Repeated items, Level *level) {
    Graph *graph = level->graph;
    level->nodes = items;
    while (repeated_next(&items)) {
        Message message;
        Node *node, header = {.source = items.bytes};
        TRY(reader_scan(reader, items.bytes, &NODE_SCHEMA, &message));
        TRY(read_node_header(reader, &message, &header));
        TRY(graph_add_node(graph, nullptr, &header, &node));
        Status status = connect_node(reader, &message, level, node);
        if (status != OK) return level->scope.depth > 1 ? status : fail_in_node(status, node);
    }
    if (level->ahead.count == 0) return OK;
    reader->model->as_read = false;
    return graph_sort(graph);
}

static Status read_info(Reader *reader, Span bytes, const Declaration **declared, Span *name) {
    TRY(reader_count(reader));
    Declaration *declaration = arena_new(reader->arena, Declaration, 1);
    TRY_ALLOC(*declared = declaration);
    return read_declaration(reader->arena, bytes, declaration, name);
}

static Status read_inputs(Reader *reader, Repeated items, Level *level) {
    Graph *graph = level->graph;
    while (repeated_next(&items)) {
        const Declaration *declared;
        Span name;
        Value *value;
        TRY(read_info(reader, items.bytes, &declared, &name));
        TRY(define(reader, level, name, &value));
        value->declared = declared;
        TRY(graph_add_input(graph, value));
    }
    return OK;
}

static Status read_initializers(Reader *reader, Repeated items, Level *level) {
    Graph *graph = level->graph;
    while (repeated_next(&items)) {
        const StoredTensor *stored;
        Span name;
        TRY(items.number == PB_GRAPH_SPARSE
                ? read_sparse_tensor(reader, items.bytes, &stored, &name)
                : read_tensor(reader, items.bytes, &stored, &name));
        Value *value = map_get(&level->scope.values, name);
        if (!value || value->weight) TRY(define(reader, level, name, &value));
        value->stored = stored;
        TRY(graph_add_initializer(graph, value, &stored->weight));
    }
    return OK;
}

static Status read_outputs(Reader *reader, Repeated items, Level *level) {
    Graph *graph = level->graph;
    while (repeated_next(&items)) {
        const Declaration *declared;
        Span name;
        Value *value;
        TRY(read_info(reader, items.bytes, &declared, &name));
        TRY_IN(resolve(reader, level, name, &value), "graph output");
        TRY(graph_add_output(graph, value, declared));
    }
    return OK;
}

static Status read_value_infos(Reader *reader, Repeated items, Level *level) {
    Graph *graph = level->graph;
    while (repeated_next(&items)) {
        ValueInfo info;
        Span name;
        TRY(read_info(reader, items.bytes, &info.declared, &name));
        info.value = scope_find(&level->scope, name);
        if (info.value && info.value->graph == graph && !info.value->declared)
            info.value->declared = info.declared;
        TRY(arena_push(reader->arena, &graph->value_infos, info));
    }
    return OK;
}

static Status read_graph(Reader *reader, Span bytes, Level *outer, Graph *graph) {
    SCOPED(level_free) Level level = level_inside(outer, graph);
    TRY(check_graph_depth(level.scope.depth));
    Message message;
    TRY(reader_scan(reader, bytes, &GRAPH_SCHEMA, &message));
    if (MAX(message.fields[PB_GRAPH_INPUT].count, message.fields[PB_GRAPH_OUTPUT].count) >
        MAX_GRAPH_ARGUMENTS)
        return fail(ERR_UNSUPPORTED, "a graph has more than %d inputs or outputs",
                    MAX_GRAPH_ARGUMENTS);
    graph->source = bytes;
    TRY(wire_text(reader->arena, message.fields[PB_GRAPH_NAME].bytes, &graph->name));
    TRY(read_inputs(reader, repeated(&message, PB_GRAPH_INPUT), &level));
    TRY(read_initializers(reader, repeated(&message, PB_GRAPH_INITIALIZER), &level));
    TRY(read_initializers(reader, repeated(&message, PB_GRAPH_SPARSE), &level));
    TRY(read_nodes(reader, repeated(&message, PB_GRAPH_NODE), &level));
    TRY(read_outputs(reader, repeated(&message, PB_GRAPH_OUTPUT), &level));
    return read_value_infos(reader, repeated(&message, PB_GRAPH_VALUE_INFO), &level);
}

Status read_top_graph(Reader *reader, Span bytes) {
    return read_graph(reader, bytes, nullptr, reader->model->graph);
}

Status read_function_body(Reader *reader, const Message *message, Function *function) {
    TRY(graph_create(reader->model, function->name, &function->body));
    SCOPED(level_free) Level level = level_inside(nullptr, function->body);
    if (message->fields[PB_FUNCTION_DEFAULT].count > MAX_ATTRIBUTES)
        return fail(ERR_UNSUPPORTED, "it has more than %d attributes", MAX_ATTRIBUTES);
    for (Repeated item = repeated(message, PB_FUNCTION_DEFAULT); repeated_next(&item);) {
        Attribute attribute;
        TRY(read_attribute(reader, item.bytes, &level, &attribute));
        TRY(arena_push(reader->arena, &function->defaults, attribute));
    }
    Value *value;
    for (Repeated name = repeated(message, PB_FUNCTION_INPUT); repeated_next(&name);) {
        TRY(define(reader, &level, name.bytes, &value));
        TRY(graph_add_input(function->body, value));
    }
    TRY(read_nodes(reader, repeated(message, PB_FUNCTION_NODE), &level));
    for (Repeated name = repeated(message, PB_FUNCTION_OUTPUT); repeated_next(&name);) {
        TRY(resolve(reader, &level, name.bytes, &value));
        TRY(graph_add_output(function->body, value, nullptr));
    }
    return OK;
}
