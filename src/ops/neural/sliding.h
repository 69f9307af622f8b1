// The attributes and shapes that convolution and pooling share.
#pragma once

#include "kernels/window.h"
#include "ops/neural/floats.h"

typedef enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_NOTHING } AutoPad;

typedef struct {
    const Attribute *kernel_shape, *strides, *dilations, *pads; // each may be nullptr
    AutoPad auto_pad;
    bool ceil_mode;
    bool channels_last; // as the machine operators have their images
} Sliding;

Status sliding_parse(const Node *node, Sliding *sliding);

static inline int channel_axis(const Sliding *sliding, const Tensor *image) {
    return sliding->channels_last ? image->rank - 1 : 1;
}

// Describes `y`, with the channels of `x`, for a window of `taps` along each axis of the image.
// `window` holds sense only where the dimensions are sizes.
Status sliding_describe(const Sliding *sliding, const Tensor *x, const Dim *taps, Tensor *y,
                        Window *window);
