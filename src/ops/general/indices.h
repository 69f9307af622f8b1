// What the operators that take indices share.
#pragma once

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

// Refuses an index outside [-size, size).
Status check_index(int64_t index, Dim size);
Status check_indices(const Tensor *indices, Dim size);

// Of a checked index.
static inline size_t index_position(const Tensor *indices, size_t i, Dim size) {
    int64_t index = tensor_index_at(indices, i);
    return (size_t)(index < 0 ? index + size : index);
}

// The indices of GatherElements and ScatterElements: one for each element that is moved.
Status require_element_indices(const Tensor *data, const Tensor *indices, int axis);
// Checks them, and gives the place in `data` of each, in scratch memory.
Status element_offsets(OpCall *call, const Tensor *data, const Tensor *indices, int axis,
                       size_t **offsets);

// The indices of GatherND and ScatterND: tuples along the last axis, each of which names a block.
// Describes the tensor of all those blocks, whose rank may be unknown.
Status describe_blocks(const Tensor *data, const Tensor *indices, int64_t batch_axes,
                       Tensor *blocks);

typedef struct {
    size_t *offsets; // in elements; scratch memory
    size_t count, block_size;
} BlockList;
Status block_offsets(OpCall *call, const Tensor *data, const Tensor *indices, int batch_axes,
                     BlockList *blocks);
