// A sentence-transformers model: its settings, and the modules that follow its transformer.
#pragma once

#include "families/blocks.h"
#include "families/description.h"

typedef enum { MODULE_POOLING, MODULE_DENSE, MODULE_LAYER_NORM, MODULE_NORMALIZE } ModuleKind;

// The class's name, such as "Pooling".
const char *module_kind_name(ModuleKind kind);

// In the order in which the older config, a flag for each, joins them.
typedef enum {
    POOL_FIRST,
    POOL_MAX,
    POOL_MEAN,
    POOL_MEAN_SQRT,
    POOL_WEIGHTED_MEAN,
    POOL_LAST,
    POOL_COUNT,
} PoolingMode;

extern const struct PoolingName {
    const char *mode, *flag;
} pooling_names[POOL_COUNT];

typedef struct {
    ModuleKind kind;
    const cJSON *config;       // may be nullptr
    const Checkpoint *weights; // nullptr for a kind that has none
    PoolingMode modes[POOL_COUNT];
    size_t mode_count;
} SentenceModule;

// Zeroed is a model with no modules.json.
typedef struct {
    const cJSON *listing;  // modules.json
    const cJSON *settings; // config_sentence_transformers.json; may be nullptr
    Source *source;
    Source *transformer; // where its config, weights and tokenizer are
    SentenceModule *modules;
    size_t module_count;
} SentenceModel;

// Looks for modules.json, and reads no more than it takes to find the transformer.
Status sentence_open(Source *source, SentenceModel *sentence);
// Whether anything follows the transformer.
bool sentence_has_modules(const SentenceModel *sentence);
// Reads the settings into `about` and, if its task is feature extraction, the modules.
Status sentence_read(Arena *arena, SentenceModel *sentence, Description *about);

// Adds the output "sentence_embedding" to a graph that has a last hidden state, and notes it in
// `about`. A model without modules gets mean pooling, as sentence-transformers gives it.
Status append_pooling(Model *model, const SentenceModel *sentence, Description *about);
