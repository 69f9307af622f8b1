#include "graph/construct.h"

#include "graph/builder.h"

Status graph_create(Model *model, const char *name, Graph **graph) {
    TRY_ALLOC(*graph = arena_new(&model->arena, Graph, 1));
    **graph = (Graph){.model = model, .name = name};
    return OK;
}

Status graph_new_value(Graph *graph, const char *name, Value **value) {
    Model *model = graph->model;
    TRY_ALLOC(name);
    if (model->value_count >= MAX_VALUES)
        return fail(ERR_UNSUPPORTED, "the model has more than %d values", MAX_VALUES);
    TRY_ALLOC(*value = arena_new(&model->arena, Value, 1));
    (*value)->name = name;
    (*value)->id = model->value_count++;
    (*value)->graph = graph;
    (*value)->fact.rank = RANK_UNKNOWN;
    return map_put(&model->names, span_of(name), *value);
}

const char *model_unique_name(Model *model, const char *stem) {
    const char *name = stem;
    for (size_t number = model->names.count; name && map_get(&model->names, span_of(name));)
        name = arena_printf(&model->arena, "%s_%zu", stem, number++);
    return name;
}

Status graph_add_input(Graph *graph, Value *value) {
    value->is_input = true;
    return arena_push(&graph->model->arena, &graph->inputs, value);
}

Status graph_add_initializer(Graph *graph, Value *value, const Weight *weight) {
    TRY(arena_push(&graph->model->arena, &graph->initializers, value));
    value->weight = weight;
    return OK;
}

Status graph_add_output(Graph *graph, Value *value, const Declaration *declared) {
    TRY(arena_push(&graph->model->arena, &graph->outputs, (GraphOutput){value, declared}));
    value->output_listings++;
    return OK;
}

Status graph_add_node(Graph *graph, Node *before, const Node *like, Node **node) {
    Arena *arena = &graph->model->arena;
    Node *added = arena_copy(arena, like, sizeof *like);
    TRY_ALLOC(added);
    TRY_ALLOC(added->inputs = arena_new(arena, Value *, (size_t)like->input_count));
    TRY_ALLOC(added->input_uses = arena_new(arena, Use, (size_t)like->input_count));
    TRY_ALLOC(added->outputs = arena_new(arena, Value *, (size_t)like->output_count));
    TRY_ALLOC(added->attributes = arena_new(arena, Attribute, (size_t)like->attribute_count));
    added->attribute_count = 0;
    added->graph = graph;
    added->next = before;
    added->previous = before ? before->previous : graph->last;
    *(added->previous ? &added->previous->next : &graph->first) = added;
    *(before ? &before->previous : &graph->last) = added;
    *node = added;
    return OK;
}

void node_set_output(Node *node, int index, Value *value) {
    node->outputs[index] = value;
    value->producer = node;
}

void node_add_attribute(Node *node, Attribute attribute) {
    if (attribute_graph(&attribute)) attribute.graph->parent = node;
    node->attributes[node->attribute_count++] = attribute;
}

static Status own_texts(Arena *arena, Attribute *attribute) {
    Span *texts = arena_copy(arena, attribute->texts, attribute->count * sizeof *texts);
    TRY_ALLOC(texts);
    for (size_t i = 0; i < attribute->count; i++)
        TRY_ALLOC(texts[i].data = arena_span(arena, texts[i]));
    attribute->texts = texts;
    return OK;
}

Status attribute_own(Arena *arena, Attribute *attribute) {
    TRY_ALLOC(attribute->name = arena_string(arena, attribute->name));
    size_t count = attribute->count;
    switch (attribute->kind) {
    case ATTRIBUTE_STRING:
        TRY_ALLOC(attribute->text.data = arena_span(arena, attribute->text));
        return OK;
    case ATTRIBUTE_TENSOR:
        if (attribute->stored && attribute->tensor == &attribute->stored->weight) return OK;
        TRY_ALLOC(attribute->tensor = arena_copy(arena, attribute->tensor, sizeof(Weight)));
        return OK;
    case ATTRIBUTE_FLOATS:
        TRY_ALLOC(attribute->reals = arena_copy(arena, attribute->reals, count * sizeof(float)));
        return OK;
    case ATTRIBUTE_INTS:
        attribute->integers = arena_copy(arena, attribute->integers, count * sizeof(int64_t));
        TRY_ALLOC(attribute->integers);
        return OK;
    case ATTRIBUTE_STRINGS: return own_texts(arena, attribute);
    default: return OK;
    }
}

Status graph_add_identity(Graph *graph, Node *before, Value *from, Value *to) {
    int opset = model_opset(graph->model, "");
    Node *node, like = {.op_type = "Identity",
                        .domain = "",
                        .opset = opset ? opset : BUILDER_OPSET,
                        .input_count = 1,
                        .output_count = 1};
    if (!opset) TRY(model_set_opset(graph->model, "", like.opset));
    TRY(graph_add_node(graph, before, &like, &node));
    node_set_output(node, 0, to);
    to->fact = from->fact;
    return node_set_input(node, 0, from);
}

int opset_version(const OpsetImports *imports, const char *domain) {
    int version = 0; // of several imports of one domain, the highest counts
    for (size_t i = 0; i < imports->count; i++)
        if (str_equal(imports->items[i].domain, domain))
            version = MAX(version, imports->items[i].version);
    return version;
}
