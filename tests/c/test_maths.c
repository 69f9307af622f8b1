// The array kernels against the C library's double-precision functions.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "support/numbers.h"

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gelu(double x) {
    return reference_activation(ACTIVATION_GELU, x);
}

static double gelu_tanh(double x) {
    return reference_activation(ACTIVATION_GELU_TANH, x);
}

static void check_values(ArrayKernel *kernel, double (*reference)(double), const float *x, float *y,
                         size_t count, double relative, double absolute) {
    kernel(x, y, count);
    for (size_t i = 0; i < count; i++) {
        double expected = reference(x[i]);
        if (fabs(expected) > FLT_MAX) expected *= INFINITY;
        assert_near(y[i], expected, relative * fabs(expected) + absolute);
    }
}

// Over a sweep of every float, a dense sample of the usual range, and tails of every length.
static void check_function(ArrayKernel *kernel, double (*reference)(double), double relative,
                           double absolute) {
    enum { COUNT = 1 << 17, LONGEST_TAIL = 40 };
    SCOPED_ARENA Arena arena = {};
    uint64_t seed = 1;
    float *x = guarded_floats(&arena, COUNT, &seed), *y = guarded_floats(&arena, COUNT, &seed);
    for (size_t i = 0; i < COUNT; i++) x[i] *= 8;
    check_values(kernel, reference, x, y, COUNT, relative, absolute);
    for (size_t n = 0; n <= LONGEST_TAIL; n++)
        check_values(kernel, reference, x + COUNT - n, y + COUNT - n, n, relative, absolute);
    for (uint32_t i = 0; i < COUNT; i++) x[i] = float_from_bits(i << 15 | random_bits(&seed) >> 17);
    x[0] = 0, x[1] = -0.0F, x[2] = INFINITY, x[3] = NAN;
    check_values(kernel, reference, x, y, COUNT, relative, absolute);
}

// These are the bounds that docs/kernels.md states.
TEST(functions_keep_their_error_bounds) {
    const Kernels *table = *state;
    check_function(table->exp, exp, 2e-7, FLT_TRUE_MIN);
    check_function(table->log, log, 2e-7, 0);
    check_function(table->erf, erf, 3e-7, FLT_TRUE_MIN);
    check_function(table->tanh, tanh, 3e-7, 0);
    check_function(table->sigmoid, sigmoid, 3e-7, FLT_MIN);
    check_function(table->gelu, gelu, 2e-7, 4e-7);
    check_function(table->gelu_tanh, gelu_tanh, 3e-7, 1e-7);
}

TEST(negative_infinity_gives_the_limit) {
    const Kernels *table = *state;
    ArrayKernel *functions[] = {table->exp, table->erf, table->tanh, table->sigmoid, table->gelu};
    const float limits[] = {0, -1, -1, 0, 0};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        float x = -INFINITY;
        functions[i](&x, &x, 1);
        assert_near(x, limits[i], 0);
    }
}

TEST(float16_converts_as_the_scalar_functions_do) {
    enum { COUNT = 0xffff }; // every pattern but one NaN, which leaves a tail
    const Kernels *table = *state;
    SCOPED_ARENA Arena arena = {};
    uint16_t *halves = guarded_bytes(&arena, COUNT * sizeof *halves);
    float *floats = guarded_bytes(&arena, COUNT * sizeof *floats);
    for (size_t i = 0; i < COUNT; i++) halves[i] = (uint16_t)i;
    table->from_float16(halves, floats, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        assert_near(floats[i], float16_to_float(halves[i]), 0);
        floats[i] = float_from_bits(float_bits(floats[i]) | 0x1000); // a tie, if it is normal
    }
    table->to_float16(floats, halves, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_near(float16_to_float(halves[i]), float16_to_float(float16_from_float(floats[i])),
                    0);
}

TEST(softmax_matches_at_every_length) {
    const Kernels *table = *state;
    uint64_t seed = 2;
    for (size_t count = 1; count < 100; count++) {
        SCOPED_ARENA Arena arena = {};
        float *x = guarded_floats(&arena, count, &seed), *y = guarded_floats(&arena, count, &seed);
        float *logs = guarded_floats(&arena, count, &seed);
        const double shift = count % 2 ? 1000 : -1000;
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            x[i] = i % 7 == 3 ? -INFINITY : x[i] * 5 + (float)shift;
            sum += exp(x[i] - shift);
        }
        table->softmax(x, y, count);
        table->log_softmax(x, logs, count);
        for (size_t i = 0; i < count; i++) {
            assert_near(y[i], exp(x[i] - shift) / sum, 1e-6 * y[i]);
            assert_near(logs[i], x[i] - shift - log(sum), 2e-6);
        }
    }
}

TEST(log_softmax_keeps_a_near_certainty_and_counts_ties) {
    const Kernels *table = *state;
    float certain[] = {0, -18, -18}, tied[] = {5, 5, 5};
    table->log_softmax(certain, certain, 3);
    assert_near(certain[0], -2 * exp(-18), 1e-13);
    table->log_softmax(tied, tied, 3);
    assert_near(tied[0], -log(3), 2e-7);
}

TEST(only_attention_forgives_a_hidden_row) {
    const Kernels *table = *state;
    const float hidden[] = {-INFINITY, -INFINITY, -INFINITY};
    float scores[16] = {1, 2, 3}, weights[3];
    table->softmax(hidden, weights, 3);
    assert_true(isnan(weights[0]));
    table->weigh_scores(scores, 0, 1, 3, 1, hidden);
    for (size_t i = 0; i < 3; i++) assert_near(scores[i], 0, 0);
    scores[1] = NAN;
    table->weigh_scores(scores, 0, 1, 3, 1, nullptr);
    assert_true(isnan(scores[0]));
}

// The large mean would ruin a variance taken as a difference of squares.
TEST(normalisation_matches_at_every_length) {
    const Kernels *table = *state;
    uint64_t seed = 3;
    for (size_t count = 1; count < 200; count++) {
        SCOPED_ARENA Arena arena = {};
        float *x = guarded_floats(&arena, count, &seed), *y = guarded_floats(&arena, count, &seed);
        Normalization how = {.epsilon = 0.25F, .keep_mean = count % 5 == 0};
        if (count % 3) how.scale = guarded_floats(&arena, count, &seed);
        if (count % 4) how.bias = guarded_floats(&arena, count, &seed);
        double mean = 0, variance = how.epsilon;
        for (size_t i = 0; i < count; i++) x[i] += 100;
        for (size_t i = 0; i < count && !how.keep_mean; i++) mean += x[i] / (double)count;
        for (size_t i = 0; i < count; i++) variance += pow(x[i] - mean, 2) / (double)count;
        Moments moments = table->normalize(x, y, count, &how);
        assert_near(moments.mean, mean, 3e-5);
        assert_near(moments.inverse_deviation, 1 / sqrt(variance), 1e-6);
        for (size_t i = 0; i < count; i++) {
            double scaled = (x[i] - mean) / sqrt(variance) * (how.scale ? how.scale[i] : 1);
            assert_near(y[i], scaled + (how.bias ? how.bias[i] : 0), 5e-5);
        }
    }
}

TEST(an_instruction_set_is_checked_by_name) {
    const Kernels *table = *state;
    setenv("SARD_ISA", "avx1024", 1);
    assert_fails(kernels_check(), ERR_ARGUMENT, "avx1024");
    setenv("SARD_ISA", table->name, 1);
    assert_ok(kernels_check());
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_keep_their_error_bounds),
        cmocka_unit_test(negative_infinity_gives_the_limit),
        cmocka_unit_test(float16_converts_as_the_scalar_functions_do),
        cmocka_unit_test(softmax_matches_at_every_length),
        cmocka_unit_test(log_softmax_keeps_a_near_certainty_and_counts_ties),
        cmocka_unit_test(only_attention_forgives_a_hidden_row),
        cmocka_unit_test(normalisation_matches_at_every_length),
        cmocka_unit_test(an_instruction_set_is_checked_by_name),
    };
    return run_on_every_table(tests, COUNT_OF(tests));
}
