#include "ops/neural/attention_batch.h"

#include <float.h>

static const char *mask_row(const AttentionMask *mask, size_t sequence) {
    size_t size = mask->is_bool ? 1 : sizeof(float);
    return (const char *)mask->data + sequence * mask->sequence_stride * size;
}

static bool hides_from_all(const Attention *attention, size_t sequence, size_t key) {
    const AttentionMask *mask = &attention->mask;
    const char *row = mask_row(mask, sequence);
    for (size_t query = 0; query < attention->sequences[sequence].queries.count; query++) {
        size_t at = query * mask->query_stride + key;
        if (mask->is_bool ? row[at] : !(((const float *)row)[at] <= -FLT_MAX / 2)) return false;
    }
    return true;
}

void skip_left_padding(const Attention *attention, Sequence *sequences, int32_t *count_up) {
    const AttentionMask *mask = &attention->mask;
    if (!mask->data || mask->head_stride || mask->key_stride != 1 || attention->scores.data) return;
    size_t keys = sequences[0].keys.count;
    for (size_t key = 0; key < keys; key++) count_up[key] = (int32_t)key;
    for (size_t i = 0; i < attention->sequence_count; i++) {
        Sequence *sequence = &sequences[i];
        size_t padding = 0, covered = keys - sequence->hidden_keys;
        while (padding < covered && hides_from_all(attention, i, padding)) padding++;
        if (padding == 0 || padding == covered) continue;
        sequence->keys = (SequenceRows){0, keys - padding, count_up + padding};
        sequence->key_rows += padding;
        sequence->value_rows += padding;
    }
}

static bool reads_same_keys(const Attention *attention, size_t first, size_t second) {
    const Sequence *a = &attention->sequences[first], *b = &attention->sequences[second];
    const AttentionMask *mask = &attention->mask;
    size_t bytes = a->keys.count * sizeof *a->key_rows;
    if (a->hidden_keys != b->hidden_keys || memcmp(a->key_rows, b->key_rows, bytes) != 0 ||
        memcmp(a->value_rows, b->value_rows, bytes) != 0)
        return false;
    if (!mask->data) return true;
    const char *row = mask_row(mask, first);
    return memcmp(row, mask_row(mask, second), (size_t)(mask_row(mask, first + 1) - row)) == 0;
}

static void stack_sequences(Heads *heads, size_t run) {
    heads->row_stride = heads->sequence_stride;
    heads->sequence_stride *= run;
}

void join_beams(Attention *attention, Sequence *sequences) {
    size_t count = attention->sequence_count, run = 1;
    if (sequences[0].queries.count != 1 || attention->scores.data ||
        MIN(attention->reach_before, attention->reach_after) < UNLIMITED_REACH)
        return;
    while (run < count && reads_same_keys(attention, 0, run)) run++;
    if (run == 1 || count % run) return;
    for (size_t i = run; i < count; i++)
        if (i % run && !reads_same_keys(attention, i - 1, i)) return;
    attention->sequence_count = count / run;
    for (size_t i = 0; i < attention->sequence_count; i++) {
        sequences[i] = sequences[i * run];
        sequences[i].queries.count = run;
    }
    stack_sequences(&attention->query, run);
    stack_sequences(&attention->out, run);
    attention->mask.sequence_stride *= run;
}
