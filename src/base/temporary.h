// A hidden file or folder that is filled and then renamed. Its name follows from the final one, and
// it is locked while in use, so the next attempt clears away what a killed process left.
#pragma once

#include <signal.h>

#include "base/arena.h"

// Zeroed is none.
typedef struct {
    const char *path;
    int descriptor; // holds the lock; a file's is open for writing
} Temporary;

// Creates it in `folder`, and that too if it is missing. Messages name the `destination`.
Status temporary_file(Arena *arena, const char *folder, const char *destination, Temporary *made);
Status temporary_folder_for(Arena *arena, const char *destination, Temporary *made);

// Success leaves it zeroed.
Status temporary_rename(Temporary *temporary, const char *destination);
void temporary_remove(Temporary *temporary);
// For a signal handler that is about to end the process.
void temporary_remove_all(void);

// Ctrl-C waits while names change: SCOPED_SIGNAL_HOLD sigset_t held = hold_signals();
sigset_t hold_signals(void);
void release_signals(const sigset_t *held);
#define SCOPED_SIGNAL_HOLD SCOPED(release_signals) __attribute__((unused))
