// Every allocation goes through here. A failure sets the error message and returns nullptr.
#pragma once

#include "base/error.h"
#include "base/util.h"

// The product count * size is checked. Zero bytes is a valid request.
void *mem_alloc(size_t count, size_t size);
void *mem_zalloc(size_t count, size_t size);
void *mem_resize(void *memory, size_t count, size_t size);
// Aligned to a cache line; large blocks ask for huge pages.
void *mem_alloc_aligned(size_t bytes);
void mem_free(void *memory);

// For SCOPED(mem_release) on any pointer from the functions above.
void mem_release(void *pointer_address);

// A growable array on the heap. Zeroed is empty; free `items` with mem_free.
#define ARRAY(Item)                                                                                \
    struct {                                                                                       \
        Item *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

Status array_grow(void *items_address, size_t *capacity, size_t needed, size_t item_size);

#define array_reserve(array, needed)                                                               \
    ((needed) <= (array)->capacity                                                                 \
         ? OK                                                                                      \
         : array_grow(&(array)->items, &(array)->capacity, needed, sizeof *(array)->items))

#define array_push(array, ...)                                                                     \
    (array_reserve(array, (array)->count + 1) == OK                                                \
         ? ((array)->items[(array)->count++] = (__VA_ARGS__), OK)                                  \
         : ERR_MEMORY)

// `items` is the first member, so this releases an ARRAY too.
#define SCOPED_ARRAY SCOPED(mem_release)
