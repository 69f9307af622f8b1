#include "graph/copy.h"

#include "graph/check.h"
#include "graph/construct.h"

Status copier_spend(Copier *copier, size_t cost) {
    if (cost > copier->budget) return fail(ERR_UNSUPPORTED, "the graph grows too large");
    copier->budget -= cost;
    return OK;
}

// Copies share their text and lists, but every pass reads them again for each.
static size_t cost_of_bytes(size_t bytes) {
    return bytes / 64;
}

static size_t attribute_bytes(const Attribute *attribute) {
    if (attribute->kind == ATTRIBUTE_STRING) return attribute->text.size;
    bool is_list = attribute->kind >= ATTRIBUTE_FLOATS && attribute->kind <= ATTRIBUTE_STRINGS;
    return is_list ? attribute->count * sizeof(int64_t) : 0;
}

static size_t name_bytes(const Node *node) {
    return strlen(node->op_type) + strlen(node->domain) + (node->name ? strlen(node->name) : 0) +
           (node->overload ? strlen(node->overload) : 0);
}

static Status check_room_to_nest(const Graph *graph) {
    int depth = 1;
    for (; graph && graph->parent; graph = graph->parent->graph) depth++;
    return check_graph_depth(depth);
}

static Status define(Copier *copier, Graph *graph, const Value *original, Value **copy) {
    TRY(copier->new_value(copier, graph, original, copy));
    copier->values[original->id] = *copy;
    return OK;
}

static Status copy_attribute(Copier *copier, const Attribute *original, Node *node) {
    const Attribute *given = original;
    if (original->reference && copier->resolve) given = copier->resolve(copier, original);
    size_t bytes = strlen(original->name) + (original->reference ? strlen(original->reference) : 0);
    TRY(copier_spend(copier, cost_of_bytes(bytes + (given ? attribute_bytes(given) : 0))));
    if (!given) return OK;
    Attribute attribute = *given;
    attribute.name = original->name;
    if (attribute_graph(given)) {
        TRY(check_room_to_nest(node->graph));
        TRY(graph_create(node->graph->model, given->graph->name, &attribute.graph));
        attribute.graph->parent = node;
        TRY(copy_graph(copier, given->graph, attribute.graph));
    }
    node_add_attribute(node, attribute);
    return OK;
}

Status copy_node(Copier *copier, const Node *original, Graph *graph, Node *before) {
    TRY(copier_spend(copier, (size_t)1 + original->input_count + original->output_count +
                                 original->attribute_count + cost_of_bytes(name_bytes(original))));
    Node *node;
    TRY(graph_add_node(graph, before, original, &node));
    for (int i = 0; i < original->input_count; i++)
        if (original->inputs[i])
            TRY(node_set_input(node, i, copier->values[original->inputs[i]->id]));
    for (int i = 0; i < original->attribute_count; i++)
        TRY(copy_attribute(copier, &original->attributes[i], node));
    for (int i = 0; i < original->output_count; i++) {
        if (!original->outputs[i]) continue;
        Value *output;
        TRY(define(copier, graph, original->outputs[i], &output));
        node_set_output(node, i, output);
    }
    return OK;
}

static Status copy_sources(Copier *copier, const Graph *original, Graph *graph) {
    for (size_t i = 0; i < original->inputs.count; i++) {
        Value *input;
        TRY(define(copier, graph, original->inputs.items[i], &input));
        input->declared = original->inputs.items[i]->declared;
        TRY(graph_add_input(graph, input));
    }
    for (size_t i = 0; i < original->initializers.count; i++) {
        const Value *initializer = original->initializers.items[i];
        Value *value = copier->values[initializer->id];
        if (!initializer->is_input) TRY(define(copier, graph, initializer, &value));
        value->stored = initializer->stored;
        TRY(graph_add_initializer(graph, value, initializer->weight));
    }
    return OK;
}

Status copy_graph(Copier *copier, const Graph *original, Graph *graph) {
    TRY(copier_spend(copier, original->inputs.count + original->initializers.count +
                                 original->outputs.count + original->value_infos.count));
    graph->name = original->name;
    graph->source = original->source;
    TRY(copy_sources(copier, original, graph));
    for (const Node *node = original->first; node; node = node->next)
        TRY(copy_node(copier, node, graph, nullptr));
    for (size_t i = 0; i < original->outputs.count; i++) {
        GraphOutput output = original->outputs.items[i];
        Value *value = copier->values[output.value->id];
        if (!value)
            return fail(ERR_INVALID, "the graph output '%s' has no value", output.value->name);
        TRY(graph_add_output(graph, value, output.declared));
    }
    for (size_t i = 0; i < original->value_infos.count; i++) {
        ValueInfo info = original->value_infos.items[i];
        if (info.value) info.value = copier->values[info.value->id];
        if (info.value) TRY(arena_push(&graph->model->arena, &graph->value_infos, info));
    }
    return OK;
}

static Status clone_value(Copier *copier, Graph *graph, const Value *original, Value **copy) {
    (void)copier;
    graph->model->value_count = original->id;
    TRY(graph_new_value(graph, original->name, copy));
    (*copy)->declared = original->declared;
    return OK;
}

static Status clone_lists(const Model *source, Model *copy) {
    for (size_t i = 0; i < source->opsets.count; i++)
        TRY(arena_push(&copy->arena, &copy->opsets, source->opsets.items[i]));
    for (size_t i = 0; i < source->metadata.count; i++)
        TRY(arena_push(&copy->arena, &copy->metadata, source->metadata.items[i]));
    for (size_t i = 0; i < source->functions.count; i++)
        TRY(arena_push(&copy->arena, &copy->functions, source->functions.items[i]));
    return OK;
}

Status model_clone(const Model *source, Model **copy) {
    SCOPED_MODEL Model *model = nullptr;
    TRY(model_create(&model));
    model->ir_version = source->ir_version;
    model->producer_name = source->producer_name;
    model->producer_version = source->producer_version;
    model->source = source->source;
    model->has_training_info = source->has_training_info;
    TRY(clone_lists(source, model));

    SCOPED(mem_release) Value **values = (Value **)mem_zalloc(source->value_count, sizeof *values);
    TRY_ALLOC(values);
    TRY(copy_graph(&(Copier){.values = values, .budget = SIZE_MAX, .new_value = clone_value},
                   source->graph, model->graph));
    model->value_count = source->value_count;
    *copy = model;
    model = nullptr;
    return OK;
}
