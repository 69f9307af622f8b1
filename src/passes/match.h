// Finds small trees of standard nodes by their structure.
//
//     enum { X, BIAS };
//     static const Pattern BIASED_RELU[] = PATTERN(OP("Relu", OP("Add", ANY(X), CONSTANT(BIAS))));
//     Match match;
//     if (match_pattern(BIASED_RELU, node->outputs[0], &match)) ... match.values[BIAS] ...
//
// Add and Mul match with their operands in either order. Attributes, and inputs beyond those
// listed, are for the caller to check. Facts must be present.
#pragma once

#include "graph/graph.h"

enum { MAX_PATTERN_PARTS = 3, MAX_MATCH_SLOTS = 12, MAX_MATCH_NODES = 24 };

typedef enum {
    PATTERN_OP,
    PATTERN_ANY,
    PATTERN_CONSTANT,
    PATTERN_SCALAR,
    PATTERN_NUMBER,
    PATTERN_NAMED,
    PATTERN_EITHER,
} PatternKind;

typedef struct Pattern {
    PatternKind kind;
    const char *op_type;
    int slot;
    float number;
    const struct Pattern *parts[MAX_PATTERN_PARTS];
} Pattern;

// Initialises a named pattern from one or more alternatives. Name the parts of a deep one, since
// static analysis takes exponential time over nesting.
#define PATTERN(...)                                                                               \
    {                                                                                              \
        {                                                                                          \
            PATTERN_EITHER, .parts = { __VA_ARGS__ }                                               \
        }                                                                                          \
    }

// The first output of such a node.
#define OP(name, ...) (&(const Pattern){PATTERN_OP, .op_type = (name), .parts = {__VA_ARGS__}})
// These bind a slot. One that appears twice must be the same value both times.
#define ANY(index) (&(const Pattern){PATTERN_ANY, .slot = (index)})
#define CONSTANT(index) (&(const Pattern){PATTERN_CONSTANT, .slot = (index)})
#define SCALAR(index) (&(const Pattern){PATTERN_SCALAR, .slot = (index)})
#define NAMED(index, part) (&(const Pattern){PATTERN_NAMED, .slot = (index), .parts = {part}})
// A scalar with that value: exactly for a whole number, and otherwise to a relative 1e-5.
#define NUMBER(value) (&(const Pattern){PATTERN_NUMBER, .number = (value)})
// The first alternative that lets the whole pattern match.
#define EITHER(...) (&(const Pattern){PATTERN_EITHER, .parts = {__VA_ARGS__}})

typedef struct {
    Value *values[MAX_MATCH_SLOTS]; // nullptr where a slot was in no alternative taken
    Node *nodes[MAX_MATCH_NODES];   // the root's first
    int node_count;
} Match;

// Matches only if nothing outside the pattern reads what its inner nodes compute, and all of them
// are in the root's graph, so that replacing the root saves their work.
bool match_pattern(const Pattern *pattern, Value *root, Match *match);
// The same, for inner nodes that others may go on reading.
bool match_shared(const Pattern *pattern, Value *root, Match *match);

// Whether an operand of `reader` is a float32 constant of one element that does not raise the rank
// of the result, which is what SCALAR and NUMBER ask for. `reader` may be nullptr to allow any
// rank.
bool value_scalar(const Value *value, const Node *reader, float *number);

// Whether the node is a Transpose in exactly that order.
bool transposes_as(const Node *node, int rank, const int64_t *order);
// The order of a Transpose whose input has a known rank. False for anything else.
bool transpose_order(const Node *node, int64_t order[MAX_RANK]);
