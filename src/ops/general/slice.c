#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

typedef struct {
    Dim start, step, count;
} AxisSlice;

// No axis is this long, so a bound past it lies past the end whatever the size is.
#define BEYOND ((int64_t)MAX_TENSOR_BYTES)

static bool is_far_below(int64_t bound) {
    return bound < -BEYOND && !dim_is_symbolic(bound);
}

static Dim symbolic_count(Dim size, int64_t start, int64_t end, int64_t step) {
    bool forwards = step == 1 && (start == 0 || is_far_below(start)) &&
                    (end >= BEYOND || dims_provably_equal(end, size));
    bool backwards = step == -1 && (start == -1 || start >= BEYOND) && is_far_below(end);
    return forwards || backwards ? size : DIM_UNKNOWN;
}

static int64_t clamp_bound(int64_t bound, Dim size, int64_t least, int64_t most) {
    if (bound < 0) bound += size;
    return MIN(MAX(bound, least), most);
}

static AxisSlice slice_axis(Dim size, int64_t start, int64_t end, int64_t step) {
    if (size == 0) return (AxisSlice){0, 1, 0};
    if (dim_is_symbolic(size) || dim_is_symbolic(start) || dim_is_symbolic(end) ||
        dim_is_symbolic(step))
        return (AxisSlice){0, 1, symbolic_count(size, start, end, step)};
    step = MIN(MAX(step, -size), size);
    start = clamp_bound(start, size, 0, step > 0 ? size : size - 1);
    end = clamp_bound(end, size, step > 0 ? 0 : -1, step > 0 ? size : size - 1);
    Dim span = step > 0 ? end - start : start - end;
    return (AxisSlice){start, step, span > 0 ? (span - 1) / (step > 0 ? step : -step) + 1 : 0};
}

static Status plan_slices(const OpCall *call, AxisSlice *slices) {
    static const char *const NAMES[] = {"starts", "ends", "axes", "steps"};
    enum { STARTS, ENDS, AXES, STEPS, LISTS };
    const Tensor *input = call->inputs[0];
    ShortList lists[LISTS];
    bool axes_known = true;
    for (int i = 0; i < LISTS; i++) {
        TRY(short_list_from_tensor(op_input(call, i + 1), NAMES[i], &lists[i]));
        // In a run, what looks like a symbol is a number far below any index.
        for (int j = 0; call->host && j < lists[i].count; j++)
            if (dim_is_symbolic(lists[i].items[j])) lists[i].items[j] = INT64_MIN;
        axes_known &= i == AXES ? short_list_is_known(&lists[i]) : lists[i].count != COUNT_UNKNOWN;
    }
    for (int i = 0; i < input->rank; i++)
        slices[i] = (AxisSlice){0, 1, axes_known ? input->dims[i] : DIM_UNKNOWN};
    if (!axes_known) return OK;
    for (int i = ENDS; i < LISTS; i++)
        if (lists[i].given && lists[i].count != lists[STARTS].count)
            return fail(ERR_INVALID, "it has %d starts but %d %s", lists[STARTS].count,
                        lists[i].count, NAMES[i]);
    unsigned mask;
    TRY(short_list_axis_mask(&lists[AXES], input->rank, &mask));
    for (int i = 0; i < lists[STARTS].count; i++) {
        int axis;
        TRY(normalize_axis(lists[AXES].given ? lists[AXES].items[i] : i, input->rank, &axis));
        int64_t step = lists[STEPS].given ? lists[STEPS].items[i] : 1;
        if (step == 0) return fail(ERR_INVALID, "a step is 0");
        slices[axis] =
            slice_axis(input->dims[axis], lists[STARTS].items[i], lists[ENDS].items[i], step);
    }
    return OK;
}

static Status shape_slice(OpCall *call) {
    const Tensor *input = call->inputs[0];
    AxisSlice slices[MAX_RANK];
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(plan_slices(call, slices));
    tensor_describe(&call->outputs[0], input->type, input->rank, nullptr);
    for (int i = 0; i < input->rank; i++) call->outputs[0].dims[i] = slices[i].count;
    return OK;
}

static Status run_slice(OpCall *call) {
    const Tensor *input = call->inputs[0];
    AxisSlice slices[MAX_RANK];
    CopyAxis axes[MAX_RANK];
    int64_t strides[MAX_RANK], first = 0;
    TRY(plan_slices(call, slices));
    dense_strides(input->rank, input->dims, strides);
    for (int i = 0; i < input->rank; i++) {
        first += slices[i].start * strides[i];
        axes[i] = (CopyAxis){slices[i].count, slices[i].step * strides[i]};
    }
    copy_to_dense(call->team, type_size(input->type), input->rank, axes,
                  element_at(input, (size_t)first), call->outputs[0].data);
    return OK;
}

const Operator OP_SLICE = {
    .name = "Slice",
    .since = MIN_OPSET,
    .min_inputs = 3,
    .max_inputs = 5,
    .max_outputs = 1,
    .flags = OP_MOVES_ELEMENTS,
    .shape = shape_slice,
    .run = run_slice,
};
