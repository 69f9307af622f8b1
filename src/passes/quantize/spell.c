// The nodes of a quantized product and of a quantized lookup. The planner recognises both.
#include "passes/quantize/matrices.h"
#include "passes/spelling.h"

enum { FIRST_OPSET_WITH_AXIS_SCALES = 13 };

typedef struct {
    Model *model;
    Builder builder; // before the reader that is being replaced
    Value *rotations[WIDEST_ROTATION / ROTATION_BLOCK + 1]; // by block / ROTATION_BLOCK
} Speller;

// In the top graph, where every reader sees it. `data` must live as long as the model.
static Value *shared_weight(Speller *speller, const char *name, DataType type, IntList dims,
                            const void *data) {
    Builder top = {.graph = speller->model->graph,
                   .scope = speller->builder.scope,
                   .status = speller->builder.status};
    Value *value = emit_weight(&top, name, weight_dense(type, (int)dims.count, dims.items, data));
    builder_fail(&speller->builder, top.status);
    return value;
}

static float *new_floats(Speller *speller, size_t count) {
    float *numbers = arena_new(&speller->model->arena, float, count);
    if (!numbers) builder_fail(&speller->builder, ERR_MEMORY);
    return numbers;
}

// Makes *value on first use, from a copy of the numbers.
static Value *shared_floats(Speller *speller, Value **value, IntList dims, const float *numbers) {
    size_t count = dims_product(dims.items, 0, (int)dims.count);
    float *copy = *value ? nullptr : new_floats(speller, count);
    if (copy) {
        memcpy(copy, numbers, count * sizeof *copy);
        *value = shared_weight(speller, nullptr, TYPE_FLOAT32, dims, copy);
    }
    return *value;
}

// ---- The basis

static Value *rotation_matrix(Speller *speller, size_t block) {
    Value **matrix = &speller->rotations[block / ROTATION_BLOCK];
    float *entries = *matrix ? nullptr : new_floats(speller, block * block);
    if (!entries) return *matrix;
    for (size_t i = 0; i < block * block; i++)
        entries[i] = rotation_entry(block, i / block, i % block);
    return *matrix =
               shared_weight(speller, nullptr, TYPE_FLOAT32, INTS((Dim)block, (Dim)block), entries);
}

// `steps` has a number for each block, to multiply it by first; it may be nullptr.
static Value *rotate(Speller *speller, const Basis *basis, Value *x, Value *steps) {
    if (!basis->block) return x;
    Builder *b = &speller->builder;
    Value *matrix = rotation_matrix(speller, basis->block);
    Value *blocks = apply(b, "Reshape", x, emit_ints(b, INTS(-1, (Dim)basis->block)));
    if (steps)
        blocks = apply(b, "Mul", blocks, apply(b, "Reshape", steps, emit_ints(b, INTS(-1, 1))));
    Value *rotated = apply(b, "MatMul", blocks, matrix);
    return apply(b, "Reshape", rotated, apply(b, "Shape", x, nullptr));
}

static Value *rescale(Speller *speller, Basis *basis, Value *x) {
    if (!basis->scale) return x;
    Value *scale =
        shared_floats(speller, &basis->scale_value, INTS((Dim)basis->depth), basis->scale);
    return apply(&speller->builder, "Mul", x, scale);
}

static Value *into_basis(Speller *speller, Basis *basis, Value *x) {
    Builder *b = &speller->builder;
    if (basis->input == x && basis->graph == b->graph) return basis->turned;
    basis->input = x;
    basis->graph = b->graph;
    if (basis->shift)
        x = apply(
            b, "Sub", x,
            shared_floats(speller, &basis->shift_value, INTS((Dim)basis->depth), basis->shift));
    x = rescale(speller, basis, x);
    return basis->turned = rotate(speller, basis, x, nullptr);
}

// ---- The weights

static Value *integers_of(Speller *speller, Matrix *matrix) {
    if (matrix->integer_value) return matrix->integer_value;
    Dim depth = (Dim)matrix_depth(matrix), width = (Dim)matrix_width(matrix);
    const char *name = arena_printf(&speller->model->arena, "%s.int8", matrix->origin->name);
    if (!name) builder_fail(&speller->builder, ERR_MEMORY);
    IntList dims = matrix->lookups ? INTS(width, depth) : INTS(depth, width);
    return matrix->integer_value = shared_weight(speller, name, TYPE_INT8, dims, matrix->integers);
}

static Value *steps_of(Speller *speller, Matrix *matrix, bool as_rows) {
    Dim width = (Dim)matrix_width(matrix);
    if (as_rows)
        return shared_floats(speller, &matrix->step_rows,
                             INTS(width, (Dim)steps_per_output(matrix)), matrix->steps);
    return shared_floats(speller, &matrix->step_vector, INTS(width), matrix->steps);
}

// ONNX Runtime fuses DequantizeLinear into a MatMul, and then refuses the file if the weight lies
// in an outer graph. Unfused, it widens the weight on every run, whereas it folds Cast and Mul
// once.
static Value *widen(Speller *speller, Matrix *matrix) {
    Builder *b = &speller->builder;
    Value *integers = integers_of(speller, matrix);
    bool fuses = !b->graph->parent && matrix->products == 1 && !matrix->lookups;
    if (fuses && b->opset >= FIRST_OPSET_WITH_AXIS_SCALES)
        return emit(b, "DequantizeLinear", VALUES(integers, steps_of(speller, matrix, false)),
                    ATTRS(INT_ATTR("axis", 1)));
    Value *floats = cast_to(b, integers, TYPE_FLOAT32);
    return apply(b, "Mul", floats, steps_of(speller, matrix, matrix->lookups > 0));
}

// ---- The readers

// A constant bias with the matrix's offsets added; nullptr if `bias` is given but is no such
// vector.
static Value *offset_bias(Speller *speller, const Matrix *matrix, Value *bias) {
    size_t width = matrix_width(matrix);
    float *sums = new_floats(speller, width);
    if (!sums || (bias && !read_constant_vector(bias, width, sums))) return nullptr;
    for (size_t i = 0; i < width; i++) sums[i] += matrix->offsets[i];
    return shared_weight(speller, nullptr, TYPE_FLOAT32, INTS((Dim)width), sums);
}

// Whether the offsets went into the bias of an Add that follows the product.
static bool offset_next_bias(Speller *speller, const Matrix *matrix, const Value *product) {
    Node *add = value_sole_reader(product);
    if (!node_is(add, "Add")) return false;
    int other = node_input(add, 0) == product;
    Value *bias =
        node_input(add, other) ? offset_bias(speller, matrix, add->inputs[other]) : nullptr;
    if (bias) builder_fail(&speller->builder, node_set_input(add, other, bias));
    return bias != nullptr;
}

// The bias that the new product itself must add; may be nullptr.
static Value *own_bias(Speller *speller, Reader reader) {
    Value *given = node_input(reader.node, 2);
    const Matrix *matrix = reader.matrix;
    if (!matrix->offsets) return given;
    if (!given && offset_next_bias(speller, matrix, reader.node->outputs[0])) return nullptr;
    Value *bias = offset_bias(speller, matrix, given);
    return bias ? bias
                : apply(&speller->builder, "Add", given, offset_bias(speller, matrix, nullptr));
}

// Only Gemm reads a table's layout, and it takes nothing but a matrix of rows.
static Value *multiply_by_table(Speller *speller, Reader reader, Value *bias) {
    Builder *b = &speller->builder;
    Value *x = reader.node->inputs[0], *rows = x;
    bool is_flat = node_is(reader.node, "Gemm");
    if (!is_flat) rows = emit(b, "Flatten", VALUES(x), ATTRS(INT_ATTR("axis", -1)));
    rows = into_basis(speller, reader.matrix->basis, rows);
    Value *inputs[] = {rows, widen(speller, reader.matrix), bias};
    Value *y = emit(b, "Gemm", (ValueList){inputs, bias ? 3 : 2}, ATTRS(INT_ATTR("transB", 1)));
    if (is_flat) return y;
    Value *leading = slice_axis(b, apply(b, "Shape", x, nullptr), 0, 0, -1);
    Value *width = emit_ints(b, INTS((Dim)matrix_width(reader.matrix)));
    return apply(b, "Reshape", y, join(b, VALUES(leading, width), 0));
}

static Value *spell_product(Speller *speller, Reader reader) {
    Builder *b = &speller->builder;
    Value *bias = own_bias(speller, reader);
    if (reader.matrix->lookups) return multiply_by_table(speller, reader, bias);
    Value *x = into_basis(speller, reader.matrix->basis, reader.node->inputs[0]);
    Value *y = apply(b, "MatMul", x, widen(speller, reader.matrix));
    return bias ? apply(b, "Add", y, bias) : y;
}

// A list leads from each id to its row of residues, since an id may count from the table's end.
static void share_residues(Speller *speller, Matrix *table) {
    size_t count = matrix_width(table), fine = fine_row_count(table);
    int32_t *rows = arena_new(&speller->model->arena, int32_t, count);
    if (!rows) {
        builder_fail(&speller->builder, ERR_MEMORY);
        return;
    }
    for (size_t i = 0; i < count; i++) rows[i] = (int32_t)MIN(i, fine);
    table->residue_rows = shared_weight(speller, nullptr, TYPE_INT32, INTS((Dim)count), rows);
    IntList dims = INTS((Dim)fine + 1, (Dim)matrix_depth(table));
    table->residue_value = shared_weight(speller, nullptr, TYPE_INT8, dims, table->residues);
}

// The rows, counted in steps.
static Value *gather_levels(Speller *speller, Matrix *table, Value *ids) {
    Builder *b = &speller->builder;
    Value *levels = cast_to(b, apply(b, "Gather", integers_of(speller, table), ids), TYPE_FLOAT32);
    if (!table->residues) return levels;
    if (!table->residue_value) share_residues(speller, table);
    Value *rows = apply(b, "Gather", table->residue_rows, ids);
    Value *residues = cast_to(b, apply(b, "Gather", table->residue_value, rows), TYPE_FLOAT32);
    Value *worth = emit_float(b, 1.0F / RESIDUES_PER_STEP);
    return apply(b, "Add", levels, apply(b, "Mul", residues, worth));
}

static Value *spell_lookup(Speller *speller, Reader reader) {
    Builder *b = &speller->builder;
    Matrix *table = reader.matrix;
    Value *ids = reader.node->inputs[1];
    Value *rows = gather_levels(speller, table, ids);
    Value *steps = apply(b, "Gather", steps_of(speller, table, true), ids);
    bool has_blocks = steps_per_output(table) > 1;
    if (!has_blocks) rows = apply(b, "Mul", rows, steps);
    rows = rotate(speller, table->basis, rows, has_blocks ? steps : nullptr);
    if (!table->mean_row) return rescale(speller, table->basis, rows);
    IntList dims = INTS((Dim)matrix_depth(table));
    return apply(b, "Add", rows, shared_floats(speller, &table->mean_value, dims, table->mean_row));
}

Status respell_readers(Model *model, const Matrices *found) {
    Speller speller = {model};
    for (size_t i = 0; i < found->readers.count; i++) {
        Reader reader = found->readers.items[i];
        if (!reader.matrix->basis) continue;
        speller.builder = builder_before(reader.node);
        speller.builder.scope = reader.node->name;
        speller.builder.opset = reader.node->opset;
        Value *result =
            (node_is(reader.node, "Gather") ? spell_lookup : spell_product)(&speller, reader);
        TRY(speller.builder.status);
        TRY(value_replace(reader.node->outputs[0], result));
        node_remove(reader.node);
    }
    return OK;
}
