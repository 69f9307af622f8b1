#include "base/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"

sigset_t hold_signals(void) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    return previous;
}

void release_signals(const sigset_t *held) {
    pthread_sigmask(SIG_SETMASK, held, nullptr);
}

// Slots in place of a list, since a signal handler cannot take a lock.
static _Atomic(const char *) live_paths[256];

static void swap_live_path(const char *old, const char *path) {
    for (size_t i = 0; i < COUNT_OF(live_paths); i++) {
        const char *expected = old;
        if (atomic_compare_exchange_strong(&live_paths[i], &expected, path)) return;
    }
}

static void remove_live_paths(int (*remove_path)(const char *)) {
    for (size_t i = 0; i < COUNT_OF(live_paths); i++) {
        const char *path = live_paths[i];
        if (path) remove_path(path);
    }
}

// Outside a hold on signals, a temporary folder holds only temporary files.
void temporary_remove_all(void) {
    remove_live_paths(unlink);
    remove_live_paths(rmdir);
}

static bool still_has_its_name(Temporary temporary) {
    struct stat held, named;
    return fstat(temporary.descriptor, &held) == 0 && lstat(temporary.path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static bool remove_held(Temporary temporary) {
    return still_has_its_name(temporary) &&
           (remove(temporary.path) == 0 ||
            nftw(temporary.path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

static bool remove_if_abandoned(const char *path) {
    Temporary found = {path, open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (found.descriptor < 0) return false;
    struct stat info;
    bool removed = fstat(found.descriptor, &info) == 0 && info.st_uid == geteuid() &&
                   flock(found.descriptor, LOCK_EX | LOCK_NB) == 0 && remove_held(found);
    close(found.descriptor);
    return removed;
}

static int open_new(const char *path, bool is_folder) {
    if (!is_folder) return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return mkdir(path, 0777) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

// Until it is locked, another process may take it for abandoned. With no locks, none will.
static bool secure(Temporary fresh) {
    bool taken = flock(fresh.descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!taken && still_has_its_name(fresh)) return true;
    close(fresh.descriptor);
    return false;
}

static Status create(Arena *arena, const char *folder, const char *destination, bool is_folder,
                     Temporary *made) {
    enum { MAX_ATTEMPTS = 10000 };
    TRY(make_folders(folder));
    Span name = span_of(path_name(destination));
    unsigned hash = (unsigned)hash_bytes(name.data, name.size, 0);
    SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
    for (int attempt = 0, slot = 0; attempt < MAX_ATTEMPTS; attempt++) {
        const char *path = arena_printf(arena, "%s/.sard-%08x-%d.partial", folder, hash, slot);
        TRY_ALLOC(path);
        Temporary fresh = {path, open_new(path, is_folder)};
        if (fresh.descriptor < 0 && errno != EEXIST) return fail_errno("write", destination);
        if (fresh.descriptor >= 0 && secure(fresh)) {
            *made = fresh;
            swap_live_path(nullptr, path);
            return OK;
        }
        if (!remove_if_abandoned(path)) slot++;
    }
    return fail(ERR_IO, "cannot write %s: no temporary name is free", destination);
}

Status temporary_file(Arena *arena, const char *folder, const char *destination, Temporary *made) {
    return create(arena, folder, destination, false, made);
}

Status temporary_folder_for(Arena *arena, const char *destination, Temporary *made) {
    const char *parent = path_folder(arena, destination);
    TRY_ALLOC(parent);
    return create(arena, parent, destination, true, made);
}

static void forget(Temporary *temporary) {
    swap_live_path(temporary->path, nullptr);
    close(temporary->descriptor);
    *temporary = (Temporary){};
}

Status temporary_rename(Temporary *temporary, const char *destination) {
    SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
    if (!still_has_its_name(*temporary))
        return fail(ERR_IO, "cannot write %s: its temporary copy was removed", destination);
    if (rename(temporary->path, destination) != 0) return fail_errno("write", destination);
    forget(temporary);
    return OK;
}

void temporary_remove(Temporary *temporary) {
    if (!temporary->path) return;
    SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
    remove_held(*temporary);
    forget(temporary);
}
