#include "graph/builder.h"
#include "graph/check.h"
#include "passes/deduplicate.h"
#include "passes/prune.h"
#include "support/testing.h"

static const Declaration FLOATS = {.type = TYPE_FLOAT32, .is_tensor = true, .rank = RANK_UNKNOWN};

static Builder start(Model **model) {
    assert_ok(model_create(model));
    return (Builder){.graph = (*model)->graph};
}

static Value *unary(Builder *builder, const char *op_type, Value *input) {
    return emit(builder, op_type, VALUES(input), NO_ATTRS);
}

static size_t count_nodes(const Graph *graph) {
    size_t count = 0;
    for (const Node *node = graph->first; node; node = node->next) count++;
    return count;
}

static Value *emit_if(Builder *builder, Value *condition, Builder *yes, Builder *no) {
    builder_fail(builder, yes->status);
    builder_fail(builder, no->status);
    return emit(builder, "If", VALUES(condition),
                ATTRS(GRAPH_ATTR("then_branch", yes->graph), GRAPH_ATTR("else_branch", no->graph)));
}

// If(condition, Neg(captured), captured)
static Value *emit_capturing_if(Builder *builder, Value *condition, Value *captured) {
    Builder yes = builder_nest(builder, "yes"), no = builder_nest(builder, "no");
    emit_output(&yes, unary(&yes, "Neg", captured), nullptr, &FLOATS);
    emit_output(&no, captured, nullptr, &FLOATS);
    return emit_if(builder, condition, &yes, &no);
}

TEST(interface_names_win_over_others) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    float one = 1;
    Weight scalar = weight_dense(TYPE_FLOAT32, 0, nullptr, &one);
    Value *first = emit_weight(&b, "y", scalar), *second = emit_weight(&b, "y", scalar);
    assert_string_not_equal(first->name, second->name);
    Value *sum = emit(&b, "Add", VALUES(first, second), NO_ATTRS);
    emit_output(&b, sum, "y", &FLOATS);
    emit_output(&b, sum, "again", &FLOATS);
    assert_ok(b.status);
    assert_string_equal(sum->name, "y");
    assert_string_not_equal(first->name, "y");
    assert_true(node_is(model->graph->outputs.items[1].value->producer, "Identity"));
    assert_int_equal(graph_find_output(model->graph, "again"), 1);
    assert_ok(check_model(model));

    assert_null(emit_input(&b, "y", &FLOATS));
    assert_fails(b.status, ERR_ARGUMENT, "already named 'y'");
    assert_null(unary(&b, "Neg", sum));
}

TEST(attributes_are_copied_and_replaced) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    int64_t order[] = {1, 0};
    Node *node = emit_node(&b, "vendor", "Op", VALUES(nullptr), 1,
                           ATTRS(INTS_ATTR("perm", ((IntList){order, 2})), INT_ATTR("axis", 1)));
    order[0] = 9;
    assert_int_equal(node_attribute(node, "perm", ATTRIBUTE_INTS)->integers[0], 1);
    assert_int_equal(model_opset(model, "vendor"), 1);
    assert_ok(node_set_attribute(node, INT_ATTR("axis", -1)));
    assert_ok(node_set_attribute(node, STRING_ATTR("mode", "edge")));
    assert_int_equal(node->attribute_count, 3);
    assert_int_equal(node_int(node, "axis", 0), -1);
    assert_int_equal(node_int(node, "mode", 7), 7);
    assert_true(span_is(node_string(node, "mode", ""), "edge"));
}

TEST(replacing_reaches_subgraphs_and_keeps_output_names) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS), *old = unary(&b, "Relu", x);
    Value *chosen = emit_capturing_if(&b, x, old);
    emit_output(&b, old, "first", &FLOATS);
    emit_output(&b, chosen, "second", &FLOATS);
    assert_ok(b.status);
    assert_ok(value_replace(old, x));
    assert_true(value_is_unused(old));
    node_remove(old->producer);
    assert_ok(check_model(model));
    const Value *first = model->graph->outputs.items[0].value;
    assert_string_equal(first->name, "first");
    assert_ptr_equal(first->producer->inputs[0], x);
    assert_ptr_equal(chosen->producer->attributes[0].graph->first->inputs[0], x);
}

TEST(a_replacement_may_read_what_it_replaces) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS), *y = unary(&b, "Relu", x);
    Builder before = builder_before(y->producer);
    Value *negated = unary(&before, "Neg", x);
    assert_ok(value_replace(x, negated));
    assert_ptr_equal(value_sole_reader(x), negated->producer);
    assert_ptr_equal(value_sole_reader(negated), y->producer);
    assert_ok(check_model(model));
}

TEST(uses_follow_a_node_that_gains_inputs) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS), *other = emit_input(&b, "other", &FLOATS);
    Node *twice = emit(&b, "Sum", VALUES(x, x), NO_ATTRS)->producer;
    Node *once = unary(&b, "Neg", x)->producer;
    assert_ok(node_set_input(twice, 3, other));
    assert_null(node_input(twice, 2));
    assert_ptr_equal(value_sole_reader(other), twice);
    node_remove(twice);
    assert_ptr_equal(value_sole_reader(x), once);
    assert_true(value_is_unused(other));
}

TEST(sorting_follows_captures_and_refuses_cycles) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS), *early = unary(&b, "Relu", x);
    Value *chosen = emit_capturing_if(&b, x, early), *late = unary(&b, "Abs", x);
    assert_ok(value_replace(early, late));
    assert_fails(check_model(model), ERR_INVALID, "used before");
    assert_ok(graph_sort(model->graph));
    assert_ok(check_model(model));
    assert_ptr_equal(model->graph->first, early->producer);
    assert_ptr_equal(model->graph->last, chosen->producer);
    assert_ok(node_set_input(late->producer, 0, chosen));
    assert_fails(graph_sort(model->graph), ERR_INVALID, "depends on itself");
}

TEST(a_long_reversed_chain_sorts) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *last = unary(&b, "Neg", nullptr), *reader = last;
    for (int i = 0; i < 50000; i++) {
        Value *next = unary(&b, "Neg", nullptr);
        assert_ok(node_set_input(reader->producer, 0, next));
        reader = next;
    }
    assert_ok(graph_sort(model->graph));
    assert_ptr_equal(model->graph->last, last->producer);
    assert_ok(check_model(model));
}

TEST(a_value_of_a_subgraph_is_not_visible_outside) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS), *chosen = emit_capturing_if(&b, x, x);
    unary(&b, "Abs", chosen->producer->attributes[0].graph->first->outputs[0]);
    assert_fails(check_model(model), ERR_INVALID, "used before");
}

TEST(pruning_a_clone_leaves_the_original) {
    SCOPED_MODEL Model *model = nullptr, *copy = nullptr;
    Builder b = start(&model);
    Value *x = emit_input(&b, "x", &FLOATS);
    emit_input(&b, "unread", &FLOATS);
    Value *only_dead_code_reads = unary(&b, "Abs", emit_float(&b, 2));
    emit_capturing_if(&b, x, only_dead_code_reads);
    Builder yes = builder_nest(&b, "yes"), no = builder_nest(&b, "no");
    emit(&yes, "Add", VALUES(only_dead_code_reads, emit_float(&yes, 1)), NO_ATTRS);
    emit_output(&yes, x, nullptr, &FLOATS);
    emit_output(&no, emit_float(&b, 3), nullptr, &FLOATS);
    emit_output(&b, emit_if(&b, x, &yes, &no), "y", &FLOATS);
    assert_ok(b.status);
    assert_ok(model_set_metadata(model, "key", span_of("original")));

    assert_ok(model_clone(model, &copy));
    assert_ok(model_set_metadata(copy, "key", span_of("changed")));
    assert_ok(prune_model(copy));
    assert_ok(check_model(copy));
    assert_int_equal(count_nodes(copy->graph), 1);
    assert_int_equal(copy->graph->inputs.count, 2);
    assert_int_equal(copy->graph->initializers.count, 1);
    const Graph *pruned = copy->graph->first->attributes[0].graph;
    assert_int_equal(count_nodes(pruned), 1);
    assert_int_equal(pruned->initializers.count, 0);
    assert_int_equal(count_nodes(model->graph), 3);
    assert_int_equal(count_nodes(yes.graph), 2);
    assert_true(span_is(*model_metadata(model, "key"), "original"));
}

enum { ROWS = 24, COLUMNS = 32 };

static Weight random_matrix(Model *model, uint64_t seed) {
    float *data = arena_new(&model->arena, float, (size_t)ROWS *COLUMNS);
    for (int i = 0; i < ROWS * COLUMNS; i++) data[i] = random_float(&seed);
    return weight_dense(TYPE_FLOAT32, 2, (Dim[]){ROWS, COLUMNS}, data);
}

static DuplicateCounts deduplicate(Model *model) {
    DuplicateCounts counts = {};
    assert_ok(deduplicate_weights(model, &counts));
    assert_ok(prune_model(model));
    assert_ok(check_model(model));
    return counts;
}

TEST(twins_in_sibling_branches_move_outwards_but_small_ones_stay) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Builder branches[] = {builder_nest(&b, "yes"), builder_nest(&b, "no")};
    for (int i = 0; i < 2; i++) {
        Value *matrix = emit_weight(&branches[i], "w", random_matrix(model, 1));
        Value *sum =
            emit(&branches[i], "Add", VALUES(matrix, emit_float(&branches[i], 1)), NO_ATTRS);
        emit_output(&branches[i], sum, nullptr, &FLOATS);
    }
    emit_output(&b, emit_if(&b, emit_input(&b, "x", &FLOATS), branches, branches + 1), "y",
                &FLOATS);
    assert_ok(b.status);
    assert_int_equal(deduplicate(model).merged, 1);
    assert_int_equal(model->graph->initializers.count, 1);
    for (int i = 0; i < 2; i++) {
        assert_ptr_equal(branches[i].graph->first->inputs[0], model->graph->initializers.items[0]);
        assert_int_equal(branches[i].graph->initializers.count, 1);
    }
}

TEST(the_gathered_layout_of_a_tied_matrix_is_kept) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    Value *head = emit_weight(&b, "head", weight_transposed(random_matrix(model, 1)));
    Value *table = emit_weight(&b, "table", random_matrix(model, 1));
    Value *rows = emit(&b, "Gather", VALUES(table, emit_input(&b, "ids", nullptr)), NO_ATTRS);
    Value *logits = emit(&b, "MatMul", VALUES(rows, head), NO_ATTRS);
    emit_output(&b, logits, "y", &FLOATS);
    assert_ok(b.status);
    assert_int_equal(deduplicate(model).transposed, 1);
    assert_int_equal(model->graph->initializers.count, 1);
    const Node *transpose = logits->producer->inputs[1]->producer;
    assert_true(node_is(transpose, "Transpose"));
    assert_ptr_equal(transpose->inputs[0], table);
}

TEST(near_twins_stay_apart) {
    SCOPED_MODEL Model *model = nullptr;
    Builder b = start(&model);
    enum { COUNT = 5 };
    Weight *weights = arena_new(&model->arena, Weight, COUNT);
    for (size_t i = 0; i < COUNT; i++) weights[i] = random_matrix(model, 1);
    ((float *)weights[1].data)[ROWS * COLUMNS - 1] = 0.0F;
    ((float *)weights[2].data)[ROWS * COLUMNS - 1] = -0.0F;
    weights[2] = weight_transposed(weights[2]);
    weights[3].type = weights[3].stored_type = TYPE_INT32;
    weights[4] = weight_dense(TYPE_FLOAT32, 2, (Dim[]){COLUMNS, ROWS}, weights[4].data);
    for (size_t i = 0; i < COUNT; i++)
        emit_output(&b, emit_weight(&b, nullptr, weights[i]), nullptr, &FLOATS);
    assert_ok(b.status);
    DuplicateCounts counts = deduplicate(model);
    assert_int_equal(counts.merged + counts.transposed, 0);
    assert_int_equal(model->graph->initializers.count, COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interface_names_win_over_others),
        cmocka_unit_test(attributes_are_copied_and_replaced),
        cmocka_unit_test(replacing_reaches_subgraphs_and_keeps_output_names),
        cmocka_unit_test(a_replacement_may_read_what_it_replaces),
        cmocka_unit_test(uses_follow_a_node_that_gains_inputs),
        cmocka_unit_test(sorting_follows_captures_and_refuses_cycles),
        cmocka_unit_test(a_long_reversed_chain_sorts),
        cmocka_unit_test(a_value_of_a_subgraph_is_not_visible_outside),
        cmocka_unit_test(pruning_a_clone_leaves_the_original),
        cmocka_unit_test(twins_in_sibling_branches_move_outwards_but_small_ones_stay),
        cmocka_unit_test(the_gathered_layout_of_a_tied_matrix_is_kept),
        cmocka_unit_test(near_twins_stay_apart),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
