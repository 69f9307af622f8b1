// What each text task asks of the library, and how it prints a row.
#pragma once

#include "arguments.h"

typedef struct {
    FILE *stream;
    const Arguments *arguments;
    const sard_model *model;
    const sard_results *results;
} Printer;

typedef struct {
    const char *name;
    const char *head; // the model's task, under Optimum's name; nullptr if it needs no weights
    bool takes_pairs;
    const char *pair_flag; // the flag that supplies the first text, if it needs pairs
    sard_status (*call)(sard_session *session, const Arguments *arguments, sard_batch batch,
                        sard_results **results);
    // Without the end of the line. nullptr for rerank, whose rows come out in another order.
    void (*print)(const Printer *printer, size_t row);
} TextTask;

// By a command's name or a head's; nullptr when there is none.
const TextTask *find_text_task(const char *name);
// Refuses single texts for a task that needs pairs, and the other way round.
void check_pairing(const TextTask *task, const Arguments *arguments);
sard_purpose task_purpose(const TextTask *task);
// Dies on failure, naming the line or argument that caused it.
sard_results *call_task(const TextTask *task, sard_session *session, const Arguments *arguments,
                        sard_batch batch);
