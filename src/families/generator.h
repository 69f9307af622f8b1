// The models that write text: a decoder, alone or after an encoder. A family fills in a Generator.
#pragma once

#include "families/family.h"
#include "families/generation.h"
#include "families/stack.h"

typedef struct {
    Stack encoder, decoder; // an encoder with no layers is none
    // The modules that may hold the word table. Each user takes its own if that differs.
    const char *shared_words, *encoder_words, *decoder_words;
    bool ties_head;
    bool embeds_with_decoder; // on the text shifted right; otherwise the encoder embeds alone
    bool scales_output;       // the head's input, by one over the root of the width
    const char *logits_bias;  // the name of a [1, vocabulary] weight that may be there, or nullptr

    // The classifier reads the last token, or the last end token after an encoder.
    const char *classifier_dense, *classifier; // the first may be nullptr
    int64_t pad_id, end_id, start_id;          // -1 where there is none

    Value *head_table; // set by generator_take_tables, like the stacks' word tables
} Generator;

// Reads the token ids and "tie_word_embeddings" over the family's defaults, and checks the stacks.
Status generator_read_config(const cJSON *config, Generator *generator);

// Emits the word tables into the current graph, each distinct one once.
void generator_take_tables(Assembly *assembly, Generator *generator, bool with_head);
Features generator_logits(Assembly *assembly, const Generator *generator, Features hidden);

// For Family.build, once the config is read. A failure to read it sticks in the builder.
void build_generator(Assembly *assembly, Generator *generator, const cJSON *config,
                     Description *about);

// The graph that generation runs for each token; see search/step_graph.h.
void emit_step_graph(Assembly *assembly, const Generator *generator, GraphForm form);

// From prompts to finished sequences. The beam count and the length are the graph's inputs.
void emit_search_graph(Assembly *assembly, const Generator *generator,
                       const GenerationSettings *settings);
