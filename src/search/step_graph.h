// Searches with a model's step graph, whose inputs and outputs have Optimum's names.
//
// A decoder alone reads input_ids, with attention_mask and position_ids if it has them. After an
// encoder it reads encoder_hidden_states and encoder_attention_mask. One graph that holds both
// reads the source as input_ids and attention_mask, and its own tokens as decoder_input_ids.
// Each past_key_values.X comes from present.X; a graph with none is given all tokens each time.
#pragma once

#include "runtime/executor.h"
#include "search/search.h"

typedef struct {
    const Plan *encoder_plan, *decoder_plan; // the first may be nullptr
    Executor *encoder, *decoder;             // the decoder's plan should keep_caches
    // An input of the decoder that picks which positions, counted through the batch, get logits.
    // nullptr when all do.
    const char *logit_rows;
    size_t position_limit; // the most tokens that the decoder can take; 0 for no limit
    Team *team;
    DraftRecord *record; // nullptr for no drafting
} StepGraphs;

// Gets the graphs as a model, and what its rows start from. Both last until it returns.
typedef struct {
    Status (*drive)(void *context, StepModel model, const SearchPrompt *starts);
    void *context;
} StepDriver;

Status step_graphs_drive(const StepGraphs *graphs, const GenerationSettings *settings,
                         const TokenSpan *prompts, size_t count, StepDriver driver);
Status step_graphs_search(const StepGraphs *graphs, const GenerationSettings *settings,
                          const TokenSpan *prompts, size_t count, SearchOutput output);
