// A model made ready to run on this machine. Immutable, and shared between threads.
#pragma once

#include "graph/graph.h"

typedef struct Plan Plan;

// The packed copies of a model's weights, which all of its plans share.
typedef struct WeightStore WeightStore;
Status weight_store_create(WeightStore **store);
void weight_store_free(WeightStore *store);

// The arithmetic of products with a constant matrix.
typedef enum {
    // float32 for float weights. Quantized weights run on int8, with inputs quantized row by row.
    PRECISION_AS_WRITTEN,
    // Quantized weights are widened, as the nodes say.
    PRECISION_FLOAT32,
    // Every such product is narrowed to int16.
    PRECISION_INT16,
    // As written, for a model that its caller has quantized.
    PRECISION_INT8,
} Precision;

typedef struct {
    Precision precision;
    // Run the nodes as written, with no rewrite but the inlining of functions.
    bool literal;
    // The caller vouches that what it reads does not depend on rows that attention masks out, so
    // those may come back as zeros.
    bool real_tokens_only;
    // Keys and values may come out as caches (ops/cache.h), for a caller that feeds them back.
    bool keeps_caches;
    // The outputs to compute, by name; none means all.
    const char *const *outputs;
    size_t output_count;
} PlanOptions;

// Refuses a model with one message that lists all that sard lacks for it.
Status plan_check_support(const Model *model);

// The model and the store must outlive the plan. `store` and `options` may be nullptr.
Status plan_create(const Model *model, WeightStore *store, const PlanOptions *options, Plan **plan);
void plan_free(Plan *plan);

// The rewritten graph that runs. It has the model's inputs, and the chosen outputs in the model's
// order.
const Graph *plan_graph(const Plan *plan);
