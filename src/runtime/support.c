#include "runtime/support.h"

#include "base/buffer.h"
#include "base/interrupt.h"
#include "base/map.h"
#include "graph/check.h"
#include "ops/operator.h"
#include "passes/facts.h"
#include "passes/infer.h"

typedef struct {
    Arena arena;
    Map listed;
    Buffer text;
    bool is_readable, has_facts;
} Lacks;

// One entry stands for all with the same key.
static Status add_lack(Lacks *lacks, const char *key, const char *text) {
    TRY_ALLOC(key && text);
    if (map_get(&lacks->listed, span_of(key))) return OK;
    TRY(map_put(&lacks->listed, span_of(key), lacks));
    return buffer_printf(&lacks->text, "%s%s", lacks->text.size ? "; " : "", text);
}

// An operator's shape rule knows the types that it takes.
static Status check_operands(Lacks *lacks, const Node *node) {
    Status status = node_check_operands(&lacks->arena, node);
    if (status != ERR_UNSUPPORTED) return status_ends_call(status) ? status : OK;
    const char *text = arena_printf(&lacks->arena, "%s: %s", node->op_type, error_message());
    return add_lack(lacks, text, text);
}

// Inference leaves nothing known of the results of a node that its rule refused.
static bool is_inferred(const Node *node) {
    return node_output(node, 0) && node->outputs[0]->fact.type != TYPE_UNDEFINED;
}

static Status check_node(Lacks *lacks, const Node *node) {
    const Operator *op;
    const void *params;
    bool known = operator_find(node) && !str_equal(node->domain, MACHINE_DOMAIN);
    if (!known) {
        const char *text = node->domain[0] ? arena_printf(&lacks->arena, "operator %s.%s",
                                                          node->domain, node->op_type)
                                           : arena_printf(&lacks->arena, "operator %s at opset %d",
                                                          node->op_type, node->opset);
        return add_lack(lacks, text, text);
    }
    if (!lacks->is_readable) return OK;
    Status status = operator_bind(node, &lacks->arena, &op, &params);
    if (status == OK && lacks->has_facts && !is_inferred(node) && !node_has_subgraph(node))
        return check_operands(lacks, node);
    if (status != ERR_UNSUPPORTED) return status;
    return add_lack(lacks, node->op_type, error_message());
}

static Status check_port(Lacks *lacks, const Value *value, const Declaration *declared) {
    if (!declared || declared->is_tensor) return OK;
    const char *text =
        arena_printf(&lacks->arena, "sequences, maps and optionals, such as \"%s\"", value->name);
    return add_lack(lacks, "non-tensor", text);
}

static Status check_graph(Graph *graph, void *lacks) {
    for (const Node *node = graph->first; node; node = node->next) TRY(check_node(lacks, node));
    for (size_t i = 0; !graph->parent && i < graph->inputs.count; i++)
        TRY(check_port(lacks, graph->inputs.items[i], graph->inputs.items[i]->declared));
    return OK;
}

static void lacks_free(Lacks *lacks) {
    map_free(&lacks->listed);
    buffer_free(&lacks->text);
    arena_free(&lacks->arena);
}

Status refuse_unsupported(Model *model, bool infers_types) {
    SCOPED(lacks_free) Lacks lacks = {};
    lacks.is_readable = check_runnable(model) == OK;
    if (!lacks.is_readable) TRY(add_lack(&lacks, "unreadable", error_message()));
    lacks.has_facts = infers_types && lacks.is_readable;
    if (lacks.has_facts) TRY(infer_shapes(model));
    TRY(graph_walk(model->graph, check_graph, &lacks));
    if (lacks.text.size == 0) return OK;
    return fail(ERR_UNSUPPORTED, "the model needs what sard does not support: %s", lacks.text.data);
}
