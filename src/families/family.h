// The architectures that sard builds from a checkpoint.
#pragma once

#include "families/blocks.h"
#include "families/description.h"

typedef struct {
    const char *model_type; // config.json's
    const char *prefix;     // of the weights' names, in a checkpoint that has a head
    // Emits the graph. It takes the wanted task from `about`, and fills in the task, the label
    // count and the position limit.
    void (*build)(Assembly *assembly, const cJSON *config, Description *about);
    // The row of the position table that the first token reads. nullptr for row 0.
    Dim (*first_position)(const cJSON *config);
} Family;

#define FAMILY(name) extern const Family name##_family;
#include "families/list.inc"
#undef FAMILY

// Refuses a config whose architecture is none of them, and lists those that there are.
Status family_find(const cJSON *config, const Family **family);

// The graph, with the head for `about->task`, or with the checkpoint's own if that is unknown. It
// borrows the weights. Completes `about`, in the model's arena.
Status family_build(const Family *family, const cJSON *config, const Checkpoint *checkpoint,
                    Description *about, Model *model);

// How many tokens config.json's position table holds, for any architecture; 0 if it does not say.
size_t config_position_limit(const cJSON *config);
