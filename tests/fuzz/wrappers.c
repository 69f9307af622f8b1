// What the linker puts in place of some of the library's calls.
#include <errno.h>

#include "base/file.h"

// A tensor may be as large as a model asks. Refusing these keeps every try short.
enum { MAX_BLOCK = 4 << 20 };

// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size) {
    return size > MAX_BLOCK ? nullptr : __real_malloc(size);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return count * size > MAX_BLOCK ? nullptr : __real_calloc(count, size);
}

WRAP(void *, realloc, void *memory, size_t size) {
    return size > MAX_BLOCK ? nullptr : __real_realloc(memory, size);
}

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t size) {
    return size > MAX_BLOCK ? ENOMEM : __real_posix_memalign(memory, alignment, size);
}

// The sanitizer sees a read past the end of a heap block, but not past the end of a mapped file.
WRAP(Status, file_map, Arena *arena, const char *path, Span *contents) {
    SCOPED_ARENA Arena mapping = {};
    TRY(__real_file_map(&mapping, path, contents));
    TRY_ALLOC(contents->data = arena_copy(arena, contents->data, contents->size));
    return OK;
}

WRAP(void, file_release_pages, const void *data, size_t size) {
    (void)data, (void)size;
}
// NOLINTEND(bugprone-reserved-identifier)
