// Drafts of matrices against double precision, on every instruction set.
#include <math.h>

#include "kernels/draft.h"
#include "support/numbers.h"

enum { SAMPLES = 16, ROWS = 3 };

// As in GPT-2, a few inputs carry a large constant, and a few vary far more than the rest.
static float *lopsided_rows(Arena *arena, size_t rows, size_t depth, uint64_t *seed) {
    float *x = guarded_bytes(arena, rows * depth * sizeof *x);
    for (size_t i = 0; i < rows * depth; i++)
        x[i] =
            random_float(seed) * (i % depth % 29 == 3 ? 20.0F : 1) + (i % depth == 5 ? 500.0F : 0);
    return x;
}

static float *scratch_of(Arena *arena, size_t count) {
    return poisoned_scratch(arena, count * sizeof(float));
}

static void check_draft(const Kernels *table, Team *team, size_t depth, size_t columns,
                        bool packed) {
    SCOPED_ARENA Arena arena = {};
    uint64_t seed = depth;
    float *weights = guarded_bytes(&arena, (depth + 1) * columns * sizeof *weights);
    for (size_t i = 0; i < (depth + 1) * columns; i++) weights[i] = random_float(&seed);
    DraftSource source = {{weights, TYPE_FLOAT32, columns, 1},
                          weights + depth * columns,
                          lopsided_rows(&arena, SAMPLES, depth, &seed),
                          SAMPLES};
    float *panels = scratch_of(&arena, packed_count(table, depth, columns));
    matrix_pack(table, team, &source.matrix, depth, columns, panels);
    if (packed) source.matrix.panels = panels;
    IntegerShape shape = draft_shape(table, depth, columns);
    float *draft = guarded_bytes(&arena, draft_count(&shape) * sizeof *draft);
    draft_make(&shape, team, &source, draft, scratch_of(&arena, draft_scratch_count(&shape, team)));

    const float *x = lopsided_rows(&arena, ROWS, depth, &seed);
    IntegerRows rows = {ROWS, x, TYPE_FLOAT32, draft_conditioning(&shape, draft)};
    IntegerLeft left = integer_left(
        &shape, team, &rows, scratch_of(&arena, integer_left_scratch_count(&shape, ROWS, team)));
    float *out = guarded_bytes(&arena, ROWS * columns * sizeof *out);
    Product product = draft_product(&shape, &left, draft, out);
    products_run(table, team,
                 &(Products){&product, 1, ROWS, integer_steps(&shape), shape.arithmetic}, nullptr);

    double error = 0, variation = 0; // the second leaves out the constant, which is easy to match
    for (size_t i = 0; i < ROWS * columns; i++) {
        double exact = source.bias[i % columns];
        for (size_t k = 0; k < depth; k++)
            exact += (double)x[i / columns * depth + k] * weights[k * columns + i % columns];
        error += pow(out[i] - exact, 2);
        variation += pow(exact - 500.0 * weights[5 * columns + i % columns], 2);
    }
    assert_true(sqrt(error / variation) < 0.02);
}

TEST(a_draft_is_near_its_matrix) {
    static const size_t SIZES[][2] = {{64, 64}, {192, 150}, {37, 21}, {1088, 70}};
    Team *team;
    assert_ok(team_create(2, &team));
    for (size_t table = 0; kernels_available(table); table++)
        for (size_t i = 0; i < 2 * COUNT_OF(SIZES); i++)
            check_draft(kernels_available(table), team, SIZES[i / 2][0], SIZES[i / 2][1], i % 2);
    team_free(team);
}

TEST(a_draft_takes_little_over_a_quarter_of_the_room) {
    enum { WIDTH = 512 };
    IntegerShape shape = draft_shape(kernels(), WIDTH, WIDTH);
    assert_true((double)draft_count(&shape) < 0.27 * WIDTH * WIDTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_draft_is_near_its_matrix),
        cmocka_unit_test(a_draft_takes_little_over_a_quarter_of_the_room),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
