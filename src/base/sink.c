#include "base/sink.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static Status write_buffer(void *buffer, const void *data, size_t size) {
    return buffer_append(buffer, data, size);
}

Sink buffer_sink(Buffer *buffer) {
    return (Sink){write_buffer, buffer};
}

// Slots in place of a list, since a signal handler cannot take a lock.
static _Atomic(const char *) temporary_paths[64];

static void swap_temporary_path(const char *old, const char *path) {
    for (size_t i = 0; i < COUNT_OF(temporary_paths); i++) {
        const char *expected = old;
        if (atomic_compare_exchange_strong(&temporary_paths[i], &expected, path)) return;
    }
}

static void remove_temporaries(int (*remove_path)(const char *)) {
    for (size_t i = 0; i < COUNT_OF(temporary_paths); i++) {
        const char *path = temporary_paths[i];
        if (path) remove_path(path);
    }
}

void output_discard_all(void) {
    remove_temporaries(unlink);
    remove_temporaries(rmdir);
}

void output_track_folder(const char *path, bool tracked) {
    swap_temporary_path(tracked ? NULL : path, tracked ? path : NULL);
}

static void forget_temporary(OutputFile *file) {
    if (file->temporary_path) swap_temporary_path(file->temporary_path, NULL);
    file->temporary_path = NULL;
}

static Status open_temporary(OutputFile *file) {
    static atomic_uint serial;
    const char *folder = path_folder(&file->arena, file->path);
    TRY_ALLOC(folder);
    TRY(make_folders(folder));
    const char *path;
    do {
        path = arena_printf(&file->arena, "%s/.sard-%d-%u.partial", folder, getpid(), serial++);
        TRY_ALLOC(path);
        file->stream = fopen(path, "wbxe");
    } while (!file->stream && errno == EEXIST);
    if (!file->stream) return fail_errno("write", file->path);
    file->temporary_path = path;
    swap_temporary_path(NULL, path);
    return OK;
}

Status output_open(OutputFile *file, const char *path) {
    TRY_ALLOC(file->path = arena_string(&file->arena, path));
    struct stat old;
    if (stat(path, &old) != 0) return open_temporary(file);
    if (S_ISREG(old.st_mode)) {
        TRY(open_temporary(file));
        fchmod(fileno(file->stream), old.st_mode & 0777); // a private file stays private
        return OK;
    }
    file->stream = fopen(path, "wbe");
    return file->stream ? OK : fail_errno("write", path);
}

static Status write_output(void *context, const void *data, size_t size) {
    OutputFile *file = context;
    return fwrite(data, 1, size, file->stream) == size ? OK : fail_errno("write", file->path);
}

Sink output_sink(OutputFile *file) {
    return (Sink){write_output, file};
}

Status output_flush(OutputFile *file) {
    return fflush(file->stream) == 0 ? OK : fail_errno("write", file->path);
}

Status output_commit(OutputFile *file) {
    FILE *stream = file->stream;
    file->stream = NULL;
    if (fclose(stream) != 0) return fail_errno("write", file->path);
    if (file->temporary_path && rename(file->temporary_path, file->path) != 0)
        return fail_errno("write", file->path);
    forget_temporary(file);
    return OK;
}

void output_close(OutputFile *file) {
    if (file->stream) fclose(file->stream);
    if (file->temporary_path) unlink(file->temporary_path);
    forget_temporary(file);
    arena_free(&file->arena);
    *file = (OutputFile){0};
}

Status file_write(const char *path, Span contents) {
    SCOPED_OUTPUT OutputFile file = {0};
    TRY(output_open(&file, path));
    TRY(sink_write(output_sink(&file), contents.data, contents.size));
    return output_commit(&file);
}
