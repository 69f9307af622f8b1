// Keeps the names that a stranger's file gives from leading to other files on this machine.
#pragma once

#include <limits.h>

#include "base/error.h"

// Resolves the links in `path`, which the file `named_in` gave for something in `folder`. It must
// end under that folder, under the folder of the real `named_in` (which may be nullptr), or, from a
// snapshot in the hub's cache, among that cache's blobs.
Status path_resolve_inside(const char *path, const char *folder, const char *named_in,
                           char real[PATH_MAX]);

// For a file with a fixed name, such as vocab.txt, whose text may end up in an export. A link may
// leave the folder only for another model's file: one of the same name, or a blob in a hub cache.
Status path_check_link(const char *path, const char *folder, const char *name);
