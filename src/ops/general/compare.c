// Comparisons and logic: two broadcast inputs, one bool output.
#include "ops/general/elementwise.h"

typedef enum { EQUAL, LESS, LESS_OR_EQUAL, BOTH, EITHER, DIFFERENT } Relation;

typedef struct {
    const char *name;
    Relation relation;
    bool swapped; // the inputs change places
    TypeSet types;
} Comparison;

static const Comparison COMPARISONS[] = {
    {"Equal", EQUAL, false, TYPES_EVERYDAY},
    {"Less", LESS, false, TYPES_NUMBER},
    {"LessOrEqual", LESS_OR_EQUAL, false, TYPES_NUMBER},
    {"Greater", LESS, true, TYPES_NUMBER},
    {"GreaterOrEqual", LESS_OR_EQUAL, true, TYPES_NUMBER},
    {"And", BOTH, false, TYPE_SET(TYPE_BOOL)},
    {"Or", EITHER, false, TYPE_SET(TYPE_BOOL)},
    {"Xor", DIFFERENT, false, TYPE_SET(TYPE_BOOL)},
};

static SPECIALIZED bool choose(Relation relation, bool equal, bool less, bool less_or_equal) {
    return relation == EQUAL ? equal : relation == LESS ? less : less_or_equal;
}

static SPECIALIZED bool holds(Relation relation, DataType type, const void *left, size_t i,
                              const void *right, size_t j) {
    if (type == TYPE_FLOAT32) {
        float a = ((const float *)left)[i], b = ((const float *)right)[j];
        return choose(relation, a == b, a < b, a <= b);
    }
    if (type == TYPE_INT64) {
        int64_t a = ((const int64_t *)left)[i], b = ((const int64_t *)right)[j];
        return choose(relation, a == b, a < b, a <= b);
    }
    if (type == TYPE_FLOAT64) {
        double a = ((const double *)left)[i], b = ((const double *)right)[j];
        return choose(relation, a == b, a < b, a <= b);
    }
    if (type == TYPE_UINT64) {
        uint64_t a = ((const uint64_t *)left)[i], b = ((const uint64_t *)right)[j];
        return choose(relation, a == b, a < b, a <= b);
    }
    if (type == TYPE_STRING) return span_equal(((const Span *)left)[i], ((const Span *)right)[j]);
    bool a = ((const uint8_t *)left)[i], b = ((const uint8_t *)right)[j];
    if (relation == BOTH) return a & b;
    return relation == EITHER ? a | b : (a ^ b) ^ (relation == EQUAL);
}

static SPECIALIZED void row_loop(Relation relation, DataType type, const Row *row, size_t a_step,
                                 size_t b_step) {
    const void *a = row->in[0], *b = row->in[1];
    uint8_t *restrict out = row->out;
    for (size_t i = 0, count = row->count; i < count; i++)
        out[i] = holds(relation, type, a, i * a_step, b, i * b_step);
}

// The inputs span the output, so only a row of one element has none that moves.
static SPECIALIZED void vector_row(Relation relation, DataType type, const Row *row) {
    if (!row->moves[1])
        row_loop(relation, type, row, 1, 0);
    else if (!row->moves[0])
        row_loop(relation, type, row, 0, 1);
    else
        row_loop(relation, type, row, 1, 1);
}

static SPECIALIZED void ordered_row(Relation relation, DataType type, const Row *row) {
    if (relation == EQUAL)
        vector_row(EQUAL, type, row);
    else if (relation == LESS)
        vector_row(LESS, type, row);
    else
        vector_row(LESS_OR_EQUAL, type, row);
}

static void compare_row(const Mapping *mapping, const Row *row) {
    Relation relation = ((const Comparison *)mapping->params)->relation;
    DataType type = mapping->input_types[0];
    if (type == TYPE_FLOAT32)
        ordered_row(relation, TYPE_FLOAT32, row);
    else if (type == TYPE_INT64)
        ordered_row(relation, TYPE_INT64, row);
    else if (relation == BOTH)
        vector_row(BOTH, TYPE_BOOL, row);
    else if (relation == EITHER)
        vector_row(EITHER, TYPE_BOOL, row);
    else
        row_loop(relation, type, row, row->moves[0], row->moves[1]);
}

static Status parse_comparison(const Node *node, void *params) {
    memcpy(params, find_by_name(node, COMPARISONS, sizeof(Comparison)), sizeof(Comparison));
    return OK;
}

static Status shape_comparison(OpCall *call) {
    TRY(require_type(call->inputs[0], ((const Comparison *)call->params)->types, "the inputs"));
    TRY(require_same_type(call->inputs[0], call->inputs[1]));
    return describe_broadcast(call, TYPE_BOOL);
}

static Status run_comparison(OpCall *call) {
    const Comparison *comparison = call->params;
    const Tensor *inputs[] = {call->inputs[comparison->swapped],
                              call->inputs[!comparison->swapped]};
    DataType type = inputs[0]->type;
    if (type_in(type, TYPES_NUMBER)) type = working_type(type);
    Mapping mapping = {compare_row, comparison, 2, {type, type}, TYPE_BOOL};
    map_elements(call->team, &mapping, inputs, &call->outputs[0]);
    return OK;
}

#define COMPARISON(op_name, first_opset)                                                           \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = first_opset,                                                                      \
        .min_inputs = 2,                                                                           \
        .max_inputs = 2,                                                                           \
        .max_outputs = 1,                                                                          \
        .flags = OP_ELEMENTWISE,                                                                   \
        .params_size = sizeof(Comparison),                                                         \
        .parse = parse_comparison,                                                                 \
        .shape = shape_comparison,                                                                 \
        .run = run_comparison,                                                                     \
    }

const Operator OP_EQUAL = COMPARISON("Equal", MIN_OPSET);
const Operator OP_LESS = COMPARISON("Less", MIN_OPSET);
const Operator OP_LESS_OR_EQUAL = COMPARISON("LessOrEqual", 12);
const Operator OP_GREATER = COMPARISON("Greater", MIN_OPSET);
const Operator OP_GREATER_OR_EQUAL = COMPARISON("GreaterOrEqual", 12);
const Operator OP_AND = COMPARISON("And", MIN_OPSET);
const Operator OP_OR = COMPARISON("Or", MIN_OPSET);
const Operator OP_XOR = COMPARISON("Xor", MIN_OPSET);
