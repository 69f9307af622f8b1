// MatMulInteger. Its sums are exact up to int32, where they wrap.
#include "ops/neural/integer_sides.h"
#include "ops/neural/matmul.h"

enum { LEFT, RIGHT, LEFT_ZERO, RIGHT_ZERO };

static Status shape(OpCall *call) {
    const Tensor *a = call->inputs[LEFT], *b = call->inputs[RIGHT];
    TRY(require_type(a, TYPES_BYTE, "the left side"));
    TRY(require_type(b, TYPES_BYTE, "the right side"));
    TRY(describe_matmul(a, b, TYPE_INT32, &call->outputs[0]));
    TRY(require_zero_point(op_input(call, LEFT_ZERO), a, a->rank > 1 ? a->dims[a->rank - 2] : 1));
    return require_zero_point(op_input(call, RIGHT_ZERO), b,
                              b->rank > 1 ? b->dims[b->rank - 1] : 1);
}

static Status run(OpCall *call) {
    const Tensor *a = call->inputs[LEFT], *zero = op_input(call, LEFT_ZERO), *y = &call->outputs[0];
    MatMulSizes sizes = matmul_sizes(a, call->inputs[RIGHT], y);
    Weight bytes = weight_dense(a->type, a->rank, a->dims, a->data), right = op_view(call, RIGHT);
    Constant *constant = call->constants && right.rank == 2 ? call->constants[RIGHT] : nullptr;
    IntegerRows rows = {.rows = sizes.rows, .type = a->type};
    if (zero) rows.zeros = zero->data, rows.zero_count = tensor_count(zero);
    const uint32_t *zeros;
    TRY(column_zeros(call, right.type, op_input(call, RIGHT_ZERO), sizes.columns, &zeros));
    // Pairs take the most room.
    IntegerShape widest = {kernels(), ARITHMETIC_INT8_PAIRS, sizes.depth};
    float *scratch = op_scratch(call, integer_left_scratch_count(&widest, sizes.rows, call->team),
                                sizeof *scratch);
    TRY_ALLOC(scratch);
    IntegerRight side = {};
    for (size_t batch = 0; batch < sizes.batches; batch++) {
        Matrix matrix = batch_matrix(&sizes, &right, batch);
        TRY(integer_right_side(call, &matrix, sizes.depth, sizes.columns, constant, &side));
        rows.data = (const uint8_t *)a->data + batch_offset(&sizes, &bytes, batch);
        IntegerLeft left = integer_left(&side.shape, call->team, &rows, scratch);
        Product product = integer_product(&side.shape, &left, side.packed,
                                          (float *)y->data + batch * sizes.rows * sizes.columns);
        product.epilogue.integers.zeros = zeros;
        product.epilogue.integers.stays_integer = true;
        Products job = {&product, 1, sizes.rows, integer_steps(&side.shape), side.shape.arithmetic};
        products_run(kernels(), call->team, &job, nullptr);
    }
    return OK;
}

const Operator OP_MATMUL_INTEGER = {
    .name = "MatMulInteger",
    .since = 10,
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 1,
    .view_inputs = 1 << RIGHT,
    .shape = shape,
    .run = run,
};
