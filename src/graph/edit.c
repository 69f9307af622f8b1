#include "graph/construct.h"

// Returns the record, for reuse; NULL for an omitted input.
static Use *unlink_use(const Node *node, int index) {
    if (!node->inputs[index]) return NULL;
    for (Use **link = &node->inputs[index]->uses; *link; link = &(*link)->next) {
        Use *use = *link;
        if (use->node != node || use->index != index) continue;
        *link = use->next;
        return use;
    }
    return NULL;
}

Status node_set_input(Node *node, int index, Value *value) {
    Arena *arena = &node->graph->model->arena;
    if (index >= node->input_count) {
        Value **inputs = arena_new(arena, Value *, (size_t)index + 1);
        TRY_ALLOC(inputs);
        for (int i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
        node->inputs = inputs;
        node->input_count = index + 1;
    }
    Use *use = unlink_use(node, index);
    if (value) {
        if (!use) TRY_ALLOC(use = arena_new(arena, Use, 1));
        *use = (Use){node, index, value->uses};
        value->uses = use;
    }
    node->inputs[index] = value;
    return OK;
}

static void drop_uses(const Node *node);

// A graph that was handed on to another node is still in use.
static void drop_subgraph_uses(const Node *holder, const Attribute *attribute) {
    const Graph *graph = attribute_graph(attribute);
    if (!graph || graph->parent != holder) return;
    for (const Node *node = graph->last; node; node = node->previous) drop_uses(node);
    for (size_t i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value->output_listings--;
}

// Backwards, because the newest use heads its list.
static void drop_uses(const Node *node) {
    for (int i = node->attribute_count - 1; i >= 0; i--)
        drop_subgraph_uses(node, &node->attributes[i]);
    for (int i = node->input_count - 1; i >= 0; i--) unlink_use(node, i);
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
    node->graph = NULL;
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
    Value *copy = NULL;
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
    for (Use **link = &old->uses; *link;) {
        Use *use = *link;
        if (use->node == replacement->producer) {
            link = &use->next;
            continue;
        }
        *link = use->next;
        use->node->inputs[use->index] = replacement;
        use->next = replacement->uses;
        replacement->uses = use;
    }
    if (old->output_listings == 0) return OK;
    return graph_walk(old->graph, replace_outputs, &(Replacement){old, replacement});
}

Status value_make_constant(Value *value, Weight weight) {
    const Weight *view = arena_copy(&value->graph->model->arena, &weight, sizeof weight);
    TRY_ALLOC(view);
    TRY(graph_add_initializer(value->graph, value, view));
    for (int i = 0; value->producer && i < value->producer->output_count; i++)
        if (value->producer->outputs[i] == value) value->producer->outputs[i] = NULL;
    value->producer = NULL;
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
