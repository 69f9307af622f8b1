#include "runtime/weight_store.h"

#include <pthread.h>

#include "base/map.h"

// A view's identity, free of padding bytes.
typedef struct {
    int64_t address, type, stored_type, rank;
    int64_t dims[MAX_RANK], strides[MAX_RANK];
} ViewKey;

typedef struct {
    ViewKey key;
    Constant constant;
    size_t holds;
    WeightStore *store;
} Entry;

struct WeightStore {
    pthread_mutex_t lock;
    Arena arena;
    Map entries;
    Slabs slabs;
};

Status weight_store_create(WeightStore **store) {
    TRY_ALLOC(*store = mem_zalloc(1, sizeof **store));
    pthread_mutex_init(&(*store)->lock, nullptr);
    (*store)->slabs = EMPTY_SLABS;
    return OK;
}

void weight_store_free(WeightStore *store) {
    if (!store) return;
    map_free(&store->entries);
    arena_free(&store->arena);
    slabs_free(&store->slabs);
    pthread_mutex_destroy(&store->lock);
    mem_free(store);
}

static ViewKey key_of(const Weight *weight) {
    ViewKey key = {(intptr_t)weight->data, weight->type, weight->stored_type, weight->rank};
    for (int i = 0; i < weight->rank; i++) {
        key.dims[i] = weight->dims[i];
        key.strides[i] = weight->strides[i];
    }
    return key;
}

static Status hold_entry(WeightStore *store, const Weight *weight, Entry **held) {
    ViewKey key = key_of(weight);
    Entry *entry = map_get(&store->entries, (Span){(const char *)&key, sizeof key});
    if (!entry) {
        TRY_ALLOC(entry = arena_new(&store->arena, Entry, 1));
        entry->key = key;
        entry->store = store;
        TRY(map_put(&store->entries, (Span){(const char *)&entry->key, sizeof key}, entry));
    }
    if (entry->holds++ == 0)
        entry->constant = (Constant){.weight = *weight, .slabs = &store->slabs};
    *held = entry;
    return OK;
}

static void drop_entry(void *held) {
    Entry *entry = held;
    pthread_mutex_lock(&entry->store->lock);
    if (--entry->holds == 0) constant_free_copies(&entry->constant);
    pthread_mutex_unlock(&entry->store->lock);
}

Status weight_store_hold(WeightStore *store, const Weight *weight, Arena *holder,
                         Constant **constant) {
    Entry *entry = nullptr;
    pthread_mutex_lock(&store->lock);
    Status status = hold_entry(store, weight, &entry);
    pthread_mutex_unlock(&store->lock);
    TRY(status);
    *constant = &entry->constant;
    return arena_defer(holder, drop_entry, entry);
}
