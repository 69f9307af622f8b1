#include "passes/simplify.h"

#include "passes/prune.h"
#include "passes/rules/rules.h"

static const Rule RULES[] = {
#define RULE(op_type, function) {op_type, function},
#include "passes/rules/list.inc"
#undef RULE
};

// A reader that the first sweep removes only later, such as a Shape, can hold back a fusion. The
// second one finds those, in a graph that has shrunk to a fraction.
enum { SWEEPS = 2 };

Status simplify_model(Model *model) {
    TRY(prune_model(model));
    for (int i = 0; i < SWEEPS; i++) {
        TRY(sweep_model(model, RULES, COUNT_OF(RULES)));
        TRY(prune_model(model));
    }
    return OK;
}
