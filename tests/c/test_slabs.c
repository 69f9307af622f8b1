#include "support/testing.h"

#include "base/slabs.h"

// Small and large ones are allocated alone, and the others fill more than one slab.
static const size_t SIZES[] = {1,     65536,    100001,   15 << 20, 17 << 20, 16 << 20,
                               70000, 16 << 20, 16 << 20, 4097,     16 << 20, 65537};

TEST(giving_a_piece_back_leaves_its_neighbours_whole) {
    Slabs slabs = EMPTY_SLABS;
    char *pieces[COUNT_OF(SIZES)];
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        pieces[i] = slabs_take(&slabs, SIZES[i]);
        assert_non_null(pieces[i]);
        assert_int_equal((uintptr_t)pieces[i] % CACHE_LINE, 0);
        memset(pieces[i], (int)i + 1, SIZES[i]);
    }
    for (size_t first = 0; first < 2; first++) {
        for (size_t i = first; i < COUNT_OF(SIZES); i += 2) {
            assert_int_equal(pieces[i][0], i + 1);
            assert_int_equal(pieces[i][SIZES[i] - 1], i + 1);
            slabs_give_back(pieces[i]);
        }
    }
    slabs_free(&slabs);
}

TEST(an_impossible_size_is_refused) {
    Slabs slabs = EMPTY_SLABS;
    assert_null(slabs_take(&slabs, SIZE_MAX));
    assert_non_null(strstr(error_message(), "out of memory"));
    slabs_free(&slabs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(giving_a_piece_back_leaves_its_neighbours_whole),
        cmocka_unit_test(an_impossible_size_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
