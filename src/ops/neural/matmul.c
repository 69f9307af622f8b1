// MatMul and Gemm, and the machine's Linear.
#include "ops/neural/matmul.h"

#include "ops/neural/draft_linear.h"
#include "ops/neural/floats.h"

static Status require_same_depth(const Tensor *a, Dim a_depth, const Tensor *b, Dim b_depth) {
    if (dims_may_be_equal(a_depth, b_depth)) return OK;
    return fail(ERR_INVALID, "shapes %s and %s cannot be multiplied", shape_text(a).text,
                shape_text(b).text);
}

static Status require_float_pair(const Tensor *a, const Tensor *b) {
    TRY(require_type(a, TYPES_NEURAL, "the left side"));
    return require_same_type(a, b);
}

// ---- MatMul

Status describe_matmul(const Tensor *a, const Tensor *b, DataType type, Tensor *y) {
    TRY(require_rank(a, 1, MAX_RANK, "the left side"));
    TRY(require_rank(b, 1, MAX_RANK, "the right side"));
    TRY(require_same_depth(a, a->dims[a->rank - 1], b, b->dims[MAX(b->rank - 2, 0)]));
    tensor_describe(y, type, MAX(a->rank - 2, 0), a->dims);
    TRY(broadcast_into(y, MAX(b->rank - 2, 0), b->dims));
    if (a->rank > 1) y->dims[y->rank++] = a->dims[a->rank - 2];
    if (b->rank > 1) y->dims[y->rank++] = b->dims[b->rank - 1];
    return OK;
}

MatMulSizes matmul_sizes(const Tensor *a, const Tensor *b, const Tensor *y) {
    MatMulSizes sizes = {
        .rows = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1,
        .depth = (size_t)a->dims[a->rank - 1],
        .columns = b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1,
        .batch_rank = y->rank - (a->rank > 1) - (b->rank > 1),
        .batch_dims = y->dims,
    };
    sizes.batches = dims_product(y->dims, 0, sizes.batch_rank);
    if (b->rank <= 2) {
        sizes.rows *= sizes.batches;
        sizes.batches = 1;
    }
    return sizes;
}

size_t batch_offset(const MatMulSizes *sizes, const Weight *operand, size_t batch) {
    size_t offset = 0;
    for (int i = sizes->batch_rank - 1, axis = operand->rank - 3; axis >= 0; i--, axis--) {
        size_t size = (size_t)sizes->batch_dims[i];
        if (operand->dims[axis] != 1) offset += batch % size * (size_t)operand->strides[axis];
        batch /= size;
    }
    return offset;
}

Matrix batch_matrix(const MatMulSizes *sizes, const Weight *right, size_t batch) {
    if (right->rank == 1)
        return (Matrix){right->data, right->stored_type, (size_t)right->strides[0], 1};
    Matrix matrix = matrix_of(right);
    matrix.data =
        (const char *)matrix.data + batch_offset(sizes, right, batch) * type_size(matrix.type);
    return matrix;
}

static Status matmul_shape(OpCall *call) {
    const Tensor *a = call->inputs[0], *b = call->inputs[1];
    TRY(require_float_pair(a, b));
    return describe_matmul(a, b, a->type, &call->outputs[0]);
}

static Status multiply_batches(OpCall *call) {
    const Tensor *a = call->inputs[0];
    Tensor *y = &call->outputs[0];
    MatMulSizes sizes = matmul_sizes(a, call->inputs[1], y);
    Weight left = weight_dense(a->type, a->rank, a->dims, a->data), right = op_view(call, 1);
    Product *products = op_scratch(call, sizes.batches, sizeof *products);
    TRY_ALLOC(products);
    for (size_t i = 0; i < sizes.batches; i++) {
        products[i] = (Product){.left = (const float *)a->data + batch_offset(&sizes, &left, i),
                                .left_stride = sizes.depth,
                                .right = batch_matrix(&sizes, &right, i),
                                .columns = sizes.columns,
                                .out = (float *)y->data + i * sizes.rows * sizes.columns,
                                .out_stride = sizes.columns};
    }
    if (right.rank == 2) TRY(right_side(call, 1, false, &products[0].right));
    return run_products(call, (Products){products, sizes.batches, sizes.rows, sizes.depth});
}

static Status matmul_run(OpCall *call) {
    return run_in_float32(call, multiply_batches);
}

const Operator OP_MATMUL = {
    .name = "MatMul",
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .view_inputs = 1 << 1,
    .shape = matmul_shape,
    .run = matmul_run,
};

// ---- Gemm

typedef struct {
    float alpha, beta;
    bool transpose_a, transpose_b;
} Gemm;

static Status gemm_parse(const Node *node, void *params) {
    *(Gemm *)params = (Gemm){node_float(node, "alpha", 1), node_float(node, "beta", 1),
                             node_int(node, "transA", 0) != 0, node_int(node, "transB", 0) != 0};
    return OK;
}

static Status gemm_shape(OpCall *call) {
    const Gemm *gemm = call->params;
    const Tensor *a = call->inputs[0], *b = call->inputs[1], *c = op_input(call, 2);
    TRY(require_float_pair(a, b));
    TRY(require_same_type(a, c));
    TRY(require_rank(a, 2, 2, "the left side"));
    TRY(require_rank(b, 2, 2, "the right side"));
    TRY(require_same_depth(a, a->dims[!gemm->transpose_a], b, b->dims[gemm->transpose_b]));
    Dim dims[] = {a->dims[gemm->transpose_a], b->dims[!gemm->transpose_b]};
    tensor_describe(&call->outputs[0], a->type, 2, dims);
    return c ? require_broadcasts_to(c, &call->outputs[0], "the bias") : OK;
}

// nullptr on failure.
static const float *scaled(OpCall *call, const float *values, size_t count, float factor) {
    if (!values || factor == 1) return values;
    float *copy = op_scratch(call, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++) copy[i] = values[i] * factor;
    return copy;
}

static Status gemm_epilogue(OpCall *call, Epilogue *epilogue) {
    const Gemm *gemm = call->params;
    const Tensor *c = op_input(call, 2), *y = &call->outputs[0];
    size_t columns = (size_t)y->dims[1];
    if (gemm->alpha != 1) {
        Tensor alpha = {.type = TYPE_FLOAT32, .data = (void *)&gemm->alpha};
        TRY_ALLOC(epilogue->scale = broadcast_floats(call, &alpha, 1, &y->dims[1]));
    }
    if (!c || gemm->beta == 0) return OK;
    if (c->rank == 2 && c->dims[0] != 1) {
        const float *spread = broadcast_floats(call, c, 2, y->dims);
        TRY_ALLOC(epilogue->residual = scaled(call, spread, tensor_count(y), gemm->beta));
        epilogue->residual_stride = columns;
        return OK;
    }
    const float *spread = broadcast_floats(call, c, 1, &y->dims[1]);
    TRY_ALLOC(epilogue->bias = scaled(call, spread, columns, gemm->beta));
    return OK;
}

static Status multiply_gemm(OpCall *call) {
    const Gemm *gemm = call->params;
    const Tensor *a = call->inputs[0], *y = &call->outputs[0];
    size_t depth = (size_t)a->dims[!gemm->transpose_a], columns = (size_t)y->dims[1];
    Product product = {.left = a->data,
                       .left_stride = depth,
                       .columns = columns,
                       .out = y->data,
                       .out_stride = columns};
    if (gemm->transpose_a) {
        Weight turned = weight_transposed(weight_dense(a->type, 2, a->dims, a->data));
        float *copy = op_scratch(call, tensor_count(a), sizeof *copy);
        TRY_ALLOC(copy);
        weight_read(&turned, 0, tensor_count(a), copy);
        product.left = copy;
    }
    TRY(right_side(call, 1, gemm->transpose_b, &product.right));
    TRY(gemm_epilogue(call, &product.epilogue));
    return run_products(call, (Products){&product, 1, (size_t)y->dims[0], depth});
}

static Status gemm_run(OpCall *call) {
    return run_in_float32(call, multiply_gemm);
}

const Operator OP_GEMM = {
    .name = "Gemm",
    .since = 7,
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 1,
    .view_inputs = 1 << 1,
    .params_size = sizeof(Gemm),
    .parse = gemm_parse,
    .shape = gemm_shape,
    .run = gemm_run,
};

// ---- Linear(x, residual?, W0, bias0?, W1, bias1?, ...): activation(x W + bias) + residual for
// each pair, in one job.

enum { LINEAR_RESIDUAL = 1, LINEAR_FIRST_WEIGHT = 2, MAX_PROJECTIONS = 15 };

static Status linear_parse(const Node *node, void *params) {
    for (int i = 0; i < node->output_count; i++)
        if (!node_input(node, LINEAR_FIRST_WEIGHT + 2 * i))
            return fail(ERR_INVALID, "output %d has no weight", i);
    return parse_activation(node, params);
}

static Status linear_shape(OpCall *call) {
    const Tensor *x = call->inputs[0], *residual = op_input(call, LINEAR_RESIDUAL);
    TRY(require_same_type(x, residual));
    for (int i = 0; i < call->output_count; i++) {
        const Tensor *weight = call->inputs[LINEAR_FIRST_WEIGHT + 2 * i];
        Tensor *y = &call->outputs[i];
        TRY(require_float_pair(x, weight));
        TRY(require_rank(weight, 2, 2, "the weight"));
        TRY(describe_matmul(x, weight, x->type, y));
        TRY(require_float_vector(op_input(call, LINEAR_FIRST_WEIGHT + 2 * i + 1), weight->dims[1],
                                 "the bias"));
        if (residual) TRY(require_broadcasts_to(residual, y, "the residual"));
    }
    return OK;
}

static Status project(OpCall *call) {
    const Tensor *x = call->inputs[0], *residual = op_input(call, LINEAR_RESIDUAL);
    size_t depth = (size_t)x->dims[x->rank - 1], rows = dims_product(x->dims, 0, x->rank - 1);
    Product products[MAX_PROJECTIONS];
    for (int i = 0; i < call->output_count; i++) {
        const Tensor *y = &call->outputs[i];
        size_t columns = (size_t)y->dims[y->rank - 1];
        int weight = LINEAR_FIRST_WEIGHT + 2 * i;
        Epilogue epilogue = {.bias = input_floats(call, weight + 1),
                             .residual_stride = columns,
                             .activation = *(const Activation *)call->params};
        if (residual)
            TRY_ALLOC(epilogue.residual = broadcast_floats(call, residual, y->rank, y->dims));
        products[i] = (Product){.left = x->data,
                                .left_stride = depth,
                                .columns = columns,
                                .out = y->data,
                                .out_stride = columns,
                                .epilogue = epilogue};
        TRY(right_side(call, weight, false, &products[i].right));
    }
    return run_products(call, (Products){products, (size_t)call->output_count, rows, depth});
}

static Status linear_run(OpCall *call) {
    LinearForm form = {LINEAR_FIRST_WEIGHT, 2, *(const Activation *)call->params};
    bool drafted;
    TRY(draft_linear(call, form, &drafted));
    return drafted ? OK : run_in_float32(call, project);
}

const Operator OP_LINEAR = {
    .name = "Linear",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = LINEAR_FIRST_WEIGHT + 2 * MAX_PROJECTIONS,
    .max_outputs = MAX_PROJECTIONS,
    .view_inputs = 0x55555554, // the weights
    .params_size = sizeof(Activation),
    .parse = linear_parse,
    .shape = linear_shape,
    .run = linear_run,
};
