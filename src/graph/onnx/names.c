#include "graph/onnx/names.h"

#include "graph/construct.h"
#include "graph/scope.h"

typedef struct {
    const Model *model;
    Arena *arena;
    const char **names;
    Map invented;
    bool keep_names;
} Namer;

static void namer_free(Namer *namer) {
    map_free(&namer->invented);
}

static Status invent_name(Namer *namer, Value *value) {
    const char *name;
    size_t number = (size_t)value->id;
    do {
        TRY_ALLOC(name = arena_printf(namer->arena, "%s_%zu", value->name, number++));
    } while (map_get(&namer->model->names, span_of(name)) ||
             map_get(&namer->invented, span_of(name)));
    namer->names[value->id] = name;
    return map_put(&namer->invented, span_of(name), value);
}

static bool is_interface(const Value *value) {
    return !value->graph->parent && (value->is_input || value->output_listings);
}

static Status define(Namer *namer, Scope *scope, Value *value) {
    namer->names[value->id] = value->name;
    if (namer->keep_names) return OK;
    Span name = span_of(value->name);
    Value *rival = scope_find(scope, name);
    if (rival && !is_interface(value)) return invent_name(namer, value);
    if (rival && is_interface(rival))
        return fail(ERR_INVALID, "two inputs or outputs are named '%s'", value->name);
    if (rival) TRY(invent_name(namer, rival));
    return map_put(&scope->values, name, value);
}

static Status name_graph(Namer *namer, const Graph *graph, Scope *outer) {
    SCOPED_SCOPE Scope scope = scope_inside(outer);
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(define(namer, &scope, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->initializers.count; i++)
        if (!graph->initializers.items[i]->is_input)
            TRY(define(namer, &scope, graph->initializers.items[i]));
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) TRY(define(namer, &scope, node->outputs[i]));
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->attribute_count; i++)
            if (attribute_graph(&node->attributes[i]))
                TRY(name_graph(namer, node->attributes[i].graph, &scope));
    return OK;
}

static Status name_function(Namer *namer, const Function *function) {
    for (size_t i = 0; i < function->defaults.count; i++)
        if (attribute_graph(&function->defaults.items[i]))
            TRY(name_graph(namer, function->defaults.items[i].graph, nullptr));
    return name_graph(namer, function->body, nullptr);
}

Status choose_names(const Model *model, Arena *arena, const char ***names) {
    TRY_ALLOC(*names = arena_new(arena, const char *, (size_t)model->value_count));
    SCOPED(namer_free)
    Namer namer = {.model = model, .arena = arena, .names = *names, .keep_names = true};
    for (size_t i = 0; i < model->functions.count; i++)
        TRY(name_function(&namer, &model->functions.items[i]));
    namer.keep_names = model->as_read;
    return name_graph(&namer, model->graph, nullptr);
}
