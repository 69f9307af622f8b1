#include "ops/neural/integer_linear.h"

#include "ops/neural/draft_linear.h"
#include "ops/neural/integer_sides.h"
#include "ops/neural/matmul.h"

typedef struct {
    Activation activation;
    size_t rotation;
} Params;

static Status parse(const Node *node, void *params) {
    Params *how = params;
    for (int i = 0; i < node->output_count; i++)
        if (!node_input(node, INTEGER_WEIGHT + i * INTEGER_INPUTS_EACH))
            return fail(ERR_INVALID, "output %d has no weight", i);
    how->rotation = (size_t)node_int(node, "rotate", 0);
    return parse_activation(node, &how->activation);
}

// The planner has checked the constants against each other.
static Status shape(OpCall *call) {
    const Tensor *x = call->inputs[INTEGER_X], *residual = op_input(call, INTEGER_RESIDUAL);
    const Tensor *first = call->inputs[INTEGER_WEIGHT];
    bool takes_bytes = type_in(first->type, TYPES_BYTE) && x->type != TYPE_FLOAT32;
    TRY(require_type(x, takes_bytes ? TYPES_BYTE : TYPE_SET(TYPE_FLOAT32), "the left side"));
    if (takes_bytes) TRY(require_zero_point(op_input(call, INTEGER_SHIFT), x, 1));
    for (int i = 0; i < call->output_count; i++) {
        Tensor *y = &call->outputs[i];
        TRY(describe_matmul(x, call->inputs[INTEGER_WEIGHT + i * INTEGER_INPUTS_EACH], TYPE_FLOAT32,
                            y));
        if (residual) TRY(require_broadcasts_to(residual, y, "the residual"));
    }
    return OK;
}

static IntegerRows describe_rows(const OpCall *call) {
    const Tensor *x = call->inputs[INTEGER_X], *zero = op_input(call, INTEGER_SHIFT);
    const float *scale = input_floats(call, INTEGER_SCALE);
    IntegerRows rows = {dims_product(x->dims, 0, x->rank - 1), x->data, x->type};
    if (x->type == TYPE_FLOAT32) {
        rows.conditioning = (Conditioning){input_floats(call, INTEGER_SHIFT), scale,
                                           ((const Params *)call->params)->rotation};
    } else {
        rows.scale = *scale;
        if (zero) rows.zeros = zero->data, rows.zero_count = 1;
    }
    return rows;
}

static Status prepare_product(OpCall *call, int index, const IntegerLeft *left,
                              const IntegerRight *right, Product *product) {
    const Tensor *y = &call->outputs[index], *residual = op_input(call, INTEGER_RESIDUAL);
    int offset = index * INTEGER_INPUTS_EACH;
    *product = integer_product(&right->shape, left, right->packed, y->data);
    Epilogue *epilogue = &product->epilogue;
    epilogue->bias = input_floats(call, offset + INTEGER_BIAS);
    epilogue->activation = ((const Params *)call->params)->activation;
    epilogue->residual_stride = product->columns;
    if (residual)
        TRY_ALLOC(epilogue->residual = broadcast_floats(call, residual, y->rank, y->dims));
    if (right->shape.arithmetic == ARITHMETIC_INT16) return OK;
    const Tensor *weight = call->inputs[offset + INTEGER_WEIGHT];
    const Tensor *scale = call->inputs[offset + INTEGER_WEIGHT_SCALE];
    TRY_ALLOC(epilogue->scale = broadcast_floats(call, scale, 1, &weight->dims[1]));
    return column_zeros(call, weight->type, op_input(call, offset + INTEGER_WEIGHT_ZERO),
                        product->columns, &epilogue->integers.zeros);
}

// The projections whose weights were packed for one arithmetic share a left side and a job.
static Status project_with(OpCall *call, Arithmetic arithmetic, const IntegerRight *rights) {
    int members[MAX_INTEGER_PROJECTIONS];
    size_t count = 0;
    for (int i = 0; i < call->output_count; i++)
        if (rights[i].shape.arithmetic == arithmetic) members[count++] = i;
    if (count == 0) return OK;
    const IntegerShape *sizes = &rights[members[0]].shape;
    IntegerRows rows = describe_rows(call);
    float *scratch =
        op_scratch(call, integer_left_scratch_count(sizes, rows.rows, call->team), sizeof *scratch);
    TRY_ALLOC(scratch);
    IntegerLeft left = integer_left(sizes, call->team, &rows, scratch);
    Product products[MAX_INTEGER_PROJECTIONS];
    for (size_t i = 0; i < count; i++)
        TRY(prepare_product(call, members[i], &left, &rights[members[i]], &products[i]));
    return run_products(call,
                        (Products){products, count, rows.rows, integer_steps(sizes), arithmetic});
}

static Status run(OpCall *call) {
    const Params *how = call->params;
    LinearForm form = {INTEGER_WEIGHT, INTEGER_INPUTS_EACH, how->activation};
    bool drafted = false;
    if (!how->rotation && !op_input(call, INTEGER_SHIFT) && !op_input(call, INTEGER_SCALE))
        TRY(draft_linear(call, form, &drafted));
    if (drafted) return OK;
    IntegerRight rights[MAX_INTEGER_PROJECTIONS] = {};
    for (int i = 0; i < call->output_count; i++) {
        int input = INTEGER_WEIGHT + i * INTEGER_INPUTS_EACH;
        Weight weight = op_view(call, input);
        Matrix matrix = matrix_of(&weight);
        TRY(integer_right_side(call, &matrix, (size_t)weight.dims[0], (size_t)weight.dims[1],
                               call->constants ? call->constants[input] : nullptr, &rights[i]));
    }
    for (Arithmetic arithmetic = ARITHMETIC_INT16; arithmetic < ARITHMETIC_COUNT; arithmetic++)
        TRY(project_with(call, arithmetic, rights));
    return OK;
}

const Operator OP_INTEGER_LINEAR = {
    .name = "IntegerLinear",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = INTEGER_WEIGHT + MAX_INTEGER_PROJECTIONS * INTEGER_INPUTS_EACH,
    .max_outputs = MAX_INTEGER_PROJECTIONS,
    .view_inputs = 0x11110, // the weights
    .params_size = sizeof(Params),
    .parse = parse,
    .shape = shape,
    .run = run,
};
