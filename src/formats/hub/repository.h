// One commit of a hub repository, behind the cache that huggingface_hub keeps.
#pragma once

#include "formats/source.h"

typedef struct Repository Repository;

// Whether the hub could have a model of that name: "name" or "owner/name".
bool is_repository_name(const char *name);
// Whether a path stays inside the folder that it counts from.
bool is_inner_path(const char *path);

// Settles on a commit, from the cache where it can.
Status repository_open(Arena *arena, const char *name, SourceOptions options,
                       Repository **repository);

// These take inner paths. *path is nullptr for a file that is not cached, or that the commit lacks.
Status repository_cached_file(Repository *repository, const char *name, const char **path);
Status repository_file(Repository *repository, const char *name, const char **path);

// Whether files that are not cached count as missing.
bool repository_is_offline(const Repository *repository);
