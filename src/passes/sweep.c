#include "passes/sweep.h"

#include "base/interrupt.h"
#include "graph/construct.h"

// Finding what a Loop keeps takes several trials of its body, which multiply when Loops nest.
enum { MAX_TRIED_LOOP_DEPTH = 2, MAX_LOOP_TRIALS = 6 };

bool value_is_visible(const Value *value, const Graph *graph) {
    if (!value || (value->producer && !value->producer->graph)) return false;
    while (graph && graph != value->graph) graph = graph->parent ? graph->parent->graph : nullptr;
    return graph != nullptr;
}

Node *emit_like(Builder *builder, const Node *model, ValueList inputs, int output_count) {
    AttributeList attributes = {model->attributes, (size_t)model->attribute_count};
    Node *node =
        emit_node(builder, model->domain, model->op_type, inputs, output_count, attributes);
    if (node) node->opset = model->opset, node->name = model->name;
    return node;
}

Status sweep_remove(Sweep *sweep, Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->producer)
            TRY(array_push(&sweep->maybe_dead, node->inputs[i]->producer));
    node_remove(node);
    return OK;
}

Status sweep_replace(Sweep *sweep, Node *node, const Builder *builder, ValueList results) {
    if (builder) TRY(builder->status);
    for (int i = 0; i < MIN(node->output_count, (int)results.count); i++)
        if (node->outputs[i] && results.items[i])
            TRY(value_replace(node->outputs[i], results.items[i]));
    return sweep_remove(sweep, node);
}

// Rules count readers, so a dead one must not linger.
static Status remove_dead(Sweep *sweep) {
    while (sweep->maybe_dead.count) {
        Node *node = sweep->maybe_dead.items[--sweep->maybe_dead.count];
        bool is_dead = node->graph != nullptr;
        for (int i = 0; is_dead && i < node->output_count; i++)
            is_dead = !node->outputs[i] || value_is_unused(node->outputs[i]);
        if (is_dead) TRY(sweep_remove(sweep, node));
    }
    return OK;
}

static void note_origins(Sweep *sweep, Value *value) {
    for (int axis = 0; value && sweep->rule_count && axis < value->fact.rank; axis++) {
        Symbol *symbol = symbol_of(&sweep->symbols, value->fact.dims[axis]);
        if (symbol && !value_is_visible(symbol->origin, value->graph))
            symbol->origin = value, symbol->axis = axis;
    }
}

// What holds for both. Sizes that differ become DIM_UNKNOWN.
static Tensor join(const Tensor *a, const Tensor *b) {
    if (a->type != b->type || a->rank != b->rank) return UNKNOWN_FACT;
    Tensor both = {.type = a->type, .rank = a->rank};
    for (int i = 0; i < a->rank; i++)
        both.dims[i] = a->dims[i] == b->dims[i] ? a->dims[i] : DIM_UNKNOWN;
    return both;
}

static void set_fact(Sweep *sweep, Value *value, Tensor fact) {
    for (int i = 0; i < fact.rank; i++)
        if (fact.dims[i] == DIM_UNKNOWN) fact.dims[i] = symbol_fresh(&sweep->symbols);
    if (value) value->fact = fact;
}

static Status sweep_graph(Sweep *sweep, Graph *graph);

static bool is_well_formed_loop(const Node *node, const Graph *body) {
    return node_is(node, "Loop") && node->input_count >= 2 &&
           body->inputs.count == (size_t)node->input_count &&
           body->outputs.count + 1 >= body->inputs.count;
}

// Gives the body's inputs what is assumed of the carried values, and infers it without rewriting.
// Whatever an iteration does not keep is then taken out of the assumptions.
static Status try_loop_body(Sweep *sweep, Graph *body, Tensor *assumed, bool *stable) {
    for (size_t i = 0; i < body->inputs.count; i++)
        set_fact(sweep, body->inputs.items[i], assumed[i]);
    size_t rule_count = sweep->rule_count;
    sweep->rule_count = 0;
    Status status = sweep_graph(sweep, body);
    sweep->rule_count = rule_count;
    *stable = true;
    for (size_t i = 2; i < body->inputs.count; i++) {
        Tensor kept = join(&assumed[i], &body->outputs.items[i - 1].value->fact);
        *stable &= kept.rank == assumed[i].rank;
        for (int axis = 0; axis < kept.rank; axis++)
            *stable &= kept.dims[axis] == assumed[i].dims[axis];
        assumed[i] = kept;
    }
    return status;
}

// The carried values get the facts that hold before the first iteration and after every one.
static Status infer_loop_inputs(Sweep *sweep, Node *loop, Graph *body) {
    Tensor *assumed = arena_new(&sweep->arena, Tensor, body->inputs.count);
    TRY_ALLOC(assumed);
    for (int i = 0; i < loop->input_count; i++) {
        const Value *initial = i >= 2 ? loop->inputs[i] : nullptr;
        assumed[i] = initial ? join(&initial->fact, &initial->fact) : UNKNOWN_FACT;
    }
    // The iteration number is a scalar unless the body declares axes for it.
    const Declaration *counter = body->inputs.items[0]->declared;
    assumed[0] = (Tensor){TYPE_INT64, counter && counter->rank > 0 ? RANK_UNKNOWN : 0};
    bool stable = false;
    for (int trial = 0; trial < MAX_LOOP_TRIALS && !stable; trial++)
        TRY(try_loop_body(sweep, body, assumed, &stable));
    for (int i = 0; i < loop->input_count; i++) {
        set_fact(sweep, body->inputs.items[i], stable ? assumed[i] : UNKNOWN_FACT);
        if (stable && i >= 2) set_fact(sweep, node_output(loop, i - 2), assumed[i]);
    }
    return OK;
}

static void infer_if_outputs(Sweep *sweep, Node *node) {
    const Attribute *a = node_attribute(node, "then_branch", ATTRIBUTE_GRAPH);
    const Attribute *b = node_attribute(node, "else_branch", ATTRIBUTE_GRAPH);
    if (!a || !b) return;
    for (size_t i = 0; i < MIN(a->graph->outputs.count, b->graph->outputs.count); i++)
        set_fact(
            sweep, node_output(node, (int)i),
            join(&a->graph->outputs.items[i].value->fact, &b->graph->outputs.items[i].value->fact));
}

static Status sweep_subgraphs(Sweep *sweep, Node *node) {
    for (int i = 0; i < node->output_count; i++) set_fact(sweep, node->outputs[i], UNKNOWN_FACT);
    for (int i = 0; i < node->attribute_count; i++) {
        Graph *graph = attribute_graph(&node->attributes[i]);
        if (!graph) continue;
        for (size_t j = 0; j < graph->inputs.count; j++)
            graph->inputs.items[j]->fact = UNKNOWN_FACT;
        bool is_loop = is_well_formed_loop(node, graph);
        sweep->loop_depth += is_loop;
        if (is_loop && sweep->loop_depth <= MAX_TRIED_LOOP_DEPTH)
            TRY(infer_loop_inputs(sweep, node, graph));
        TRY(sweep_graph(sweep, graph));
        sweep->loop_depth -= is_loop;
    }
    if (node_is(node, "If")) infer_if_outputs(sweep, node);
    return OK;
}

static Status apply_rules(Sweep *sweep, Node *node) {
    // Such an Identity gives an output its name, and replacing it would only make another.
    if (node_is(node, "Identity") && node_output(node, 0) && node->outputs[0]->output_listings)
        return OK;
    for (size_t i = 0; i < sweep->rule_count && node->graph; i++) {
        const Rule *rule = &sweep->rules[i];
        if (!rule->op_type ||
            (rule->op_type[0] == node->op_type[0] && node_is(node, rule->op_type)))
            TRY(rule->apply(sweep, node));
    }
    return OK;
}

// A node with subgraphs is offered to the rules before those are swept, and without output facts.
static Status visit(Sweep *sweep, Node *node, Node **next) {
    TRY(interrupt_poll());
    Graph *graph = node->graph;
    Node *previous = node->previous;
    bool has_subgraph = node_has_subgraph(node);
    if (!has_subgraph) TRY(infer_node(&sweep->symbols, node));
    TRY(apply_rules(sweep, node));
    if (!node->graph) {
        *next = previous ? previous->next : graph->first;
        return remove_dead(sweep);
    }
    if (has_subgraph) TRY(sweep_subgraphs(sweep, node));
    for (int i = 0; i < node->output_count; i++) note_origins(sweep, node->outputs[i]);
    *next = node->next;
    return OK;
}

static Status sweep_graph(Sweep *sweep, Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) note_origins(sweep, graph->inputs.items[i]);
    for (size_t i = 0; i < graph->initializers.count; i++) {
        Value *value = graph->initializers.items[i];
        if (value->is_input) continue;
        TRY(infer_constant(value));
        if (sweep->rule_count) sweep->weight_bytes += weight_byte_size(value->weight);
    }
    for (Node *node = graph->first; node;)
        if (node->graph)
            TRY(visit(sweep, node, &node));
        else
            node = node->next;
    return sweep->symbols.status;
}

static void infer_input(Sweep *sweep, Value *input) {
    const Declaration *declared = input->declared;
    Tensor fact = UNKNOWN_FACT;
    if (declared && declared->is_tensor) {
        fact = (Tensor){.type = declared->type, .rank = declared->rank};
        for (int i = 0; i < fact.rank; i++)
            fact.dims[i] = declared->dims[i] >= 0 ? declared->dims[i] : DIM_UNKNOWN;
    }
    if (input->weight) { // a default need not agree with the declaration
        Tensor fallback = weight_peek(input->weight);
        fact = join(&fact, &fallback);
    }
    set_fact(sweep, input, fact);
}

static void sweep_free(Sweep *sweep) {
    symbols_free(&sweep->symbols);
    arena_free(&sweep->arena);
    map_free(&sweep->computations);
    buffer_free(&sweep->key);
    mem_free((void *)sweep->maybe_dead.items);
}

Status sweep_model(Model *model, const Rule *rules, size_t rule_count) {
    SCOPED(sweep_free) Sweep sweep = {.rules = rules, .rule_count = rule_count};
    for (size_t i = 0; i < model->graph->inputs.count; i++)
        infer_input(&sweep, model->graph->inputs.items[i]);
    return sweep_graph(&sweep, model->graph);
}

Status infer_shapes(Model *model) {
    return sweep_model(model, nullptr, 0);
}
