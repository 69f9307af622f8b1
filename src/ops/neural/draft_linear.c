#include "ops/neural/draft_linear.h"

#include "kernels/draft.h"
#include "ops/neural/floats.h"

enum { X, RESIDUAL };

static int weight_input(LinearForm form, int output) {
    return form.first_weight + output * form.inputs_each;
}

static IntegerShape shape_of(const Constant *constant) {
    const Dim *dims = constant->weight.dims;
    return draft_shape(kernels(), (size_t)dims[0], (size_t)dims[1]);
}

static size_t row_count(const OpCall *call) {
    return dims_product(call->inputs[X]->dims, 0, call->inputs[X]->rank - 1);
}

static Status make_draft(OpCall *call, int input) {
    Constant *constant = call->constants[input];
    if (!constant || constant->weight.type != TYPE_FLOAT32 || constant_copy(constant, LAYOUT_DRAFT))
        return OK;
    IntegerShape shape = shape_of(constant);
    if (shape.depth == 0 || shape.depth > MAX_INTEGER_DEPTH || shape.columns == 0) return OK;
    DraftSource source = {matrix_of(&constant->weight), input_floats(call, input + 1),
                          input_floats(call, X), row_count(call)};
    source.matrix.panels = constant_copy(constant, LAYOUT_PANELS);
    float *scratch = op_scratch(call, draft_scratch_count(&shape, call->team), sizeof *scratch);
    TRY_ALLOC(scratch);
    // Without memory for a draft, the weight itself serves.
    float *draft = constant_room(constant, draft_count(&shape) * sizeof *draft);
    if (!draft) return OK;
    draft_make(&shape, call->team, &source, draft, scratch);
    constant_publish(constant, LAYOUT_DRAFT, draft);
    return OK;
}

static Status prepare_product(OpCall *call, LinearForm form, int output, Product *product) {
    Constant *constant = call->constants[weight_input(form, output)];
    const float *draft = constant_copy(constant, LAYOUT_DRAFT);
    const Tensor *y = &call->outputs[output], *residual = op_input(call, RESIDUAL);
    IntegerShape shape = shape_of(constant);
    IntegerRows rows = {row_count(call), input_floats(call, X), TYPE_FLOAT32,
                        draft_conditioning(&shape, draft)};
    float *scratch =
        op_scratch(call, integer_left_scratch_count(&shape, rows.rows, call->team), sizeof(float));
    TRY_ALLOC(scratch);
    IntegerLeft left = integer_left(&shape, call->team, &rows, scratch);
    *product = draft_product(&shape, &left, draft, y->data);
    product->epilogue.activation = form.activation;
    product->epilogue.residual_stride = shape.columns;
    if (residual)
        TRY_ALLOC(product->epilogue.residual = broadcast_floats(call, residual, y->rank, y->dims));
    return OK;
}

static bool has_drafts(const OpCall *call, LinearForm form) {
    for (int i = 0; i < call->output_count; i++) {
        Constant *constant = call->constants[weight_input(form, i)];
        if (!constant || !constant_copy(constant, LAYOUT_DRAFT)) return false;
    }
    return true;
}

Status draft_linear(OpCall *call, LinearForm form, bool *ran) {
    DraftMode mode = call->host->draft_mode;
    for (int i = 0; mode == DRAFTS_MADE && i < call->output_count; i++)
        TRY(make_draft(call, weight_input(form, i)));
    *ran = mode == DRAFTS_USED && has_drafts(call, form);
    if (!*ran) return OK;
    size_t count = (size_t)call->output_count;
    Product *products = op_scratch(call, count, sizeof *products);
    TRY_ALLOC(products);
    for (int i = 0; i < call->output_count; i++) TRY(prepare_product(call, form, i, &products[i]));
    IntegerShape shape = shape_of(call->constants[form.first_weight]);
    return run_products(call, (Products){products, count, row_count(call), integer_steps(&shape),
                                         shape.arithmetic});
}
