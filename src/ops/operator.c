#include "ops/operator.h"

static void name_node_in_message(const Node *node) {
    if (node->name && node->name[0])
        error_prefix("%s '%s'", node->op_type, node->name);
    else
        error_prefix("%s", node->op_type);
}

static Status check_counts(const Operator *op, const Node *node) {
    if (node->input_count > op->max_inputs)
        return fail(ERR_INVALID, "it has %d inputs but takes at most %d", node->input_count,
                    op->max_inputs);
    for (int i = 0; i < op->min_inputs; i++)
        if (!node_input(node, i)) return fail(ERR_INVALID, "input %d is missing", i);
    if (node->output_count < 1) return fail(ERR_INVALID, "it has no output");
    if (node->output_count > op->max_outputs)
        return fail(ERR_UNSUPPORTED, "it has %d outputs but gives at most %d", node->output_count,
                    op->max_outputs);
    return OK;
}

static Status parse_node(const Operator *op, const Node *node, Arena *arena, const void **params) {
    TRY(check_counts(op, node));
    void *parsed = nullptr;
    if (op->params_size) TRY_ALLOC(parsed = arena_alloc(arena, 1, op->params_size));
    *params = parsed;
    if (op->release) TRY(arena_defer(arena, op->release, parsed));
    return op->parse ? op->parse(node, parsed) : OK;
}

Status operator_bind(const Node *node, Arena *arena, const Operator **op, const void **params) {
    *op = operator_find(node);
    if (!*op)
        return fail(ERR_UNSUPPORTED, "operator %s%s%s is not supported at opset %d", node->domain,
                    node->domain[0] ? "." : "", node->op_type, node->opset);
    Status status = parse_node(*op, node, arena, params);
    if (status != OK) name_node_in_message(node);
    return status;
}

bool op_passes_cache(const OpCall *call, int input) {
    (void)call, (void)input;
    return true;
}

static Status check_sized(const Tensor *output) {
    if (tensor_is_sized(output)) return OK;
    return fail(ERR_INVALID, "the inputs give it the impossible shape %s", shape_text(output).text);
}

static Status share_input(OpCall *call) {
    Tensor *output = &call->outputs[0];
    size_t bytes;
    TRY(check_sized(output));
    TRY(tensor_byte_size(output, &bytes));
    output->data = call->inputs[0]->data;
    output->owner = call->inputs[0]->owner;
    output->is_cache = call->inputs[0]->is_cache;
    call->host->retain(call->host, output);
    return OK;
}

static Status execute(const Operator *op, OpCall *call) {
    TRY(op->shape(call));
    if (op->flags & OP_VIEW) return share_input(call);
    if (op->flags & OP_ALLOCATES) return op->run(call);
    bool all_empty = true;
    for (int i = 0; i < call->output_count; i++) {
        Tensor *output = &call->outputs[i];
        if (output->type == TYPE_UNDEFINED && !op_wants(call, i)) continue;
        TRY(check_sized(output));
        if (!output->is_cache) TRY(call->host->allocate(call->host, output));
        all_empty &= tensor_count(output) == 0;
    }
    return all_empty ? OK : op->run(call);
}

Status operator_execute(const Operator *op, OpCall *call) {
    for (int i = 0; i < call->output_count; i++) call->outputs[i] = (Tensor){.rank = RANK_UNKNOWN};
    Status status = execute(op, call);
    if (status == OK) return OK;
    for (int i = 0; i < call->output_count; i++) {
        Tensor *output = &call->outputs[i];
        if (output->data) call->host->release(call->host, output);
        output->data = output->owner = nullptr;
    }
    name_node_in_message(call->node);
    return status;
}

// Results live as long as the caller's arena, so holds need no counting.
typedef struct {
    OpHost host;
    Arena *results;
    Arena *scratch;
} ArenaHost;

static void *aligned_in(Arena *arena, size_t bytes) {
    char *memory = arena_alloc(arena, MIN(bytes, SIZE_MAX - CACHE_LINE) + CACHE_LINE, 1);
    return memory ? memory + -(uintptr_t)memory % CACHE_LINE : nullptr;
}

static Status allocate_in_arena(OpHost *host, Tensor *tensor) {
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    TRY_ALLOC(tensor->data = aligned_in(((ArenaHost *)host)->results, bytes));
    return OK;
}

static void retain_nothing(OpHost *host, const Tensor *tensor) {
    (void)host, (void)tensor;
}

static void forget_data(OpHost *host, Tensor *tensor) {
    (void)host;
    tensor->data = tensor->owner = nullptr;
}

static void *scratch_in_arena(OpHost *host, size_t bytes) {
    return aligned_in(((ArenaHost *)host)->scratch, bytes);
}

static char *text_in_arena(OpHost *host, size_t bytes) {
    return arena_alloc(((ArenaHost *)host)->results, MAX(bytes, 1), 1);
}

static Status refuse_graph(OpHost *host, const Graph *graph, const Tensor *inputs,
                           Tensor *outputs) {
    (void)host, (void)graph, (void)inputs, (void)outputs;
    return fail(ERR_UNSUPPORTED, "a subgraph runs only in a plan");
}

Status operator_evaluate(const Node *node, const Tensor *const *inputs, Arena *arena,
                         Tensor *outputs) {
    SCOPED_ARENA Arena scratch = {};
    ArenaHost host = {
        .host = {allocate_in_arena, retain_nothing, forget_data, scratch_in_arena, text_in_arena,
                 refuse_graph},
        .results = arena,
        .scratch = &scratch,
    };
    OpCall call = {
        .node = node,
        .inputs = inputs,
        .input_count = node->input_count,
        .outputs = outputs,
        .output_count = node->output_count,
        .host = &host.host,
    };
    const Operator *op;
    TRY(operator_bind(node, &scratch, &op, &call.params));
    return operator_execute(op, &call);
}
