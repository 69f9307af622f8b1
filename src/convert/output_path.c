#include "convert/output_path.h"

#include <stdlib.h>

#include "base/file.h"

// A folder may be given as "." or with a slash at its end.
static Status own_name(const char *folder, Arena *arena, const char **name) {
    char *resolved = realpath(folder, nullptr);
    if (!resolved) return fail_errno("find", folder);
    *name = arena_string(arena, resolved);
    free(resolved);
    return *name ? OK : ERR_MEMORY;
}

Status default_output_path(const Bundle *bundle, const char *suffix, bool is_folder, Arena *arena,
                           const char **path) {
    if (!bundle->model->path && !bundle->from_checkpoint)
        return fail(ERR_ARGUMENT, "a model that was not read from a file needs an output path");
    const char *name = bundle->name;
    if (!path_exists(name))
        name = path_name(name);
    else if (!bundle->from_checkpoint && !is_folder)
        name = bundle->model->path;
    else if (path_is_folder(name))
        TRY(own_name(bundle->name, arena, &name));
    size_t stem = strlen(name) - (str_ends_with(name, ".onnx") ? strlen(".onnx") : 0);
    *path = arena_printf(arena, "%.*s-%s%s", (int)stem, name, suffix, is_folder ? "" : ".onnx");
    return *path ? OK : ERR_MEMORY;
}
