// The attention kernel against its definition in double precision.
#include <math.h>

#include "kernels/attention.h"
#include "support/numbers.h"

enum { SEQUENCES = 3, LENGTH = 120, HEADS = 4, ROWS = SEQUENCES * LENGTH };

static size_t below(size_t limit, uint64_t *seed) {
    return random_bits(seed) % limit;
}

// Packed: the rows of all sequences follow each other.
static Heads random_heads(Arena *arena, size_t heads, size_t size, uint64_t *seed) {
    return (Heads){guarded_floats(arena, ROWS * heads * size, seed), 0, size, heads * size};
}

static SequenceRows random_rows(Arena *arena, size_t end, uint64_t *seed) {
    size_t count = below(below(4, seed) ? 20 : LENGTH, seed);
    int32_t *positions = below(2, seed) ? arena_new(arena, int32_t, LENGTH) : nullptr;
    for (size_t at = 0, found = 0; positions && found < count; at++)
        if (below(LENGTH - at, seed) < count - found) positions[found++] = (int32_t)at;
    return (SequenceRows){end - count, count, positions};
}

static const int32_t *random_cache_rows(Arena *arena, size_t keys, uint64_t *seed) {
    int32_t *rows = below(2, seed) ? arena_new(arena, int32_t, LENGTH) : nullptr;
    for (size_t j = 0; rows && j < keys; j++) rows[j] = (int32_t)below(keys, seed);
    return rows;
}

static Sequence random_sequence(Arena *arena, size_t end, uint64_t *seed) {
    Sequence sequence = {.queries = random_rows(arena, end, seed)};
    sequence.keys = random_rows(arena, end, seed);
    size_t keys = sequence.keys.count;
    sequence.hidden_keys = below(3, seed) ? 0 : below(keys + 1, seed);
    sequence.query_shift = (int64_t)below(9, seed) - 2;
    sequence.key_rows = random_cache_rows(arena, keys, seed);
    sequence.value_rows = random_cache_rows(arena, keys, seed);
    return sequence;
}

static AttentionMask random_mask(Arena *arena, uint64_t *seed) {
    size_t strides[4], count = 1;
    const size_t sizes[] = {SEQUENCES, HEADS, LENGTH, LENGTH};
    for (int i = 3; i >= 0; i--) {
        strides[i] = below(3, seed) ? count : 0;
        if (strides[i]) count *= sizes[i];
    }
    bool is_bool = below(2, seed);
    float *floats = guarded_floats(arena, count, seed);
    bool *bools = guarded_bytes(arena, count);
    for (size_t i = 0; i < count; i++)
        if (!(bools[i] = floats[i] > -0.5F)) floats[i] = -INFINITY;
    return (AttentionMask){
        is_bool ? (void *)bools : floats, is_bool, strides[0], strides[1], strides[2], strides[3]};
}

static Attention random_attention(Arena *arena, uint64_t *seed) {
    static const size_t SIZES[] = {1, 5, 16, 32, 64, 70};
    Sequence *sequences = arena_new(arena, Sequence, SEQUENCES);
    for (size_t i = 0; i < SEQUENCES; i++)
        sequences[i] = random_sequence(arena, (i + 1) * LENGTH, seed);
    Attention a = {
        .sequences = sequences, .sequence_count = SEQUENCES, .heads = HEADS, .scale = 0.4F};
    a.key_heads = HEADS >> below(3, seed);
    a.key_size = SIZES[below(COUNT_OF(SIZES), seed)];
    a.value_size = SIZES[below(COUNT_OF(SIZES), seed)];
    a.query = random_heads(arena, HEADS, a.key_size, seed);
    a.key = random_heads(arena, a.key_heads, a.key_size, seed);
    a.value = random_heads(arena, a.key_heads, a.value_size, seed);
    a.out = random_heads(arena, HEADS, a.value_size, seed);
    if (below(3, seed)) a.mask = random_mask(arena, seed);
    a.softcap = below(4, seed) ? 0 : 0.7F;
    a.reach_before = below(4, seed) ? UNLIMITED_REACH : 9;
    a.reach_after = below(2, seed) ? UNLIMITED_REACH : 0;
    return a;
}

static void run(const Kernels *table, int threads, const Attention *attention) {
    SCOPED_ARENA Arena arena = {};
    Team *team;
    assert_ok(team_create(threads, &team));
    attention_run(table, team, attention,
                  poisoned_scratch(&arena, attention_scratch_size(table, attention, team)));
    team_free(team);
}

static const float *vector_at(const Heads *heads, size_t head, size_t row) {
    return heads->data + head * heads->head_stride + row * heads->row_stride;
}

static double bias_between(const Attention *a, size_t s, size_t head, size_t i, size_t j) {
    const Sequence *sequence = &a->sequences[s];
    size_t from = sequence->queries.positions ? (size_t)sequence->queries.positions[i] : i;
    size_t to = sequence->keys.positions ? (size_t)sequence->keys.positions[j] : j;
    int64_t distance = (int64_t)to - (int64_t)from - sequence->query_shift;
    if (distance > a->reach_after || -distance > a->reach_before) return -INFINITY;
    if (!a->mask.data) return 0;
    size_t at = s * a->mask.sequence_stride + head * a->mask.head_stride +
                from * a->mask.query_stride + to * a->mask.key_stride;
    if (a->mask.is_bool) return ((const bool *)a->mask.data)[at] ? 0 : -INFINITY;
    return ((const float *)a->mask.data)[at];
}

static void check_query(const Attention *a, size_t s, size_t head, size_t i) {
    const Sequence *sequence = &a->sequences[s];
    size_t key_head = head * a->key_heads / a->heads, row = sequence->queries.first + i;
    double total = 0, sums[LENGTH] = {};
    for (size_t j = 0; j < sequence->keys.count - sequence->hidden_keys; j++) {
        size_t key_row = sequence->key_rows ? (size_t)sequence->key_rows[j] : j;
        size_t value_row = sequence->value_rows ? (size_t)sequence->value_rows[j] : j;
        const float *query = vector_at(&a->query, head, row),
                    *key = vector_at(&a->key, key_head, sequence->keys.first + key_row);
        const float *value = vector_at(&a->value, key_head, sequence->keys.first + value_row);
        double score = 0;
        for (size_t k = 0; k < a->key_size; k++) score += (double)query[k] * key[k] * a->scale;
        if (a->softcap != 0) score = a->softcap * tanh(score / a->softcap);
        double weight = exp(score + bias_between(a, s, head, i, j));
        total += weight;
        for (size_t k = 0; k < a->value_size; k++) sums[k] += weight * value[k];
    }
    for (size_t k = 0; k < a->value_size; k++)
        assert_near(vector_at(&a->out, head, row)[k], total > 0 ? sums[k] / total : 0, 2e-6);
}

TEST(random_settings_match_the_definition) {
    uint64_t seed = 1;
    for (int trial = 0; trial < 80; trial++) {
        SCOPED_ARENA Arena arena = {};
        Attention a = random_attention(&arena, &seed);
        run(*state, 1 + trial % 3, &a);
        for (size_t s = 0; s < SEQUENCES; s++)
            for (size_t i = 0; i < a.sequences[s].queries.count * HEADS; i++)
                check_query(&a, s, i % HEADS, i / HEADS);
    }
}

// What decoding relies on: a token's result is the same in a padded prompt and in a later step.
TEST(padding_and_stepping_change_no_bit) {
    enum { SIZE = 24, PADDING = 5 };
    SCOPED_ARENA Arena arena = {};
    uint64_t seed = 2;
    bool visible[LENGTH];
    for (size_t j = 0; j < LENGTH; j++) visible[j] = j >= PADDING;
    Sequence sequence = {{0, LENGTH}, {0, LENGTH}};
    Attention a = {&sequence,
                   1,
                   HEADS,
                   HEADS,
                   SIZE,
                   SIZE,
                   .scale = 1,
                   .reach_before = UNLIMITED_REACH,
                   .mask = {.data = visible, .is_bool = true, .key_stride = 1}};
    Heads *parts[] = {&a.query, &a.key, &a.value, &a.out};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = random_heads(&arena, HEADS, SIZE, &seed);
    run(*state, 2, &a);
    Heads prompt = a.out;
    a.out = random_heads(&arena, HEADS, SIZE, &seed);
    a.mask.data = nullptr;
    for (size_t i = PADDING; i < LENGTH; i++) {
        sequence =
            (Sequence){{i, 1}, {PADDING, i + 1 - PADDING}, .query_shift = (int64_t)(i - PADDING)};
        run(*state, 1, &a);
        assert_memory_equal(vector_at(&a.out, 0, i), vector_at(&prompt, 0, i),
                            sizeof(float) * HEADS * SIZE);
    }
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(random_settings_match_the_definition),
        cmocka_unit_test(padding_and_stepping_change_no_bit),
    };
    return run_on_every_table(tests, COUNT_OF(tests));
}
