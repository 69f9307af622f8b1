// Reshape, and what can be proved about its result when sizes are symbols.
#include "ops/shape_rules.h"

// The input's element count over the output's, after equal symbols have cancelled.
typedef struct {
    Dim above, below;             // the products of the sizes
    Dim symbol_above;             // the product of the symbols that are left: 1 for none
    bool symbols_below, overflow; // whether the output has symbols that the input lacks
} Ratio;

static Ratio count_ratio(const Tensor *input, const Tensor *output, int skipped_axis) {
    Ratio ratio = {1, 1, 1, false, false};
    unsigned cancelled = 0;
    for (int i = 0; i < output->rank; i++) {
        Dim dim = output->dims[i];
        if (i == skipped_axis) continue;
        if (!dim_is_symbolic(dim)) {
            ratio.overflow |= ckd_mul(&ratio.below, ratio.below, dim);
            continue;
        }
        int match = 0;
        while (match < input->rank &&
               (cancelled >> match & 1 || !dims_provably_equal(input->dims[match], dim)))
            match++;
        if (match < input->rank)
            cancelled |= 1U << match;
        else
            ratio.symbols_below = true;
    }
    for (int i = 0; i < input->rank; i++) {
        if (!dim_is_symbolic(input->dims[i]))
            ratio.overflow |= ckd_mul(&ratio.above, ratio.above, input->dims[i]);
        else if (!(cancelled >> i & 1))
            ratio.symbol_above = dim_multiply(ratio.symbol_above, input->dims[i]);
    }
    return ratio;
}

static bool has_dim(const Tensor *tensor, Dim dim) {
    for (int i = 0; i < tensor->rank; i++)
        if (dims_provably_equal(tensor->dims[i], dim)) return true;
    return false;
}

// A symbol in the target that turns out to be 0 copies the input's size instead. That is harmless
// where the input has no such axis, which fails, or has the symbol too, and so is empty.
static bool is_doubtful(const Tensor *input, int axis, Dim entry) {
    return dim_is_symbolic(entry) && axis < input->rank && !has_dim(input, entry);
}

// It is harmless too where the counts could then agree only by both being 0.
static bool copy_needs_empty(const Tensor *input, const Tensor *output, int axis) {
    Tensor copied = *output;
    copied.dims[axis] = input->dims[axis];
    Ratio ratio = count_ratio(input, &copied, -1);
    return !ratio.overflow && !ratio.symbols_below && ratio.symbol_above == 1 &&
           ratio.above != ratio.below;
}

static void forget_doubtful_symbols(const Tensor *input, const ShortList *target,
                                    bool has_free_axis, Tensor *output) {
    int doubtful = 0;
    for (int i = 0; i < target->count; i++) doubtful += is_doubtful(input, i, target->items[i]);
    for (int i = 0; doubtful > 0 && i < target->count; i++)
        if (is_doubtful(input, i, target->items[i]) &&
            (doubtful > 1 || has_free_axis || !copy_needs_empty(input, output, i)))
            output->dims[i] = DIM_UNKNOWN;
}

static Status refuse(const Tensor *input, const ShortList *target) {
    return fail(ERR_INVALID, "a tensor of shape %s cannot take the shape %s",
                shape_text(input).text, dims_text(target->count, target->items).text);
}

static Status settle_count(const Tensor *input, const ShortList *target, int free_axis,
                           Tensor *output) {
    Ratio ratio = count_ratio(input, output, free_axis);
    bool all_sized = tensor_is_sized(input) && short_list_is_known(target);
    if (free_axis < 0)
        return all_sized && (ratio.overflow || ratio.above != ratio.below) ? refuse(input, target)
                                                                           : OK;
    bool divides = !ratio.overflow && ratio.below != 0 && ratio.above % ratio.below == 0;
    if (all_sized && !divides) return refuse(input, target);
    output->dims[free_axis] = divides && !ratio.symbols_below
                                  ? dim_multiply(ratio.above / ratio.below, ratio.symbol_above)
                                  : DIM_UNKNOWN;
    return OK;
}

static Status shape_reshape(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    bool zero_copies = !*(const bool *)call->params;
    ShortList target;
    TRY(short_list_from_tensor(call->inputs[1], "the shape", &target));
    output->type = input->type;
    if (target.count == COUNT_UNKNOWN) return OK;
    TRY(check_result_rank(target.count));
    tensor_describe(output, input->type, target.count, target.items);
    int free_axis = -1;
    for (int i = 0; i < target.count; i++) {
        Dim entry = target.items[i];
        if (entry == 0 && zero_copies) {
            if (i >= input->rank) return refuse(input, &target);
            output->dims[i] = input->dims[i];
        } else if (entry == -1 && free_axis < 0) {
            free_axis = i;
        } else if (entry < 0 && !dim_is_symbolic(entry)) {
            return refuse(input, &target);
        }
    }
    if (zero_copies) forget_doubtful_symbols(input, &target, free_axis >= 0, output);
    return settle_count(input, &target, free_axis, output);
}

static Status parse_reshape(const Node *node, void *params) {
    *(bool *)params = node_int(node, "allowzero", 0) != 0;
    return OK;
}

const Operator OP_RESHAPE = {
    .name = "Reshape",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_VIEW | OP_MOVES_ELEMENTS,
    .params_size = sizeof(bool),
    .parse = parse_reshape,
    .shape = shape_reshape,
};
