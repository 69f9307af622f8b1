#include "graph/builder.h"
#include "passes/fold.h"
#include "passes/infer.h"
#include "passes/match.h"
#include "passes/prune.h"
#include "passes/rules/rules.h"
#include "passes/simplify.h"
#include "support/testing.h"

static Builder start(Model **model) {
    assert_ok(model_create(model));
    (*model)->ir_version = 11;
    return (Builder){.graph = (*model)->graph};
}

// Of shape [batch, length, 8], whatever the name.
static Value *hidden(Builder *b, const char *name) {
    Declaration declared = {.type = TYPE_FLOAT32,
                            .is_tensor = true,
                            .rank = 3,
                            .dims = {DIM_UNKNOWN, DIM_UNKNOWN, 8},
                            .dim_names = {"batch", "length"}};
    return emit_input(b, name, &declared);
}

static Value *unary(Builder *b, const char *op_type, Value *x) {
    return emit(b, op_type, VALUES(x), NO_ATTRS);
}

static Value *binary(Builder *b, const char *op_type, Value *x, Value *y) {
    return emit(b, op_type, VALUES(x, y), NO_ATTRS);
}

static void finish(Builder *b, Value *result) {
    emit_output(b, result, "y", nullptr);
    assert_ok(b->status);
}

static int count_nodes(const Model *model, const char *op_type) {
    int count = 0;
    for (const Node *node = model->graph->first; node; node = node->next)
        count += node_is(node, op_type);
    return count;
}

TEST(inputs_have_their_own_symbols_and_equal_computations_share_one) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = hidden(&b, "x"), *z = hidden(&b, "z");
    Value *sum = binary(&b, "Add", x, z), *product = binary(&b, "Mul", z, x);
    Value *again = binary(&b, "Sub", sum, x);
    Value *heads = binary(&b, "Reshape", again, emit_ints(&b, INTS(0, -1, 2, 4)));
    Value *shape = unary(&b, "Shape", heads);
    finish(&b, shape);
    assert_ok(infer_shapes(model));
    assert_false(tensor_same_shape(&x->fact, &z->fact) || tensor_same_shape(&x->fact, &sum->fact));
    assert_true(tensor_same_shape(&sum->fact, &product->fact));
    assert_true(tensor_same_shape(&sum->fact, &again->fact));
    const Dim expected[] = {sum->fact.dims[0], sum->fact.dims[1], 2, 4};
    assert_memory_equal(shape->fact.data, expected, sizeof expected);
}

TEST(a_failing_rule_leaves_the_fact_unknown) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *sum = binary(&b, "Add", hidden(&b, "x"), emit_ints(&b, INTS(1, 2, 3)));
    finish(&b, sum);
    assert_ok(simplify_model(model, fold_for_running));
    assert_int_equal(sum->fact.rank, RANK_UNKNOWN);
    assert_int_equal(count_nodes(model, "Add"), 1);
}

TEST(a_number_in_the_range_of_symbols_stays_a_number) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *first = emit_ints(&b, INTS(DIM_SYMBOL(0)));
    Value *next = binary(&b, "Add", first, emit_ints(&b, INTS(5)));
    finish(&b, unary(&b, "Neg", next));
    assert_ok(fold_constants(model, FOLD_FOR_RUNNING));
    assert_true(*(const int64_t *)value_constant(next)->data == DIM_SYMBOL(5));
}

static const uint16_t HALVES[64 * 32];

static Value *widened_transpose(Builder *b) {
    Value *weight = emit_weight(b, "w", weight_dense(TYPE_FLOAT16, 2, (Dim[]){64, 32}, HALVES));
    Value *wide =
        emit(b, "Cast", VALUES(unary(b, "Transpose", weight)), ATTRS(INT_ATTR("to", TYPE_FLOAT32)));
    finish(b, unary(b, "Neg", wide));
    return wide;
}

TEST(rearranged_weights_are_views) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    const Value *wide = widened_transpose(&b);
    assert_ok(fold_constants(model, FOLD_FOR_RUNNING));
    const Weight *view = value_constant(wide);
    assert_ptr_equal(view->data, HALVES);
    assert_true(view->type == TYPE_FLOAT32 && view->dims[0] == 32 && view->strides[1] == 32);
}

TEST(folding_for_a_file_never_grows_it) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    widened_transpose(&b);
    assert_ok(fold_constants(model, FOLD_FOR_SAVING));
    assert_int_equal(count_nodes(model, "Transpose"), 0);
    assert_int_equal(count_nodes(model, "Cast"), 1);
}

TEST(folding_is_bounded_singly_and_in_total) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *huge = unary(&b, "ConstantOfShape", emit_ints(&b, INTS(1 << 30)));
    for (int i = 0; i < 100; i++) unary(&b, "ConstantOfShape", emit_ints(&b, INTS(1 << 18)));
    finish(&b, unary(&b, "Neg", huge));
    assert_ok(fold_constants(model, FOLD_FOR_RUNNING));
    assert_null(value_constant(huge));
    assert_in_range(count_nodes(model, "ConstantOfShape"), 80, 99);
}

TEST(an_if_on_a_constant_becomes_its_branch) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = hidden(&b, "x");
    Builder yes = builder_nest(&b, "yes"), no = builder_nest(&b, "no");
    emit_output(&yes, unary(&yes, "Neg", x), nullptr, nullptr);
    emit_output(&no, binary(&no, "Mul", x, emit_float(&no, 3)), nullptr, nullptr);
    Value *width = binary(&b, "Gather", unary(&b, "Shape", x), emit_int(&b, 2));
    Value *condition = binary(&b, "Less", width, emit_int(&b, 8));
    finish(&b,
           emit(&b, "If", VALUES(condition),
                ATTRS(GRAPH_ATTR("then_branch", yes.graph), GRAPH_ATTR("else_branch", no.graph))));
    assert_ok(fold_constants(model, FOLD_FOR_SAVING));
    assert_ok(prune_model(model));
    assert_true(node_is(model->graph->first, "Mul"));
    assert_int_equal(count_nodes(model, "If") + count_nodes(model, "Shape"), 0);
    assert_int_equal(model->graph->initializers.count, 1);
    assert_int_equal(graph_find_output(model->graph, "y"), 0);
}

enum { X, Y };
static const Pattern SWAPPED[] =
    PATTERN(OP("Sub", OP("Add", ANY(X), ANY(Y)), OP("Mul", NUMBER(0.1F), ANY(X))));

TEST(the_matcher_backtracks_and_protects_shared_results) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = hidden(&b, "x"), *z = hidden(&b, "z"), *sum = binary(&b, "Add", z, x);
    Value *root = binary(&b, "Sub", sum, binary(&b, "Mul", x, emit_float(&b, 0.1000001F)));
    Match match;
    assert_true(match_pattern(SWAPPED, root, &match));
    assert_true(match.values[X] == x && match.values[Y] == z);

    Value *other = binary(&b, "Sub", sum, binary(&b, "Mul", x, emit_float(&b, 0.1001F)));
    assert_false(match_shared(SWAPPED, other, &match));
    assert_false(match_pattern(SWAPPED, root, &match));
    assert_true(match_shared(SWAPPED, root, &match));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inputs_have_their_own_symbols_and_equal_computations_share_one),
        cmocka_unit_test(a_failing_rule_leaves_the_fact_unknown),
        cmocka_unit_test(a_number_in_the_range_of_symbols_stays_a_number),
        cmocka_unit_test(rearranged_weights_are_views),
        cmocka_unit_test(folding_for_a_file_never_grows_it),
        cmocka_unit_test(folding_is_bounded_singly_and_in_total),
        cmocka_unit_test(an_if_on_a_constant_becomes_its_branch),
        cmocka_unit_test(the_matcher_backtracks_and_protects_shared_results),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
