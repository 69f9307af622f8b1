// The memory of a run's tensors: counted blocks that are reused as soon as their last hold goes,
// the most recent first, so that they are still in cache. A warm run allocates nothing.
#pragma once

#include "base/error.h"
#include "base/util.h"

typedef struct Block Block;

enum { POOL_SIZE_CLASSES = 160 };

// Zeroed is empty. For one thread at a time.
typedef struct {
    Block *idle[POOL_SIZE_CLASSES];
    size_t idle_bytes, held_bytes, peak_held_bytes;
    unsigned runs;
} Pool;

// A block with one hold, or nullptr when out of memory.
Block *pool_take(Pool *pool, size_t bytes);
// Aligned to a cache line.
void *block_data(Block *block);
// Both accept nullptr.
void block_retain(Block *block);
void block_release(Block *block);
// Takes a hold on `held` that lasts as long as `holder` has any.
void block_attach(Block *holder, Block *held);

// Takes the block out of its pool for good, if its one hold is on `bytes` that start at `data` and
// fill most of it. It is then freed by block_free_loose.
bool block_cut_loose(Block *block, const void *data, size_t bytes);
// The data of a block that belongs to no pool, or nullptr when out of memory.
void *block_new_loose(size_t bytes);
// Takes the data, or nullptr.
void block_free_loose(void *data);

// Frees the blocks that many runs in a row had no use for.
void pool_end_run(Pool *pool);
// No block may be held any more.
void pool_free(Pool *pool);
