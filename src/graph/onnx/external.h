// Finds the data of tensors that lie in files beside a model.
#pragma once

#include "base/map.h"
#include "graph/onnx/wire.h"

typedef struct {
    Arena *arena;                  // owns the mappings
    const char *folder;            // nullptr refuses all external data
    const char *model_path;        // may be nullptr
    uint64_t size, referenced;     // bytes in the files found so far, and in the tensors
    Map by_location, by_real_path; // to each file's Span
} ExternalFiles;

// Leaves the mappings to the arena.
void external_free(ExternalFiles *files);

// The `size` bytes that a scanned tensor points at, in a file that path_resolve_inside admits.
Status external_find(ExternalFiles *files, const Message *tensor, size_t size, const void **data);
