// Loop. The body takes (iteration, condition, carried...) and gives (condition, carried...,
// scans...). Its condition is obeyed even when the node has none, as ONNX Runtime does.
#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

typedef struct {
    const Graph *body;
    int carried;
} Loop;

static Status parse_loop(const Node *node, void *params) {
    const Attribute *body = node_attribute(node, "body", ATTRIBUTE_GRAPH);
    if (!body) return fail(ERR_INVALID, "'body' is missing");
    int carried = MAX(node->input_count - 2, 0);
    for (int i = 0; i < carried; i++)
        if (!node->inputs[i + 2]) return fail(ERR_INVALID, "input %d is missing", i + 2);
    if (node->output_count < carried)
        return fail(ERR_INVALID, "it carries %d values but has %d outputs", carried,
                    node->output_count);
    if (body->graph->inputs.count != (size_t)carried + 2 ||
        body->graph->outputs.count != (size_t)node->output_count + 1)
        return fail(ERR_INVALID, "its body must have %d inputs and %d outputs", carried + 2,
                    node->output_count + 1);
    *(Loop *)params = (Loop){body->graph, carried};
    return OK;
}

static Status require_condition(const Tensor *condition) {
    TRY(require_type(condition, TYPE_SET(TYPE_BOOL), "the condition"));
    return require_scalar(condition, "the condition");
}

// Inference looks into the body itself.
static Status shape_loop(OpCall *call) {
    TRY(require_type(op_input(call, 0), TYPE_SET(TYPE_INT64), "the trip count"));
    TRY(require_scalar(op_input(call, 0), "the trip count"));
    return require_condition(op_input(call, 1));
}

// One element, as a scalar unless the body declares axes for it.
static Status make_counter(OpHost *host, const Value *input, DataType type, int64_t value,
                           Tensor *tensor) {
    *tensor = (Tensor){.type = type, .rank = input->declared ? MAX(input->declared->rank, 0) : 0};
    for (int i = 0; i < tensor->rank; i++) tensor->dims[i] = 1;
    TRY(host->allocate(host, tensor));
    convert_numbers(TYPE_INT64, &value, type, tensor->data, 1);
    return OK;
}

// The first axis of `scan` is its room, which doubles, until the loop ends.
static Status append_scan(OpHost *host, Tensor *scan, Dim iteration, const Tensor *item) {
    TRY(require_type(item, TYPES_EVERYDAY, "a scan output"));
    TRY(check_result_rank(item->rank + 1));
    Tensor wanted = {item->type, item->rank + 1, {scan->dims[0]}};
    memcpy(wanted.dims + 1, item->dims, (size_t)item->rank * sizeof(Dim));
    if (iteration > 0 && (scan->type != wanted.type || !tensor_same_shape(scan, &wanted)))
        return fail(ERR_INVALID, "a scan output changes from %s %s to %s %s", type_name(scan->type),
                    dims_text(scan->rank - 1, scan->dims + 1).text, type_name(item->type),
                    shape_text(item).text);
    size_t count = tensor_count(item), bytes = count * type_size(item->type);
    if (iteration == 0 || iteration == scan->dims[0]) {
        wanted.dims[0] = MAX(2 * iteration, 1);
        TRY(host->allocate(host, &wanted));
        copy_bytes(wanted.data, scan->data, (size_t)iteration * bytes);
        host->release(host, scan);
        *scan = wanted;
    }
    copy_bytes(element_at(scan, (size_t)iteration * count), item->data, bytes);
    return OK;
}

// With no iteration to go by, the shape is the declared one, with 0 for what is not a size.
static Status make_empty_scan(OpHost *host, const GraphOutput *output, Tensor *scan) {
    Tensor item = output->value->fact;
    const Declaration *declared = output->declared;
    if (declared && declared->type != TYPE_UNDEFINED) item.type = declared->type;
    if (declared && declared->rank != RANK_UNKNOWN)
        tensor_describe(&item, item.type, declared->rank, declared->dims);
    if (item.type == TYPE_UNDEFINED)
        return fail(ERR_INVALID, "scan output '%s' declares no type", output->value->name);
    TRY(check_result_rank(item.rank + 1));
    *scan = (Tensor){item.type, MAX(item.rank, 0) + 1, {}};
    for (int i = 0; i < item.rank; i++) scan->dims[i + 1] = MAX(item.dims[i], 0);
    return host->allocate(host, scan);
}

// The node's outputs hold the carried values and the scans between iterations.
static Status take_results(OpCall *call, int64_t iteration, Tensor *results, bool *goes_on) {
    const Loop *loop = call->params;
    TRY(require_condition(&results[0]));
    *goes_on = *(const uint8_t *)results[0].data;
    for (int i = 0; i < loop->carried; i++) {
        TRY(require_same_type(&call->outputs[i], &results[i + 1]));
        Tensor previous = call->outputs[i];
        call->outputs[i] = results[i + 1];
        results[i + 1] = previous;
    }
    for (int i = loop->carried; i < call->output_count; i++)
        TRY(append_scan(call->host, &call->outputs[i], iteration, &results[i + 1]));
    return OK;
}

static Status run_iteration(OpCall *call, int64_t iteration, Tensor *arguments, Tensor *results,
                            bool *goes_on) {
    const Loop *loop = call->params;
    OpHost *host = call->host;
    memcpy(arguments + 2, call->outputs, (size_t)loop->carried * sizeof *arguments);
    TRY(make_counter(host, loop->body->inputs.items[0], TYPE_INT64, iteration, &arguments[0]));
    Status status = host->run_graph(host, loop->body, arguments, results);
    host->release(host, &arguments[0]);
    TRY(status);
    status = take_results(call, iteration, results, goes_on);
    for (int i = 0; i <= call->output_count; i++) host->release(host, &results[i]);
    return status;
}

static Status run_loop(OpCall *call) {
    const Loop *loop = call->params;
    OpHost *host = call->host;
    const Tensor *trips = op_input(call, 0), *condition = op_input(call, 1);
    int64_t limit = trips ? tensor_index_at(trips, 0) : INT64_MAX, done = 0;
    bool goes_on = !condition || *(const uint8_t *)condition->data;
    size_t argument_count = loop->body->inputs.count;
    Tensor *arguments =
        host->scratch(host, (argument_count + loop->body->outputs.count) * sizeof(Tensor));
    TRY_ALLOC(arguments);
    for (int i = 0; i < loop->carried; i++) {
        call->outputs[i] = *call->inputs[i + 2];
        host->retain(host, &call->outputs[i]);
    }
    TRY(make_counter(host, loop->body->inputs.items[1], TYPE_BOOL, true, &arguments[1]));
    Status status = OK;
    for (; status == OK && goes_on && done < limit; done++)
        status = run_iteration(call, done, arguments, arguments + argument_count, &goes_on);
    host->release(host, &arguments[1]);
    TRY(status);
    for (int i = loop->carried; i < call->output_count; i++) {
        if (done == 0)
            TRY(make_empty_scan(host, &loop->body->outputs.items[i + 1], &call->outputs[i]));
        call->outputs[i].dims[0] = done;
    }
    return OK;
}

const Operator OP_LOOP = {
    .name = "Loop",
    .since = MIN_OPSET,
    .max_inputs = ANY_COUNT,
    .max_outputs = ANY_COUNT,
    .flags = OP_ALLOCATES,
    .takes_cache = op_passes_cache,
    .params_size = sizeof(Loop),
    .parse = parse_loop,
    .shape = shape_loop,
    .run = run_loop,
};
