// A shape rule says DIM_UNKNOWN for any size that is not one of its inputs'. Here such a size gets
// a symbol that says how it came about, so that equal ones can be recognised.
#include "ops/operator.h"
#include "passes/facts.h"

// The size that lines up with an axis counted from the end, as in broadcasting.
static Dim aligned(const Dim *dims, int rank, int from_end) {
    return from_end <= rank ? dims[rank - from_end] : 1;
}

static Dim broadcast_inputs(Symbols *symbols, const Node *node, int from_end) {
    Dim dim = 1;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        const Tensor *input = &node->inputs[i]->fact;
        dim = symbol_broadcast(symbols, dim, aligned(input->dims, input->rank, from_end));
    }
    return dim;
}

static Dim broadcast_to_target(Symbols *symbols, const Node *expand, int from_end) {
    const Tensor *input = &expand->inputs[0]->fact, *target = &expand->inputs[1]->fact;
    if (!fact_is_exact(target)) return DIM_UNKNOWN;
    return symbol_broadcast(symbols, aligned(input->dims, input->rank, from_end),
                            aligned(target->data, (int)tensor_count(target), from_end));
}

static Dim concatenated(Symbols *symbols, const Node *concat, int axis) {
    Dim dim = 0;
    for (int i = 0; i < concat->input_count; i++)
        if (concat->inputs[i]) dim = symbol_sum(symbols, dim, fact_dim(concat->inputs[i], axis));
    return dim;
}

// The one unknown size of a view: what is left of the input's once the other axes are cancelled.
static Dim remaining(Symbols *symbols, const Tensor *input, const Tensor *view, int axis) {
    Dim factors[MAX_RANK], divisors[MAX_RANK], number = 1, divisor = 1;
    int count = 0, divisor_count = 0;
    for (int i = 0; i < input->rank; i++)
        if (input->dims[i] < 0)
            factors[count++] = input->dims[i];
        else
            number = symbol_product(symbols, number, input->dims[i]);
    for (int i = 0; i < view->rank; i++) {
        if (i == axis) continue;
        int at = 0;
        while (at < count && factors[at] != view->dims[i]) at++;
        if (at < count)
            factors[at] = factors[--count];
        else if (view->dims[i] < 0)
            divisors[divisor_count++] = view->dims[i];
        else
            divisor = symbol_product(symbols, divisor, view->dims[i]);
    }
    if (number <= 0 || divisor <= 0) return DIM_UNKNOWN;
    if (number % divisor == 0) number /= divisor, divisor = 1;
    for (int i = 0; i < count; i++) number = symbol_product(symbols, number, factors[i]);
    for (int i = 0; i < divisor_count; i++) divisor = symbol_product(symbols, divisor, divisors[i]);
    if (number == DIM_UNKNOWN || divisor == DIM_UNKNOWN) return DIM_UNKNOWN;
    return divisor == 1 ? number : symbol_derived(symbols, "/", (Dim[]){number, divisor}, 2);
}

// For a size that follows from the elements of the inputs from `first` on, and from two numbers.
static Dim derived_from_operands(Symbols *symbols, const Node *node, int first, Dim a, Dim b) {
    Dim recipe[2 + 4 * (1 + MAX_RANK)] = {a, b};
    size_t size = 2;
    for (int i = first; i < MIN(node->input_count, first + 4); i++) {
        const Tensor *operand = node->inputs[i] ? &node->inputs[i]->fact : nullptr;
        if (operand && (!fact_is_exact(operand) || tensor_count(operand) > MAX_RANK))
            return DIM_UNKNOWN;
        size_t count = operand ? tensor_count(operand) : 0;
        recipe[size++] = (Dim)count;
        if (operand) copy_bytes(recipe + size, operand->data, count * sizeof *recipe);
        size += count;
    }
    return symbol_derived(symbols, node->op_type, recipe, size);
}

static int count_unknown(const Tensor *tensor) {
    int count = 0;
    for (int i = 0; i < tensor->rank; i++) count += tensor->dims[i] == DIM_UNKNOWN;
    return count;
}

static Dim explain(Symbols *symbols, const Node *node, unsigned flags, const Tensor *result,
                   int axis) {
    int from_end = result->rank - axis;
    if (flags & OP_ELEMENTWISE) return broadcast_inputs(symbols, node, from_end);
    if (flags & OP_VIEW && count_unknown(result) == 1)
        return remaining(symbols, &node->inputs[0]->fact, result, axis);
    if (node_is(node, "Expand")) return broadcast_to_target(symbols, node, from_end);
    if (node_is(node, "Concat")) {
        int64_t joined = node_int(node, "axis", 0);
        if (joined == axis || joined == -from_end) return concatenated(symbols, node, axis);
    }
    if (node_is(node, "MatMul") && from_end > 2 && node->inputs[0]->fact.rank > 1 &&
        node->inputs[1]->fact.rank > 1)
        return broadcast_inputs(symbols, node, from_end);
    if (node_is(node, "Slice") && node->input_count > 1)
        return derived_from_operands(symbols, node, 1, fact_dim(node->inputs[0], axis),
                                     axis * MAX_RANK + from_end);
    if (node_is(node, "Range")) return derived_from_operands(symbols, node, 0, 0, 0);
    return DIM_UNKNOWN;
}

void name_unknown_dims(Symbols *symbols, const Node *node, unsigned operator_flags,
                       Tensor *result) {
    const Tensor given = *result;
    for (int axis = 0; axis < given.rank; axis++) {
        if (given.dims[axis] != DIM_UNKNOWN) continue;
        Dim dim = explain(symbols, node, operator_flags, &given, axis);
        result->dims[axis] = dim >= 0 || symbol_of(symbols, dim) ? dim : symbol_fresh(symbols);
    }
}
