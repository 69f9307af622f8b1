// Many allocations with one lifetime. A failure sets the error message and returns nullptr.
#pragma once

#include "base/error.h"
#include "base/util.h"

// Zeroed is empty.
typedef struct {
    struct ArenaChunk *chunks;
    struct ArenaCleanup *cleanups;
    char *next;
    size_t left;
} Arena;

#define SCOPED_ARENA SCOPED(arena_free)

// Zeroed, and aligned for any scalar type.
void *arena_alloc(Arena *arena, size_t count, size_t size);
#define arena_new(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))
void *arena_copy(Arena *arena, const void *data, size_t size);

// These three return NUL-terminated text.
char *arena_span(Arena *arena, Span text);
char *arena_string(Arena *arena, const char *text);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

// Runs release(resource) when the arena is freed, last first; or at once, if this call fails.
Status arena_defer(Arena *arena, void (*release)(void *), void *resource);

// Leaves the arena empty and usable.
void arena_free(Arena *arena);

Status arena_grow(Arena *arena, void *items_address, size_t count, size_t *capacity, size_t size);

// Appends to an ARRAY (see memory.h) whose items live in the arena.
#define arena_push(arena, array, ...)                                                              \
    (arena_grow(arena, &(array)->items, (array)->count, &(array)->capacity,                        \
                sizeof *(array)->items) == OK                                                      \
         ? ((array)->items[(array)->count++] = (__VA_ARGS__), OK)                                  \
         : ERR_MEMORY)
