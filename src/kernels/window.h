// A window that slides over an image, for convolution and pooling.
#pragma once

#include "base/util.h"

// An image with fewer axes has leading ones of size 1.
enum { WINDOW_AXES = 3 };

typedef struct {
    int64_t input, output; // sizes
    int64_t taps, stride, dilation, pad_before, pad_after;
} WindowAxis;

typedef struct {
    WindowAxis axes[WINDOW_AXES];
    size_t input_pixels, output_pixels, taps; // products over the axes
} Window;

// The taps of one window along one axis that fall inside the image.
typedef struct {
    int64_t origin;     // where tap 0 falls, perhaps in the padding
    int64_t begin, end; // empty if there are none
} TapRange;

// How many taps fall before `limit`.
static inline int64_t taps_before(const WindowAxis *axis, int64_t origin, int64_t limit) {
    if (limit <= origin) return 0;
    if (origin + (axis->taps - 1) * axis->dilation < limit) return axis->taps;
    return (limit - origin + axis->dilation - 1) / axis->dilation;
}

// Visits the taps of one window that fall inside the image, in runs along the last axis.
typedef struct {
    const Window *window;
    TapRange ranges[WINDOW_AXES];
    size_t image; // its first pixel, counted through the batch
    int64_t z, y; // the next run's taps on the outer axes
    // The current run: its first tap, that tap's pixel counted through the batch, and its length.
    size_t tap, pixel, count;
} TapWalk;

// For an output pixel, counted through the batch.
static inline TapWalk tap_walk(const Window *window, size_t pixel) {
    TapWalk walk = {.window = window};
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t origin = (int64_t)(pixel % (size_t)axis->output) * axis->stride - axis->pad_before;
        walk.ranges[i] = (TapRange){origin, taps_before(axis, origin, 0),
                                    taps_before(axis, origin, axis->input)};
        pixel /= (size_t)axis->output;
    }
    walk.image = pixel * window->input_pixels;
    walk.z = walk.ranges[0].begin;
    walk.y = walk.ranges[1].begin;
    walk.count = (size_t)(walk.ranges[2].end - walk.ranges[2].begin);
    return walk;
}

// Moves to the first or the next run. False after the last.
static inline bool tap_walk_next(TapWalk *walk) {
    const WindowAxis *axes = walk->window->axes;
    const TapRange *at = walk->ranges;
    int64_t z = walk->z, y = walk->y, x = at[2].begin;
    if (z >= at[0].end || y >= at[1].end || walk->count == 0) return false;
    if (++walk->y == at[1].end) walk->z++, walk->y = at[1].begin;
    int64_t plane = at[0].origin + z * axes[0].dilation;
    int64_t line = plane * axes[1].input + at[1].origin + y * axes[1].dilation;
    walk->tap = ((size_t)z * (size_t)axes[1].taps + (size_t)y) * (size_t)axes[2].taps + (size_t)x;
    walk->pixel =
        walk->image + (size_t)(line * axes[2].input + at[2].origin + x * axes[2].dilation);
    return true;
}

static inline size_t taps_inside(const TapWalk *walk) {
    const TapRange *at = walk->ranges;
    return (size_t)((at[0].end - at[0].begin) * (at[1].end - at[1].begin)) * walk->count;
}
