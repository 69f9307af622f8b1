// A hash table from borrowed byte strings to pointers.
#pragma once

#include "base/error.h"
#include "base/util.h"

// Zeroed is empty.
typedef struct {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

#define SCOPED_MAP SCOPED(map_free)

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

// nullptr when the key is absent.
void *map_get(const Map *map, Span key);
// Adds or replaces. The key's bytes must outlive the map; the value must not be nullptr.
Status map_put(Map *map, Span key, void *value);
void map_free(Map *map);
