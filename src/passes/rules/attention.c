// Attention in four dimensions: Softmax(masked(scale * Q K^T)) V. Scaling may be spread over Q, K
// and the scores, and masking may be any run of Adds and Wheres.
#include <math.h>

#include "passes/rules/rules.h"

enum { SCORES, WEIGHTS, VALUE, X, FACTOR, DIVISOR };
enum { MAX_MASK_STEPS = 4, MAX_SCALE_STEPS = 4 };

// Adding a score to anything this low leaves it as it is, so a Where can become an Add.
#define ABSORBING_SCORE (-1e30F)

static const Pattern SOFTMAX[] = PATTERN(NAMED(WEIGHTS, OP("Softmax", ANY(SCORES))));

// PyTorch zeroes the rows in which every key is masked, which Attention does by itself.
static const Pattern WEIGHTED_VALUES[] = PATTERN(OP(
    "MatMul", EITHER(SOFTMAX, OP("Where", OP("IsNaN", SOFTMAX), NUMBER(0), SOFTMAX)), ANY(VALUE)));

static const Pattern SCALED[] =
    PATTERN(OP("Mul", ANY(X), SCALAR(FACTOR)), OP("Div", ANY(X), SCALAR(DIVISOR)));

typedef struct {
    const Node *node; // an Add or a Where
    int scores;       // the position of the scores among its inputs
} MaskStep;

typedef struct {
    Value *query, *turned_key;
    double scale;
    MaskStep steps[MAX_MASK_STEPS]; // the last applied first
    int step_count;
} Scores;

static Value *without_scaling(Value *value, double *scale) {
    Match match;
    for (int i = 0; i < MAX_SCALE_STEPS && match_shared(SCALED, value, &match); i++) {
        float number = 1;
        Value *factor = match.values[FACTOR];
        value_scalar(factor ? factor : match.values[DIVISOR], nullptr, &number);
        *scale = factor ? *scale * number : *scale / number;
        value = match.values[X];
    }
    return value;
}

static bool is_private(const Value *value, const Graph *graph) {
    return fact_is_float(value, 4) && value->graph == graph && value_sole_reader(value);
}

static bool masks_operand(const Node *node, int index) {
    float fill;
    if (node_is(node, "Add")) return index < 2;
    return node_is(node, "Where") && index > 0 &&
           value_scalar(node_input(node, 3 - index), nullptr, &fill) && fill <= ABSORBING_SCORE;
}

static bool find_scores(Value *value, const Graph *graph, Scores *scores) {
    if (!is_private(value, graph)) return false;
    scores->scale = 1;
    Value *product = without_scaling(value, &scores->scale);
    if (node_is(product->producer, "MatMul") && is_private(product, graph)) {
        scores->query = without_scaling(product->producer->inputs[0], &scores->scale);
        scores->turned_key = without_scaling(product->producer->inputs[1], &scores->scale);
        return true;
    }
    const Node *node = value->producer;
    for (int i = 0; node && i < node->input_count && scores->step_count < MAX_MASK_STEPS; i++) {
        if (!masks_operand(node, i)) continue;
        scores->steps[scores->step_count++] = (MaskStep){node, i};
        if (find_scores(node->inputs[i], graph, scores)) return true;
        scores->step_count--;
    }
    return false;
}

static Value *mask_of(MaskStep step) {
    return step.node->inputs[node_is(step.node, "Add") ? 1 - step.scores : 0];
}

// Attention broadcasts an operand to the queries' sizes, but never those to an operand's. Two
// symbols are taken to agree, which the run checks.
static bool stays_within(Dim operand, Dim size) {
    if (operand == 1 || dims_provably_equal(operand, size)) return true;
    return dim_is_symbolic(operand) && size != 1;
}

static bool masks_fit(const Scores *scores, const Dim shape[4]) {
    for (int i = 0; i < scores->step_count; i++) {
        const Tensor *mask = &mask_of(scores->steps[i])->fact;
        for (int axis = 0; axis < mask->rank; axis++) {
            int at = axis + 4 - mask->rank;
            bool is_heads = at == 1 && dim_is_symbolic(shape[1]);
            if (!is_heads && !stays_within(mask->dims[axis], shape[at])) return false;
        }
    }
    return true;
}

static bool heads_fit(const Value *operand, Dim heads) {
    return dims_provably_equal(fact_dim(operand, 1), heads) ||
           (heads > 1 && dim_is_symbolic(fact_dim(operand, 1)));
}

// Attention would share too few heads out in groups where MatMul refuses them, as Expand does.
static Value *with_heads(Builder *b, Value *operand, Dim given, Dim heads) {
    return given == heads ? operand
                          : apply(b, "Expand", operand, emit_ints(b, INTS(1, heads, 1, 1)));
}

static bool operands_fit(const Value *query, const Value *turned_key, const Value *value) {
    Dim batch = fact_dim(query, 0), heads = fact_dim(query, 1);
    Dim key_batch = fact_dim(turned_key, 0), value_batch = fact_dim(value, 0);
    return stays_within(key_batch, batch) && stays_within(value_batch, batch) &&
           (key_batch == 1) == (value_batch == 1) && heads_fit(turned_key, heads) &&
           heads_fit(value, heads);
}

// The same steps, applied to zero in place of the scores.
static Value *emit_mask(Builder *b, const Sweep *sweep, const Scores *scores, const Dim shape[4]) {
    Value *mask = nullptr;
    for (int i = scores->step_count - 1; i >= 0; i--) {
        MaskStep step = scores->steps[i];
        Value *operand = without_expand(sweep, mask_of(step), shape);
        if (node_is(step.node, "Add")) {
            mask = mask ? apply(b, "Add", mask, operand) : operand;
            continue;
        }
        Value *inputs[] = {operand, step.node->inputs[1], step.node->inputs[2]};
        inputs[step.scores] = mask ? mask : emit_float(b, 0);
        mask = emit(b, "Where", (ValueList){inputs, COUNT_OF(inputs)}, NO_ATTRS);
    }
    return mask;
}

Status raise_attention(Sweep *sweep, Node *node) {
    static const int64_t SWAP[] = {0, 1, 3, 2};
    Match match;
    Scores scores = {};
    if (!fact_is_float(node_output(node, 0), 4) ||
        !match_pattern(WEIGHTED_VALUES, node->outputs[0], &match) ||
        !find_scores(match.values[SCORES], node->graph, &scores))
        return OK;
    const Node *softmax = match.values[WEIGHTS]->producer;
    int64_t axis = node_int(softmax, "axis", softmax->opset < 13 ? 1 : -1);
    Value *query = scores.query, *turned = scores.turned_key, *value = match.values[VALUE];
    if ((axis != -1 && axis != 3) || !fact_is_float(query, 4) || !fact_is_float(turned, 4) ||
        !fact_is_float(value, 4) || !operands_fit(query, turned, value))
        return OK;
    Value *key = nullptr;
    if (transposes_as(turned->producer, 4, SWAP))
        key = without_scaling(turned->producer->inputs[0], &scores.scale);
    const Dim shape[] = {fact_dim(query, 0), fact_dim(query, 1), fact_dim(query, 2),
                         fact_dim(turned, 3)};
    float scale = (float)scores.scale;
    if (!isnormal(scale) || scale < 0 || !masks_fit(&scores, shape)) return OK;

    Builder b = builder_before(node);
    IntList swap = {SWAP, COUNT_OF(SWAP)};
    if (!key) key = transpose(&b, turned, swap);
    key = with_heads(&b, key, fact_dim(turned, 1), shape[1]);
    value = with_heads(&b, value, fact_dim(value, 1), shape[1]);
    Value *inputs[] = {query, key, value, emit_mask(&b, sweep, &scores, shape)};
    Value *result = emit(&b, "Attention", (ValueList){inputs, inputs[ATTENTION_MASK] ? 4 : 3},
                         ATTRS(FLOAT_ATTR("scale", scale)));
    return sweep_replace(sweep, node, &b, VALUES(result));
}
