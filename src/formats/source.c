#include "formats/source.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/confine.h"
#include "base/file.h"
#include "formats/hub/repository.h"

struct Source {
    Arena *arena;
    const char *name;
    Repository *repository; // nullptr for a local folder
    const char *prefix;     // empty, or a subfolder with its slash
};

static bool holds_weights(const char *name) {
    static const char *const endings[] = {".onnx", ".safetensors", ".bin", ".pt", ".pth", ".h5"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (str_ends_with(name, endings[i])) return true;
    return false;
}

static bool looks_like_path(const char *name) {
    return holds_weights(name) || str_ends_with(name, ".json") || str_ends_with(name, ".txt") ||
           str_ends_with(name, ".model") || !is_repository_name(name);
}

Status source_open(Arena *arena, const char *name, SourceOptions options, Source **opened) {
    Source *source = arena_new(arena, Source, 1);
    TRY_ALLOC(source);
    *source = (Source){.arena = arena, .name = arena_string(arena, name), .prefix = ""};
    TRY_ALLOC(source->name);
    if (path_is_folder(name)) {
        if (options.revision)
            return fail(ERR_ARGUMENT, "%s is a local folder, which has no revisions", name);
    } else if (path_exists(name)) {
        return fail(ERR_INVALID, "%s is a file, where a folder or a hub name is needed", name);
    } else if (looks_like_path(name)) {
        return fail(ERR_NOT_FOUND, "%s: no such file or folder", name);
    } else {
        // "models/mine" may have been meant either way.
        Status status = repository_open(arena, source->name, options, &source->repository);
        if (status == ERR_NOT_FOUND || status == ERR_NETWORK)
            error_set("%s: no such file or folder, and %s", name, error_message());
        TRY(status);
    }
    *opened = source;
    return OK;
}

const char *source_name(const Source *source) {
    return source->name;
}

static Status inner_path(const Source *source, const char *name, const char **inner) {
    if (!is_inner_path(name))
        return fail(ERR_INVALID, "\"%s\" is not a path inside %s", name, source->name);
    TRY_ALLOC(*inner = arena_printf(source->arena, "%s%s", source->prefix, name));
    return OK;
}

Status source_optional_file(Source *source, const char *name, const char **path) {
    const char *inner;
    TRY(inner_path(source, name, &inner));
    if (!source->repository) {
        TRY_ALLOC(*path = path_join(source->arena, source->name, inner));
        // A broken link is handed out, so that reading it fails and no setting is lost unseen.
        struct stat info;
        if (lstat(*path, &info) != 0 && (errno == ENOENT || errno == ENOTDIR)) *path = nullptr;
        return *path && !holds_weights(name) ? path_check_link(*path, source->name, inner) : OK;
    }
    Status status = repository_file(source->repository, inner, path);
    if (status != OK) error_prefix("cannot fetch %s of %s", inner, source->name);
    return status == ERR_NOT_FOUND ? ERR_NETWORK : status; // callers take that for a missing file
}

Status source_file(Source *source, const char *name, const char **path) {
    TRY(source_optional_file(source, name, path));
    if (*path) return OK;
    return fail(ERR_NOT_FOUND, "%s has no %s%s%s", source->name, source->prefix, name,
                source_absence_note(source));
}

const char *source_absence_note(const Source *source) {
    bool offline = source->repository && repository_is_offline(source->repository);
    return offline ? " in the cache, and HF_HUB_OFFLINE is set" : "";
}

Status source_optional_json(Source *source, const char *name, cJSON **document) {
    const char *path;
    *document = nullptr;
    TRY(source_optional_file(source, name, &path));
    return path ? json_load(source->arena, path, document) : OK;
}

Status source_any_file(Source *source, const char *const *names, size_t count, const char **path) {
    *path = nullptr;
    for (size_t i = 0; source->repository && i < count && !*path; i++) {
        const char *inner;
        TRY(inner_path(source, names[i], &inner));
        TRY(repository_cached_file(source->repository, inner, path));
    }
    for (size_t i = 0; i < count && !*path; i++) TRY(source_optional_file(source, names[i], path));
    return OK;
}

Status source_subfolder(Source *source, const char *folder, Source **view) {
    *view = source;
    if (!*folder || str_equal(folder, ".")) return OK;
    const char *inner;
    TRY(inner_path(source, folder, &inner));
    TRY_ALLOC(*view = arena_copy(source->arena, source, sizeof *source));
    TRY_ALLOC((*view)->prefix = arena_printf(source->arena, "%s/", inner));
    return OK;
}
