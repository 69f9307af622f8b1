// Lets a model that generates continue some texts, whatever form its graph has.
#pragma once

#include "tasks/tasks.h"

// Zeroed has not started.
typedef struct {
    Bundle bundle; // a view
    Runner runner;
    Results results;   // of the last texts; each row's encoding holds the new ids
    size_t new_tokens; // the most that the last texts could get
} Continuer;

// Whether it has a tokenizer and every graph that generating needs.
bool can_continue_texts(const Bundle *bundle);

Status continuer_start(Continuer *continuer, const Bundle *bundle, Precision precision,
                       int threads);
// Frees the plans and their packed weights, and keeps the results.
void continuer_stop(Continuer *continuer);
void continuer_free(Continuer *continuer);
#define SCOPED_CONTINUER SCOPED(continuer_free)

// Greedy, unless it keeps the beams of the settings. Texts and `new_tokens` are cut to fit the
// model.
Status continue_texts(Continuer *continuer, Texts texts, size_t new_tokens, bool keeps_beams);
