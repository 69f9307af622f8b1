#include "graph/check.h"

#include "graph/construct.h"

typedef struct {
    bool *visible; // by value id
    const OpsetImports *opsets;
    bool in_function;
} Checker;

Status check_graph_depth(int depth) {
    if (depth <= MAX_GRAPH_DEPTH) return OK;
    return fail(ERR_UNSUPPORTED, "graphs nest more than %d deep", MAX_GRAPH_DEPTH);
}

Status fail_in_node(Status status, const Node *node) {
    if (node->name)
        error_prefix("%s node '%s'", node->op_type, node->name);
    else
        error_prefix("%s node", node->op_type);
    return status;
}

static Status check_graph(Checker *checker, const Graph *graph, int depth);

static Status define(Checker *checker, const Graph *graph, const Value *value) {
    if (checker->visible[value->id] || value->graph != graph)
        return fail(ERR_INVALID, "the name '%s' is defined twice", value->name);
    checker->visible[value->id] = true;
    return OK;
}

static Status check_use(const Checker *checker, const Value *value) {
    if (checker->visible[value->id]) return OK;
    return fail(ERR_INVALID, "'%s' is used before anything defines it", value->name);
}

static Status check_weight(const Weight *weight, const StoredTensor *stored) {
    if (stored && weight == &stored->weight) return OK; // the reader has compared it with its data
    size_t size;
    TRY(checked_byte_size(weight->type, weight->rank, weight->dims, &size));
    return weight->data || size == 0 ? OK : fail(ERR_INVALID, "it has no data");
}

static Status check_attributes(Checker *checker, const Attribute *attributes, size_t count,
                               int depth) {
    for (size_t i = 0; i < count; i++) {
        const Attribute *attribute = &attributes[i];
        for (size_t earlier = 0; earlier < i; earlier++)
            if (str_equal(attributes[earlier].name, attribute->name))
                return fail(ERR_INVALID, "the attribute '%s' is given twice", attribute->name);
        if (attribute->reference && !checker->in_function)
            return fail(ERR_INVALID, "the attribute '%s' refers to a caller outside any function",
                        attribute->name);
        if (attribute->reference) continue;
        if (attribute->kind == ATTRIBUTE_TENSOR)
            TRY(check_weight(attribute->tensor, attribute->stored));
        if (attribute->kind == ATTRIBUTE_GRAPH)
            TRY(check_graph(checker, attribute->graph, depth + 1));
    }
    return OK;
}

static Status check_node(Checker *checker, const Node *node, int depth) {
    if (!node->op_type[0]) return fail(ERR_INVALID, "it names no operator");
    if (!opset_version(checker->opsets, node->domain))
        return fail(ERR_INVALID, "no opset is imported for its domain '%s'", node->domain);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) TRY(check_use(checker, node->inputs[i]));
    TRY(check_attributes(checker, node->attributes, (size_t)node->attribute_count, depth));
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) TRY(define(checker, node->graph, node->outputs[i]));
    return OK;
}

static void leave_graph(Checker *checker, const Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        checker->visible[graph->inputs.items[i]->id] = false;
    for (size_t i = 0; i < graph->initializers.count; i++)
        checker->visible[graph->initializers.items[i]->id] = false;
    for (const Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) checker->visible[node->outputs[i]->id] = false;
}

static Status check_graph(Checker *checker, const Graph *graph, int depth) {
    TRY(check_graph_depth(depth));
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(define(checker, graph, graph->inputs.items[i]));
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Value *value = graph->initializers.items[i];
        if (!value->is_input) TRY(define(checker, graph, value));
        TRY_IN(check_weight(value->weight, value->stored), "tensor '%s'", value->name);
    }
    for (const Node *node = graph->first; node; node = node->next) {
        Status status = check_node(checker, node, depth);
        if (status != OK) return depth > 1 ? status : fail_in_node(status, node);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY_IN(check_use(checker, graph->outputs.items[i].value), "graph output");
    leave_graph(checker, graph);
    return OK;
}

static Status check_function(Checker checker, const Function *function) {
    checker.opsets = &function->opsets;
    TRY(check_attributes(&checker, function->defaults.items, function->defaults.count, 0));
    checker.in_function = true;
    return check_graph(&checker, function->body, 0);
}

Status check_model(const Model *model) {
    SCOPED(mem_release) bool *visible = mem_zalloc((size_t)model->value_count, sizeof *visible);
    TRY_ALLOC(visible);
    Checker checker = {.visible = visible, .opsets = &model->opsets};
    for (size_t i = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        TRY_IN(check_function(checker, function), "function '%s'", function->name);
    }
    return check_graph(&checker, model->graph, 0);
}

static Status check_readable(const char *name, const Weight *weight, const StoredTensor *stored) {
    if (weight->type != TYPE_UNDEFINED) return OK;
    if (stored && stored->sparse)
        return fail(ERR_UNSUPPORTED, "the tensor '%s' is sparse, which sard cannot run", name);
    return fail(ERR_UNSUPPORTED,
                "the tensor '%s' has an unknown element type, segments or more than %d dimensions",
                name, MAX_RANK);
}

static Status check_runnable_node(const Node *node) {
    for (int i = 0; i < node->attribute_count; i++) {
        const Attribute *attribute = &node->attributes[i];
        if (attribute->kind > ATTRIBUTE_STRINGS)
            return fail(ERR_UNSUPPORTED,
                        "the attribute '%s' is a sparse tensor, a type, or a list of tensors or "
                        "graphs, which sard cannot run",
                        attribute->name);
        if (attribute->kind == ATTRIBUTE_TENSOR)
            TRY(check_readable(attribute->name, attribute->tensor, attribute->stored));
    }
    return OK;
}

static Status check_runnable_graph(Graph *graph, void *context) {
    (void)context;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Value *value = graph->initializers.items[i];
        if (!value_is_unused(value)) TRY(check_readable(value->name, value->weight, value->stored));
    }
    for (const Node *node = graph->first; node; node = node->next) {
        Status status = check_runnable_node(node);
        if (status != OK) return fail_in_node(status, node);
    }
    return OK;
}

Status check_runnable(const Model *model) {
    return graph_walk(model->graph, check_runnable_graph, nullptr);
}
