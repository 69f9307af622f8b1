// What each input of a step graph is for, told by its name.
#pragma once

#include "graph/graph.h"

typedef enum {
    PORT_TOKENS,
    PORT_MASK,
    PORT_POSITIONS,
    PORT_CACHE_POSITIONS,
    PORT_USES_CACHE,
    PORT_LOGIT_ROWS,
    PORT_PAST,
    // These depend only on which prompt each row belongs to.
    PORT_SOURCE_TOKENS,
    PORT_SOURCE_MASK,
    PORT_SOURCE_STATES,
    PORT_SOURCE_PAST,
    PORT_OTHER,
} PortKind;

typedef struct {
    PortKind kind;
    // For a past:
    int present; // the output that it comes from
    Dim heads, head_size;
} Port;

// Whether the decoder attends to a source text.
bool step_graph_has_source(const Graph *decoder);
bool step_graph_has_port(const Graph *decoder, PortKind kind);
// Whether prompts of different lengths can go in one batch.
bool step_graph_can_pad(const Graph *decoder);

// Of a planned graph.
typedef struct {
    bool mixes_rows;        // whether a token's scores depend on the other tokens of its step
    bool has_float_weights; // whether those are most of what its products read
} StepTraits;

StepTraits step_graph_traits(const Graph *decoder);

// One for each input. Refuses an input that generation cannot supply.
Status step_graph_ports(const Graph *decoder, const char *logit_rows, Arena *arena, Port **ports);
