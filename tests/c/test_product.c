// Matrix products against sums in double precision, and against each other bit for bit.
#include <math.h>

#include "base/half.h"
#include "kernels/product.h"
#include "support/numbers.h"

typedef struct {
    size_t rows, depth, columns;
} Sizes;

static const Sizes SIZES[] = {
    {1, 1, 1},    {1, 0, 5},     {2, 3, 7},     {5, 17, 16},   {6, 64, 64},
    {7, 33, 47},  {4, 19, 32},   {13, 5, 130},  {3, 1601, 49}, {28, 96, 96},
    {200, 9, 23}, {70, 790, 17}, {3, 130, 600}, {9, 40, 48},
};

static Product random_product(Arena *arena, Sizes sizes, uint64_t *seed) {
    size_t outputs = sizes.rows * sizes.columns;
    uint32_t choice = random_bits(seed);
    Product product = {
        .left = guarded_floats(arena, sizes.rows * sizes.depth, seed),
        .left_stride = sizes.depth,
        .right = {guarded_floats(arena, sizes.depth * sizes.columns, seed), TYPE_FLOAT32,
                  sizes.columns, 1},
        .columns = sizes.columns,
        .out = guarded_floats(arena, outputs, seed),
        .out_stride = sizes.columns,
        .epilogue = {.residual_stride = sizes.columns,
                     .residual_first = choice & 1,
                     .activation = (choice >> 8) % (ACTIVATION_SILU + 1)},
    };
    if (choice & 2) product.epilogue.scale = guarded_floats(arena, sizes.columns, seed);
    if (choice & 4) product.epilogue.bias = guarded_floats(arena, sizes.columns, seed);
    if (choice & 8) product.epilogue.residual = guarded_floats(arena, outputs, seed);
    return product;
}

static void run(const Kernels *table, int threads, Products products) {
    SCOPED_ARENA Arena arena = {};
    Team *team;
    assert_ok(team_create(threads, &team));
    products_run(table, team, &products,
                 poisoned_scratch(&arena, products_scratch_size(&products, team)));
    team_free(team);
}

static void check_sums(const Product *product, Sizes sizes) {
    const float *right = product->right.data;
    for (size_t i = 0; i < sizes.rows; i++)
        for (size_t j = 0; j < sizes.columns; j++) {
            double sum = 0;
            for (size_t k = 0; k < sizes.depth; k++)
                sum += (double)product->left[i * sizes.depth + k] * right[k * sizes.columns + j];
            assert_near(product->out[i * sizes.columns + j],
                        reference_epilogue(&product->epilogue, sum, i, j),
                        1e-6 + 1e-7 * (double)sizes.depth);
        }
}

TEST(products_of_unequal_widths_share_a_job) {
    uint64_t seed = 1;
    for (size_t i = 0; i < 2 * COUNT_OF(SIZES); i++) {
        SCOPED_ARENA Arena arena = {};
        Sizes wide = SIZES[i / 2], narrow = {wide.rows, wide.depth, wide.columns / 3};
        Product products[] = {random_product(&arena, wide, &seed),
                              random_product(&arena, narrow, &seed)};
        run(*state, 1 + (int)(i % 3), (Products){products, 2, wide.rows, wide.depth});
        check_sums(&products[0], wide);
        check_sums(&products[1], narrow);
    }
}

static void store_as(DataType type, float value, char *to) {
    double wide = value;
    uint16_t half = type == TYPE_FLOAT16 ? float16_from_float(value) : bfloat16_from_float(value);
    const void *from = type == TYPE_FLOAT64   ? (void *)&wide
                       : type == TYPE_FLOAT32 ? (void *)&value
                                              : &half;
    memcpy(to, from, type_size(type));
}

// The same numbers in another type and order, at an odd address.
static Matrix restored(Arena *arena, const float *numbers, Sizes sizes, DataType type,
                       size_t order) {
    const size_t strides[][2] = {{sizes.columns, 1}, {1, sizes.depth}, {2 * sizes.columns, 2}};
    size_t size = type_size(type), rows = strides[order][0], columns = strides[order][1];
    char *data =
        guarded_bytes(arena, sizes.depth * sizes.columns * size * (order == 2 ? 2 : 1) + 1);
    for (size_t k = 0; k < sizes.depth; k++)
        for (size_t j = 0; j < sizes.columns; j++)
            store_as(type, numbers[k * sizes.columns + j], data + (k * rows + j * columns) * size);
    return (Matrix){data, type, rows, columns};
}

static void check_same_bits(const Kernels *table, int threads, Product product, Sizes sizes) {
    SCOPED_ARENA Arena arena = {};
    const float *expected = product.out;
    size_t bytes = sizes.rows * sizes.columns * sizeof(float);
    product.out = memset(guarded_bytes(&arena, bytes), 0xff, bytes);
    run(table, threads, (Products){&product, 1, sizes.rows, sizes.depth});
    assert_int_equal(memcmp(product.out, expected, bytes), 0);
}

static void check_storage(const Kernels *table, Product product, Sizes sizes) {
    static const DataType TYPES[] = {TYPE_FLOAT32, TYPE_FLOAT16, TYPE_BFLOAT16, TYPE_FLOAT64};
    const float *numbers = product.right.data;
    for (size_t i = 0; i < 3 * COUNT_OF(TYPES); i++) {
        SCOPED_ARENA Arena arena = {};
        product.right = restored(&arena, numbers, sizes, TYPES[i / 3], i % 3);
        check_same_bits(table, 1 + (int)(i % 2), product, sizes);
        float *panels = poisoned_scratch(&arena, packed_count(table, sizes.depth, sizes.columns) *
                                                     sizeof(float));
        matrix_pack(table, nullptr, &product.right, sizes.depth, sizes.columns, panels);
        product.right = (Matrix){.panels = panels};
        check_same_bits(table, 1 + (int)(i % 5), product, sizes);
    }
}

TEST(storage_packing_threads_and_row_count_change_no_bit) {
    uint64_t seed = 2;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = SIZES[i];
        Product product = random_product(&arena, sizes, &seed);
        float *right = (float *)product.right.data;
        // Numbers that every type holds exactly, and no negative zero.
        for (size_t j = 0; j < sizes.depth * sizes.columns; j++)
            right[j] = (float)(int)(right[j] * 128) / 128;
        run(*state, 1, (Products){&product, 1, sizes.rows, sizes.depth});
        check_storage(*state, product, sizes);
        for (; sizes.rows > 1; sizes.rows = sizes.rows * 2 / 3)
            check_same_bits(*state, 2, product, sizes);
        check_same_bits(*state, 2, product, sizes);
    }
}

TEST(integer_sums_are_exact) {
    const Kernels *table = *state;
    uint64_t seed = 3;
    for (size_t s = 0; s < COUNT_OF(SIZES); s++) {
        SCOPED_ARENA Arena arena = {};
        Sizes sizes = SIZES[s];
        size_t width = table->panel_width,
               right_count = packed_count(table, sizes.depth, sizes.columns);
        int16_t *left = guarded_bytes(&arena, sizes.rows * sizes.depth * 4);
        int16_t *panels = guarded_bytes(&arena, right_count * 4);
        uint32_t *out = guarded_bytes(&arena, sizes.rows * sizes.columns * 4);
        for (size_t i = 0; i < sizes.rows * sizes.depth * 2; i++)
            left[i] = (int16_t)(i % 3 ? -INT16_MAX : random_float(&seed) * INT16_MAX);
        for (size_t i = 0; i < right_count * 2; i++)
            panels[i] = i % 5 ? (int16_t)random_bits(&seed) : INT16_MIN;
        Product product = {(float *)left, sizes.depth,  {.panels = (float *)panels},
                           sizes.columns, (float *)out, sizes.columns};
        run(table, 2, (Products){&product, 1, sizes.rows, sizes.depth, ARITHMETIC_INT16});
        for (size_t i = 0; i < sizes.rows * sizes.columns; i++) {
            size_t row = i / sizes.columns, j = i % sizes.columns;
            int64_t sum = 0;
            for (size_t k = 0; k < 2 * sizes.depth; k++)
                sum += (int64_t)left[row * 2 * sizes.depth + k] *
                       panels[((j / width * sizes.depth + k / 2) * width + j % width) * 2 + k % 2];
            assert_int_equal(out[i], (uint32_t)sum);
        }
    }
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_unequal_widths_share_a_job),
        cmocka_unit_test(storage_packing_threads_and_row_count_change_no_bit),
        cmocka_unit_test(integer_sums_are_exact),
    };
    return run_on_every_table(tests, COUNT_OF(tests));
}
