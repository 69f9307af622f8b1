// The plans of a model and of its variants, each made on first need. Threads may share a cache.
#pragma once

#include "runtime/plan.h"

typedef struct PlanCache PlanCache;

Status plan_cache_create(PlanCache **cache);
void plan_cache_free(PlanCache *cache);

// Changes a copy of the model before it is planned.
typedef Status ModelEdit(Model *copy, const PlanOptions *options);

typedef struct {
    const Model *model; // must outlive the cache
    ModelEdit *edit;    // may be nullptr
    PlanOptions options;
} PlanRequest;

// The plan lives as long as the cache.
Status plan_cache_get(PlanCache *cache, const PlanRequest *request, const Plan **plan);
