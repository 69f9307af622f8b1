#include "tasks/plan_cache.h"

#include <pthread.h>

typedef struct {
    PlanRequest request;
    Model *edited;
    Plan *plan;
} Entry;

struct PlanCache {
    WeightStore *store;
    pthread_mutex_t lock; // guards what follows
    Arena arena;
    ARRAY(Entry) entries;
};

Status plan_cache_create(PlanCache **cache) {
    SCOPED(mem_release) PlanCache *created = mem_zalloc(1, sizeof *created);
    TRY_ALLOC(created);
    TRY(weight_store_create(&created->store));
    pthread_mutex_init(&created->lock, nullptr);
    *cache = created;
    created = nullptr;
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

static bool same_request(const PlanRequest *a, const PlanRequest *b) {
    if (a->model != b->model || a->edit != b->edit || a->options.literal != b->options.literal ||
        a->options.precision != b->options.precision ||
        a->options.real_tokens_only != b->options.real_tokens_only ||
        a->options.keeps_caches != b->options.keeps_caches ||
        a->options.output_count != b->options.output_count)
        return false;
    for (size_t i = 0; i < a->options.output_count; i++)
        if (!str_equal(a->options.outputs[i], b->options.outputs[i])) return false;
    return true;
}

static Status own_output_names(Arena *arena, PlanOptions *options) {
    const char **names = arena_new(arena, const char *, options->output_count);
    TRY_ALLOC(names);
    for (size_t i = 0; i < options->output_count; i++)
        TRY_ALLOC(names[i] = arena_string(arena, options->outputs[i]));
    options->outputs = names;
    return OK;
}

static Status add_entry(PlanCache *cache, PlanRequest request) {
    TRY(array_reserve(&cache->entries, cache->entries.count + 1));
    TRY(own_output_names(&cache->arena, &request.options));
    SCOPED_MODEL Model *edited = nullptr;
    if (request.edit) {
        TRY(model_clone(request.model, &edited));
        TRY(request.edit(edited, &request.options));
    }
    Plan *plan;
    TRY(plan_create(edited ? edited : request.model, cache->store, &request.options, &plan));
    cache->entries.items[cache->entries.count++] = (Entry){request, edited, plan};
    edited = nullptr;
    return OK;
}

Status plan_cache_get(PlanCache *cache, const PlanRequest *request, const Plan **plan) {
    pthread_mutex_lock(&cache->lock);
    size_t i = 0;
    while (i < cache->entries.count && !same_request(&cache->entries.items[i].request, request))
        i++;
    Status status = i < cache->entries.count ? OK : add_entry(cache, *request);
    if (status == OK) *plan = cache->entries.items[i].plan;
    pthread_mutex_unlock(&cache->lock);
    return status;
}
