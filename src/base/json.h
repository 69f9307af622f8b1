// JSON documents, on cJSON. A member that is absent or null counts as not given.
#pragma once

#include <cjson/cJSON.h>

#include "base/arena.h"
#include "base/buffer.h"

// The document lives until the arena is freed. Errors give the line.
Status json_parse(Arena *arena, Span text, cJSON **document);
Status json_load(Arena *arena, const char *path, cJSON **document);

// nullptr when the member is not given, or `object` is no object.
const cJSON *json_get(const cJSON *object, const char *key);

// Each leaves *value alone when the member is not given, and refuses one of another type.
Status json_bool(const cJSON *object, const char *key, bool *value);
Status json_int(const cJSON *object, const char *key, int64_t *value);
Status json_number(const cJSON *object, const char *key, double *value);
Status json_string(const cJSON *object, const char *key, const char **value);

// Appends UTF-8 text as a quoted string.
Status json_append_string(Buffer *out, Span text);
