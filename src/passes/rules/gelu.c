// Gelu: x * 0.5 * (1 + curve(x)), multiplied in any order, where the curve is erf or tanh.
#include "passes/rules/rules.h"

enum { X, TANH };

#define ERF_CURVE                                                                                  \
    OP("Erf",                                                                                      \
       EITHER(OP("Div", ANY(X), NUMBER(1.41421356F)), OP("Mul", ANY(X), NUMBER(0.70710678F))))

#define CUBE EITHER(OP("Pow", ANY(X), NUMBER(3)), OP("Mul", ANY(X), OP("Mul", ANY(X), ANY(X))))
#define CUBIC OP("Mul", NUMBER(0.79788456F), OP("Add", ANY(X), OP("Mul", NUMBER(0.044715F), CUBE)))
#define FACTORED_CUBIC                                                                             \
    OP("Mul", OP("Mul", ANY(X), NUMBER(0.79788456F)),                                              \
       OP("Add", NUMBER(1), OP("Mul", OP("Mul", NUMBER(0.044715F), ANY(X)), ANY(X))))
#define TANH_CURVE NAMED(TANH, OP("Tanh", EITHER(CUBIC, FACTORED_CUBIC)))

#define GATE OP("Add", NUMBER(1), EITHER(ERF_CURVE, TANH_CURVE))

static const Pattern *const GELU = EITHER(OP("Mul", NUMBER(0.5F), OP("Mul", GATE, ANY(X))),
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
