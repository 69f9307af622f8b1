#include "ops/operator.h"

#define OPERATOR(descriptor) extern const Operator descriptor;
#include "ops/list.inc"
#undef OPERATOR

static const Operator *const OPERATORS[] = {
#define OPERATOR(descriptor) &(descriptor),
#include "ops/list.inc"
#undef OPERATOR
    nullptr,
};

const Operator *const *operator_list(size_t *count) {
    *count = COUNT_OF(OPERATORS) - 1;
    return OPERATORS;
}

// Of several descriptors with one name, the latest that the opset reaches serves.
const Operator *operator_find(const Node *node) {
    if (!node->domain[0] && node->opset > MAX_OPSET) return nullptr;
    const Operator *best = nullptr;
    for (const Operator *const *entry = OPERATORS; *entry; entry++) {
        const Operator *op = *entry;
        if (op->name[0] == node->op_type[0] && str_equal(op->name, node->op_type) &&
            str_equal(op->domain ? op->domain : "", node->domain) && op->since <= node->opset &&
            (!best || op->since > best->since))
            best = op;
    }
    return best;
}
