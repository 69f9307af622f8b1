#include "passes/inline.h"

#include "base/buffer.h"
#include "graph/check.h"
#include "graph/construct.h"
#include "graph/copy.h"

enum { MAX_CALL_DEPTH = 64, MAX_INLINED_PARTS = 1 << 21 };

typedef struct {
    Copier copier; // first, so that its callbacks can find the rest
    Model *model;
    Buffer key;
    Map functions; // by signature
    size_t table_size;
    // The call that is being replaced.
    const Node *call;
    const Function *function;
} Inliner;

static void inliner_free(Inliner *inliner) {
    mem_free((void *)inliner->copier.values);
    map_free(&inliner->functions);
    buffer_free(&inliner->key);
}

// The three parts with a NUL between them, which no name holds. It lasts until the next call.
static Status signature(Inliner *inliner, const char *domain, const char *name,
                        const char *overload, Span *key) {
    buffer_clear(&inliner->key);
    TRY(buffer_printf(&inliner->key, "%s%c%s%c%s", domain, 0, name, 0, overload ? overload : ""));
    *key = buffer_span(&inliner->key);
    return OK;
}

static Status index_functions(Inliner *inliner) {
    for (size_t i = 0; i < inliner->model->functions.count; i++) {
        Function *function = &inliner->model->functions.items[i];
        Span key;
        TRY(signature(inliner, function->domain, function->name, function->overload, &key));
        if (map_get(&inliner->functions, key))
            return fail(ERR_INVALID, "the function '%s' is defined twice", function->name);
        TRY_ALLOC(key.data = arena_span(&inliner->model->arena, key));
        TRY(map_put(&inliner->functions, key, function));
    }
    return OK;
}

static const Attribute *find_attribute(const Attribute *attributes, size_t count,
                                       const char *name) {
    for (size_t i = 0; i < count; i++)
        if (str_equal(attributes[i].name, name)) return &attributes[i];
    return nullptr;
}

static const Attribute *resolve_reference(Copier *copier, const Attribute *reference) {
    const Inliner *inliner = (const Inliner *)copier;
    const Node *call = inliner->call;
    const Function *function = inliner->function;
    const char *name = reference->reference;
    const Attribute *given = find_attribute(call->attributes, (size_t)call->attribute_count, name);
    return given ? given : find_attribute(function->defaults.items, function->defaults.count, name);
}

static Status new_value(Copier *copier, Graph *graph, const Value *original, Value **copy) {
    const Inliner *inliner = (const Inliner *)copier;
    *copy = copier->values[original->id];
    if (*copy && original->graph == inliner->function->body) return OK; // an output of the call
    Model *model = inliner->model;
    const char *stem = arena_printf(&model->arena, "%.64s/%.64s_%d", inliner->function->name,
                                    original->name, model->value_count);
    return graph_new_value(graph, model_unique_name(model, stem), copy);
}

static Status stand_for_itself(Value *value, void *copier) {
    ((Copier *)copier)->values[value->id] = value;
    return OK;
}

// Earlier calls have made values, which a graph among this call's attributes may read or define.
static Status grow_table(Inliner *inliner) {
    size_t needed = (size_t)inliner->model->value_count;
    if (inliner->copier.values && needed <= inliner->table_size) return OK;
    mem_free((void *)inliner->copier.values);
    inliner->table_size = 2 * needed;
    inliner->copier.values = (Value **)mem_zalloc(inliner->table_size, sizeof(Value *));
    TRY_ALLOC(inliner->copier.values);
    return OK;
}

static Status bind_arguments(Inliner *inliner, const Node *call, const Graph *body) {
    if ((size_t)call->input_count > body->inputs.count ||
        (size_t)call->output_count > body->outputs.count)
        return fail(ERR_INVALID, "the function has only %zu inputs and %zu outputs",
                    body->inputs.count, body->outputs.count);
    TRY(copier_spend(&inliner->copier, body->inputs.count + inliner->function->opsets.count));
    TRY(grow_table(inliner));
    TRY(node_visit_reads(call, stand_for_itself, &inliner->copier));
    Value **values = inliner->copier.values;
    for (size_t i = 0; i < body->inputs.count; i++)
        values[body->inputs.items[i]->id] = node_input(call, (int)i);
    for (const Node *node = body->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) values[node->outputs[i]->id] = nullptr;
    for (int i = 0; i < call->output_count; i++) {
        const Value *result = body->outputs.items[i].value;
        if (result->producer && !values[result->id]) values[result->id] = call->outputs[i];
    }
    return OK;
}

static Status import_domains(Model *model, const Function *function) {
    for (size_t i = 0; i < function->opsets.count; i++) {
        const OpsetImport *import = &function->opsets.items[i];
        if (model_opset(model, import->domain)) continue;
        if (model->opsets.count >= MAX_OPSET_IMPORTS)
            return fail(ERR_UNSUPPORTED, "more than %d opsets are imported", MAX_OPSET_IMPORTS);
        TRY(model_set_opset(model, import->domain, import->version));
    }
    return OK;
}

// Puts the function's nodes before the call, and hands them the call's outputs.
static Status expand(Inliner *inliner, Node *call, const Function *function) {
    const Graph *body = function->body;
    inliner->call = call;
    inliner->function = function;
    TRY(bind_arguments(inliner, call, body));
    TRY(import_domains(inliner->model, function));
    for (const Node *node = body->first; node; node = node->next)
        TRY(copy_node(&inliner->copier, node, call->graph, call));
    for (int i = 0; i < call->output_count; i++) {
        Value *output = call->outputs[i];
        if (!output || output->producer != call) continue;
        Value *result = inliner->copier.values[body->outputs.items[i].value->id];
        if (!result) return fail(ERR_INVALID, "the function returns an input that is omitted");
        TRY(graph_add_identity(call->graph, call, result, output));
    }
    return OK;
}

static Status find_callee(Inliner *inliner, const Node *node, const Function **function) {
    Span key;
    TRY(signature(inliner, node->domain, node->op_type, node->overload, &key));
    *function = map_get(&inliner->functions, key);
    return OK;
}

// Inlines the calls among the nodes from `node` up to, but not including, `end`.
static Status inline_range(Inliner *inliner, Node *node, const Node *end, int depth) {
    for (; node != end; node = node->next) {
        const Function *function;
        TRY(find_callee(inliner, node, &function));
        for (int i = 0; !function && i < node->attribute_count; i++)
            if (attribute_graph(&node->attributes[i]))
                TRY(inline_range(inliner, node->attributes[i].graph->first, nullptr, depth));
        if (!function) continue;
        if (depth == MAX_CALL_DEPTH)
            return fail(ERR_UNSUPPORTED,
                        "the function '%s' calls itself, or calls nest more than %d deep",
                        function->name, MAX_CALL_DEPTH);
        const Graph *graph = node->graph;
        const Node *previous = node->previous;
        Status status = expand(inliner, node, function);
        if (status != OK) return fail_in_node(status, node);
        node_remove(node);
        TRY(inline_range(inliner, previous ? previous->next : graph->first, node->next, depth + 1));
    }
    return OK;
}

Status inline_functions(Model *model) {
    if (model->functions.count == 0) return OK;
    SCOPED(inliner_free)
    Inliner inliner = {.model = model,
                       .copier = {.budget = MAX_INLINED_PARTS,
                                  .new_value = new_value,
                                  .resolve = resolve_reference}};
    TRY(index_functions(&inliner));
    TRY(inline_range(&inliner, model->graph->first, nullptr, 0));
    model->functions.count = 0;
    return OK;
}
