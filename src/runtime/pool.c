#include "runtime/pool.h"

#include "base/memory.h"
#include "base/tensor.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
    CLASSES_PER_DOUBLING = 4,
    CLASSES_TO_SEARCH = 2 * CLASSES_PER_DOUBLING, // a block serves down to a quarter of its size
    IDLE_RUNS = 64,
    IDLE_ALLOWANCE = 1 << 20,
};

struct Block {
    alignas(CACHE_LINE) Pool *pool;
    Block *next, *attached;
    size_t holds;
    unsigned size_class, last_run;
};

static size_t class_bytes(unsigned size_class) {
    size_t steps = CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING;
    return steps * (CACHE_LINE / CLASSES_PER_DOUBLING) << size_class / CLASSES_PER_DOUBLING;
}

static unsigned class_for(size_t bytes) {
    size_t lines = MAX(bytes / CACHE_LINE, 1);
    unsigned size_class = (unsigned)(63 - __builtin_clzll(lines)) * CLASSES_PER_DOUBLING;
    while (class_bytes(size_class) < bytes) size_class++;
    return size_class;
}

void *block_data(Block *block) {
    return block + 1;
}

static Block *unlink_idle(Pool *pool, Block **link) {
    Block *block = *link;
    *link = block->next;
    pool->idle_bytes -= class_bytes(block->size_class);
    return block;
}

static void free_idle(Pool *pool, unsigned idle_runs) {
    for (unsigned size_class = 0; size_class < POOL_SIZE_CLASSES; size_class++)
        for (Block **link = &pool->idle[size_class]; *link;) {
            if (pool->runs - (*link)->last_run >= idle_runs)
                mem_free(unlink_idle(pool, link));
            else
                link = &(*link)->next;
        }
}

// Growing shapes leave blocks behind that fit nothing: those of earlier runs go first.
static Block *new_block(Pool *pool, unsigned size_class) {
    size_t allowance = pool->peak_held_bytes + IDLE_ALLOWANCE;
    if (pool->idle_bytes > 2 * allowance) free_idle(pool, 1);
    if (pool->idle_bytes > 2 * allowance) free_idle(pool, 0);
    Block *block = mem_alloc_aligned(sizeof *block + class_bytes(size_class));
    if (!block) return nullptr;
    *block = (Block){.pool = pool, .size_class = size_class};
    ASAN_POISON_MEMORY_REGION(block_data(block), class_bytes(size_class));
    return block;
}

Block *pool_take(Pool *pool, size_t bytes) {
    if (bytes > MAX_TENSOR_BYTES) {
        error_set("out of memory: a run asked for %zu bytes", bytes);
        return nullptr;
    }
    unsigned wanted = class_for(bytes);
    Block *block = nullptr;
    for (unsigned size_class = wanted; !block && size_class <= wanted + CLASSES_TO_SEARCH;
         size_class++)
        if (pool->idle[size_class]) block = unlink_idle(pool, &pool->idle[size_class]);
    if (!block) block = new_block(pool, wanted);
    if (!block) return nullptr;
    block->holds = 1;
    pool->held_bytes += class_bytes(block->size_class);
    pool->peak_held_bytes = MAX(pool->peak_held_bytes, pool->held_bytes);
    ASAN_UNPOISON_MEMORY_REGION(block_data(block), bytes);
    return block;
}

void block_retain(Block *block) {
    if (block) block->holds++;
}

void block_release(Block *block) {
    if (!block || --block->holds > 0) return;
    Pool *pool = block->pool;
    size_t bytes = class_bytes(block->size_class);
    ASAN_POISON_MEMORY_REGION(block_data(block), bytes);
    pool->held_bytes -= bytes;
    pool->idle_bytes += bytes;
    block->last_run = pool->runs;
    block->next = pool->idle[block->size_class];
    pool->idle[block->size_class] = block;
    block_release(block->attached);
    block->attached = nullptr;
}

void block_attach(Block *holder, Block *held) {
    block_retain(held);
    holder->attached = held;
}

bool block_cut_loose(Block *block, const void *data, size_t bytes) {
    if (!block || block->holds != 1 || block->attached || data != block_data(block) ||
        bytes < class_bytes(block->size_class) / 2)
        return false;
    block->pool->held_bytes -= class_bytes(block->size_class);
    block->pool = nullptr;
    return true;
}

void *block_new_loose(size_t bytes) {
    Block *block = mem_alloc_aligned(sizeof *block + bytes);
    return block ? block_data(block) : nullptr;
}

void block_free_loose(void *data) {
    if (data) mem_free((Block *)data - 1);
}

void pool_end_run(Pool *pool) {
    if (++pool->runs % IDLE_RUNS) return;
    free_idle(pool, IDLE_RUNS);
    pool->peak_held_bytes = MIN(pool->peak_held_bytes, pool->held_bytes + pool->idle_bytes);
}

void pool_free(Pool *pool) {
    free_idle(pool, 0);
}
