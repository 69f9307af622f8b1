#include "ops/neural/sliding.h"

static Status parse_list(const Node *node, const char *name, int64_t least,
                         const Attribute **list) {
    *list = node_attribute(node, name, ATTRIBUTE_INTS);
    for (size_t i = 0; *list && i < (*list)->count; i++)
        if ((*list)->integers[i] < least || (*list)->integers[i] > INT32_MAX)
            return fail(ERR_INVALID, "%s holds %lld, which is out of range", name,
                        (long long)(*list)->integers[i]);
    return OK;
}

Status sliding_parse(const Node *node, Sliding *sliding) {
    static const char *const AUTO_PADS[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"};
    TRY(parse_list(node, "kernel_shape", 1, &sliding->kernel_shape));
    TRY(parse_list(node, "strides", 1, &sliding->strides));
    TRY(parse_list(node, "dilations", 1, &sliding->dilations));
    TRY(parse_list(node, "pads", 0, &sliding->pads));
    sliding->ceil_mode = node_int(node, "ceil_mode", 0) != 0;
    sliding->channels_last = str_equal(node->domain, MACHINE_DOMAIN);
    Span auto_pad = node_string(node, "auto_pad", "NOTSET");
    if (auto_pad.size == 0) return OK;
    for (; sliding->auto_pad < COUNT_OF(AUTO_PADS); sliding->auto_pad++)
        if (span_is(auto_pad, AUTO_PADS[sliding->auto_pad])) return OK;
    return fail(ERR_INVALID, "auto_pad cannot be '%.*s'", SPAN_ARGS(auto_pad));
}

static Status require_length(const Attribute *list, int length) {
    if (!list || list->count == (size_t)length) return OK;
    return fail(ERR_INVALID, "%s has %zu numbers, not %d", list->name, list->count, length);
}

static int64_t item_or(const Attribute *list, int index, int64_t fallback) {
    return list ? list->integers[index] : fallback;
}

// Sets the output size, and the padding where that is automatic.
static Status fit_axis(const Sliding *sliding, WindowAxis *axis) {
    axis->output = DIM_UNKNOWN;
    if (dim_is_symbolic(axis->input) || dim_is_symbolic(axis->taps)) return OK;
    if (axis->taps < 1 || axis->taps > INT32_MAX)
        return fail(ERR_INVALID, "a window cannot have the size %lld", (long long)axis->taps);
    int64_t extent = (axis->taps - 1) * axis->dilation + 1, stride = axis->stride;
    if (sliding->auto_pad == PAD_SAME_UPPER || sliding->auto_pad == PAD_SAME_LOWER) {
        axis->output = (axis->input + stride - 1) / stride;
        int64_t total = MAX((axis->output - 1) * stride + extent - axis->input, 0);
        axis->pad_before = (total + (sliding->auto_pad == PAD_SAME_LOWER)) / 2;
        axis->pad_after = total - axis->pad_before;
        return OK;
    }
    int64_t room = axis->input + axis->pad_before + axis->pad_after - extent;
    if (sliding->ceil_mode) room += stride - 1;
    if (room < 0)
        return fail(ERR_INVALID, "a window of %lld does not fit an axis of %lld", (long long)extent,
                    (long long)axis->input);
    axis->output = room / stride + 1;
    // Rounding up adds no window that starts past the image.
    if (sliding->ceil_mode && (axis->output - 1) * stride >= axis->input + axis->pad_before)
        axis->output--;
    return OK;
}

Status sliding_describe(const Sliding *sliding, const Tensor *x, const Dim *taps, Tensor *y,
                        Window *window) {
    int count = x->rank - 2, first = sliding->channels_last ? 1 : 2;
    TRY(require_length(sliding->strides, count));
    TRY(require_length(sliding->dilations, count));
    TRY(require_length(sliding->pads, 2 * count));
    const Attribute *pads = sliding->auto_pad == PAD_AS_GIVEN ? sliding->pads : nullptr;
    tensor_describe(y, x->type, x->rank, x->dims);
    *window = (Window){.input_pixels = 1, .output_pixels = 1, .taps = 1};
    for (int i = count - WINDOW_AXES, slot = 0; i < count; i++, slot++) {
        WindowAxis *axis = &window->axes[slot];
        *axis = (WindowAxis){.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
        if (i < 0) continue;
        *axis = (WindowAxis){.input = x->dims[first + i],
                             .taps = taps[i],
                             .stride = item_or(sliding->strides, i, 1),
                             .dilation = item_or(sliding->dilations, i, 1),
                             .pad_before = item_or(pads, i, 0),
                             .pad_after = item_or(pads, count + i, 0)};
        TRY(fit_axis(sliding, axis));
        y->dims[first + i] = axis->output;
        window->input_pixels *= (size_t)axis->input;
        window->output_pixels *= (size_t)axis->output;
        window->taps *= (size_t)axis->taps;
    }
    return OK;
}
