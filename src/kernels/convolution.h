// Convolution of images whose channels come last, on the matrix tiles.
#pragma once

#include "base/team.h"
#include "kernels/kernels.h"
#include "kernels/window.h"

typedef struct {
    Window window;
    size_t batch, groups;
    size_t inputs, outputs; // channels in each group
    const float *x;
    const float *filters; // from filters_prepare
    float *y;
    Epilogue epilogue; // over pixels and channels
} Convolution;

// It never depends on the size of the image, so prepared filters serve every size.
typedef enum {
    CONVOLVE_PATCHES,   // each pixel's patch is a row of a product
    CONVOLVE_WINOGRAD,  // 16 products do a 3x3 window's work in 4/9 of the arithmetic
    CONVOLVE_DEPTHWISE, // one channel in each group, which is too narrow for a tile
} ConvolutionMethod;

ConvolutionMethod convolution_method(const Convolution *convolution);

// Rearranges ONNX's [groups * outputs, inputs, taps] weights into filters_count floats, in a way
// that depends on the method and the groups.
size_t filters_count(const Kernels *table, const Convolution *convolution);
void filters_prepare(const Kernels *table, Team *team, const Convolution *convolution,
                     const float *weights, float *filters);

// The bytes of scratch, aligned to a cache line, that convolution_run needs.
size_t convolution_scratch_size(const Convolution *convolution, const Team *team);
void convolution_run(const Kernels *table, Team *team, const Convolution *convolution,
                     void *scratch);
