#include "graph/construct.h"

static void unlink_use(Use *use) {
    if (!use->link) return;
    *use->link = use->next;
    if (use->next) use->next->link = use->link;
    use->link = nullptr;
}

static void connect_input(Node *node, int index, Value *value) {
    Use *use = &node->input_uses[index];
    unlink_use(use);
    node->inputs[index] = value;
    if (!value) return;
    *use = (Use){node, index, value->uses, &value->uses};
    if (use->next) use->next->link = &use->next;
    value->uses = use;
}

static Status grow_inputs(Node *node, int count) {
    Arena *arena = &node->graph->model->arena;
    Value **inputs = arena_new(arena, Value *, (size_t)count), **old_inputs = node->inputs;
    Use *uses = arena_new(arena, Use, (size_t)count), *old_uses = node->input_uses;
    TRY_ALLOC(inputs && uses);
    node->inputs = inputs;
    node->input_uses = uses;
    for (int i = 0; i < node->input_count; i++) {
        unlink_use(&old_uses[i]);
        connect_input(node, i, old_inputs[i]);
    }
    node->input_count = count;
    return OK;
}

Status node_set_input(Node *node, int index, Value *value) {
    if (index >= node->input_count) TRY(grow_inputs(node, index + 1));
    connect_input(node, index, value);
    return OK;
}

static void drop_uses(const Node *node);

// A graph that was handed on to another node is still in use.
static void drop_subgraph_uses(const Node *holder, const Attribute *attribute) {
    const Graph *graph = attribute_graph(attribute);
    if (!graph || graph->parent != holder) return;
    for (const Node *node = graph->first; node; node = node->next) drop_uses(node);
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value->output_listings--;
}

static void drop_uses(const Node *node) {
    for (int i = 0; i < node->input_count; i++) unlink_use(&node->input_uses[i]);
    for (int i = 0; i < node->attribute_count; i++) drop_subgraph_uses(node, &node->attributes[i]);
}

Status node_set_attribute(Node *node, Attribute attribute) {
    Arena *arena = &node->graph->model->arena;
    TRY(attribute_own(arena, &attribute));
    for (int i = 0; i < node->attribute_count; i++) {
        Attribute *old = &node->attributes[i];
        if (!str_equal(old->name, attribute.name)) continue;
        if (attribute_graph(old) != attribute_graph(&attribute)) drop_subgraph_uses(node, old);
        if (attribute_graph(&attribute)) attribute.graph->parent = node;
        *old = attribute;
        return OK;
    }
    Attribute *grown = arena_new(arena, Attribute, (size_t)node->attribute_count + 1);
    TRY_ALLOC(grown);
    copy_bytes(grown, node->attributes, (size_t)node->attribute_count * sizeof *grown);
    node->attributes = grown;
    node_add_attribute(node, attribute);
    return OK;
}

void node_remove(Node *node) {
    Graph *graph = node->graph;
    if (!graph) return;
    drop_uses(node);
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    node->graph = nullptr;
}

static Status give_name(Value *value, const char *name) {
    TRY_ALLOC(name);
    TRY(map_put(&value->graph->model->names, span_of(name), value));
    value->name = name;
    return OK;
}

Status value_rename(Value *value, const char *name) {
    Model *model = value->graph->model;
    if (str_equal(value->name, name)) return OK;
    if (graph_find_input(model->graph, name) >= 0 || graph_find_output(model->graph, name) >= 0)
        return fail(ERR_ARGUMENT, "an input or an output is already named '%s'", name);
    TRY_ALLOC(name = arena_string(&model->arena, name));
    Value *holder = map_get(&model->names, span_of(name));
    if (holder && str_equal(holder->name, name))
        TRY(give_name(holder, model_unique_name(model, name)));
    return give_name(value, name);
}

typedef struct {
    Value *old, *replacement;
} Replacement;

// The Identity goes as early as it can, so that a pass that walks forwards does not meet it.
static Status copy_for_output(Graph *graph, const Replacement *change, Value **copy) {
    Value *old = change->old, *replacement = change->replacement;
    const char *kept = old->name, *fresh = model_unique_name(graph->model, kept);
    if (old->graph == graph) TRY(give_name(old, fresh));
    TRY(graph_new_value(graph, old->graph == graph ? kept : fresh, copy));
    Node *producer = replacement->producer;
    Node *before = producer && producer->graph == graph ? producer->next : graph->first;
    return graph_add_identity(graph, before, replacement, *copy);
}

static Status replace_outputs(Graph *graph, void *context) {
    const Replacement *change = context;
    if (change->old->is_input && change->old->graph == graph) return OK; // it needs its own name
    Value *copy = nullptr;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (graph->outputs.items[i].value != change->old) continue;
        if (!copy) TRY(copy_for_output(graph, change, &copy));
        graph->outputs.items[i].value = copy;
        change->old->output_listings--;
        copy->output_listings++;
    }
    return OK;
}

Status value_replace(Value *old, Value *replacement) {
    if (old == replacement) return OK;
    for (Use *use = old->uses, *next; use; use = next) {
        next = use->next;
        if (use->node != replacement->producer) connect_input(use->node, use->index, replacement);
    }
    Replacement change = {old, replacement};
    if (old->output_listings) TRY(replace_outputs(old->graph, &change));
    // Only rarely does a nested graph list an outer value.
    return old->output_listings ? graph_walk(old->graph, replace_outputs, &change) : OK;
}

Status value_make_constant(Value *value, Weight weight) {
    const Weight *view = arena_copy(&value->graph->model->arena, &weight, sizeof weight);
    TRY_ALLOC(view);
    TRY(graph_add_initializer(value->graph, value, view));
    for (int i = 0; value->producer && i < value->producer->output_count; i++)
        if (value->producer->outputs[i] == value) value->producer->outputs[i] = nullptr;
    value->producer = nullptr;
    value->fact = weight_peek(view);
    return OK;
}

void graph_keep_outputs(Graph *graph, const bool *keep) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (keep[i])
            graph->outputs.items[kept++] = graph->outputs.items[i];
        else
            graph->outputs.items[i].value->output_listings--;
    }
    graph->outputs.count = kept;
}
