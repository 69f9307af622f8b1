#include "base/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

static Status write_buffer(void *buffer, const void *data, size_t size) {
    return buffer_append(buffer, data, size);
}

Sink buffer_sink(Buffer *buffer) {
    return (Sink){write_buffer, buffer};
}

static Status open_temporary(OutputFile *file, const char *folder) {
    if (!folder) TRY_ALLOC(folder = path_folder(&file->arena, file->path));
    TRY(temporary_file(&file->arena, folder, file->path, &file->temporary));
    // The lock must outlast the stream, whose closing may be the first to report a full disk.
    int descriptor = fcntl(file->temporary.descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor >= 0 && (file->stream = fdopen(descriptor, "wb"))) return OK;
    Status status = fail_errno("write", file->path);
    if (descriptor >= 0) close(descriptor);
    return status;
}

// These look like regular files when the shell has sent them to one, but cannot be replaced.
static bool names_a_descriptor(const char *path) {
    return str_equal(path, "/dev/stdout") || str_equal(path, "/dev/stderr") ||
           str_starts_with(path, "/dev/fd/") || str_starts_with(path, "/proc/self/fd/");
}

Status output_open_in(OutputFile *file, const char *folder, const char *path) {
    TRY_ALLOC(file->path = arena_string(&file->arena, path));
    struct stat old;
    if (stat(path, &old) != 0) return open_temporary(file, folder);
    if (S_ISREG(old.st_mode) && !names_a_descriptor(path)) {
        TRY(open_temporary(file, folder));
        fchmod(fileno(file->stream), old.st_mode & 0777); // a private file stays private
        file->replaces = true;
        return OK;
    }
    file->stream = fopen(path, S_ISREG(old.st_mode) ? "abe" : "wbe");
    return file->stream ? OK : fail_errno("write", path);
}

Status output_open(OutputFile *file, const char *path) {
    return output_open_in(file, nullptr, path);
}

Status output_require_regular(const OutputFile *file, const char *purpose) {
    if (file->temporary.path) return OK;
    return fail(ERR_ARGUMENT, "%s is not a regular file, which is needed %s", file->path, purpose);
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

static Status write_through(OutputFile *file) {
    TRY(output_flush(file));
    bool is_done = fsync(fileno(file->stream)) == 0 || errno == EINVAL; // some file systems cannot
    return is_done ? OK : fail_errno("write", file->path);
}

Status output_close_stream(OutputFile *file) {
    Status status = file->replaces ? write_through(file) : OK;
    FILE *stream = file->stream;
    file->stream = nullptr;
    return fclose(stream) == 0 ? status : fail_errno("write", file->path);
}

Status output_commit(OutputFile *file) {
    TRY(output_close_stream(file));
    return file->temporary.path ? temporary_rename(&file->temporary, file->path) : OK;
}

void output_close(OutputFile *file) {
    if (file->stream) fclose(file->stream);
    temporary_remove(&file->temporary);
    arena_free(&file->arena);
    *file = (OutputFile){};
}

Status file_write(const char *path, Span contents) {
    SCOPED_OUTPUT OutputFile file = {};
    TRY(output_open(&file, path));
    TRY(sink_write(output_sink(&file), contents.data, contents.size));
    return output_commit(&file);
}
