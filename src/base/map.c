#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/memory.h"

struct MapEntry {
    Span key;
    uint64_t hash;
    void *value;
};

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    return data ? XXH3_64bits_withSeed(data, size, seed) : seed;
}

static uint64_t hash_key(Span key) {
    return hash_bytes(key.size ? key.data : nullptr, key.size, 0);
}

static struct MapEntry *find_entry(const Map *map, Span key, uint64_t hash) {
    for (size_t i = hash;; i++) {
        struct MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->value || (entry->hash == hash && span_equal(entry->key, key))) return entry;
    }
}

void *map_get(const Map *map, Span key) {
    return map->count ? find_entry(map, key, hash_key(key))->value : nullptr;
}

static Status grow(Map *map) {
    Map grown = {.count = map->count, .capacity = MAX(map->capacity * 2, 32)};
    TRY_ALLOC(grown.entries = mem_zalloc(grown.capacity, sizeof *grown.entries));
    for (size_t i = 0; i < map->capacity; i++) {
        const struct MapEntry *entry = &map->entries[i];
        if (entry->value) *find_entry(&grown, entry->key, entry->hash) = *entry;
    }
    mem_free(map->entries);
    *map = grown;
    return OK;
}

Status map_put(Map *map, Span key, void *value) {
    if (map->count * 2 >= map->capacity) TRY(grow(map));
    uint64_t hash = hash_key(key);
    struct MapEntry *entry = find_entry(map, key, hash);
    map->count += !entry->value;
    *entry = (struct MapEntry){key, hash, value};
    return OK;
}

void map_free(Map *map) {
    mem_free(map->entries);
    *map = (Map){};
}
