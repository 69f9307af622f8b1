// Gelu: x * 0.5 * (1 + curve(x)), multiplied in any order, where the curve is erf or tanh.
#include "passes/rules/rules.h"

enum { X, TANH };

static const Pattern ERF_CURVE[] = PATTERN(OP(
    "Erf", EITHER(OP("Div", ANY(X), NUMBER(1.41421356F)), OP("Mul", ANY(X), NUMBER(0.70710678F)))));

static const Pattern CUBE[] =
    PATTERN(OP("Pow", ANY(X), NUMBER(3)), OP("Mul", ANY(X), OP("Mul", ANY(X), ANY(X))));
static const Pattern CUBIC[] =
    PATTERN(OP("Mul", NUMBER(0.79788456F), OP("Add", ANY(X), OP("Mul", NUMBER(0.044715F), CUBE))));
static const Pattern QUADRATIC[] =
    PATTERN(OP("Add", NUMBER(1), OP("Mul", OP("Mul", NUMBER(0.044715F), ANY(X)), ANY(X))));
static const Pattern FACTORED_CUBIC[] =
    PATTERN(OP("Mul", OP("Mul", ANY(X), NUMBER(0.79788456F)), QUADRATIC));
static const Pattern TANH_CURVE[] = PATTERN(NAMED(TANH, OP("Tanh", EITHER(CUBIC, FACTORED_CUBIC))));

static const Pattern GATE[] = PATTERN(OP("Add", NUMBER(1), EITHER(ERF_CURVE, TANH_CURVE)));
static const Pattern GELU[] = PATTERN(OP("Mul", NUMBER(0.5F), OP("Mul", GATE, ANY(X))),
                                      OP("Mul", OP("Mul", NUMBER(0.5F), GATE), ANY(X)),
                                      OP("Mul", OP("Mul", NUMBER(0.5F), ANY(X)), GATE));

Status raise_gelu(Sweep *sweep, Node *node) {
    Match match;
    if (!match_pattern(GELU, node_output(node, 0), &match)) return OK;
    Builder b = builder_before(node);
    const char *approximate = match.values[TANH] ? "tanh" : "none";
    Value *result =
        emit(&b, "Gelu", VALUES(match.values[X]), ATTRS(STRING_ATTR("approximate", approximate)));
    return sweep_replace(sweep, node, &b, VALUES(result));
}
