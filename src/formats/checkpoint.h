// Named weights from safetensors, PyTorch or Keras files, left where they lie in the mapping.
#pragma once

#include "base/weight.h"
#include "formats/source.h"

// Names have PyTorch's spelling in every format: a norm's gamma and beta are "weight" and "bias",
// and a Keras kernel is a "weight" that views it transposed. The model's prefix ("bert.") stays as
// stored.
typedef struct {
    const char *name;
    Weight weight;
} NamedWeight;

// Immutable. It lives until its arena is freed, and does not need its Source.
typedef struct Checkpoint Checkpoint;

// Takes model.safetensors, pytorch_model.bin or tf_model.h5, whole or in shards, in that order of
// preference. A source with none of them is ERR_NOT_FOUND.
Status checkpoint_open(Arena *arena, Source *source, const Checkpoint **checkpoint);
// One file of any of those kinds, told by its contents; or an index, with its shards beside it.
Status checkpoint_open_file(Arena *arena, const char *path, const Checkpoint **checkpoint);

// nullptr when there is no weight of exactly that name.
const Weight *checkpoint_find(const Checkpoint *checkpoint, const char *name);

// The weights, sorted by name.
size_t checkpoint_count(const Checkpoint *checkpoint);
const NamedWeight *checkpoint_at(const Checkpoint *checkpoint, size_t index);

// The file or index that was read, for messages.
const char *checkpoint_path(const Checkpoint *checkpoint);
