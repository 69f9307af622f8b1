// The plans of one model, each made on first need. Threads may share a cache.
#pragma once

#include "runtime/plan.h"

typedef struct PlanCache PlanCache;

// The model must outlive the cache.
Status plan_cache_create(const Model *model, PlanCache **cache);
void plan_cache_free(PlanCache *cache);

// Changes a copy of the model before it is planned.
typedef Status ModelEdit(Model *copy, const PlanOptions *options);

// The plan lives as long as the cache. `edit` may be NULL.
Status plan_cache_get(PlanCache *cache, const PlanOptions *options, ModelEdit *edit,
                      const Plan **plan);
