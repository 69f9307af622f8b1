// Packing a constant, which operators do on its second use, changes no bit of their results.
#include "graph/builder.h"
#include "runtime/executor.h"
#include "support/numbers.h"

typedef struct {
    Arena arena;
    Model *model;
    Builder builder;
    Tensor input;
    uint64_t seed;
} Fixture;

static Weight random_weight(Fixture *f, DataType type, IntList dims) {
    size_t count = dims_product(dims.items, 0, (int)dims.count);
    return weight_dense(type, (int)dims.count, dims.items,
                        guarded_floats(&f->arena, count, &f->seed));
}

static Value *constant(Fixture *f, DataType type, IntList dims) {
    return emit_weight(&f->builder, nullptr, random_weight(f, type, dims));
}

static Value *start(Fixture *f, DataType type, IntList dims) {
    assert_ok(model_create(&f->model));
    f->builder = (Builder){.graph = f->model->graph};
    Weight numbers = random_weight(f, type, dims);
    f->input = weight_peek(&numbers);
    return emit_input(&f->builder, "x", &(Declaration){type, true, RANK_UNKNOWN});
}

static void add_output(Fixture *f, const char *op_type, ValueList inputs,
                       AttributeList attributes) {
    Value *result = emit(&f->builder, op_type, inputs, attributes);
    assert_ok(f->builder.status);
    emit_output(&f->builder, result, result->name, nullptr);
}

// The first run reads the weights where they lie, the second packs them, the third finds them so.
static void check_three_runs(Fixture *f) {
    Plan *plan;
    Team *team;
    Executor *executor;
    assert_ok(f->builder.status);
    assert_ok(plan_create(f->model, nullptr, &(PlanOptions){.literal = true}, &plan));
    assert_ok(team_create(2, &team));
    assert_ok(executor_create(plan, team, &executor));
    const void *first[4] = {};
    for (int run = 0; run < 3; run++) {
        const Tensor *outputs;
        assert_ok(executor_run(executor, &f->input, &outputs));
        for (size_t i = 0; i < f->model->graph->outputs.count; i++) {
            size_t bytes = tensor_count(&outputs[i]) * type_size(outputs[i].type);
            if (run == 0) first[i] = arena_copy(&f->arena, outputs[i].data, bytes);
            assert_memory_equal(outputs[i].data, first[i], bytes);
        }
    }
    executor_free(executor);
    team_free(team);
    plan_free(plan);
    model_free(f->model);
    arena_free(&f->arena);
}

TEST(one_matrix_is_packed_both_ways) {
    Fixture f = {};
    Value *x = start(&f, TYPE_FLOAT32, INTS(9, 150)),
          *w = constant(&f, TYPE_FLOAT32, INTS(150, 150));
    add_output(&f, "MatMul", VALUES(x, w), NO_ATTRS);
    add_output(&f, "Gemm", VALUES(x, w), ATTRS(INT_ATTR("transB", 1)));
    check_three_runs(&f);
}

TEST(filters_shared_by_two_methods_serve_both) {
    Fixture f = {};
    Value *x = start(&f, TYPE_FLOAT32, INTS(1, 16, 9, 9));
    Value *w = constant(&f, TYPE_FLOAT32, INTS(20, 16, 3, 3));
    add_output(&f, "Conv", VALUES(x, w), NO_ATTRS);
    add_output(&f, "Conv", VALUES(x, w), ATTRS(INTS_ATTR("strides", INTS(2, 2))));
    check_three_runs(&f);
}

TEST(integer_weights_are_packed_without_their_zero_points) {
    Fixture f = {};
    Value *x = start(&f, TYPE_UINT8, INTS(5, 33)), *w = constant(&f, TYPE_INT8, INTS(33, 70));
    Value *zeros = constant(&f, TYPE_INT8, INTS(70));
    add_output(&f, "MatMulInteger", VALUES(x, w, nullptr, zeros), NO_ATTRS);
    add_output(&f, "MatMulInteger", VALUES(x, w), NO_ATTRS);
    check_three_runs(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_matrix_is_packed_both_ways),
        cmocka_unit_test(filters_shared_by_two_methods_serve_both),
        cmocka_unit_test(integer_weights_are_packed_without_their_zero_points),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
