#include "runtime/projection.h"

#include "kernels/integers.h"
#include "ops/operator.h"
#include "passes/facts.h"
#include "passes/match.h"

Node *projection_reader(const Projection *projection) {
    Node *reader = value_sole_reader(projection_result(projection));
    bool usable = reader && reader->graph == projection->nodes[0]->graph && node_output(reader, 0);
    return usable ? reader : nullptr;
}

bool is_constant_vector(const Value *value, Dim length) {
    const Weight *weight = value_constant(value);
    return weight && weight->type == TYPE_FLOAT32 && weight->rank == 1 && weight->dims[0] == length;
}

static bool is_byte(DataType type) {
    return type == TYPE_INT8 || type == TYPE_UINT8;
}

const Weight *byte_matrix(const Value *value) {
    const Weight *weight = value_constant(value);
    return weight && weight->rank == 2 && is_byte(weight->type) ? weight : nullptr;
}

static bool is_single(const Value *value, DataType type) {
    const Tensor *fact = &value->fact;
    return fact->type == type && (fact->rank == 0 || (fact->rank == 1 && fact->dims[0] == 1));
}

// A constant with one element for all columns, or one for each.
static bool fits_columns(const Value *value, DataType type, Dim columns) {
    const Weight *weight = value_constant(value);
    return weight && weight->type == type && weight->rank <= 1 &&
           (weight_count(weight) == 1 || weight->dims[0] == columns);
}

static bool has_fitting_weight(const Projection *p) {
    Dim columns = p->weight.dims[1];
    return p->weight.dims[0] <= MAX_INTEGER_DEPTH &&
           fits_columns(p->weight_scale, TYPE_FLOAT32, columns) &&
           (!p->weight_zero || fits_columns(p->weight_zero, p->weight.type, columns));
}

static bool has_fitting_bytes(const Value *input, const Value *scale, const Value *zero) {
    return is_byte(input->fact.type) && is_single(scale, TYPE_FLOAT32) &&
           (!zero || is_single(zero, input->fact.type));
}

// ---- MatMul and Gemm

static bool dequantizes_to_float(const Node *node) {
    return node_is(node, "DequantizeLinear") && node->outputs[0]->fact.type == TYPE_FLOAT32 &&
           node_int(node, "block_size", 0) == 0;
}

static bool take_byte_weight(Projection *p, const Value *value, bool transposed) {
    if (transposes_as(value->producer, 2, (const int64_t[]){1, 0})) {
        value = value->producer->inputs[0];
        transposed = !transposed;
    }
    const Node *node = value->producer;
    const Weight *bytes = dequantizes_to_float(node) ? byte_matrix(node->inputs[0]) : nullptr;
    if (!bytes) return false;
    p->weight = transposed ? weight_transposed(*bytes) : *bytes;
    p->weight_scale = node->inputs[1];
    p->weight_zero = node_input(node, 2);
    bool runs_along_columns = (node_int(node, "axis", 1) % 2 == 0) == transposed;
    return has_fitting_weight(p) &&
           (runs_along_columns || is_single(p->weight_scale, TYPE_FLOAT32));
}

// A file that quantizes the input too says how, and is obeyed.
static bool take_byte_input(Projection *p) {
    const Node *node = p->input->producer;
    if (!dequantizes_to_float(node) ||
        !has_fitting_bytes(node->inputs[0], node->inputs[1], node_input(node, 2)))
        return false;
    p->input = node->inputs[0];
    p->scale = node->inputs[1];
    p->shift = node_input(node, 2);
    return true;
}

// What makes the input, unless that is outside a Loop or a branch and so runs less often.
static const Node *input_producer(const Projection *p) {
    const Node *node = p->input->producer;
    return node && node->graph == p->nodes[0]->graph ? node : nullptr;
}

// Takes over an operator whose operand at `side` is a constant vector, and returns that.
static Value *take_vector(Projection *p, const char *op_type, int side) {
    const Node *node = input_producer(p);
    Dim depth = p->weight.dims[0];
    if (!node_is(node, op_type) || !is_constant_vector(node->inputs[side], depth)) return nullptr;
    Value *x = node->inputs[!side];
    if (x->fact.rank < 1 || fact_dim(x, -1) != depth) return nullptr;
    p->input = x;
    return node->inputs[side];
}

static void take_conditioning(Projection *p) {
    const Node *node = input_producer(p);
    int64_t block = node_is_machine(node, "Rotate") ? node_int(node, "block", 0) : 0;
    if (block && p->weight.dims[0] % block == 0) {
        p->rotation = block;
        p->input = node->inputs[0];
    }
    p->scale = take_vector(p, "Mul", 1);
    if (!p->scale) p->scale = take_vector(p, "Mul", 0);
    p->shift = take_vector(p, "Sub", 1);
}

static bool take_operands(Projection *p, const Value *right, bool transposed, Precision precision) {
    const Weight *weight = value_constant(right);
    if (weight) {
        if (weight->type != TYPE_FLOAT32 || weight->rank != 2) return false;
        p->weight = transposed ? weight_transposed(*weight) : *weight;
        p->is_integer = precision == PRECISION_INT16 && p->weight.dims[0] <= MAX_INTEGER_DEPTH;
    } else {
        p->is_integer = runs_on_int8(precision) && take_byte_weight(p, right, transposed);
        if (!p->is_integer) return false;
        if (take_byte_input(p)) return true;
        if (p->weight_zero || p->weight.type != TYPE_INT8) return false;
    }
    if (p->is_integer) take_conditioning(p);
    return true;
}

static bool take_gemm(Projection *p, const Node *gemm, Precision precision) {
    p->bias = node_input(gemm, 2);
    return p->input->fact.rank == 2 && !node_int(gemm, "transA", 0) &&
           node_float(gemm, "alpha", 1) == 1 &&
           take_operands(p, gemm->inputs[1], node_int(gemm, "transB", 0) != 0, precision) &&
           (!p->bias ||
            (node_float(gemm, "beta", 1) == 1 && is_constant_vector(p->bias, p->weight.dims[1])));
}

// ---- Mul(Cast(MatMulInteger(x, W)), Mul(scale, weight_scale)), as dynamic quantization writes

static bool take_matmul_integer(Projection *p, const Node *node) {
    const Weight *bytes = byte_matrix(node->inputs[1]);
    const Node *cast = projection_reader(p);
    if (!bytes || !node_is(cast, "Cast") || node_int(cast, "to", 0) != TYPE_FLOAT32) return false;
    projection_absorb_reader(p);
    const Node *mul = projection_reader(p);
    if (!node_is(mul, "Mul")) return false;
    const Node *scales = mul->inputs[mul->inputs[0] == projection_result(p)]->producer;
    if (!node_is(scales, "Mul")) return false;
    projection_absorb_reader(p);
    int side = value_constant(scales->inputs[1]) != nullptr;
    p->is_integer = true;
    p->weight = *bytes;
    p->weight_scale = scales->inputs[side];
    p->weight_zero = node_input(node, 3);
    p->scale = scales->inputs[!side];
    p->shift = node_input(node, 2);
    return has_fitting_weight(p) && has_fitting_bytes(p->input, p->scale, p->shift);
}

bool find_projection(Node *node, Precision precision, Projection *projection) {
    if (!node_input(node, 1) || !node_output(node, 0)) return false;
    *projection = (Projection){.input = node->inputs[0], .nodes = {node}, .count = 1};
    if (node_is(node, "MatMul"))
        return take_operands(projection, node->inputs[1], false, precision);
    if (node_is(node, "Gemm")) return take_gemm(projection, node, precision);
    return node_is(node, "MatMulInteger") && take_matmul_integer(projection, node);
}
