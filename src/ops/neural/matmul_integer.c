// MatMulInteger. Both sides are widened to int16, whose products cannot saturate.
#include "ops/neural/floats.h"
#include "ops/neural/matmul.h"

enum { LEFT, RIGHT, LEFT_ZERO, RIGHT_ZERO };
enum { TYPES_BYTE = TYPE_SET(TYPE_INT8) | TYPE_SET(TYPE_UINT8) };

static Status check_zero_point(const Tensor *zero, const Tensor *operand, Dim length) {
    TRY(require_same_type(zero, operand));
    if (!zero || zero->rank == 0) return OK;
    if (zero->rank > 1) return fail(ERR_UNSUPPORTED, "zero points may have one axis at most");
    if (zero->dims[0] == 1 || dims_may_be_equal(zero->dims[0], length)) return OK;
    return fail(ERR_INVALID, "zero points of shape %s do not fit %s", shape_text(zero).text,
                shape_text(operand).text);
}

static Status shape(OpCall *call) {
    const Tensor *a = call->inputs[LEFT], *b = call->inputs[RIGHT];
    TRY(require_type(a, TYPES_BYTE, "the left side"));
    TRY(require_type(b, TYPES_BYTE, "the right side"));
    TRY(describe_matmul(a, b, TYPE_INT32, &call->outputs[0]));
    TRY(check_zero_point(op_input(call, LEFT_ZERO), a, a->rank > 1 ? a->dims[a->rank - 2] : 1));
    return check_zero_point(op_input(call, RIGHT_ZERO), b, b->rank > 1 ? b->dims[b->rank - 1] : 1);
}

// Flipping the top bit and taking it off again extends a sign without a branch.
static int sign_bit_of(DataType type) {
    return type == TYPE_INT8 ? 0x80 : 0;
}

static int widen(uint8_t byte, int sign_bit) {
    return (byte ^ sign_bit) - sign_bit;
}

static int zero_point(const Tensor *zero, size_t index) {
    if (!zero) return 0;
    return widen(((const uint8_t *)zero->data)[index % tensor_count(zero)],
                 sign_bit_of(zero->type));
}

// The right side is packed without its zero points, which need not be constant.
typedef struct {
    Matrix matrix;
    size_t depth, columns;
    float *panels;
} PackJob;

static void pack_panel(void *context, size_t panel, int thread) {
    (void)thread;
    const PackJob *job = context;
    const Matrix *matrix = &job->matrix;
    size_t width = kernels()->panel_width, pairs = ceil_div(job->depth, 2);
    size_t count = MIN(width, job->columns - panel * width);
    const uint8_t *from = (const uint8_t *)matrix->data + panel * width * matrix->column_stride;
    int16_t *to = memset(job->panels + panel * pairs * width, 0, pairs * width * sizeof(float));
    int sign_bit = sign_bit_of(matrix->type);
    for (size_t k = 0; k < job->depth; k++)
        for (size_t j = 0; j < count; j++)
            to[(k / 2 * width + j) * 2 + k % 2] =
                (int16_t)widen(from[k * matrix->row_stride + j * matrix->column_stride], sign_bit);
}

static Status pack_right(OpCall *call, const MatMulSizes *sizes, size_t batch, float **scratch,
                         const float **panels) {
    Weight right = op_view(call, RIGHT);
    Constant *constant = call->constants && right.rank == 2 ? call->constants[RIGHT] : NULL;
    if (constant && (*panels = constant_copy(constant, LAYOUT_INTEGER_PANELS))) return OK;
    size_t count = packed_count(kernels(), ceil_div(sizes->depth, 2), sizes->columns);
    bool keep = constant && constant->reused;
    if (!keep && !*scratch) TRY_ALLOC(*scratch = op_scratch(call, count, sizeof(float)));
    PackJob job = {batch_matrix(sizes, &right, batch), sizes->depth, sizes->columns,
                   keep ? mem_alloc_aligned(count * sizeof(float)) : *scratch};
    TRY_ALLOC(job.panels);
    team_for(call->team, ceil_div(sizes->columns, kernels()->panel_width), pack_panel, &job);
    *panels = keep ? constant_publish(constant, LAYOUT_INTEGER_PANELS, job.panels) : job.panels;
    return OK;
}

typedef struct {
    const OpCall *call;
    size_t depth, columns;
    const uint8_t *bytes;
    int16_t *left; // less its zero points, in rows of an even length
    uint32_t *sums;
    uint32_t *right_zeros; // NULL if all are zero
} RowJob;

static void widen_rows(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowJob *job = context;
    int sign_bit = sign_bit_of(job->call->inputs[LEFT]->type);
    size_t depth = job->depth;
    for (size_t row = begin; row < end; row++) {
        const uint8_t *from = job->bytes + row * depth;
        int16_t *restrict to = job->left + row * round_up(depth, 2);
        int zero = zero_point(op_input(job->call, LEFT_ZERO), row);
        for (size_t k = 0; k < depth; k++) to[k] = (int16_t)(widen(from[k], sign_bit) - zero);
        if (depth % 2) to[depth] = 0;
    }
}

static void subtract_right_zeros(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const RowJob *job = context;
    for (size_t row = begin; row < end; row++) {
        const int16_t *left = job->left + row * round_up(job->depth, 2);
        uint32_t total = 0, *sums = job->sums + row * job->columns;
        for (size_t k = 0; k < job->depth; k++) total += (uint32_t)left[k];
        for (size_t j = 0; j < job->columns; j++) sums[j] -= total * job->right_zeros[j];
    }
}

static Status read_right_zeros(OpCall *call, RowJob *job) {
    const Tensor *zero = op_input(call, RIGHT_ZERO);
    uint8_t any = 0;
    for (size_t j = 0, count = zero ? tensor_count(zero) : 0; j < count; j++)
        any |= ((const uint8_t *)zero->data)[j];
    if (!any) return OK;
    TRY_ALLOC(job->right_zeros = op_scratch(call, job->columns, sizeof *job->right_zeros));
    for (size_t j = 0; j < job->columns; j++) job->right_zeros[j] = (uint32_t)zero_point(zero, j);
    return OK;
}

static Status run(OpCall *call) {
    const Tensor *a = call->inputs[LEFT], *y = &call->outputs[0];
    MatMulSizes sizes = matmul_sizes(a, call->inputs[RIGHT], y);
    Weight left = weight_dense(a->type, a->rank, a->dims, a->data);
    size_t pairs = ceil_div(sizes.depth, 2), grain = rows_per_task(pairs);
    RowJob job = {.call = call, .depth = sizes.depth, .columns = sizes.columns};
    TRY_ALLOC(job.left = op_scratch(call, sizes.rows * pairs, sizeof(float)));
    TRY(read_right_zeros(call, &job));
    float *scratch = NULL;
    for (size_t batch = 0; batch < sizes.batches; batch++) {
        job.bytes = (const uint8_t *)a->data + batch_offset(&sizes, &left, batch);
        job.sums = (uint32_t *)y->data + batch * sizes.rows * sizes.columns;
        Product product = {.left = (const float *)job.left,
                           .left_stride = pairs,
                           .columns = sizes.columns,
                           .out = (float *)job.sums,
                           .out_stride = sizes.columns};
        TRY(pack_right(call, &sizes, batch, &scratch, &product.right.panels));
        team_for_ranges(call->team, sizes.rows, grain, widen_rows, &job);
        products_run(kernels(), call->team,
                     &(Products){&product, 1, sizes.rows, pairs, ARITHMETIC_INT16_PAIRS}, NULL);
        if (job.right_zeros)
            team_for_ranges(call->team, sizes.rows, grain, subtract_right_zeros, &job);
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
