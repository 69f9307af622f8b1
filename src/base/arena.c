#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

// Under AddressSanitizer each allocation gets its own chunk, so that overruns are seen.
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_SIZE = 0 };
#else
enum { CHUNK_SIZE = 32 << 10 };
#endif

struct ArenaChunk {
    struct ArenaChunk *next;
    max_align_t data[];
};

struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*release)(void *);
    void *resource;
};

static void *add_chunk(Arena *arena, size_t bytes) {
    struct ArenaChunk *chunk = mem_zalloc(1, sizeof *chunk + bytes);
    if (!chunk) return nullptr;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->data;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (!size_mul(count, size, &bytes) || bytes > PTRDIFF_MAX) return mem_alloc(count, size);
    if (CHUNK_SIZE == 0 || bytes > CHUNK_SIZE / 4) return add_chunk(arena, bytes);
    bytes = round_up(MAX(bytes, 1), alignof(max_align_t));
    if (bytes > arena->left) {
        char *fresh = add_chunk(arena, CHUNK_SIZE);
        if (!fresh) return nullptr;
        arena->next = fresh;
        arena->left = CHUNK_SIZE;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
    void *copy = arena_alloc(arena, size, 1);
    if (copy) copy_bytes(copy, data, size);
    return copy;
}

char *arena_span(Arena *arena, Span text) {
    char *copy = arena_alloc(arena, text.size + 1, 1);
    if (copy) copy_bytes(copy, text.data, text.size);
    return copy;
}

char *arena_string(Arena *arena, const char *text) {
    return arena_span(arena, span_of(text));
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(arena, size, 1);
    if (!text) return nullptr;
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

Status arena_defer(Arena *arena, void (*release)(void *), void *resource) {
    struct ArenaCleanup *cleanup = arena_new(arena, struct ArenaCleanup, 1);
    if (!cleanup) {
        release(resource);
        return ERR_MEMORY;
    }
    *cleanup = (struct ArenaCleanup){arena->cleanups, release, resource};
    arena->cleanups = cleanup;
    return OK;
}

void arena_free(Arena *arena) {
    Arena dying = *arena; // the arena may itself live in one of its chunks
    *arena = (Arena){};
    for (struct ArenaCleanup *cleanup = dying.cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->resource);
    while (dying.chunks) {
        struct ArenaChunk *chunk = dying.chunks;
        dying.chunks = chunk->next;
        mem_free(chunk);
    }
}

Status arena_grow(Arena *arena, void *items_address, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) return OK;
    size_t grown = count * 2 + 4;
    void *old_items, *items = arena_alloc(arena, grown, size);
    TRY_ALLOC(items);
    memcpy(&old_items, items_address, sizeof old_items);
    copy_bytes(items, old_items, count * size);
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return OK;
}
