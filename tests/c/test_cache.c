// Attention over caches gives the very bits that it gives over plain tensors.
#include "support/testing.h"

#include "graph/builder.h"
#include "ops/cache.h"
#include "runtime/executor.h"

enum { HEADS = 2, SIZE = 8, WIDTH = HEADS * SIZE, MOST_ROWS = 6, STEPS = 60 };
enum { TOKENS, MASK, KEY, VALUE, INPUT_COUNT };

typedef struct {
    Model *model;
    Plan *plan;
    Executor *executor;
    OpHost *host;
    Tensor inputs[INPUT_COUNT];
    const Tensor *outputs;
} Runner;

// Self-attention appends to the keys and values; cross-attention only reads them.
static void runner_open(Runner *runner, bool appends, bool keeps_caches) {
    *runner = (Runner){};
    assert_ok(model_create(&runner->model));
    Builder builder = {.graph = runner->model->graph};
    Value *in[INPUT_COUNT];
    static const char *const NAMES[] = {"tokens", "mask", "key", "value"};
    for (int i = 0; i < INPUT_COUNT; i++) in[i] = emit_input(&builder, NAMES[i], nullptr);
    Node *node = emit_node(
        &builder, "", "Attention",
        appends ? VALUES(in[TOKENS], in[TOKENS], in[TOKENS], in[MASK], in[KEY], in[VALUE])
                : VALUES(in[TOKENS], in[KEY], in[VALUE], in[MASK]),
        appends ? 3 : 1, ATTRS(INT_ATTR("q_num_heads", HEADS), INT_ATTR("kv_num_heads", HEADS)));
    assert_ok(builder.status);
    for (int i = 0; i < node->output_count; i++)
        emit_output(&builder, node->outputs[i], node->outputs[i]->name, nullptr);
    PlanOptions options = {.literal = true, .keeps_caches = keeps_caches};
    assert_ok(plan_create(runner->model, nullptr, &options, &runner->plan));
    assert_ok(executor_create(runner->plan, nullptr, &runner->executor));
    runner->host = executor_host(runner->executor);
}

static void runner_close(Runner *runner) {
    runner->host->release(runner->host, &runner->inputs[KEY]);
    runner->host->release(runner->host, &runner->inputs[VALUE]);
    executor_free(runner->executor);
    plan_free(runner->plan);
    model_free(runner->model);
}

static void select_rows(Runner *runner, int input, const Tensor *source, const int32_t *rows,
                        size_t count) {
    Tensor selected;
    assert_ok(cache_select(runner->host, source, rows, count, &selected));
    runner->host->release(runner->host, &runner->inputs[input]);
    runner->inputs[input] = selected;
}

static void run(Runner *runner, Tensor tokens, Tensor mask) {
    runner->inputs[TOKENS] = tokens;
    runner->inputs[MASK] = mask;
    assert_ok(executor_run(runner->executor, runner->inputs, &runner->outputs));
}

static void assert_same(const Tensor *a, const Tensor *b) {
    assert_true(tensor_same_shape(a, b));
    assert_memory_equal(a->data, b->data, tensor_count(a) * sizeof(float));
}

static Tensor random_tensor(float *room, Tensor shape, uint64_t *seed) {
    for (size_t i = 0; i < tensor_count(&shape); i++) room[i] = random_float(seed);
    shape.data = room;
    return shape;
}

TEST(rows_that_fork_and_end_keep_their_history) {
    Runner runners[2];
    uint64_t seed = 1;
    Dim rows = 2;
    for (int i = 0; i < 2; i++) {
        runner_open(&runners[i], true, i);
        runners[i].inputs[KEY] = (Tensor){TYPE_FLOAT32, 4, {rows, HEADS, 0, SIZE}};
        runners[i].inputs[VALUE] = runners[i].inputs[KEY];
    }
    for (int step = 0; step < STEPS; step++) {
        float room[MOST_ROWS * 3 * WIDTH];
        Dim fresh = 1 + random_bits(&seed) % 3, next_rows = 1 + random_bits(&seed) % MOST_ROWS;
        Tensor tokens = random_tensor(room, (Tensor){TYPE_FLOAT32, 3, {rows, fresh, WIDTH}}, &seed);
        int32_t parents[MOST_ROWS];
        for (Dim i = 0; i < next_rows; i++) parents[i] = (int32_t)(random_bits(&seed) % rows);
        for (Runner *runner = runners; runner < runners + 2; runner++) {
            run(runner, tokens, (Tensor){TYPE_BOOL, 0, .data = &(bool){true}});
            assert_int_equal(runner->outputs[1].is_cache, runner - runners);
            select_rows(runner, KEY, &runner->outputs[1], parents, (size_t)next_rows);
            select_rows(runner, VALUE, &runner->outputs[2], parents, (size_t)next_rows);
        }
        assert_same(&runners[0].outputs[0], &runners[1].outputs[0]);
        rows = next_rows;
    }
    for (int i = 0; i < 2; i++)
        assert_ok(cache_make_plain(runners[i].host, &runners[i].inputs[KEY]));
    assert_same(&runners[0].inputs[KEY], &runners[1].inputs[KEY]);
    runner_close(&runners[0]);
    runner_close(&runners[1]);
}

TEST(beams_on_a_padded_source_get_what_each_gets_alone) {
    enum { LENGTH = 21, PADDING = 5, SOURCE = HEADS * LENGTH * SIZE };
    float source[2 * SOURCE], queries[MOST_ROWS * WIDTH], unpadded[SOURCE];
    uint64_t seed = 2;
    Tensor keys = random_tensor(source, (Tensor){TYPE_FLOAT32, 4, {2, HEADS, LENGTH, SIZE}}, &seed);
    Tensor tokens = random_tensor(queries, (Tensor){TYPE_FLOAT32, 3, {MOST_ROWS, 1, WIDTH}}, &seed);
    const int32_t prompts[MOST_ROWS] = {0, 0, 0, 1, 1, 1};
    bool mask[MOST_ROWS][LENGTH];
    for (int row = 0; row < MOST_ROWS; row++)
        for (int key = 0; key < LENGTH; key++) mask[row][key] = key >= PADDING * prompts[row];
    Runner batch, solo;
    runner_open(&batch, false, true);
    runner_open(&solo, false, false);
    select_rows(&batch, KEY, &keys, prompts, MOST_ROWS);
    select_rows(&batch, VALUE, &keys, prompts, MOST_ROWS);
    run(&batch, tokens, (Tensor){TYPE_BOOL, 4, {MOST_ROWS, 1, 1, LENGTH}, mask});
    for (int row = 0; row < MOST_ROWS; row++) {
        Dim length = LENGTH - PADDING * prompts[row];
        for (int head = 0; head < HEADS; head++)
            memcpy(unpadded + head * length * SIZE,
                   source + prompts[row] * SOURCE + ((head + 1) * LENGTH - length) * SIZE,
                   (size_t)length * SIZE * sizeof(float));
        solo.inputs[KEY] = (Tensor){TYPE_FLOAT32, 4, {1, HEADS, length, SIZE}, unpadded};
        solo.inputs[VALUE] = solo.inputs[KEY];
        run(&solo, (Tensor){TYPE_FLOAT32, 3, {1, 1, WIDTH}, queries + row * WIDTH},
            (Tensor){TYPE_BOOL, 0, .data = &(bool){true}});
        assert_memory_equal((float *)batch.outputs[0].data + row * WIDTH, solo.outputs[0].data,
                            WIDTH * sizeof(float));
    }
    runner_close(&batch);
    runner_close(&solo);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_that_fork_and_end_keep_their_history),
        cmocka_unit_test(beams_on_a_padded_source_get_what_each_gets_alone),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
