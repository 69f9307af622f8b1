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

Status simplify_model(Model *model, RewriteRule fold) {
    Rule rules[COUNT_OF(RULES)];
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        rules[i] = RULES[i].apply == fold_for_running ? (Rule){nullptr, fold} : RULES[i];
    TRY(prune_model(model));
    for (int i = 0; i < SWEEPS; i++) {
        TRY(sweep_model(model, rules, COUNT_OF(rules)));
        TRY(prune_model(model));
    }
    return OK;
}
