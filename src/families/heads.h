// What follows an encoder's last layer, for each task.
#pragma once

#include "families/encoder.h"

typedef struct {
    const EncoderLayout *layout;
    Activation activation;
    float epsilon;
    bool ties_embeddings;
    Value *input_ids; // as the graph declares them
    Value *word_table;
    Features hidden;
} EncoderBody;

// Settles the task: the wanted one, or else the head that the config names or the weights hold.
Status choose_head(Assembly *assembly, const EncoderLayout *layout, const cJSON *config,
                   Task *task);

// Emits the head of `about->task` and the graph's outputs, and sets the label count.
void emit_head(Assembly *assembly, const EncoderBody *body, Description *about);
