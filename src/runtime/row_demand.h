// Which rows of each [batch, length, width] value are read, found by walking the graph backwards
// through row-wise operators and masked self-attention.
#pragma once

#include "graph/graph.h"

// Each includes those before it.
typedef enum {
    ROWS_NONE,
    ROWS_FIRST, // of each sequence
    ROWS_KEPT,  // the first, and those that the mask lets attention see
    ROWS_ALL,
} Rows;

typedef struct {
    Dim batch, length;
    Value *mask;      // of the attention nodes that take part; nullptr if they have none
    Rows *demand;     // by value id; nullptr when the graph has no such attention
    bool *feeds_mask; // by value id
    int value_count;  // when the analysis ran
} RowDemand;

Status row_demand_analyse(Graph *graph, bool real_tokens_only, Arena *arena, RowDemand *analysis);

// Whether a value has a row for each position of each sequence.
bool row_demand_covers(const RowDemand *analysis, const Value *value);

// The rows that a node must compute. ROWS_ALL for one that cannot work on fewer.
Rows row_demand_of(const RowDemand *analysis, const Node *node);

// Whether a node reads just the first row of each sequence of its first input.
bool reads_first_rows(const Node *node);
