#include "base/confine.h"

#include <stdlib.h>

#include "base/file.h"

// Whether `path` starts with `folder`, and goes on with `rest`.
static bool is_under(const char *path, Span folder, const char *rest) {
    if (span_is(folder, "/")) folder.size = 0;
    return strncmp(path, folder.data, folder.size) == 0 &&
           str_starts_with(path + folder.size, rest);
}

static Span before_last_part(Span path) {
    while (path.size && path.data[--path.size] != '/') continue;
    return path;
}

// CACHE/models--NAME/snapshots/COMMIT links to CACHE/models--NAME/blobs, and huggingface_hub links
// large files on to CACHE/blobs.
static bool is_cached_blob(const char *path, const char *folder) {
    for (const char *at = folder; (at = strstr(at, "/snapshots/")); at++) {
        Span entry = {folder, (size_t)(at - folder)}, cache = before_last_part(entry);
        if (str_starts_with(folder + cache.size, "/models--") &&
            (is_under(path, entry, "/blobs/") || is_under(path, cache, "/blobs/")))
            return true;
    }
    return false;
}

Status path_resolve_inside(const char *path, const char *folder, const char *named_in,
                           char real[PATH_MAX]) {
    char home[PATH_MAX];
    if (!realpath(path, real)) return fail_errno("open", path);
    if (!realpath(folder, home)) return fail_errno("open", folder);
    if (is_under(real, span_of(home), "/") || is_cached_blob(real, home)) return OK;
    if (named_in && realpath(named_in, home) &&
        is_under(real, before_last_part(span_of(home)), "/"))
        return OK;
    return fail(ERR_INVALID, "%s links outside the model's folder", path);
}

Status path_check_link(const char *path, const char *folder, const char *name) {
    char real[PATH_MAX];
    if (!realpath(path, real)) return OK; // reading it will fail, and say why
    const char *parent = real + before_last_part(before_last_part(span_of(real))).size;
    bool is_blob = str_starts_with(parent, "/blobs/");
    if (is_blob || str_equal(path_name(real), name)) return OK;
    return path_resolve_inside(path, folder, nullptr, real);
}
