#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static void *checked(void *memory, size_t count, size_t size) {
    if (!memory) error_set("out of memory: cannot allocate %.0f bytes", (double)count * size);
    return memory;
}

static bool total_size(size_t count, size_t size, size_t *bytes) {
    if (!size_mul(count, size, bytes) || *bytes > PTRDIFF_MAX) return false;
    *bytes = MAX(*bytes, 1);
    return true;
}

void *mem_alloc(size_t count, size_t size) {
    return mem_resize(nullptr, count, size);
}

void *mem_zalloc(size_t count, size_t size) {
    size_t bytes;
    return checked(total_size(count, size, &bytes) ? calloc(1, bytes) : nullptr, count, size);
}

void *mem_resize(void *memory, size_t count, size_t size) {
    size_t bytes;
    return checked(total_size(count, size, &bytes) ? realloc(memory, bytes) : nullptr, count, size);
}

void *mem_alloc_aligned(size_t bytes) {
    void *memory = nullptr;
    bool huge = bytes >= HUGE_PAGE;
    if (!total_size(bytes, 1, &bytes) ||
        posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return checked(nullptr, bytes, 1);
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}

void mem_free(void *memory) {
    free(memory);
}

void mem_release(void *pointer_address) {
    void *memory;
    memcpy(&memory, pointer_address, sizeof memory);
    mem_free(memory);
}

Status array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size) {
    size_t grown = MAX(needed, *capacity + *capacity / 2 + 8);
    void *items;
    memcpy(&items, items_address, sizeof items);
    TRY_ALLOC(items = mem_resize(items, grown, item_size));
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return OK;
}
