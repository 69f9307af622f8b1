// Integer products against 64-bit sums, and their conditioning against double precision.
#include <math.h>

#include "kernels/integers.h"
#include "support/numbers.h"

typedef struct {
    size_t rows, depth, columns;
} Sizes;

static const Sizes SIZES[] = {
    {1, 1, 1},   {2, 0, 5},    {2, 3, 7},     {6, 64, 64},
    {7, 33, 47}, {13, 6, 130}, {3, 4201, 18}, {200, 9, 23},
};

static float *floats_of_scratch(Arena *arena, size_t count) {
    return poisoned_scratch(arena, count * sizeof(float));
}

// Returns the product of the two sides, for the caller to finish and to run.
static Product prepare(Arena *arena, Team *team, IntegerShape *shape, const IntegerRows *rows,
                       Matrix matrix) {
    float *packed = guarded_bytes(arena, integer_packed_count(shape) * sizeof(float));
    integer_pack(shape, team, &matrix, packed,
                 floats_of_scratch(arena, integer_pack_scratch_count(shape, team)));
    *shape = integer_packed_shape(packed);
    float *scratch = floats_of_scratch(arena, integer_left_scratch_count(shape, rows->rows, team));
    IntegerLeft left = integer_left(shape, team, rows, scratch);
    return integer_product(shape, &left, packed,
                           guarded_bytes(arena, rows->rows * shape->columns * sizeof(float)));
}

static void run(Team *team, const IntegerShape *shape, size_t rows, const Product *product) {
    products_run(shape->table, team,
                 &(Products){product, 1, rows, integer_steps(shape), shape->arithmetic}, nullptr);
}

static void release_team(Team **team) {
    team_free(*team);
}

// The extremes of int8 and uint8, for two thirds.
static uint8_t *random_bytes(Arena *arena, size_t count, uint64_t *seed) {
    static const uint8_t EXTREMES[] = {0, 0x7f, 0x80, 0xff};
    uint8_t *bytes = guarded_bytes(arena, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = random_bits(seed);
        bytes[i] = bits % 3 ? EXTREMES[bits >> 8 & 3] : (uint8_t)(bits >> 16);
    }
    return bytes;
}

static Matrix matrix_over(const void *data, DataType type, Sizes sizes, bool by_columns) {
    return (Matrix){data, type, by_columns ? 1 : sizes.columns, by_columns ? sizes.depth : 1};
}

// Returns the arithmetic that ran.
static Arithmetic check_byte_sums(const Kernels *table, Sizes sizes, const IntegerRows *rows,
                                  Matrix right, const uint8_t *right_zeros) {
    SCOPED_ARENA Arena arena = {};
    SCOPED(release_team) Team *team = nullptr;
    assert_ok(team_create(1 + (int)(sizes.columns % 3), &team));
    IntegerShape shape = integer_shape(table, right.type, sizes.depth, sizes.columns);
    Product product = prepare(&arena, team, &shape, rows, right);
    uint32_t *zeros = guarded_bytes(&arena, sizes.columns * sizeof *zeros);
    for (size_t j = 0; j < sizes.columns; j++)
        zeros[j] =
            (uint32_t)(byte_at(right_zeros, right.type, j) - 128 * (right.type == TYPE_UINT8));
    product.epilogue.integers.zeros = zeros;
    product.epilogue.integers.stays_integer = true;
    run(team, &shape, sizes.rows, &product);
    for (size_t i = 0; i < sizes.rows * sizes.columns; i++) {
        size_t row = i / sizes.columns, j = i % sizes.columns;
        int64_t sum = 0, zero = byte_at(rows->zeros, rows->type, row);
        for (size_t k = 0; k < sizes.depth; k++)
            sum +=
                (byte_at(rows->data, rows->type, row * sizes.depth + k) - zero) *
                (byte_at(right.data, right.type, k * right.row_stride + j * right.column_stride) -
                 byte_at(right_zeros, right.type, j));
        assert_int_equal(((const int32_t *)product.out)[i], sum);
    }
    return shape.arithmetic;
}

TEST(byte_sums_are_exact_for_every_type_and_order) {
    uint64_t seed = 1;
    for (size_t i = 0; i < 8 * COUNT_OF(SIZES); i++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = SIZES[i / 8];
        IntegerRows rows = {sizes.rows, random_bytes(&arena, sizes.rows * sizes.depth, &seed),
                            i & 1 ? TYPE_INT8 : TYPE_UINT8, .zero_count = sizes.rows};
        rows.zeros = random_bytes(&arena, sizes.rows, &seed);
        Matrix right = matrix_over(random_bytes(&arena, sizes.depth * sizes.columns, &seed),
                                   i & 2 ? TYPE_INT8 : TYPE_UINT8, sizes, i & 4);
        check_byte_sums(*state, sizes, &rows, right, random_bytes(&arena, sizes.columns, &seed));
    }
}

// Most pairs lie on the edge of saturating, and a few beyond it.
TEST(quads_are_exact_with_a_few_large_pairs) {
    static const int8_t PAIRS[][2] = {{127, 1}, {-128, 0},    {-64, -64}, {127, -128}, {3, -9},
                                      {127, 2}, {-128, -128}, {127, 127}, {-1, -128}};
    enum { SMALL = 5, LARGE = COUNT_OF(PAIRS) - SMALL };
    const Kernels *table = *state;
    uint64_t seed = 5;
    for (size_t depth = 4; depth < 5000; depth = depth * 33 + 2) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = {8, depth, 70};
        size_t pairs = depth * sizes.columns / 2;
        int8_t *weights = guarded_bytes(&arena, 2 * pairs);
        for (size_t i = 0; i < pairs; i++)
            memcpy(weights + 2 * i, PAIRS[random_bits(&seed) % SMALL], 2);
        for (size_t i = 0; depth > 4 && i < 5; i++)
            memcpy(weights + 2 * (i ? random_bits(&seed) % pairs : pairs - 1),
                   PAIRS[SMALL + i % LARGE], 2);
        IntegerRows rows = {sizes.rows, random_bytes(&arena, sizes.rows * depth, &seed), TYPE_UINT8,
                            .zero_count = sizes.rows};
        rows.zeros = random_bytes(&arena, sizes.rows, &seed);
        memset((void *)rows.data, UINT8_MAX, depth);
        assert_int_equal(check_byte_sums(table, sizes, &rows,
                                         matrix_over(weights, TYPE_INT8, sizes, true),
                                         random_bytes(&arena, sizes.columns, &seed)),
                         table->quads ? ARITHMETIC_INT8_QUADS : ARITHMETIC_INT8_PAIRS);
    }
}

// Like rotated weights, about one pair in fifty is large. The row counts fill each number of
// vectors.
TEST(quads_are_exact_with_many_large_pairs) {
    const Kernels *table = *state;
    uint64_t seed = 6;
    for (size_t count = 1; count < 120; count += count < 50 ? 9 : 41) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = {count, 391, 21};
        int8_t *weights = guarded_bytes(&arena, sizes.depth * sizes.columns);
        for (size_t i = 0; i < sizes.depth * sizes.columns; i++)
            weights[i] = (int8_t)((int)(random_bits(&seed) % 151) - 75);
        IntegerRows rows = {count, random_bytes(&arena, count * sizes.depth, &seed), TYPE_UINT8,
                            .zeros = random_bytes(&arena, count, &seed), .zero_count = count};
        assert_int_equal(check_byte_sums(table, sizes, &rows,
                                         matrix_over(weights, TYPE_INT8, sizes, count % 2),
                                         random_bytes(&arena, sizes.columns, &seed)),
                         table->quads ? ARITHMETIC_INT8_QUADS : ARITHMETIC_INT8_PAIRS);
    }
}

TEST(the_largest_byte_sums_neither_saturate_nor_wrap) {
    SCOPED_ARENA Arena arena = {};
    Sizes sizes = {2, MAX_INTEGER_DEPTH, 2};
    uint8_t *bytes = guarded_bytes(&arena, 2 * sizes.depth), zeros[] = {0, UINT8_MAX};
    memset(bytes, UINT8_MAX, sizes.depth);
    memset(bytes + sizes.depth, 0, sizes.depth);
    IntegerRows rows = {2, bytes, TYPE_UINT8, .zeros = zeros, .zero_count = 2};
    check_byte_sums(*state, sizes, &rows, matrix_over(bytes, TYPE_UINT8, sizes, true), zeros);
}

// Rows of whole numbers that span 254 around zero lose nothing, so their products are exact.
TEST(floats_are_quantized_row_by_row) {
    uint64_t seed = 2;
    for (size_t s = 0; s < COUNT_OF(SIZES); s++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = SIZES[s];
        float *x = guarded_floats(&arena, sizes.rows * sizes.depth, &seed);
        for (size_t i = 0; i < sizes.rows * sizes.depth; i++) {
            size_t row = i / sizes.depth, k = i % sizes.depth;
            float level = k % 5 == 0 ? 127 : k % 5 == 1 ? -127 : rintf(x[i] * 127);
            float centre = sizes.depth == 1 ? 127 : (float)(row * 127 % 255) - 127;
            x[i] = ldexpf(level + centre, (int)(row % 40) - 20);
        }
        const int8_t *w = (int8_t *)random_bytes(&arena, sizes.depth * sizes.columns, &seed);
        IntegerShape shape = integer_shape(*state, TYPE_INT8, sizes.depth, sizes.columns);
        Product product =
            prepare(&arena, nullptr, &shape, &(IntegerRows){sizes.rows, x, TYPE_FLOAT32},
                    matrix_over(w, TYPE_INT8, sizes, false));
        run(nullptr, &shape, sizes.rows, &product);
        for (size_t i = 0; i < sizes.rows * sizes.columns; i++) {
            size_t row = i / sizes.columns;
            int exponent = (int)(row % 40) - 20;
            int64_t sum = 0;
            for (size_t k = 0; k < sizes.depth; k++)
                sum += lrintf(ldexpf(x[row * sizes.depth + k], -exponent)) *
                       w[k * sizes.columns + i % sizes.columns];
            assert_near(product.out[i], ldexpf((float)sum, exponent), 0);
        }
    }
}

static void check_int16(const Kernels *table, Sizes sizes, const float *x, Matrix right) {
    SCOPED_ARENA Arena arena = {};
    IntegerShape shape = {table, ARITHMETIC_INT16, sizes.depth, sizes.columns};
    Product product =
        prepare(&arena, nullptr, &shape, &(IntegerRows){sizes.rows, x, TYPE_FLOAT32}, right);
    run(nullptr, &shape, sizes.rows, &product);
    for (size_t i = 0; i < sizes.rows * sizes.columns; i++) {
        const float *row = x + i / sizes.columns * sizes.depth;
        const float *column = (const float *)right.data + i % sizes.columns * right.column_stride;
        double sum = 0, row_squares = 0, column_squares = 0;
        for (size_t k = 0; k < sizes.depth; k++) {
            double a = row[k], b = column[k * right.row_stride];
            sum += a * b, row_squares += a * a, column_squares += b * b;
        }
        // Each side is off by half a level in each element at most, of a norm of 32,767 at least.
        assert_near(product.out[i], sum,
                    sqrt(row_squares * column_squares * (double)sizes.depth) / INT16_MAX * 1.01);
    }
}

TEST(int16_products_keep_their_error_bound) {
    uint64_t seed = 3;
    for (size_t i = 0; i < 2 * COUNT_OF(SIZES); i++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = SIZES[i / 2];
        const float *x = guarded_floats(&arena, sizes.rows * sizes.depth, &seed);
        const float *w = guarded_floats(&arena, sizes.depth * sizes.columns, &seed);
        check_int16(*state, sizes, x, matrix_over(w, TYPE_FLOAT32, sizes, i % 2));
    }
}

// A vector times itself is the largest sum that its norm allows.
TEST(int16_sums_never_overflow) {
    static const size_t DEPTHS[] = {1, 2, 3, 771, 32500, MAX_INTEGER_DEPTH};
    static const float MAGNITUDES[] = {0, 1e-15F, -1, 1e15F};
    for (size_t i = 0; i < COUNT_OF(DEPTHS); i++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = {COUNT_OF(MAGNITUDES), DEPTHS[i], COUNT_OF(MAGNITUDES)};
        float *x = guarded_bytes(&arena, sizes.rows * sizes.depth * sizeof *x);
        for (size_t k = 0; k < sizes.rows * sizes.depth; k++) x[k] = MAGNITUDES[k / sizes.depth];
        check_int16(*state, sizes, x, matrix_over(x, TYPE_FLOAT32, sizes, true));
    }
}

TEST(what_is_not_finite_spoils_its_own_row_or_column) {
    SCOPED_ARENA Arena arena = {};
    const float x[] = {1, NAN, 2, 3, -INFINITY, 4};
    IntegerShape shape = {*state, ARITHMETIC_INT16, 2, 3};
    Product product = prepare(&arena, nullptr, &shape, &(IntegerRows){3, x, TYPE_FLOAT32},
                              (Matrix){x, TYPE_FLOAT32, 1, 2});
    run(nullptr, &shape, 3, &product);
    for (size_t i = 0; i < 9; i++) assert_near(product.out[i], i == 4 ? 13 : NAN, 1e-3);
}

TEST(bytes_convert_as_onnx_defines) {
    const Kernels *table = *state;
    enum { COUNT = 1203 };
    SCOPED_ARENA Arena arena = {};
    float *x = guarded_bytes(&arena, COUNT * sizeof *x),
          *back = guarded_bytes(&arena, COUNT * sizeof *x);
    uint8_t *bytes = guarded_bytes(&arena, COUNT);
    for (int i = 0; i < COUNT; i++) x[i] = i % 97 == 5 ? NAN : (float)(i - 600) / 4; // with ties
    float low = 0, high = 0;
    table->widen_range(x, COUNT, &low, &high);
    assert_true(low == -150 && high == 150.5F);
    for (int is_signed = 0; is_signed < 2; is_signed++) {
        ByteScale how = {0.5F, is_signed ? -7 : 200, is_signed};
        table->quantize_bytes(x, bytes, COUNT, how);
        table->dequantize_bytes(bytes, back, COUNT, how);
        for (size_t i = 0; i < COUNT; i++) {
            double least = is_signed ? INT8_MIN : 0;
            double level = fmin(fmax(rint(x[i] * 2.0) + how.zero, least), least + UINT8_MAX);
            assert_int_equal(byte_at(bytes, is_signed ? TYPE_INT8 : TYPE_UINT8, i), (int)level);
            assert_near(back[i], (level - how.zero) / 2, 0);
        }
    }
}

TEST(conditioning_shifts_scales_and_rotates) {
    const Kernels *table = *state;
    uint64_t seed = 4;
    for (unsigned choice = 0; choice < 16; choice++) {
        SCOPED_ARENA Arena arena = {};
        Conditioning how = {.rotation = (size_t[]){0, 64, 128, 256}[choice / 4]};
        size_t block = MAX(how.rotation, 1), count = how.rotation ? 3 * block : 37;
        float *x = guarded_floats(&arena, count, &seed), *y = guarded_floats(&arena, count, &seed);
        if (choice & 1) how.shift = guarded_floats(&arena, count, &seed);
        if (choice & 2) how.scale = guarded_floats(&arena, count, &seed);
        table->condition(x, y, count, &how);
        for (size_t j = 0; j < count; j++) {
            double sum = 0;
            for (size_t k = j / block * block; k < (j / block + 1) * block; k++)
                sum += ((double)x[k] - (how.shift ? how.shift[k] : 0)) *
                       (how.scale ? how.scale[k] : 1) *
                       (__builtin_parityl(j & k & (block - 1)) ? -1 : 1);
            assert_near(y[j], sum / sqrt((double)block), 1e-6);
        }
    }
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(byte_sums_are_exact_for_every_type_and_order),
        cmocka_unit_test(quads_are_exact_with_a_few_large_pairs),
        cmocka_unit_test(quads_are_exact_with_many_large_pairs),
        cmocka_unit_test(the_largest_byte_sums_neither_saturate_nor_wrap),
        cmocka_unit_test(floats_are_quantized_row_by_row),
        cmocka_unit_test(int16_products_keep_their_error_bound),
        cmocka_unit_test(int16_sums_never_overflow),
        cmocka_unit_test(what_is_not_finite_spoils_its_own_row_or_column),
        cmocka_unit_test(bytes_convert_as_onnx_defines),
        cmocka_unit_test(conditioning_shifts_scales_and_rotates),
    };
    return run_on_every_table(tests, COUNT_OF(tests));
}
