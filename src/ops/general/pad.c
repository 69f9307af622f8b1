// Pad. Negative amounts crop first, and the borders then repeat what is left.
#include <inttypes.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

typedef struct {
    Dim skipped, kept, before, after; // `kept` is DIM_UNKNOWN where the result's size is
} AxisPad;

static Status parse_pad(const Node *node, void *params) {
    static const char *const MODES[] = {"constant", "reflect", "edge", "wrap"};
    Span name = node_string(node, "mode", "constant");
    for (size_t mode = 0; mode < COUNT_OF(MODES); mode++) {
        *(PadMode *)params = (PadMode)mode;
        if (span_is(name, MODES[mode])) return OK;
    }
    return fail(ERR_UNSUPPORTED, "mode '%.*s' is not supported", SPAN_ARGS(name));
}

static Status pad_axis(Dim size, int64_t before, int64_t after, AxisPad *pad) {
    if (dim_is_symbolic(size) || dim_is_symbolic(before) || dim_is_symbolic(after)) {
        *pad = (AxisPad){.kept = before == 0 && after == 0 ? size : DIM_UNKNOWN};
        return OK;
    }
    const int64_t most = (int64_t)MAX_TENSOR_BYTES;
    if (MIN(before, after) < -most || MAX(before, after) > most || size + before + after < 0)
        return fail(ERR_INVALID,
                    "pads %" PRId64 " and %" PRId64 " do not suit an axis of size %" PRId64, before,
                    after, size);
    Dim kept = size + MIN(before, 0) + MIN(after, 0);
    *pad = kept > 0 ? (AxisPad){MAX(-before, 0), kept, MAX(before, 0), MAX(after, 0)}
                    : (AxisPad){.before = size + before + after};
    return OK;
}

static Status plan_pads(const OpCall *call, AxisPad *pads) {
    const Tensor *input = call->inputs[0];
    ShortList amounts, axes;
    TRY(short_list_from_tensor(call->inputs[1], "the pads", &amounts));
    TRY(short_list_from_tensor(op_input(call, 3), "the axes", &axes));
    bool known = amounts.count != COUNT_UNKNOWN && short_list_is_known(&axes);
    for (int i = 0; i < input->rank; i++)
        pads[i] = (AxisPad){.kept = known ? input->dims[i] : DIM_UNKNOWN};
    if (!known) return OK;
    int count = axes.given ? axes.count : input->rank;
    if (amounts.count != 2 * count)
        return fail(ERR_INVALID, "it has %d pads for %d axes", amounts.count, count);
    unsigned mask;
    TRY(short_list_axis_mask(&axes, input->rank, &mask));
    for (int i = 0; i < count; i++) {
        int axis;
        TRY(normalize_axis(axes.given ? axes.items[i] : i, input->rank, &axis));
        TRY(pad_axis(input->dims[axis], amounts.items[i], amounts.items[count + i], &pads[axis]));
    }
    return OK;
}

static Status shape_pad(OpCall *call) {
    const Tensor *input = call->inputs[0];
    AxisPad pads[MAX_RANK];
    TRY(require_type(input, TYPES_EVERYDAY, "the input"));
    TRY(require_same_type(input, op_input(call, 2)));
    TRY(require_scalar(op_input(call, 2), "the value"));
    TRY(plan_pads(call, pads));
    tensor_describe(&call->outputs[0], input->type, input->rank, nullptr);
    for (int i = 0; i < input->rank; i++)
        call->outputs[0].dims[i] = pads[i].before + pads[i].kept + pads[i].after;
    return OK;
}

// The kept position that a position outside [0, kept) repeats.
static Dim repeated_position(PadMode mode, Dim position, Dim kept) {
    if (mode == PAD_EDGE || kept == 1) return position < 0 ? 0 : kept - 1;
    Dim period = mode == PAD_WRAP ? kept : 2 * (kept - 1);
    Dim phase = (position % period + period) % period;
    return phase < kept ? phase : period - phase;
}

// The corners get their values when the last of their axes has its turn.
static void repeat_borders(PadMode mode, const AxisPad *pad, int axis, Tensor *output) {
    AxisSplit split = split_at_axis(output, axis);
    int64_t pitch = (int64_t)(split.length * split.inner);
    CopyAxis slab[] = {{(Dim)split.outer, pitch, pitch}, {(Dim)split.inner, 1, 1}};
    for (Dim i = 0; i < pad->before + pad->after; i++) {
        Dim to = i < pad->before ? i : i + pad->kept;
        Dim from = pad->before + repeated_position(mode, to - pad->before, pad->kept);
        copy_strided(nullptr, type_size(output->type), 2, slab,
                     element_at(output, (size_t)from * split.inner),
                     element_at(output, (size_t)to * split.inner));
    }
}

static Status run_pad(OpCall *call) {
    PadMode mode = *(const PadMode *)call->params;
    const Tensor *input = call->inputs[0], *value = op_input(call, 2);
    Tensor *output = &call->outputs[0];
    AxisPad pads[MAX_RANK];
    TRY(plan_pads(call, pads));
    if (mode == PAD_CONSTANT) fill_tensor(call->team, value ? value->data : nullptr, output);
    int64_t from_strides[MAX_RANK], to_strides[MAX_RANK] = {}, from = 0, to = 0;
    dense_strides(input->rank, input->dims, from_strides);
    dense_strides(output->rank, output->dims, to_strides);
    CopyAxis axes[MAX_RANK];
    for (int i = 0; i < input->rank; i++) {
        if (pads[i].kept == 0)
            return mode == PAD_CONSTANT ? OK
                                        : fail(ERR_INVALID, "axis %d has nothing to repeat", i);
        axes[i] = (CopyAxis){pads[i].kept, from_strides[i], to_strides[i]};
        from += pads[i].skipped * from_strides[i];
        to += pads[i].before * to_strides[i];
    }
    copy_strided(call->team, type_size(input->type), input->rank, axes,
                 element_at(input, (size_t)from), element_at(output, (size_t)to));
    for (int i = 0; mode != PAD_CONSTANT && i < input->rank; i++)
        repeat_borders(mode, &pads[i], i, output);
    return OK;
}

const Operator OP_PAD = {
    .name = "Pad",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 1,
    .params_size = sizeof(PadMode),
    .parse = parse_pad,
    .shape = shape_pad,
    .run = run_pad,
};
