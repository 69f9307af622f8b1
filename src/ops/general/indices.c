#include "ops/general/indices.h"

#include <inttypes.h>

Status check_index(int64_t index, Dim size) {
    if (index >= -size && index < size) return OK;
    return fail(ERR_INVALID, "index %" PRId64 " is out of range for an axis of size %" PRId64,
                index, size);
}

Status check_indices(const Tensor *indices, Dim size) {
    for (size_t i = 0, count = tensor_count(indices); i < count; i++)
        TRY(check_index(tensor_index_at(indices, i), size));
    return OK;
}

Status require_element_indices(const Tensor *data, const Tensor *indices, int axis) {
    TRY(require_type(data, TYPES_EVERYDAY, "the data"));
    TRY(require_type(indices, TYPES_INDEX, "the indices"));
    TRY(require_rank(indices, data->rank, data->rank, "the indices"));
    for (int i = 0; i < data->rank; i++)
        if (i != axis && !dim_is_symbolic(data->dims[i]) && indices->dims[i] > data->dims[i])
            return fail(ERR_INVALID, "indices of shape %s reach past data of shape %s",
                        shape_text(indices).text, shape_text(data).text);
    return OK;
}

Status element_offsets(OpCall *call, const Tensor *data, const Tensor *indices, int axis,
                       size_t **offsets) {
    size_t count = tensor_count(indices);
    Dim size = data->dims[axis];
    TRY(check_indices(indices, size));
    size_t *list = *offsets = call->host->scratch(call->host, count * sizeof(size_t));
    TRY_ALLOC(list);
    int64_t strides[MAX_RANK];
    dense_strides(data->rank, data->dims, strides);
    size_t axis_stride = (size_t)strides[axis];
    strides[axis] = 0;
    int last = data->rank - 1;
    size_t width = (size_t)indices->dims[last], column_stride = (size_t)strides[last];
    Dim position[MAX_RANK] = {};
    for (size_t first = 0; first < count; first += width) {
        size_t row = 0;
        for (int i = 0; i < last; i++) row += (size_t)(position[i] * strides[i]);
        for (size_t i = 0; i < width; i++)
            list[first + i] =
                row + i * column_stride + index_position(indices, first + i, size) * axis_stride;
        for (int i = last - 1; i >= 0 && ++position[i] == indices->dims[i]; i--) position[i] = 0;
    }
    return OK;
}

Status describe_blocks(const Tensor *data, const Tensor *indices, int64_t batch_axes,
                       Tensor *blocks) {
    TRY(require_type(data, TYPES_EVERYDAY, "the data"));
    TRY(require_type(indices, TYPES_INDEX, "the indices"));
    bool fits = batch_axes >= 0 && batch_axes < MIN(data->rank, indices->rank);
    Dim depth = fits ? indices->dims[indices->rank - 1] : 0;
    for (int i = 0; fits && i < batch_axes; i++)
        fits = dims_may_be_equal(data->dims[i], indices->dims[i]);
    if (!fits || depth > data->rank - batch_axes)
        return fail(ERR_INVALID, "indices of shape %s do not suit data of shape %s",
                    shape_text(indices).text, shape_text(data).text);
    tensor_describe(blocks, data->type, RANK_UNKNOWN, nullptr);
    if (dim_is_symbolic(depth)) return OK;
    TRY(check_result_rank(indices->rank - 1 + data->rank - batch_axes - depth));
    tensor_describe(blocks, data->type, indices->rank - 1, indices->dims);
    for (int i = (int)(batch_axes + depth); i < data->rank; i++)
        blocks->dims[blocks->rank++] = data->dims[i];
    return OK;
}

Status block_offsets(OpCall *call, const Tensor *data, const Tensor *indices, int batch_axes,
                     BlockList *blocks) {
    int last = indices->rank - 1, depth = (int)indices->dims[last];
    size_t per_batch = dims_product(indices->dims, batch_axes, last);
    blocks->count = dims_product(indices->dims, 0, last);
    blocks->block_size = dims_product(data->dims, batch_axes + depth, data->rank);
    TRY_ALLOC(blocks->offsets = call->host->scratch(call->host, blocks->count * sizeof(size_t)));
    for (size_t block = 0, next = 0; block < blocks->count; block++) {
        size_t offset = block / per_batch;
        for (int i = 0; i < depth; i++, next++) {
            Dim size = data->dims[batch_axes + i];
            TRY(check_index(tensor_index_at(indices, next), size));
            offset = offset * (size_t)size + index_position(indices, next, size);
        }
        blocks->offsets[block] = offset * blocks->block_size;
    }
    return OK;
}
