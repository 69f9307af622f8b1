// The rows of a padded [batch, length, width] value that a run computes.
//
// A packed value is [1, count, width] and holds just those rows, in order. The set travels
// between operators as an int32 vector: the header below, then `starts`, then `positions`.
#pragma once

#include "base/tensor.h"

enum { ROW_SET_BATCH, ROW_SET_LENGTH, ROW_SET_UNMASKED, ROW_SET_HEADER };

typedef struct {
    size_t batch, length; // of the padded value
    size_t count;
    bool unmasked;            // the attention mask changes no score between these rows
    const int32_t *starts;    // sequence b has packed rows starts[b] to starts[b + 1]
    const int32_t *positions; // of each packed row in its sequence, rising
} RowSet;

static inline RowSet row_set(const Tensor *tensor) {
    const int32_t *header = tensor->data, *starts = header + ROW_SET_HEADER;
    size_t batch = (size_t)header[ROW_SET_BATCH];
    return (RowSet){
        .batch = batch,
        .length = (size_t)header[ROW_SET_LENGTH],
        .count = (size_t)starts[batch],
        .unmasked = header[ROW_SET_UNMASKED] != 0,
        .starts = starts,
        .positions = starts + batch + 1,
    };
}
