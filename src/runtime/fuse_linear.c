#include "graph/builder.h"
#include "ops/neural/integer_linear.h"
#include "ops/operator.h"
#include "passes/prune.h"
#include "runtime/projection.h"
#include "runtime/tune.h"

enum { INPUT, RESIDUAL, MAX_GROUP = MAX_INTEGER_PROJECTIONS };

// What the epilogue takes over besides the bias.
typedef struct {
    const char *activation;
    Value *residual;
} Ending;

// The other operand, if the next node is an Add.
static Value *next_addend(const Projection *p) {
    const Node *add = projection_reader(p);
    if (!node_is(add, "Add")) return nullptr;
    return add->inputs[add->inputs[0] == projection_result(p)];
}

static const char *activation_of(const Node *node) {
    if (node_is(node, "Gelu"))
        return span_is(node_string(node, "approximate", "none"), "tanh") ? "gelu_tanh" : "gelu";
    if (node_is(node, "Swish") && node_float(node, "alpha", 1) == 1) return "silu";
    if (node_is(node, "Relu")) return "relu";
    return node_is(node, "Tanh") ? "tanh" : nullptr;
}

static Ending absorb_ending(Projection *p) {
    if (!p->bias && is_constant_vector(next_addend(p), p->weight.dims[1])) {
        p->bias = next_addend(p);
        projection_absorb_reader(p);
    }
    Ending ending = {activation_of(projection_reader(p))};
    if (ending.activation) projection_absorb_reader(p);
    Value *addend = next_addend(p);
    if (addend && addend->fact.type == TYPE_FLOAT32 &&
        tensor_same_shape(&addend->fact, &projection_result(p)->fact)) {
        ending.residual = addend;
        projection_absorb_reader(p);
    }
    return ending;
}

static Status replace_projection(Projection *p) {
    Ending ending = absorb_ending(p);
    Builder builder = builder_before(p->nodes[p->count - 1]);
    builder.scope = p->nodes[0]->name;
    Value *weight = emit_weight(&builder, nullptr, p->weight);
    Attribute activation =
        STRING_ATTR("activation", ending.activation ? ending.activation : "none");
    Node *linear =
        p->is_integer
            ? emit_node(&builder, MACHINE_DOMAIN, "IntegerLinear",
                        VALUES(p->input, ending.residual, p->shift, p->scale, weight, p->bias,
                               p->weight_scale, p->weight_zero),
                        1, ATTRS(activation, INT_ATTR("rotate", p->rotation)))
            : emit_node(&builder, MACHINE_DOMAIN, "Linear",
                        VALUES(p->input, ending.residual, weight, p->bias), 1, ATTRS(activation));
    TRY(builder.status);
    linear->outputs[0]->fact = projection_result(p)->fact;
    TRY(value_replace(projection_result(p), linear->outputs[0]));
    for (int i = p->count - 1; i >= 0; i--) node_remove(p->nodes[i]);
    return OK;
}

static Status fuse_graph(Graph *graph, void *precision) {
    for (Node *node = graph->first; node;) {
        Projection projection;
        Node *previous = node->previous;
        if (!find_projection(node, *(const Precision *)precision, &projection)) {
            node = node->next;
            continue;
        }
        TRY(replace_projection(&projection));
        node = previous ? previous->next : graph->first;
    }
    return OK;
}

Status fuse_linears(Model *model, Precision precision) {
    TRY(graph_walk(model->graph, fuse_graph, &precision));
    return prune_model(model);
}

// ---- Grouping

int linear_shared_inputs(const Node *node) {
    if (node_is_machine(node, "IntegerLinear")) return INTEGER_WEIGHT;
    return node_is_machine(node, "Linear") ? RESIDUAL + 1 : 0;
}

static bool is_lone_linear(const Node *node) {
    return linear_shared_inputs(node) && node->output_count == 1 && !node->inputs[RESIDUAL];
}

static bool can_join(const Node *first, const Node *other) {
    int shared = linear_shared_inputs(first);
    if (other == first || other->graph != first->graph || !is_lone_linear(other) ||
        linear_shared_inputs(other) != shared)
        return false;
    for (int i = 0; i < shared; i++)
        if (other->inputs[i] != first->inputs[i]) return false;
    return other->inputs[shared]->weight->type == first->inputs[shared]->weight->type &&
           node_int(first, "rotate", 0) == node_int(other, "rotate", 0) &&
           span_equal(node_string(first, "activation", ""), node_string(other, "activation", ""));
}

// `first` comes before the others, and the inputs that they do not share are constants.
static Status group_with_siblings(Node *first) {
    Node *members[MAX_GROUP] = {first};
    int count = 1;
    for (const Use *use = first->inputs[INPUT]->uses; use && count < MAX_GROUP; use = use->next)
        if (use->index == INPUT && can_join(first, use->node)) members[count++] = use->node;
    if (count == 1) return OK;
    int shared = linear_shared_inputs(first);
    int each = node_is_machine(first, "Linear") ? 2 : INTEGER_INPUTS_EACH;
    Value *inputs[MAX_GROUP * INTEGER_INPUTS];
    size_t input_count = 0;
    for (int i = 0; i < count; i++)
        for (int j = i ? shared : 0; j < shared + each; j++)
            inputs[input_count++] = node_input(members[i], j);
    Builder builder = builder_before(first);
    builder.scope = first->name;
    Node *group =
        emit_node(&builder, MACHINE_DOMAIN, first->op_type, (ValueList){inputs, input_count}, count,
                  (AttributeList){first->attributes, (size_t)first->attribute_count});
    TRY(builder.status);
    for (int i = count - 1; i >= 0; i--) {
        TRY(value_replace(members[i]->outputs[0], group->outputs[i]));
        node_remove(members[i]);
    }
    return OK;
}

static Status group_graph(Graph *graph, void *unused) {
    (void)unused;
    for (Node *node = graph->first; node; node = node->next)
        if (node->graph && is_lone_linear(node)) TRY(group_with_siblings(node));
    return OK;
}

Status group_linears(Model *model) {
    return graph_walk(model->graph, group_graph, nullptr);
}
