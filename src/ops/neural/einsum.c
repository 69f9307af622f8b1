// Einsum, as a chain of batched matrix products from left to right.
#include "ops/neural/floats.h"

// Letters are numbered in ASCII order. The axes under an ellipsis take the labels after them,
// aligned at the right.
enum { LETTERS = 52, LABELS = LETTERS + MAX_RANK, MAX_OPERANDS = 8, NO_ELLIPSIS = -1 };
typedef uint64_t LabelSet;

typedef struct {
    int count, ellipsis; // how many letters precede it
    int letters[MAX_RANK];
} Term;

typedef struct {
    Term inputs[MAX_OPERANDS], output;
} Equation;

static LabelSet only(int label) {
    return (LabelSet)1 << label;
}

// Reads up to a comma, an arrow or the end.
static Status parse_term(Span text, size_t *at, Term *term) {
    term->ellipsis = NO_ELLIPSIS;
    for (; *at < text.size && text.data[*at] != ',' && text.data[*at] != '-'; ++*at) {
        char c = text.data[*at];
        bool upper = c >= 'A' && c <= 'Z', lower = c >= 'a' && c <= 'z';
        if (upper || lower) {
            TRY(check_result_rank(term->count + 1));
            term->letters[term->count++] = upper ? c - 'A' : c - 'a' + LETTERS / 2;
        } else if (term->ellipsis == NO_ELLIPSIS && text.size - *at >= 3 &&
                   memcmp(text.data + *at, "...", 3) == 0) {
            term->ellipsis = term->count;
            *at += 2;
        } else if (c != ' ') {
            return fail(ERR_INVALID, "its equation is malformed");
        }
    }
    return OK;
}

// With no arrow, the result has the ellipsis and then the letters that occur once.
static Status imply_output(Equation *equation, int operands) {
    int uses[LETTERS] = {};
    for (const Term *term = equation->inputs; term < equation->inputs + operands; term++)
        for (int i = 0; i < term->count; i++) uses[term->letters[i]]++;
    for (int letter = 0; letter < LETTERS; letter++) {
        if (uses[letter] != 1) continue;
        TRY(check_result_rank(equation->output.count + 1));
        equation->output.letters[equation->output.count++] = letter;
    }
    return OK;
}

static Status parse(const Node *node, void *params) {
    Equation *equation = params;
    Span text = node_string(node, "equation", "");
    size_t at = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i] || (i > 0 && (at == text.size || text.data[at++] != ',')))
            return fail(ERR_INVALID, "its equation does not have a term for each input");
        TRY(parse_term(text, &at, &equation->inputs[i]));
    }
    if (at == text.size) return imply_output(equation, node->input_count);
    if (text.size - at >= 2 && memcmp(text.data + at, "->", 2) == 0) {
        at += 2;
        TRY(parse_term(text, &at, &equation->output));
    }
    return at == text.size ? OK : fail(ERR_INVALID, "its equation is malformed");
}

static int label_of(const Term *term, int rank, int axis) {
    int covered = rank - term->count;
    if (term->ellipsis == NO_ELLIPSIS || axis < term->ellipsis) return term->letters[axis];
    int end = term->ellipsis + covered;
    return axis < end ? LABELS - (end - axis) : term->letters[axis - covered];
}

static Status measure_input(const Term *term, const Tensor *input, Dim *sizes, LabelSet *labels) {
    if (input->rank < term->count || (input->rank > term->count && term->ellipsis == NO_ELLIPSIS))
        return fail(ERR_INVALID, "an input of shape %s does not fit its term",
                    shape_text(input).text);
    for (int axis = 0; axis < input->rank; axis++) {
        int label = label_of(term, input->rank, axis);
        if (!dim_broadcast(*labels & only(label) ? sizes[label] : 1, input->dims[axis],
                           &sizes[label]))
            return fail(ERR_INVALID, "an input of shape %s gives a label another size",
                        shape_text(input).text);
        *labels |= only(label);
    }
    return OK;
}

static Status describe(const OpCall *call, Dim sizes[LABELS], Tensor *y) {
    const Equation *equation = call->params;
    LabelSet labels = 0;
    for (int i = 0; i < call->input_count; i++) {
        TRY(require_type(call->inputs[i], TYPES_NEURAL, "an input"));
        TRY(require_same_type(call->inputs[0], call->inputs[i]));
        TRY(measure_input(&equation->inputs[i], call->inputs[i], sizes, &labels));
    }
    int rank = equation->output.count;
    if (equation->output.ellipsis != NO_ELLIPSIS) rank += __builtin_popcountll(labels >> LETTERS);
    TRY(check_result_rank(rank));
    tensor_describe(y, call->inputs[0]->type, rank, nullptr);
    for (int axis = 0; axis < rank; axis++) {
        int label = label_of(&equation->output, rank, axis);
        if (!(labels & only(label)))
            return fail(ERR_INVALID, "its result repeats a label, or has one that no input has");
        labels &= ~only(label);
        y->dims[axis] = sizes[label];
    }
    return OK;
}

static Status shape(OpCall *call) {
    Dim sizes[LABELS];
    return describe(call, sizes, &call->outputs[0]);
}

// A tensor whose axes go by label. The stride is zero for a label along which it does not vary.
typedef struct {
    const float *data;
    LabelSet labels;
    int64_t strides[LABELS];
} Operand;

// A repeated label adds its strides, which takes the diagonal.
static Operand operand_of(const Term *term, const Tensor *tensor) {
    Operand operand = {tensor->data};
    for (int axis = 0; axis < tensor->rank; axis++) {
        int label = label_of(term, tensor->rank, axis);
        operand.labels |= only(label);
        if (tensor->dims[axis] != 1)
            operand.strides[label] += (int64_t)dims_product(tensor->dims, axis + 1, tensor->rank);
    }
    return operand;
}

// Three groups of labels, in the order of a batch of matrices.
typedef struct {
    LabelSet groups[3];
    size_t sizes[3];
    int labels[MAX_RANK];
    Weight view;
} Arrangement;

// Finds the dense layout, and allocates for it.
static Status arrange(OpCall *call, const Dim *sizes, Arrangement *a, float **room) {
    int rank = 0;
    Dim dims[MAX_RANK];
    for (int group = 0; group < 3; group++) {
        int first = rank;
        for (int label = 0; label < LABELS; label++) {
            if (!(a->groups[group] & only(label))) continue;
            TRY(check_result_rank(rank + 1));
            a->labels[rank] = label;
            dims[rank++] = sizes[label];
        }
        a->sizes[group] = dims_product(dims, first, rank);
    }
    size_t bytes;
    TRY(checked_byte_size(TYPE_FLOAT32, rank, dims, &bytes));
    TRY_ALLOC(*room = op_scratch(call, bytes, 1));
    a->view = weight_dense(TYPE_FLOAT32, rank, dims, *room);
    return OK;
}

static Status copy_arranged(OpCall *call, const Dim *sizes, const Operand *operand, Arrangement *a,
                            float **copy) {
    TRY(arrange(call, sizes, a, copy));
    Weight source = a->view;
    source.data = operand->data;
    for (int axis = 0; axis < source.rank; axis++)
        source.strides[axis] = operand->strides[a->labels[axis]];
    weight_read(&source, 0, weight_count(&source), *copy);
    return OK;
}

// Multiplies `a` by `b`, and sums over the labels that are not kept.
static Status contract(OpCall *call, const Dim *sizes, Operand *a, const Operand *b,
                       LabelSet kept) {
    LabelSet batch = a->labels & b->labels & kept, summed = (a->labels | b->labels) & ~kept;
    LabelSet of_a = a->labels & kept & ~batch, of_b = b->labels & kept & ~batch;
    Arrangement left = {{batch, of_a, summed}}, right = {{batch, summed, of_b}},
                out = {{batch, of_a, of_b}};
    float *x, *w, *y;
    TRY(copy_arranged(call, sizes, a, &left, &x));
    TRY(copy_arranged(call, sizes, b, &right, &w));
    TRY(arrange(call, sizes, &out, &y));
    size_t count = out.sizes[0], rows = out.sizes[1], columns = out.sizes[2], depth = left.sizes[2];
    Product *products = op_scratch(call, count, sizeof *products);
    TRY_ALLOC(products);
    for (size_t i = 0; i < count; i++)
        products[i] = (Product){.left = x + i * rows * depth,
                                .left_stride = depth,
                                .right = {w + i * depth * columns, TYPE_FLOAT32, columns, 1},
                                .columns = columns,
                                .out = y + i * rows * columns,
                                .out_stride = columns};
    *a = (Operand){y, batch | of_a | of_b};
    for (int axis = 0; axis < out.view.rank; axis++)
        a->strides[out.labels[axis]] = out.view.strides[axis];
    return run_products(call, (Products){products, count, rows, depth});
}

// Sums over the labels that are not kept, as a product with ones.
static Status sum_out(OpCall *call, const Dim *sizes, Operand *operand, LabelSet kept) {
    static constexpr float ONE = 1;
    return operand->labels & ~kept ? contract(call, sizes, operand, &(Operand){&ONE}, kept) : OK;
}

static Status evaluate(OpCall *call) {
    const Equation *equation = call->params;
    Dim sizes[LABELS] = {};
    Tensor y;
    TRY(describe(call, sizes, &y));
    Operand operands[MAX_OPERANDS] = {}, *result = &operands[0];
    for (int i = 0; i < call->input_count; i++)
        operands[i] = operand_of(&equation->inputs[i], call->inputs[i]);
    for (int i = 0; i < call->input_count; i++) {
        LabelSet kept = operand_of(&equation->output, &y).labels;
        for (int later = i + 1; later < call->input_count; later++) kept |= operands[later].labels;
        TRY(sum_out(call, sizes, &operands[i], i == 0 ? kept : kept | result->labels));
        if (i > 0) TRY(contract(call, sizes, result, &operands[i], kept));
    }
    Weight view = weight_dense(TYPE_FLOAT32, y.rank, y.dims, result->data);
    for (int axis = 0; axis < y.rank; axis++)
        view.strides[axis] = result->strides[label_of(&equation->output, y.rank, axis)];
    weight_read(&view, 0, tensor_count(&y), call->outputs[0].data);
    return OK;
}

static Status run(OpCall *call) {
    return run_in_float32(call, evaluate);
}

const Operator OP_EINSUM = {
    .name = "Einsum",
    .since = 12,
    .min_inputs = 1,
    .max_inputs = MAX_OPERANDS,
    .max_outputs = 1,
    .params_size = sizeof(Equation),
    .parse = parse,
    .shape = shape,
    .run = run,
};
