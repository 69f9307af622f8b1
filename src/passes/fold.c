#include "passes/fold.h"

#include "ops/operator.h"
#include "passes/rules/rules.h"

// A result may be this many times its inputs, plus the allowance; so may all results together be
// of all weights. That lets int8 weights widen, but no small file ask for much.
enum { MAX_GROWTH = 4, NODE_ALLOWANCE = 1 << 20, MODEL_ALLOWANCE = 16 << 20 };
enum { MAX_FOLDED_OUTPUTS = 16 };

// Roughly, and never more than, the bytes that leave the file with a node.
static size_t bytes_saved(const Node *node) {
    size_t bytes = strlen(node->op_type) + (node->name ? strlen(node->name) : 0);
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (!input) continue;
        bytes += strlen(input->name) + 2;
        const Weight *weight = value_constant(input);
        if (weight && value_sole_reader(input) == node)
            bytes += weight_count(weight) * type_bits(weight->stored_type) / 8;
    }
    return bytes;
}

// False unless every output has a known size. A graph's output keeps the node that makes it.
static bool measure_outputs(const Node *node, size_t *total) {
    *total = 0;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = node->outputs[i];
        size_t bytes;
        if (!output) continue;
        if (output->output_listings || !tensor_is_sized(&output->fact) ||
            tensor_byte_size(&output->fact, &bytes) != OK)
            return false;
        *total += bytes;
    }
    return node_output(node, 0) && node->output_count <= MAX_FOLDED_OUTPUTS;
}

static Status make_constant(Value *value, Weight weight) {
    TRY(value_make_constant(value, weight));
    return infer_constant(value);
}

// `results` has an entry for each output, with data that lives as long as the model.
static Status become_constants(Sweep *sweep, Node *node, const Tensor *results) {
    for (int i = 0; i < node->output_count; i++) {
        const Tensor *r = &results[i];
        if (node->outputs[i])
            TRY(make_constant(node->outputs[i], weight_dense(r->type, r->rank, r->dims, r->data)));
    }
    return sweep_remove(sweep, node);
}

static bool take_tracked(const Node *node, Tensor *results) {
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        results[i] = node->outputs[i]->fact;
        if (!results[i].data || fact_holds_symbols(&results[i])) return false;
    }
    return true;
}

static bool find_view(const Node *node, Weight *view) {
    const Weight *source = value_constant(node_input(node, 0));
    if (!source || node->output_count != 1 || !type_size(source->type)) return false;
    const Tensor *result = &node->outputs[0]->fact;
    *view = *source;
    if (node_is(node, "Identity")) return true;
    if (node_is(node, "Cast")) {
        view->type = result->type;
        bool is_half = source->type == TYPE_FLOAT16 || source->type == TYPE_BFLOAT16;
        return result->type == source->type || (is_half && result->type == TYPE_FLOAT32);
    }
    int64_t order[MAX_RANK];
    if (transpose_order(node, order)) {
        for (int i = 0; i < source->rank; i++)
            view->dims[i] = source->dims[order[i]], view->strides[i] = source->strides[order[i]];
        return true;
    }
    view->type = view->stored_type;
    const Operator *op = operator_find(node);
    if (!op || !(op->flags & OP_VIEW) || !weight_is_dense(view) ||
        tensor_count(result) != weight_count(source))
        return false;
    *view = weight_dense(source->stored_type, result->rank, result->dims, source->data);
    view->type = source->type;
    view->mapped = source->mapped;
    return true;
}

// False unless all inputs are constants. `copied` is what must be copied to read them as tensors.
static bool measure_inputs(const Node *node, size_t *total, size_t *copied) {
    *total = *copied = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        const Weight *weight = value_constant(node->inputs[i]);
        if (!weight || weight->type == TYPE_STRING) return false;
        *total += weight_byte_size(weight);
        if (!weight_peek(weight).data) *copied += weight_byte_size(weight);
    }
    return node_is_deterministic(node);
}

static Status evaluate(Sweep *sweep, Node *node) {
    SCOPED_ARENA Arena scratch = {};
    size_t count = (size_t)node->input_count;
    Tensor *tensors = arena_new(&scratch, Tensor, count), results[MAX_FOLDED_OUTPUTS];
    const Tensor **inputs = arena_new(&scratch, const Tensor *, count);
    TRY_ALLOC(tensors && inputs);
    for (size_t i = 0; i < count; i++) {
        if (!node->inputs[i]) continue;
        TRY(weight_tensor(node->inputs[i]->weight, &scratch, &tensors[i]));
        inputs[i] = &tensors[i];
    }
    Status status = operator_evaluate(node, inputs, &scratch, results);
    if (status != OK) return status == ERR_MEMORY ? status : OK; // the run will report it
    for (int i = 0; i < node->output_count; i++) {
        size_t bytes;
        if (!node->outputs[i]) continue;
        if (results[i].type == TYPE_STRING) return OK;
        TRY(tensor_byte_size(&results[i], &bytes));
        TRY_ALLOC(results[i].data = arena_copy(&node->graph->model->arena, results[i].data, bytes));
    }
    return become_constants(sweep, node, results);
}

static Status fold(Sweep *sweep, Node *node, FoldMode mode) {
    size_t bytes, input_bytes, copied;
    if (node_has_subgraph(node) || !measure_outputs(node, &bytes)) return OK;
    Weight view;
    const Attribute *given =
        node_is(node, "Constant") ? node_attribute(node, "value", ATTRIBUTE_TENSOR) : nullptr;
    if (given) view = *given->tensor, sweep->weight_bytes += bytes;
    if (!given && mode == FOLD_FOR_SAVING && bytes > bytes_saved(node)) return OK;
    if (given || find_view(node, &view)) {
        if (given) node->outputs[0]->stored = given->stored;
        TRY(make_constant(node->outputs[0], view));
        return sweep_remove(sweep, node);
    }
    Tensor results[MAX_FOLDED_OUTPUTS];
    if (take_tracked(node, results)) return become_constants(sweep, node, results);

    if (!measure_inputs(node, &input_bytes, &copied) ||
        bytes > MAX_GROWTH * input_bytes + NODE_ALLOWANCE ||
        sweep->folded_bytes + bytes + copied > MAX_GROWTH * sweep->weight_bytes + MODEL_ALLOWANCE)
        return OK;
    sweep->folded_bytes += bytes + copied;
    return evaluate(sweep, node);
}

Status fold_for_running(Sweep *sweep, Node *node) {
    return fold(sweep, node, FOLD_FOR_RUNNING);
}

// Before IR version 4, an initializer had to be an input too.
static Status fold_for_saving(Sweep *sweep, Node *node) {
    return node->graph->model->ir_version < 4 ? OK : fold(sweep, node, FOLD_FOR_SAVING);
}

Status fold_constants(Model *model, FoldMode mode) {
    const Rule rules[] = {
        {"If", inline_constant_if},
        {nullptr, mode == FOLD_FOR_SAVING ? fold_for_saving : fold_for_running},
    };
    return sweep_model(model, rules, COUNT_OF(rules));
}
