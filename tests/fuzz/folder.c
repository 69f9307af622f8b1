// Inputs as files.
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "targets.h"

static char folder[4096];

static void remove_folder(void) {
    rmdir(folder);
}

static const char *own_folder(void) {
    if (*folder) return folder;
    const char *root = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/sard-fuzz-XXXXXX", root ? root : P_tmpdir);
    PROMISE(mkdtemp(folder));
    atexit(remove_folder);
    return folder;
}

static void remove_path(void *path) {
    remove(path);
}

const char *write_file(Arena *arena, const char *name, Span contents) {
    char *path = path_join(arena, own_folder(), name);
    PROMISE(path);
    if (strchr(name, '/')) {
        char *subfolder = path_folder(arena, path);
        PROMISE(subfolder && arena_defer(arena, remove_path, subfolder) == OK);
        make_folders(subfolder);
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (descriptor < 0) return path; // the name is both a file's and a folder's
    PROMISE(write(descriptor, contents.data, contents.size) == (ssize_t)contents.size);
    close(descriptor);
    PROMISE(arena_defer(arena, remove_path, path) == OK);
    return path;
}

// At most one subfolder deep, and with no way out.
static bool is_plain_name(Span name) {
    size_t slashes = 0;
    for (size_t i = 0; i < name.size; i++) {
        bool starts_part = i == 0 || name.data[i - 1] == '/';
        if (isalnum((unsigned char)name.data[i])) continue;
        if (starts_part || !name.data[i] || !strchr("._-/", name.data[i])) return false;
        slashes += name.data[i] == '/';
    }
    return name.size > 0 && name.size < 100 && slashes < 2;
}

static Span take_until(Span *rest, const char *mark) {
    const char *found = memmem(rest->data, rest->size, mark, strlen(mark));
    Span taken = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    size_t used = taken.size + (found ? strlen(mark) : 0);
    *rest = (Span){rest->data + used, rest->size - used};
    return taken;
}

const char *write_folder(Arena *arena, Span *input) {
    Span rest = *input;
    *input = take_until(&rest, "\n==> ");
    while (rest.size) {
        Span name = take_until(&rest, " <==\n"), contents = take_until(&rest, "\n==> ");
        if (is_plain_name(name)) write_file(arena, arena_span(arena, name), contents);
    }
    return own_folder();
}
