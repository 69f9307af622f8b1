// RMSNormalization is gain * d / sqrt(mean(d^2) + epsilon) over the last axis. It is
// LayerNormalization when d is x - mean(x), and a bias that follows is then taken in too.
#include "passes/rules/rules.h"

enum { X, MEAN, DEVIATION, VARIANCE, EPSILON, GAIN, NORM, BIAS };

static const Pattern CENTRED[] = PATTERN(OP("Sub", ANY(X), NAMED(MEAN, OP("ReduceMean", ANY(X)))));
static const Pattern D[] = PATTERN(NAMED(DEVIATION, EITHER(CENTRED, ANY(X))));
static const Pattern SQUARE[] = PATTERN(OP("Pow", D, NUMBER(2)), OP("Mul", D, D));
static const Pattern SPREAD[] =
    PATTERN(OP("Sqrt", OP("Add", NAMED(VARIANCE, OP("ReduceMean", SQUARE)), SCALAR(EPSILON))));
static const Pattern INVERSE_SPREAD[] =
    PATTERN(OP("Div", NUMBER(1), SPREAD), OP("Reciprocal", SPREAD));
static const Pattern NORMALIZATION[] =
    PATTERN(OP("Mul", EITHER(OP("Div", D, SPREAD), OP("Mul", INVERSE_SPREAD, D)), ANY(GAIN)));

static bool averages_last_axis(const Node *mean, int rank) {
    if (!node_int(mean, "keepdims", 1)) return false;
    const Attribute *listed = node_attribute(mean, "axes", ATTRIBUTE_INTS);
    const Tensor *given = node_input(mean, 1) ? &mean->inputs[1]->fact : &UNKNOWN_FACT;
    const int64_t *axis = nullptr;
    if (mean->opset < 18 && listed && listed->count == 1) axis = listed->integers;
    if (mean->opset >= 18 && fact_is_exact(given) && tensor_count(given) == 1) axis = given->data;
    return axis && (*axis == -1 || *axis == rank - 1);
}

static bool is_per_channel(const Value *parameter, const Value *x) {
    return x->fact.rank >= 1 && fact_is_float(parameter, 1) &&
           dims_provably_equal(fact_dim(parameter, 0), fact_dim(x, -1));
}

Status raise_normalization(Sweep *sweep, Node *node) {
    Match match;
    if (!match_pattern(NORMALIZATION, node_output(node, 0), &match)) return OK;
    Value *x = match.values[X], *mean = match.values[MEAN], *gain = match.values[GAIN];
    float epsilon;
    if (x->fact.type != TYPE_FLOAT32 || !is_per_channel(gain, x) ||
        !averages_last_axis(match.values[VARIANCE]->producer, x->fact.rank) ||
        (mean && !averages_last_axis(mean->producer, x->fact.rank)) ||
        !value_scalar(match.values[EPSILON], nullptr, &epsilon))
        return OK;
    Builder b = builder_before(node);
    Value *result = emit(&b, mean ? "LayerNormalization" : "RMSNormalization", VALUES(x, gain),
                         ATTRS(INT_ATTR("axis", -1), FLOAT_ATTR("epsilon", epsilon)));
    return sweep_replace(sweep, node, &b, VALUES(result));
}

static const Pattern BIASED_NORMALIZATION[] =
    PATTERN(OP("Add", NAMED(NORM, OP("LayerNormalization", ANY(X), ANY(GAIN))), ANY(BIAS)));

Status absorb_normalization_bias(Sweep *sweep, Node *node) {
    Match match;
    if (!match_pattern(BIASED_NORMALIZATION, node_output(node, 0), &match)) return OK;
    const Node *norm = match.values[NORM]->producer;
    Value *x = match.values[X], *bias = match.values[BIAS];
    int64_t axis = node_int(norm, "axis", -1);
    if (node_input(norm, 2) || !is_per_channel(bias, x) || (axis != -1 && axis != x->fact.rank - 1))
        return OK;
    Builder b = builder_before(node);
    Node *biased = emit_like(&b, norm, VALUES(x, match.values[GAIN], bias), 1);
    TRY(b.status);
    return sweep_replace(sweep, node, &b, VALUES(biased->outputs[0]));
}
