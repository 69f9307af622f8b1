// Convolutions run with channels last. Each one becomes a FusedConv between two Transposes; the
// second then sinks through what follows, until the next convolution's cancels it. On the way,
// the FusedConv takes in the nodes that its epilogue can do.
#include "runtime/fuse_convolution.h"

#include <math.h>

#include "kernels/window.h"
#include "ops/operator.h"
#include "passes/match.h"
#include "passes/sweep.h"

enum { IMAGE, WEIGHTS, BIAS, SCALE, RESIDUAL, CONV_INPUTS };

static bool is_image(const Value *value) {
    return value && value->fact.type == TYPE_FLOAT32 && value->fact.rank >= 3 &&
           value->fact.rank <= 2 + WINDOW_AXES;
}

static void order_of_turn(int rank, bool to_last, int64_t order[MAX_RANK]) {
    order[0] = 0;
    for (int i = 1; i < rank; i++) order[i] = to_last ? i + 1 : i - 1;
    if (to_last)
        order[rank - 1] = 1;
    else
        order[1] = rank - 1;
}

static Value *emit_turn(Builder *builder, Value *image, int rank, bool to_last) {
    int64_t order[MAX_RANK];
    order_of_turn(rank, to_last, order);
    IntList perm = {order, (size_t)rank};
    return emit(builder, "Transpose", VALUES(image), ATTRS(INTS_ATTR("perm", perm)));
}

// The same image with its channels last, if it was made from that; or nullptr.
static Value *before_turn(const Value *image) {
    if (!is_image(image)) return nullptr;
    int64_t order[MAX_RANK];
    order_of_turn(image->fact.rank, false, order);
    const Node *turn = image->producer;
    return turn && transposes_as(turn, image->fact.rank, order) ? turn->inputs[0] : nullptr;
}

static Node *emit_machine(Builder *builder, const char *op_type, const Node *like,
                          ValueList inputs) {
    Node *node = emit_node(builder, MACHINE_DOMAIN, op_type, inputs, 1,
                           (AttributeList){like->attributes, (size_t)like->attribute_count});
    if (node) node->name = like->name;
    return node;
}

static void set_text(Builder *builder, Node *node, const char *name, const char *text) {
    if (node) builder_fail(builder, node_set_attribute(node, STRING_ATTR(name, text)));
}

// Replaces `node` by the result of `turned`, which has its channels last.
static Status replace_turned(Sweep *sweep, Node *node, Builder *builder, const Node *turned) {
    TRY(builder->status);
    Value *result = emit_turn(builder, turned->outputs[0], node->outputs[0]->fact.rank, false);
    return sweep_replace(sweep, node, builder, VALUES(result));
}

static Status turn_convolution(Sweep *sweep, Node *node) {
    Value *image = node->inputs[IMAGE];
    if (!is_image(image) || !is_image(node->outputs[0])) return OK;
    Builder builder = builder_before(node);
    Value *turned = before_turn(image);
    if (!turned) turned = emit_turn(&builder, image, image->fact.rank, true);
    Node *fused = emit_machine(
        &builder, "FusedConv", node,
        VALUES(turned, node->inputs[WEIGHTS], node_input(node, BIAS), nullptr, nullptr));
    set_text(&builder, fused, "activation", "none");
    return replace_turned(sweep, node, &builder, fused);
}

static Status turn_pool(Sweep *sweep, Node *node) {
    Value *turned = before_turn(node->inputs[0]);
    if (!turned || !is_image(node->outputs[0]) || node_output(node, 1)) return OK;
    Builder builder = builder_before(node);
    Node *pool = emit_machine(&builder, "ChannelsLastPool", node, VALUES(turned));
    set_text(&builder, pool, "kind", node->op_type);
    return replace_turned(sweep, node, &builder, pool);
}

static bool is_single_number(const Value *value) {
    return tensor_is_sized(&value->fact) && tensor_count(&value->fact) == 1;
}

static Status turn_elementwise(Sweep *sweep, Node *node) {
    const Operator *op = operator_find(node);
    Value *inputs[3] = {};
    if (!op || !(op->flags & OP_ELEMENTWISE) || node->output_count != 1 ||
        node->input_count > (int)COUNT_OF(inputs) || !is_image(node->outputs[0]))
        return OK;
    bool any_turned = false;
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i], *turned = before_turn(input);
        if (turned && input->fact.rank != node->outputs[0]->fact.rank) return OK;
        if (!turned && input && !is_single_number(input)) return OK;
        inputs[i] = turned ? turned : input;
        any_turned |= turned != nullptr;
    }
    if (!any_turned) return OK;
    Builder builder = builder_before(node);
    Node *copy = emit_like(&builder, node, (ValueList){inputs, (size_t)node->input_count}, 1);
    return replace_turned(sweep, node, &builder, copy);
}

// ---- The epilogue

// The FusedConv behind a value that only `reader` reads, if it has no activation yet; or nullptr.
static Node *open_convolution(const Value *value, const Node *reader) {
    Node *node = value ? value->producer : nullptr;
    bool open = node_is_machine(node, "FusedConv") && node->graph == reader->graph &&
                value_sole_reader(value) == reader &&
                span_is(node_string(node, "activation", ""), "none");
    return open ? node : nullptr;
}

static Node *emit_copy(Builder *builder, const Node *convolution) {
    return emit_like(builder, convolution, (ValueList){convolution->inputs, CONV_INPUTS}, 1);
}

static Status absorb_relu(Sweep *sweep, Node *node) {
    const Node *convolution = open_convolution(node->inputs[0], node);
    if (!convolution) return OK;
    Builder builder = builder_before(node);
    Node *fused = emit_copy(&builder, convolution);
    set_text(&builder, fused, "activation", "relu");
    TRY(builder.status);
    return sweep_replace(sweep, node, &builder, VALUES(fused->outputs[0]));
}

static Status absorb_residual(Sweep *sweep, Node *node) {
    for (int side = 0; side < 2; side++) {
        const Node *convolution = open_convolution(node->inputs[side], node);
        Value *residual = node->inputs[!side];
        if (!convolution || convolution->inputs[RESIDUAL] ||
            !tensor_same_shape(&residual->fact, &node->inputs[side]->fact))
            continue;
        Builder builder = builder_before(node);
        Node *fused = emit_copy(&builder, convolution);
        TRY(builder.status);
        TRY(node_set_input(fused, RESIDUAL, residual));
        return sweep_replace(sweep, node, &builder, VALUES(fused->outputs[0]));
    }
    return OK;
}

static bool is_channel_constant(const Value *value, Dim channels) {
    const Weight *weight = value_constant(value);
    return weight && weight->type == TYPE_FLOAT32 && weight->rank == 1 &&
           weight->dims[0] == channels;
}

static float element_of(const Value *constant, size_t index) {
    float element = 0;
    if (constant) weight_read(constant->weight, index, 1, &element);
    return element;
}

static Status absorb_batch_norm(Sweep *sweep, Node *node) {
    enum { GAMMA = 1, BETA, MEAN, VARIANCE };
    Value *image = node->inputs[0], *turned = before_turn(image);
    const Node *convolution = turned ? open_convolution(turned, image->producer) : nullptr;
    if (!convolution || value_sole_reader(image) != node || node->graph != convolution->graph ||
        !is_image(node->outputs[0]) || convolution->inputs[SCALE] || convolution->inputs[RESIDUAL])
        return OK;
    Dim channels = fact_dim(image, 1);
    const Value *old_bias = convolution->inputs[BIAS];
    if (old_bias && !is_channel_constant(old_bias, channels)) return OK;
    for (int i = GAMMA; i <= VARIANCE; i++)
        if (!is_channel_constant(node->inputs[i], channels)) return OK;

    SCOPED(mem_release) float *scale = mem_alloc((size_t)channels, 2 * sizeof *scale);
    TRY_ALLOC(scale);
    float *bias = scale + channels, epsilon = node_float(node, "epsilon", 1e-5F);
    for (size_t i = 0; i < (size_t)channels; i++) {
        Value *const *in = node->inputs;
        scale[i] = element_of(in[GAMMA], i) / sqrtf(element_of(in[VARIANCE], i) + epsilon);
        bias[i] = (element_of(old_bias, i) - element_of(in[MEAN], i)) * scale[i] +
                  element_of(in[BETA], i);
    }
    Builder builder = builder_before(node);
    Value *scales = emit_tensor(&builder, &(Tensor){TYPE_FLOAT32, 1, {channels}, scale});
    Value *biases = emit_tensor(&builder, &(Tensor){TYPE_FLOAT32, 1, {channels}, bias});
    Node *fused = emit_like(
        &builder, convolution,
        VALUES(convolution->inputs[IMAGE], convolution->inputs[WEIGHTS], biases, scales, nullptr),
        1);
    return replace_turned(sweep, node, &builder, fused);
}

static Status find_convolution(Graph *graph, void *found) {
    for (const Node *node = graph->first; node; node = node->next)
        *(bool *)found |= node_is(node, "Conv");
    return OK;
}

Status fuse_convolutions(Model *model) {
    static const Rule RULES[] = {
        {"Conv", turn_convolution},   {"BatchNormalization", absorb_batch_norm},
        {"Add", absorb_residual},     {"Relu", absorb_relu},
        {"MaxPool", turn_pool},       {"AveragePool", turn_pool},
        {"GlobalMaxPool", turn_pool}, {"GlobalAveragePool", turn_pool},
        {nullptr, turn_elementwise},
    };
    bool found = false;
    TRY(graph_walk(model->graph, find_convolution, &found));
    return found ? sweep_model(model, RULES, COUNT_OF(RULES)) : OK;
}
