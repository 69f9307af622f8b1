// Runs sequences through a model, in batches of similar length.
#pragma once

#include "tasks/encode.h"

enum { MAX_TASK_OUTPUTS = 2 };

// What an output holds a row of numbers for.
typedef enum {
    ROW_PER_SEQUENCE,
    ROW_PER_TOKEN,
    // The graph's last input lists the positions of the mask tokens, counted through the batch.
    ROW_PER_MASK,
} RowKind;

// One sequence's share of the outputs: `count` rows of `width` numbers in each.
typedef struct {
    const float *numbers[MAX_TASK_OUTPUTS];
    size_t count, width;
} Rows;

typedef struct {
    const Model *model; // nullptr for the bundle's own
    ModelEdit *edit;    // may be nullptr
    const char *outputs[MAX_TASK_OUTPUTS];
    RowKind kind;
    // Called once for each sequence, in no fixed order and on any thread, one call at a time.
    Status (*read)(void *context, Sequence *sequence, const Rows *rows);
    void *context;
} BatchJob;

Status run_batches(Runner *runner, const Sequences *sequences, const BatchJob *job);

// Refuses a model that was made for another task or lacks the output, and otherwise names it.
Status find_task_output(const Runner *runner, Task task, Role role, const char **name);

// The most tokens that a sequence may have; 0 for no limit.
Status find_max_length(const Runner *runner, size_t *max_length);

size_t count_token(const Encoding *encoding, int32_t id);
