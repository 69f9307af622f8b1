// Where a model's files come from: a local folder, or a hub repository through its cache.
#pragma once

#include "base/json.h"
#include "base/progress.h"

// For one thread at a time. It lives until its arena is freed, and so does all that it hands out.
typedef struct Source Source;

typedef struct {
    // A branch, tag or commit of a hub repository. Naming one asks the hub where it points now;
    // nullptr is "main" as the cache knows it. A local folder refuses one.
    const char *revision;
    Progress progress; // of downloads, by file name and in bytes
} SourceOptions;

// `name` is a folder if one exists, and otherwise a hub name such as "roberta-base" or
// "FacebookAI/roberta-base". One that looks like a path but does not exist is ERR_NOT_FOUND.
Status source_open(Arena *arena, const char *name, SourceOptions options, Source **source);

// The name that it was opened with, for messages.
const char *source_name(const Source *source);

// The local path of a file such as "config.json" or "1_Pooling/config.json", fetched if need be.
// A file that the source lacks is ERR_NOT_FOUND. A name that would leave the source is refused, so
// it may come from a stranger's file.
Status source_file(Source *source, const char *name, const char **path);
// The same, but a file that the source lacks is OK and leaves *path nullptr.
Status source_optional_file(Source *source, const char *name, const char **path);
// The parsed contents of an optional file, or nullptr.
Status source_optional_json(Source *source, const char *name, cJSON **document);

// What to put after "NAME has no FILE": empty, unless only the cache could be searched.
const char *source_absence_note(const Source *source);

// The first that exists of several files that would serve equally; one that is already cached
// beats one that would have to be fetched. *path is nullptr when there is none.
Status source_any_file(Source *source, const char *const *names, size_t count, const char **path);

// A view in which names count from a subfolder, such as "2_Dense". "" is the source itself.
Status source_subfolder(Source *source, const char *folder, Source **view);
