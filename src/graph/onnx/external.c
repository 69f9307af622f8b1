#include "graph/onnx/external.h"

#include "base/confine.h"
#include "base/file.h"
#include "graph/onnx/schema.h"

// Tensors may share bytes, as tied weights do, but a small file must not stand for a huge model.
enum { MAX_DATA_FILES = 16384, MAX_SHARING = 16 };

void external_free(ExternalFiles *files) {
    map_free(&files->by_location);
    map_free(&files->by_real_path);
}

typedef struct {
    Span location;
    size_t offset, length;
} Place;

static Status parse_size(Span key, Span digits, size_t *value) {
    bool valid = digits.size > 0;
    *value = 0;
    for (size_t i = 0; valid && i < digits.size; i++)
        valid = digits.data[i] >= '0' && digits.data[i] <= '9' && size_mul(*value, 10, value) &&
                size_add(*value, (size_t)(digits.data[i] - '0'), value);
    return valid ? OK : fail(ERR_INVALID, "its external %.*s is not a size", SPAN_ARGS(key));
}

static Status read_place(const Message *tensor, Place *place) {
    for (Repeated item = repeated(tensor, PB_TENSOR_EXTERNAL); repeated_next(&item);) {
        Message entry;
        TRY(message_scan(item.bytes, &ENTRY_SCHEMA, &entry));
        Span key = entry.fields[PB_ENTRY_KEY].bytes, value = entry.fields[PB_ENTRY_VALUE].bytes;
        if (span_is(key, "location")) place->location = value;
        if (span_is(key, "offset")) TRY(parse_size(key, value, &place->offset));
        if (span_is(key, "length")) TRY(parse_size(key, value, &place->length));
    }
    return place->location.size ? OK : fail(ERR_INVALID, "its external data has no location");
}

static bool climbs_out(const char *location) {
    return location[0] == '/' || str_equal(location, "..") || str_starts_with(location, "../") ||
           str_ends_with(location, "/..") || strstr(location, "/../");
}

static Status map_once(ExternalFiles *files, const char *real_path, Span **contents) {
    *contents = map_get(&files->by_real_path, span_of(real_path));
    if (*contents) return OK;
    TRY_ALLOC(real_path = arena_string(files->arena, real_path));
    TRY_ALLOC(*contents = arena_new(files->arena, Span, 1));
    TRY(file_map(files->arena, real_path, *contents));
    files->size += (*contents)->size;
    return map_put(&files->by_real_path, span_of(real_path), *contents);
}

static Status map_location(ExternalFiles *files, Span written, Span *contents) {
    Span *mapping = map_get(&files->by_location, written);
    if (mapping) {
        *contents = *mapping;
        return OK;
    }
    if (files->by_location.count == MAX_DATA_FILES)
        return fail(ERR_UNSUPPORTED, "the model names more than %d data files", MAX_DATA_FILES);
    const char *location;
    TRY(wire_text(files->arena, written, &location));
    if (!files->folder)
        return fail(ERR_ARGUMENT, "its data is in '%s', and no folder was given to look in",
                    location);
    if (climbs_out(location))
        return fail(ERR_INVALID, "its data file '%s' lies outside the model's folder", location);
    const char *path = path_join(files->arena, files->folder, location);
    TRY_ALLOC(path);
    char real[PATH_MAX];
    TRY_IN(path_resolve_inside(path, files->folder, files->model_path, real), "its data file");
    TRY(map_once(files, real, &mapping));
    *contents = *mapping;
    return map_put(&files->by_location, written, mapping);
}

Status external_find(ExternalFiles *files, const Message *tensor, size_t size, const void **data) {
    Place place = {.length = size};
    TRY(read_place(tensor, &place));
    if (place.length != size && place.length != 0) // some tools write 0 for a length not given
        return fail(ERR_INVALID, "its shape needs %zu bytes, but its external data has %zu", size,
                    place.length);
    Span contents = {};
    TRY(map_location(files, place.location, &contents));
    if (place.offset > contents.size || size > contents.size - place.offset)
        return fail(ERR_INVALID, "its data file '%.*s' is truncated, at %zu bytes",
                    SPAN_ARGS(place.location), contents.size);
    files->referenced += size;
    if (files->referenced > MAX_SHARING * files->size)
        return fail(ERR_UNSUPPORTED, "tensors read the external data more than %d times over",
                    MAX_SHARING);
    *data = contents.data + place.offset;
    return OK;
}
