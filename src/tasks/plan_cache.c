#include "tasks/plan_cache.h"

#include <pthread.h>

typedef struct {
    PlanOptions options;
    ModelEdit *edit;
    Model *edited;
    Plan *plan;
} Entry;

struct PlanCache {
    const Model *model;
    WeightStore *store;
    pthread_mutex_t lock; // guards what follows
    Arena arena;
    ARRAY(Entry) entries;
};

Status plan_cache_create(const Model *model, PlanCache **cache) {
    SCOPED(mem_release) PlanCache *created = mem_zalloc(1, sizeof *created);
    TRY_ALLOC(created);
    TRY(weight_store_create(&created->store));
    created->model = model;
    pthread_mutex_init(&created->lock, NULL);
    *cache = created;
    created = NULL;
    return OK;
}

void plan_cache_free(PlanCache *cache) {
    if (!cache) return;
    for (size_t i = 0; i < cache->entries.count; i++) plan_free(cache->entries.items[i].plan);
    weight_store_free(cache->store);
    for (size_t i = 0; i < cache->entries.count; i++) model_free(cache->entries.items[i].edited);
    arena_free(&cache->arena);
    mem_free(cache->entries.items);
    pthread_mutex_destroy(&cache->lock);
    mem_free(cache);
}

static bool same_options(const PlanOptions *a, const PlanOptions *b) {
    if (a->literal != b->literal || a->real_tokens_only != b->real_tokens_only ||
        a->output_count != b->output_count)
        return false;
    for (size_t i = 0; i < a->output_count; i++)
        if (!str_equal(a->outputs[i], b->outputs[i])) return false;
    return true;
}

static Status copy_options(Arena *arena, const PlanOptions *options, PlanOptions *copy) {
    const char **names = arena_new(arena, const char *, options->output_count);
    TRY_ALLOC(names);
    for (size_t i = 0; i < options->output_count; i++)
        TRY_ALLOC(names[i] = arena_string(arena, options->outputs[i]));
    *copy = *options;
    copy->outputs = names;
    return OK;
}

static Status add_entry(PlanCache *cache, const PlanOptions *options, ModelEdit *edit) {
    TRY(array_reserve(&cache->entries, cache->entries.count + 1));
    SCOPED_MODEL Model *edited = NULL;
    if (edit) {
        TRY(model_clone(cache->model, &edited));
        TRY(edit(edited, options));
    }
    Entry entry = {.edit = edit, .edited = edited};
    TRY(copy_options(&cache->arena, options, &entry.options));
    TRY(plan_create(edited ? edited : cache->model, cache->store, &entry.options, &entry.plan));
    cache->entries.items[cache->entries.count++] = entry;
    edited = NULL;
    return OK;
}

Status plan_cache_get(PlanCache *cache, const PlanOptions *options, ModelEdit *edit,
                      const Plan **plan) {
    pthread_mutex_lock(&cache->lock);
    size_t i = 0;
    for (; i < cache->entries.count; i++) {
        const Entry *entry = &cache->entries.items[i];
        if (entry->edit == edit && same_options(&entry->options, options)) break;
    }
    Status status = i < cache->entries.count ? OK : add_entry(cache, options, edit);
    if (status == OK) *plan = cache->entries.items[i].plan;
    pthread_mutex_unlock(&cache->lock);
    return status;
}
