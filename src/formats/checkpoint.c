#include "formats/checkpoint.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/confine.h"
#include "base/file.h"
#include "base/map.h"
#include "formats/archive.h"
#include "formats/bytes.h"
#include "formats/weights/reader.h"

struct Checkpoint {
    const char *path;
    const NamedWeight *weights;
    size_t count;
};

Status weight_list_add(WeightList *list, Span name, Weight weight) {
    if (name.size > MAX_WEIGHT_NAME_SIZE)
        return fail(ERR_UNSUPPORTED, "a name is longer than %d bytes", MAX_WEIGHT_NAME_SIZE);
    if (list->weights.count == MAX_WEIGHTS)
        return fail(ERR_UNSUPPORTED, "there are more than %d weights", MAX_WEIGHTS);
    const char *copy = arena_span(list->arena, name);
    TRY_ALLOC(copy);
    return arena_push(list->arena, &list->weights, (NamedWeight){copy, weight});
}

// The header's brace follows a 64-bit count whose upper half is zero.
static bool is_safetensors(Span contents) {
    return contents.size > 8 && memcmp(contents.data + 4, "\0\0\0\0{", 5) == 0;
}

static bool is_index(Span contents) {
    size_t first = 0;
    while (first < contents.size && isspace((unsigned char)contents.data[first])) first++;
    return first < contents.size && contents.data[first] == '{' && !is_safetensors(contents);
}

static Status read_weights(Span contents, WeightList *list) {
    if (is_safetensors(contents)) return safetensors_read(contents, list);
    if (is_zip(contents)) return pytorch_read_zip(contents, list);
    if (span_starts_with(contents, MAGIC("\x89HDF"))) return keras_read(contents, list);
    if (span_starts_with(contents, MAGIC("\x80"))) return pytorch_read_legacy(contents, list);
    if (span_starts_with(contents, MAGIC("version https://git-lfs")))
        return fail(ERR_INVALID, "this is a Git LFS pointer: run `git lfs pull` for the weights");
    return fail(ERR_INVALID, "%s",
                contents.size ? "not a safetensors, PyTorch or Keras file" : "the file is empty");
}

// The shards decide which weights exist, since an index may also list aliases that none holds.
static Status read_shards(const char *index_path, Span text, Source *source, WeightList *list) {
    SCOPED_ARENA Arena scratch = {};
    SCOPED_MAP Map seen = {};
    cJSON *index, *entry;
    const char *folder = path_folder(&scratch, index_path);
    TRY_ALLOC(folder);
    TRY(json_parse(&scratch, text, &index));
    const cJSON *shards = json_get(index, "weight_map");
    if (!cJSON_IsObject(shards))
        return fail(ERR_INVALID, "this JSON has no \"weight_map\", so it is no index of shards");
    cJSON_ArrayForEach (entry, shards) {
        const char *name = cJSON_GetStringValue(entry), *path;
        if (!name) return fail(ERR_INVALID, "the shard of %s must be a file name", entry->string);
        if (map_get(&seen, span_of(name))) continue;
        TRY(map_put(&seen, span_of(name), entry));
        Span contents;
        TRY(source_file(source, name, &path));
        char real[PATH_MAX];
        TRY(path_resolve_inside(path, folder, index_path, real));
        TRY(file_map(list->arena, real, &contents));
        TRY_IN(read_weights(contents, list), "%s", name);
    }
    return OK;
}

// The first BERT checkpoints kept TensorFlow's names for a norm's parameters.
static Status modernize_name(Arena *arena, const char **name) {
    bool gamma = str_ends_with(*name, "LayerNorm.gamma");
    if (!gamma && !str_ends_with(*name, "LayerNorm.beta")) return OK;
    int stem = (int)(strrchr(*name, '.') - *name);
    TRY_ALLOC(*name = arena_printf(arena, "%.*s.%s", stem, *name, gamma ? "weight" : "bias"));
    return OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const NamedWeight *)a)->name, ((const NamedWeight *)b)->name);
}

// A name may come twice, as in two shards, only with the same values.
static Status sort_weights(WeightList *list) {
    enum { MAX_REPEATS = 100 }; // each costs a comparison of all its elements
    NamedWeight *weights = list->weights.items;
    size_t count = list->weights.count, kept = 0;
    if (count == 0) return fail(ERR_INVALID, "it holds no weights");
    for (size_t i = 0; i < count; i++) TRY(modernize_name(list->arena, &weights[i].name));
    qsort(weights, count, sizeof *weights, by_name);
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || !str_equal(weights[i].name, weights[kept - 1].name))
            weights[kept++] = weights[i];
        else if (i - kept == MAX_REPEATS)
            return fail(ERR_UNSUPPORTED, "more than %d names are repeated", MAX_REPEATS);
        else if (!weight_equal(&weights[i].weight, &weights[kept - 1].weight))
            return fail(ERR_INVALID, "it holds two different weights named %s", weights[i].name);
    }
    list->weights.count = kept;
    return OK;
}

// With no source, shards are looked for beside the file.
static Status read_file(const char *path, Span contents, Source *source, WeightList *list) {
    if (!is_index(contents)) return read_weights(contents, list);
    if (!source) {
        const char *folder = path_folder(list->arena, path);
        TRY_ALLOC(folder);
        TRY(source_open(list->arena, folder, (SourceOptions){}, &source));
    }
    return read_shards(path, contents, source, list);
}

static Status open_path(Arena *arena, const char *path, Source *source, const Checkpoint **opened) {
    WeightList list = {.arena = arena};
    Span contents;
    TRY(file_map(arena, path, &contents));
    TRY_IN(read_file(path, contents, source, &list), "%s", path);
    TRY_IN(sort_weights(&list), "%s", path);
    Checkpoint checkpoint = {arena_string(arena, path), list.weights.items, list.weights.count};
    TRY_ALLOC(checkpoint.path);
    TRY_ALLOC(*opened = arena_copy(arena, &checkpoint, sizeof checkpoint));
    return OK;
}

Status checkpoint_open(Arena *arena, Source *source, const Checkpoint **checkpoint) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json",
                                        "tf_model.h5",       "tf_model.h5.index.json"};
    const char *path;
    TRY(source_any_file(source, names, COUNT_OF(names), &path));
    if (path) return open_path(arena, path, source, checkpoint);
    return fail(ERR_NOT_FOUND, "%s has no model.safetensors, pytorch_model.bin or tf_model.h5%s",
                source_name(source), source_absence_note(source));
}

Status checkpoint_open_file(Arena *arena, const char *path, const Checkpoint **checkpoint) {
    return open_path(arena, path, nullptr, checkpoint);
}

const Weight *checkpoint_find(const Checkpoint *checkpoint, const char *name) {
    const NamedWeight *found = bsearch(&(NamedWeight){.name = name}, checkpoint->weights,
                                       checkpoint->count, sizeof *found, by_name);
    return found ? &found->weight : nullptr;
}

size_t checkpoint_count(const Checkpoint *checkpoint) {
    return checkpoint->count;
}

const NamedWeight *checkpoint_at(const Checkpoint *checkpoint, size_t index) {
    return &checkpoint->weights[index];
}

const char *checkpoint_path(const Checkpoint *checkpoint) {
    return checkpoint->path;
}
