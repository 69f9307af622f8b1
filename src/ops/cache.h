// Keys and values that grow and are reordered without being copied.
//
// A cache stands for a float32 [batch, heads, length, size] tensor. Its `data` is a table that
// lists, for each sequence and position, a row of a store. Stores are only ever appended to, so
// every cache keeps its value, as a tensor must. Only hosts that keep_caches can make one, and
// they hand an operator the plain tensor unless it takes_cache.
#pragma once

#include "kernels/attention.h"
#include "ops/operator.h"

// The rows of a store. Its sequence_stride is zero: cache_rows tells where each sequence lies.
Heads cache_heads(const Tensor *cache);
const int32_t *cache_rows(const Tensor *cache, size_t sequence);

// Fills `present`, which has its shape already, with `past` followed by `fresh`. The past may be a
// cache, a plain tensor or nullptr.
Status cache_extend(OpHost *host, const Tensor *past, Heads fresh, Tensor *present);

// A cache of the listed sequences of a cache or of a plain tensor. They must exist.
Status cache_select(OpHost *host, const Tensor *source, const int32_t *sequences, size_t count,
                    Tensor *selected);

// Makes a cache of one sequence stand for its first `length` positions, or all that it has.
void cache_shorten(Tensor *cache, size_t length);

// If the tensor is a cache, swaps its hold for one on a plain copy.
Status cache_make_plain(OpHost *host, Tensor *tensor);
