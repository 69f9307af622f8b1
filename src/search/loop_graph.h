// Runs a graph that holds the whole search, as families/search_graph.c writes one.
#pragma once

#include "search/step_graph.h"

// Its inputs go by position, since they may have been renamed.
typedef struct {
    const Plan *plan; // after loop_graph_show_ids, if it takes text
    Executor *executor;
    bool has_source, takes_text;
    size_t position_limit;
} LoopGraph;

// It lasts until the executor's next run.
typedef struct {
    const int64_t *ids; // the new ones, with the end token
    size_t count;
    Span text; // from a graph that takes text
} LoopAnswer;

// A ModelEdit: adds the new ids to the outputs of a graph that gives text.
Status loop_graph_show_ids(Model *copy, const PlanOptions *options);

// Refuses a setting that differs from the one that the graph was built with, unless it is an input.
Status loop_graph_check_settings(const LoopGraph *graph, const char *built_config,
                                 const GenerationSettings *settings);

// The prompts of one search must agree in this.
size_t loop_graph_new_tokens(const LoopGraph *graph, const GenerationSettings *settings,
                             TokenSpan prompt);

// A graph that takes text is given `texts`, and any other the prompts.
Status loop_graph_search(const LoopGraph *graph, const GenerationSettings *settings,
                         const TokenSpan *prompts, const Span *texts, size_t count,
                         LoopAnswer *answers);
