#include "base/output_set.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

typedef struct Replacement {
    OutputFile file;
    bool only_removes;
    const char *aside; // where the old file waits until the last new one is in place
    bool old_left, new_arrived;
} Replacement;

static Status add(OutputSet *set, const char *path, Replacement **added) {
    TRY_ALLOC(*added = arena_new(&set->arena, Replacement, 1));
    TRY(arena_push(&set->arena, &set->replacements, *added));
    return output_open_in(&(*added)->file, set->folder, path);
}

Status output_set_add(OutputSet *set, const char *path, OutputFile **file) {
    Replacement *added;
    TRY(add(set, path, &added));
    *file = &added->file;
    return OK;
}

Status output_set_remove(OutputSet *set, const char *path) {
    for (size_t i = 0; i < set->replacements.count; i++)
        if (str_equal(set->replacements.items[i]->file.path, path)) return OK;
    if (!path_exists(path)) return OK;
    Replacement *added;
    TRY(add(set, path, &added));
    added->only_removes = true;
    return OK;
}

static Status prepare(Replacement *replacement, bool set_replaces, Arena *arena) {
    OutputFile *file = &replacement->file;
    TRY(output_require_regular(file, "beside other files"));
    file->replaces = set_replaces;
    TRY(output_close_stream(file));
    replacement->aside =
        arena_printf(arena, "%s.old.%.100s", file->temporary.path, path_name(file->path));
    TRY_ALLOC(replacement->aside);
    const char *folder = path_folder(arena, file->path);
    TRY_ALLOC(folder);
    return make_folders(folder);
}

// The first file goes first and comes last, so that it is never found without the others.
static Status exchange(Replacement **all, size_t count) {
    for (size_t i = 0; i < count; i++) {
        all[i]->old_left = rename(all[i]->file.path, all[i]->aside) == 0;
        if (!all[i]->old_left && errno != ENOENT) return fail_errno("replace", all[i]->file.path);
    }
    for (size_t i = count; i-- > 0;) {
        if (all[i]->only_removes) continue;
        TRY(temporary_rename(&all[i]->file.temporary, all[i]->file.path));
        all[i]->new_arrived = true;
    }
    return OK;
}

static void undo(Replacement **all, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (all[i]->new_arrived) unlink(all[i]->file.path);
    for (size_t i = count; i-- > 0;)
        if (all[i]->old_left) rename(all[i]->aside, all[i]->file.path);
}

// Two sets for one name take turns. The wait is short, since the caller's own parent may have
// locked the folder, as flock(1) does.
static void await_turn(int folder) {
    enum { MAX_ATTEMPTS = 2000, PAUSE_NANOSECONDS = 1000000 };
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, nullptr);
    }
}

Status output_set_commit(OutputSet *set) {
    Replacement **all = set->replacements.items;
    size_t count = set->replacements.count;
    if (count == 1 && !all[0]->only_removes) return output_commit(&all[0]->file);
    bool replaces = false;
    for (size_t i = 0; i < count; i++) replaces |= all[i]->file.replaces;
    for (size_t i = 0; i < count; i++) TRY(prepare(all[i], replaces, &set->arena));
    const char *path = path_folder(&set->arena, all[0]->file.path);
    TRY_ALLOC(path);
    SCOPED_DESCRIPTOR int folder = set->is_private ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (folder >= 0) await_turn(folder);
    SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
    Status status = exchange(all, count);
    if (status != OK) return undo(all, count), status;
    for (size_t i = 0; i < count; i++) unlink(all[i]->aside);
    return OK;
}

void output_set_close(OutputSet *set) {
    for (size_t i = 0; i < set->replacements.count; i++)
        output_close(&set->replacements.items[i]->file);
    arena_free(&set->arena);
    *set = (OutputSet){};
}
