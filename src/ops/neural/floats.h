// What the operators on the float32 kernels share.
#pragma once

#include "kernels/product.h"
#include "ops/shape_rules.h"

// The 16-bit types are computed in float32. float64 is refused, since that would lose its digits.
enum { TYPES_NEURAL = TYPES_FLOAT & ~TYPE_SET(TYPE_FLOAT64) };

// Calls `run` with every float input and output as float32, converting those that are not. An
// input that comes as a view alone is left for op_view, whose stored_type tells what it holds.
Status run_in_float32(OpCall *call, Status (*run)(OpCall *call));

// nullptr when the input is omitted.
static inline const float *input_floats(const OpCall *call, int index) {
    const Tensor *input = op_input(call, index);
    return input ? input->data : nullptr;
}

// Checks that an input, unless omitted, is a float vector of that length.
Status require_float_vector(const Tensor *tensor, Dim length, const char *role);

// The elements of a float32 tensor broadcast to a shape: in place if that repeats none, otherwise
// in scratch. nullptr on failure.
const float *broadcast_floats(OpCall *call, const Tensor *tensor, int rank, const Dim *dims);

// The host's scratch, for count * size bytes, which it checks.
void *op_scratch(OpCall *call, size_t count, size_t size);

// From the `activation` attribute of the machine operators.
Status parse_activation(const Node *node, Activation *activation);

// A rank-2 view input as the right side of a product. A constant is packed once it is reused.
Status right_side(OpCall *call, int index, bool transposed, Matrix *matrix);

Status run_products(OpCall *call, Products products);

// The shape rule of an operator whose one output is like its float input.
Status shape_like_input(OpCall *call);

// Fills such an output by applying a kernel to each row that runs over axes [axis, end).
Status map_along_axes(OpCall *call, ArrayKernel *kernel, int axis, int end);

// How many rows of that width make a task worth another thread's time.
static inline size_t rows_per_task(size_t width) {
    return ceil_div(4096, MAX(width, 1));
}
