// Reading files, and paths. Messages name the path.
#pragma once

#include "base/arena.h"

// Maps a regular file read-only until the arena is freed. A missing one is ERR_NOT_FOUND.
Status file_map(Arena *arena, const char *path, Span *contents);
// Gives back the whole pages inside a range. Those from file_map return if it is read again; any
// others lose their contents.
void file_release_pages(const void *data, size_t size);

// These follow symbolic links.
bool path_exists(const char *path);
bool path_is_folder(const char *path);

// These two return nullptr when out of memory. The folder of a bare name is ".".
char *path_join(Arena *arena, const char *folder, const char *name);
char *path_folder(Arena *arena, const char *path);
// What follows the last slash.
const char *path_name(const char *path);

// Creates a folder and its missing parents.
Status make_folders(const char *path);

// Closes a descriptor, unless it is negative.
void close_descriptor(const int *descriptor);
#define SCOPED_DESCRIPTOR SCOPED(close_descriptor)

// Reports errno, as "cannot ACTION PATH: reason".
Status fail_errno(const char *action, const char *path);
