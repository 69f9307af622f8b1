#include "graph/builder.h"
#include "ops/operator.h"
#include "runtime/tune.h"

enum { INPUT, RESIDUAL, WEIGHT, BIAS, MAX_GROUP = 4 };

// A product and the nodes after it that its epilogue can do.
typedef struct {
    Value *input, *bias, *residual;
    Weight weight;
    const char *activation;
    Node *nodes[4];
    int count;
} Chain;

static Value *chain_result(const Chain *chain) {
    return chain->nodes[chain->count - 1]->outputs[0];
}

// The next node, if nothing else reads the result so far.
static Node *chain_reader(const Chain *chain) {
    Node *reader = value_sole_reader(chain_result(chain));
    bool usable = reader && reader->graph == chain->nodes[0]->graph && node_output(reader, 0);
    return usable ? reader : NULL;
}

static const Weight *float_constant(const Value *value, int rank) {
    const Weight *weight = value_constant(value);
    return weight && weight->type == TYPE_FLOAT32 && weight->rank == rank ? weight : NULL;
}

static bool is_bias(const Value *value, const Chain *chain) {
    const Weight *bias = float_constant(value, 1);
    return bias && bias->dims[0] == chain->weight.dims[1];
}

static bool start_chain(Node *node, Chain *chain) {
    bool gemm = node_is(node, "Gemm");
    const Weight *weight = float_constant(node_input(node, 1), 2);
    if (!(gemm || node_is(node, "MatMul")) || !weight || !node_output(node, 0)) return false;
    *chain = (Chain){.input = node->inputs[0], .weight = *weight, .nodes = {node}, .count = 1};
    if (!gemm) return true;
    if (node_int(node, "transB", 0)) chain->weight = weight_transposed(*weight);
    chain->bias = node_input(node, 2);
    return chain->input->fact.rank == 2 && !node_int(node, "transA", 0) &&
           node_float(node, "alpha", 1) == 1 &&
           (!chain->bias || (node_float(node, "beta", 1) == 1 && is_bias(chain->bias, chain)));
}

// The other operand, if the next node is an Add.
static Value *next_addend(const Chain *chain) {
    const Node *add = chain_reader(chain);
    if (!node_is(add, "Add")) return NULL;
    return add->inputs[add->inputs[0] == chain_result(chain)];
}

static const char *activation_of(const Node *node) {
    if (node_is(node, "Gelu"))
        return span_is(node_string(node, "approximate", "none"), "tanh") ? "gelu_tanh" : "gelu";
    if (node_is(node, "Swish") && node_float(node, "alpha", 1) == 1) return "silu";
    if (node_is(node, "Relu")) return "relu";
    return node_is(node, "Tanh") ? "tanh" : NULL;
}

static void absorb_reader(Chain *chain) {
    Node *reader = chain_reader(chain);
    chain->nodes[chain->count++] = reader;
}

static void extend_chain(Chain *chain) {
    if (!chain->bias && is_bias(next_addend(chain), chain)) {
        chain->bias = next_addend(chain);
        absorb_reader(chain);
    }
    chain->activation = activation_of(chain_reader(chain));
    if (chain->activation) absorb_reader(chain);
    Value *addend = next_addend(chain);
    if (addend && addend->fact.type == TYPE_FLOAT32 &&
        tensor_same_shape(&addend->fact, &chain_result(chain)->fact)) {
        chain->residual = addend;
        absorb_reader(chain);
    }
}

static Status replace_chain(const Chain *chain) {
    Builder builder = builder_before(chain->nodes[chain->count - 1]);
    builder.scope = chain->nodes[0]->name;
    Value *weight = emit_weight(&builder, NULL, chain->weight);
    Node *linear =
        emit_node(&builder, MACHINE_DOMAIN, "Linear",
                  VALUES(chain->input, chain->residual, weight, chain->bias), 1,
                  ATTRS(STRING_ATTR("activation", chain->activation ? chain->activation : "none")));
    TRY(builder.status);
    linear->outputs[0]->fact = chain_result(chain)->fact;
    TRY(value_replace(chain_result(chain), linear->outputs[0]));
    for (int i = chain->count - 1; i >= 0; i--) node_remove(chain->nodes[i]);
    return OK;
}

static Status fuse_graph(Graph *graph, void *unused) {
    (void)unused;
    for (Node *node = graph->first; node;) {
        Chain chain;
        Node *previous = node->previous;
        if (!start_chain(node, &chain)) {
            node = node->next;
            continue;
        }
        extend_chain(&chain);
        TRY(replace_chain(&chain));
        node = previous ? previous->next : graph->first;
    }
    return OK;
}

Status fuse_linears(Model *model) {
    return graph_walk(model->graph, fuse_graph, NULL);
}

static bool is_lone_linear(const Node *node) {
    return str_equal(node->domain, MACHINE_DOMAIN) && str_equal(node->op_type, "Linear") &&
           node->output_count == 1 && !node->inputs[RESIDUAL];
}

static bool can_join(const Node *first, const Node *other) {
    return other != first && other->graph == first->graph && is_lone_linear(other) &&
           other->inputs[INPUT] == first->inputs[INPUT] &&
           span_equal(node_string(first, "activation", ""), node_string(other, "activation", ""));
}

// `first` comes before the others, and all their other inputs are constants.
static Status group_with_siblings(Node *first) {
    Node *members[MAX_GROUP] = {first};
    int count = 1;
    for (const Use *use = first->inputs[INPUT]->uses; use && count < MAX_GROUP; use = use->next)
        if (use->index == INPUT && can_join(first, use->node)) members[count++] = use->node;
    if (count == 1) return OK;
    Value *inputs[WEIGHT + 2 * MAX_GROUP] = {first->inputs[INPUT]};
    for (int i = 0; i < count; i++) {
        inputs[WEIGHT + 2 * i] = members[i]->inputs[WEIGHT];
        inputs[BIAS + 2 * i] = node_input(members[i], BIAS);
    }
    Builder builder = builder_before(first);
    builder.scope = first->name;
    Node *group = emit_node(&builder, MACHINE_DOMAIN, "Linear",
                            (ValueList){inputs, (size_t)(WEIGHT + 2 * count)}, count,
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
    return graph_walk(model->graph, group_graph, NULL);
}
