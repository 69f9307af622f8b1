// Respells products with constant float matrices, and lookups in large tables, with int8 weights.
// docs/quantization.md describes the scheme and its nodes.
#pragma once

#include "base/team.h"
#include "graph/graph.h"

// Rows that a product read while the model ran on sample text.
typedef struct {
    size_t depth, count;
    float *numbers; // [count, depth]
} InputRows;

// A matrix is known by where it lies, which copies and plans of its graph leave alone.
typedef struct {
    const void *matrix;
    InputRows *rows;
} InputSample;

typedef ARRAY(InputSample) InputSamples;

// For a [depth, width] matrix; nullptr if it has none.
InputRows *find_input_rows(const InputSamples *samples, const Weight *matrix);

// Zeroed quantizes all that it finds, on one thread.
typedef struct {
    const Map *kept_wide; // has the names of the matrices to leave alone; may be nullptr
    bool keeps_tables;    // leave tables that no product reads, which saves time but no space
    InputSamples samples;
    Team *team;
} QuantizeOptions;

// A constant matrix that products or lookups read.
typedef struct {
    const char *name;
    size_t depth, width; // inputs and outputs of a product; for a table, columns and rows
    size_t products;     // how many nodes multiply by it
    bool suits_int8;     // false for one too small to gain
} MatrixSummary;

typedef ARRAY(MatrixSummary) MatrixSummaries;

// Appends the model's matrices, at any depth. Names and items live in the arena.
Status list_matrices(const Model *model, Arena *arena, MatrixSummaries *summaries);

// New nodes take the opset of those that they replace. Inline functions and expand vendor
// operators first.
Status quantize_weights(Model *model, const QuantizeOptions *options);
