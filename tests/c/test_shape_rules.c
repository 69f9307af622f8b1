// Runs each general operator on random and often wrong inputs. Whenever a run succeeds, what its
// shape rule said about the same inputs as symbols must be true. The sanitizers check the rest.
#include <math.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"
#include "support/testing.h"

enum { SYMBOLS = 3, MAX_PORTS = 5, ATTRIBUTE_ROOM = 16, MAX_ELEMENTS = 1 << 14 };

typedef struct {
    uint64_t seed;
    Arena arena;
    Dim sizes[SYMBOLS];
    DataType type;
    Tensor facts[MAX_PORTS], inputs[MAX_PORTS];
    Attribute attributes[ATTRIBUTE_ROOM];
    Node node;
} Trial;

static int pick(Trial *trial, int count) {
    return (int)(random_bits(&trial->seed) % (unsigned)count);
}

static Dim resolve(const Trial *trial, Dim dim) {
    return dim_is_symbolic(dim) ? trial->sizes[dim - DIM_SYMBOL(0)] : dim;
}

static Dim random_dim(Trial *trial) {
    return pick(trial, 2) ? DIM_SYMBOL(pick(trial, SYMBOLS))
                          : (Dim[]){0, 1, 1, 2, 2, 4}[pick(trial, 6)];
}

static int64_t random_entry(Trial *trial) {
    static const int64_t ENTRIES[] = {0, 0, 0, 1, 1, 1, -1, -1, 2, -2, 4, INT64_MAX, INT64_MIN};
    return pick(trial, 4) ? ENTRIES[pick(trial, COUNT_OF(ENTRIES))]
                          : DIM_SYMBOL(pick(trial, SYMBOLS));
}

// Often the first input's shape, or a part of it, since unrelated shapes seldom fit.
static void choose_shape(Trial *trial, int port, char kind, Tensor *fact) {
    const Tensor *first = &trial->facts[0];
    if (strchr("sXf", kind)) return;
    if (strchr("lvc", kind)) {
        Dim counts[] = {1, 1, 2, 3, first->rank, 2 * first->rank};
        tensor_describe(fact, fact->type, 1, &counts[pick(trial, COUNT_OF(counts))]);
        if (port > 1 && trial->facts[1].rank == 1) fact->dims[0] = trial->facts[1].dims[0];
        if (kind == 'v') fact->dims[0] = 2;
        return;
    }
    const Tensor *model = &trial->facts[MAX(port - 1, 0)];
    bool related = port > 0 && pick(trial, 4);
    fact->rank = related ? model->rank : pick(trial, 5);
    for (int i = 0; i < fact->rank; i++)
        fact->dims[i] = related && pick(trial, 5) ? model->dims[i] : random_dim(trial);
}

static void fill_input(Trial *trial, char kind, Tensor *fact, Tensor *input) {
    static const double NUMBERS[] = {0, 1, 1, -1, 2, 0.5, 3, 1e30, -1e30, INFINITY, NAN};
    size_t count = tensor_count(input);
    input->data = arena_alloc(&trial->arena, count, type_size(input->type));
    int64_t *entries = arena_new(&trial->arena, int64_t, count);
    assert_true(input->data && entries);
    for (size_t i = 0; i < count; i++) {
        if (input->type == TYPE_STRING) {
            ((Span *)input->data)[i] = span_of(pick(trial, 2) ? "" : "text");
        } else if (strchr("lsi", kind)) {
            entries[i] = kind == 'i' ? pick(trial, 2) - 1 : random_entry(trial);
            ((int64_t *)input->data)[i] = resolve(trial, entries[i]);
        } else {
            convert_numbers(TYPE_FLOAT64, &NUMBERS[pick(trial, COUNT_OF(NUMBERS))], input->type,
                            element_at(input, i), 1);
        }
    }
    if (strchr("ls", kind) && pick(trial, 8)) fact->data = entries;
}

// The kinds of input: x data, X one element of it, v two, b bools, c a list of them, i indices,
// l a list of integers, s one integer, f one float32.
static void make_input(Trial *trial, int port, char kind) {
    Tensor *fact = &trial->facts[port], *input = &trial->inputs[port];
    *fact = (Tensor){.type = strchr("xXv", kind)  ? trial->type
                             : strchr("bc", kind) ? TYPE_BOOL
                             : kind == 'f'        ? TYPE_FLOAT32
                                                  : TYPE_INT64};
    choose_shape(trial, port, kind, fact);
    *input = *fact;
    for (int i = 0; i < fact->rank; i++) input->dims[i] = resolve(trial, fact->dims[i]);
    fill_input(trial, kind, fact, input);
}

static DataType random_type(Trial *trial) {
    DataType type = TYPE_UNDEFINED;
    while (!type_in(type, TYPES_EVERYDAY)) type = (DataType)pick(trial, TYPE_BFLOAT16 + 1);
    return type;
}

static void add_int(Trial *trial, const char *name, int64_t value) {
    trial->attributes[trial->node.attribute_count++] =
        (Attribute){name, ATTRIBUTE_INT, .integer = value};
}

static void add_text(Trial *trial, const char *name, const char *text) {
    trial->attributes[trial->node.attribute_count++] =
        (Attribute){name, ATTRIBUTE_STRING, .text = span_of(text)};
}

// Operators read only the attributes that they have.
static void choose_attributes(Trial *trial) {
    static const char *const FLAGS[] = {
        "keepdims", "allowzero", "exclusive",  "reverse",
        "upper",    "fmod",      "batch_dims", "noop_with_empty_axes"};
    static const char *const MODES[] = {"reflect", "edge", "wrap", "CRD"};
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) add_int(trial, FLAGS[i], pick(trial, 2));
    if (pick(trial, 4)) add_int(trial, "axis", pick(trial, 5) - 2);
    add_int(trial, "to", random_type(trial));
    add_int(trial, "blocksize", 1 + pick(trial, 2));
    add_text(trial, "direction", pick(trial, 2) ? "LEFT" : "RIGHT");
    if (pick(trial, 2)) add_text(trial, "mode", MODES[pick(trial, COUNT_OF(MODES))]);
    if (pick(trial, 2)) add_text(trial, "reduction", pick(trial, 2) ? "mul" : "max");
}

typedef struct {
    const char *name, *inputs;
    int outputs;
} Signature;

// Any other operator takes data alone.
static const Signature SIGNATURES[] = {
    {"Reshape", "xl"},
    {"Expand", "xl"},
    {"Tile", "xl"},
    {"Squeeze", "xl"},
    {"Unsqueeze", "xl"},
    {"Slice", "xllll"},
    {"Pad", "xlXl"},
    {"Split", "xl", 2},
    {"TopK", "xs", 2},
    {"Gather", "xi"},
    {"GatherElements", "xi"},
    {"GatherND", "xi"},
    {"ScatterND", "xix"},
    {"ScatterElements", "xix"},
    {"Compress", "xc"},
    {"OneHot", "isv"},
    {"Trilu", "xs"},
    {"CumSum", "xs"},
    {"CumProd", "xs"},
    {"Range", "sss"},
    {"ConstantOfShape", "l"},
    {"Where", "bxx"},
    {"Clip", "xXX"},
    {"Dropout", "x", 2},
    {"QuantizeLinear", "xf"},
    {"DequantizeLinear", "xfX"},
    {"DynamicQuantizeLinear", "x", 3},
};

static Signature signature_of(const Operator *op) {
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++)
        if (str_equal(SIGNATURES[i].name, op->name)) return SIGNATURES[i];
    return (Signature){op->name, str_starts_with(op->name, "Reduce") ? "xl" : "xxx"};
}

static void make_trial(Trial *trial, const Operator *op) {
    static Value value;
    static Value *ports[MAX_PORTS] = {&value, &value, &value, &value, &value};
    Signature signature = signature_of(op);
    int most = MIN((int)strlen(signature.inputs), op->max_inputs);
    trial->node = (Node){op->name,
                         "",
                         MAX_OPSET,
                         .inputs = ports,
                         .outputs = ports,
                         .input_count = op->min_inputs + pick(trial, most - op->min_inputs + 1),
                         .output_count = MAX(signature.outputs, 1),
                         .attributes = trial->attributes};
    for (int i = 0; i < SYMBOLS; i++) trial->sizes[i] = pick(trial, 5);
    trial->type = random_type(trial);
    trial->facts[0].rank = 1;
    choose_attributes(trial);
    for (int i = 0; i < trial->node.input_count; i++) make_input(trial, i, signature.inputs[i]);
}

static Status apply_rule(const Node *node, const Tensor *tensors, Arena *arena, Tensor *results) {
    const Tensor *inputs[MAX_PORTS];
    for (int i = 0; i < MAX_PORTS; i++) {
        inputs[i] = &tensors[i];
        results[i] = (Tensor){.rank = RANK_UNKNOWN};
    }
    OpCall call = {node, nullptr, inputs, node->input_count, nullptr, results, node->output_count};
    const Operator *op;
    TRY(operator_bind(node, arena, &op, &call.params));
    return op->shape(&call);
}

static bool run_trial(Trial *trial, Tensor *outputs) {
    if (apply_rule(&trial->node, trial->inputs, &trial->arena, outputs) != OK) return false;
    const Tensor *inputs[MAX_PORTS];
    for (int i = 0; i < MAX_PORTS; i++) inputs[i] = &trial->inputs[i];
    size_t bytes = 0;
    if (tensor_byte_size(&outputs[0], &bytes) == OK && bytes > MAX_ELEMENTS * sizeof(Span))
        return false;
    return operator_evaluate(&trial->node, inputs, &trial->arena, outputs) == OK;
}

static void report(const char *op_type, const char *problem, int number) {
    print_error("%s: %s %d\n", op_type, problem, number);
    _fail(__FILE__, __LINE__);
}

static void check_claim(const Trial *trial, const Tensor *claim, const Tensor *output) {
    assert_int_equal(claim->type, output->type);
    if (claim->rank == RANK_UNKNOWN) return;
    assert_int_equal(claim->rank, output->rank);
    // A size of 0 in its target copies another, but only where the tensor is empty anyway.
    if (node_is(&trial->node, "Reshape") && tensor_count(output) == 0) return;
    for (int i = 0; i < claim->rank; i++)
        if (claim->dims[i] != DIM_UNKNOWN && resolve(trial, claim->dims[i]) != output->dims[i])
            report(trial->node.op_type, "its rule is wrong about axis", i);
}

static void check_operator(const Operator *op) {
    enum { WANTED_RUNS = 100, MAX_TRIALS = 100000 };
    // Operators that take integer operands have more to get wrong.
    int wanted = strpbrk(signature_of(op).inputs, "ls") ? 5 * WANTED_RUNS : WANTED_RUNS, runs = 0;
    Trial trial = {.seed = 1};
    for (int i = 0; i < MAX_TRIALS && runs < wanted; i++) {
        make_trial(&trial, op);
        Tensor claims[MAX_PORTS], outputs[MAX_PORTS];
        Status said = apply_rule(&trial.node, trial.facts, &trial.arena, claims);
        if (run_trial(&trial, outputs)) {
            check_status(said, OK, nullptr, op->name, __FILE__, __LINE__);
            for (int j = 0; j < trial.node.output_count; j++)
                check_claim(&trial, &claims[j], &outputs[j]);
            runs++;
        }
        arena_free(&trial.arena);
    }
    if (runs < wanted) report(op->name, "too few runs succeeded:", runs);
}

#define OPERATOR(descriptor) extern const Operator descriptor;
#include "ops/general/list.inc"
#undef OPERATOR

TEST(shape_rules_agree_with_runs) {
    static const Operator *const GENERAL[] = {
#define OPERATOR(descriptor) &(descriptor),
#include "ops/general/list.inc"
#undef OPERATOR
    };
    for (size_t i = 0; i < COUNT_OF(GENERAL); i++)
        if (GENERAL[i] != &OP_IF && GENERAL[i] != &OP_LOOP && GENERAL[i] != &OP_CONSTANT)
            check_operator(GENERAL[i]);
}

#define A DIM_SYMBOL(0)
#define B DIM_SYMBOL(1)
#define C DIM_SYMBOL(2)
#define COUNT_DIMS(...) (int)COUNT_OF(((Dim[]){__VA_ARGS__}))
#define SHAPE(...) ((Tensor){TYPE_FLOAT32, COUNT_DIMS(__VA_ARGS__), {__VA_ARGS__}})
#define LIST(...) ((Tensor){TYPE_INT64, 1, {COUNT_DIMS(__VA_ARGS__)}, (Dim[]){__VA_ARGS__}})

static void assert_rule(const char *op_type, int count, const Tensor *inputs, Tensor expected) {
    SCOPED_ARENA Arena arena = {};
    Value value, *ports[] = {&value, &value, &value, &value};
    Node node = {
        op_type,          "", MAX_OPSET, .inputs = ports, .input_count = count, .outputs = ports,
        .output_count = 1};
    Tensor padded[MAX_PORTS], claims[MAX_PORTS];
    memcpy(padded, inputs, (size_t)count * sizeof *inputs);
    assert_ok(apply_rule(&node, padded, &arena, claims));
    assert_int_equal(claims[0].rank, expected.rank);
    assert_memory_equal(claims[0].dims, expected.dims, (size_t)expected.rank * sizeof(Dim));
}

TEST(symbols_are_kept_where_that_is_provable) {
    const Dim unknown = DIM_UNKNOWN;
    assert_rule("Add", 2, (Tensor[]){SHAPE(A, A, A, A), SHAPE(1, A, 7, B)},
                SHAPE(A, A, 7, unknown));
    assert_rule("Reshape", 2, (Tensor[]){SHAPE(A, B, 12), LIST(A, B, -1, 4)}, SHAPE(A, B, 3, 4));
    assert_rule("Reshape", 2, (Tensor[]){SHAPE(A, B, 12), LIST(-1, B, 12)}, SHAPE(A, B, 12));
    assert_rule("Reshape", 2, (Tensor[]){SHAPE(A, B, 3, 4), LIST(0, 0, -1)}, SHAPE(A, B, 12));
    assert_rule("Reshape", 2, (Tensor[]){SHAPE(C, B, 4), LIST(A, 3, B, 4)}, SHAPE(A, 3, B, 4));
    assert_rule("Reshape", 2, (Tensor[]){SHAPE(C, 4), LIST(A, 4)}, SHAPE(unknown, 4));
    assert_rule("Expand", 2, (Tensor[]){SHAPE(1, B), LIST(A, C, 1)}, SHAPE(A, C, B));
    assert_rule("Slice", 3, (Tensor[]){SHAPE(A, B, C), LIST(0, 0, 1), LIST(INT64_MAX, B, C)},
                SHAPE(A, B, unknown));
    assert_rule("Range", 3, (Tensor[]){LIST(0), LIST(A), LIST(1)}, SHAPE(A));
    assert_rule("ConstantOfShape", 1, &LIST(A, 2), SHAPE(A, 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shape_rules_agree_with_runs),
        cmocka_unit_test(symbols_are_kept_where_that_is_provable),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
