#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

Status fail_errno(const char *action, const char *path) {
    int code = errno;
    error_set("cannot %s %s: %s", action, path, strerror(code));
    if (code == ENOMEM) return ERR_MEMORY;
    return code == ENOENT ? ERR_NOT_FOUND : ERR_IO;
}

void close_descriptor(const int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
}

static void unmap(void *resource) {
    const Span *mapping = resource;
    munmap((void *)mapping->data, mapping->size);
}

static Status map_descriptor(Arena *arena, int descriptor, const char *path, Span *contents) {
    struct stat info;
    if (fstat(descriptor, &info) != 0) return fail_errno("read", path);
    if (!S_ISREG(info.st_mode))
        return fail(ERR_IO, "cannot read %s: it is %s", path,
                    S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    *contents = (Span){"", (size_t)info.st_size};
    if (contents->size == 0) return OK;
    Span *mapping = arena_new(arena, Span, 1);
    TRY_ALLOC(mapping);
    contents->data = mmap(nullptr, contents->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (contents->data == MAP_FAILED) return fail_errno("map", path);
    *mapping = *contents;
    return arena_defer(arena, unmap, mapping);
}

Status file_map(Arena *arena, const char *path, Span *contents) {
    // A pipe must not block us.
    SCOPED_DESCRIPTOR int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail_errno("open", path);
    return map_descriptor(arena, descriptor, path, contents);
}

void file_release_pages(const void *data, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skipped = round_up((uintptr_t)data, page) - (uintptr_t)data;
    if (size < skipped + page) return;
    char *start = (char *)data + skipped;
    size = (size - skipped) / page * page;
#ifdef __linux__ // where the POSIX call does nothing
    madvise(start, size, MADV_DONTNEED);
#else
    posix_madvise(start, size, POSIX_MADV_DONTNEED);
#endif
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

char *path_join(Arena *arena, const char *folder, const char *name) {
    return arena_printf(arena, "%s%s%s", folder, str_ends_with(folder, "/") ? "" : "/", name);
}

char *path_folder(Arena *arena, const char *path) {
    size_t length = (size_t)(path_name(path) - path);
    if (length == 0) return arena_string(arena, ".");
    return arena_span(arena, (Span){path, MAX(length - 1, 1)});
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static Status make_folder(const char *path) {
    if (path_is_folder(path) || mkdir(path, 0777) == 0) return OK;
    if (errno != EEXIST) return fail_errno("create the folder", path);
    if (path_is_folder(path)) return OK; // another process was quicker
    return fail(ERR_IO, "cannot create the folder %s: a file has that name", path);
}

Status make_folders(const char *path) {
    SCOPED_ARENA Arena arena = {};
    char *partial = arena_string(&arena, path);
    TRY_ALLOC(partial);
    for (char *at = partial; *at; at++) {
        if (*at != '/' || at == partial) continue;
        *at = '\0';
        TRY(make_folder(partial));
        *at = '/';
    }
    return make_folder(partial);
}
