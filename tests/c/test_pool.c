#include "support/testing.h"

#include "runtime/pool.h"

enum { MEGABYTE = 1 << 20 };

static void run_with(Pool *pool, size_t bytes) {
    Block *first = pool_take(pool, bytes), *second = pool_take(pool, bytes / 2);
    assert_non_null(first);
    assert_non_null(second);
    assert_int_equal((uintptr_t)block_data(first) % CACHE_LINE, 0);
    ((char *)block_data(first))[bytes - 1] = 1;
    block_release(first);
    block_release(second);
    pool_end_run(pool);
}

TEST(a_block_is_reused_only_after_its_last_hold) {
    Pool pool = {};
    Block *block = pool_take(&pool, 1000);
    block_retain(block);
    block_release(block);
    Block *other = pool_take(&pool, 1000);
    assert_ptr_not_equal(other, block);
    block_release(other);
    block_release(block);
    assert_ptr_equal(pool_take(&pool, 900), block);
    block_release(block);
    pool_free(&pool);
}

TEST(growing_shapes_keep_memory_bounded_and_small_ones_give_it_back) {
    Pool pool = {};
    for (size_t bytes = 1000; bytes < 8 * MEGABYTE; bytes += bytes / 8) {
        run_with(&pool, bytes);
        assert_true(pool.idle_bytes < 6 * bytes + 3 * MEGABYTE);
    }
    for (int run = 0; run < 200; run++) run_with(&pool, 1000);
    assert_true(pool.idle_bytes < 10000);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_reused_only_after_its_last_hold),
        cmocka_unit_test(growing_shapes_keep_memory_bounded_and_small_ones_give_it_back),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
