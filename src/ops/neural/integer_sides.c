#include "ops/neural/integer_sides.h"

Status require_zero_point(const Tensor *zero, const Tensor *operand, Dim length) {
    TRY(require_same_type(zero, operand));
    if (!zero || zero->rank == 0) return OK;
    if (zero->rank > 1) return fail(ERR_UNSUPPORTED, "zero points may have one axis at most");
    if (zero->dims[0] == 1 || dims_may_be_equal(zero->dims[0], length)) return OK;
    return fail(ERR_INVALID, "zero points of shape %s do not fit %s", shape_text(zero).text,
                shape_text(operand).text);
}

static Status pack(OpCall *call, const Matrix *matrix, Constant *constant, IntegerRight *right) {
    const IntegerShape *shape = &right->shape;
    size_t count = integer_packed_count(shape);
    float *scratch = op_scratch(call, integer_pack_scratch_count(shape, call->team), sizeof(float));
    TRY_ALLOC(scratch);
    if (!constant && !right->room) right->room = op_scratch(call, count, sizeof(float));
    float *copy = constant ? constant_room(constant, count * sizeof(float)) : right->room;
    TRY_ALLOC(copy);
    integer_pack(shape, call->team, matrix, copy, scratch);
    right->packed = constant ? constant_publish(constant, LAYOUT_INTEGER_PANELS, copy) : copy;
    return OK;
}

Status integer_right_side(OpCall *call, const Matrix *matrix, size_t depth, size_t columns,
                          Constant *constant, IntegerRight *right) {
    right->shape = integer_shape(kernels(), matrix->type, depth, columns);
    right->shape.expects_few_rows = call->host && call->host->keeps_caches;
    right->packed = constant ? constant_copy(constant, LAYOUT_INTEGER_PANELS) : nullptr;
    if (!right->packed) TRY(pack(call, matrix, constant, right));
    right->shape = integer_packed_shape(right->packed);
    return OK;
}

Status column_zeros(OpCall *call, DataType type, const Tensor *zero, size_t columns,
                    const uint32_t **zeros) {
    int offset = type == TYPE_UINT8 ? 128 : 0; // which packing took from every byte
    size_t count = zero ? tensor_count(zero) : 0;
    bool any = count == 0 && offset != 0;
    for (size_t j = 0; j < count; j++) any |= byte_at(zero->data, type, j) != offset;
    *zeros = nullptr;
    if (!any) return OK;
    uint32_t *spread = op_scratch(call, columns, sizeof *spread);
    TRY_ALLOC(*zeros = spread);
    for (size_t j = 0; j < columns; j++)
        spread[j] = (uint32_t)((count ? byte_at(zero->data, type, count > 1 ? j : 0) : 0) - offset);
    return OK;
}
