// One pass over a model in running order, which infers each node's facts and then offers the node
// to a list of rules. What a rule adds is inferred and offered next, so that every rule sees exact
// facts and the finished form of all that comes before its node.
#pragma once

#include "base/buffer.h"
#include "graph/builder.h"
#include "passes/facts.h"

typedef struct Sweep Sweep;

// Leaves the node alone, or builds before it and calls sweep_replace or sweep_remove.
typedef Status (*RewriteRule)(Sweep *sweep, Node *node);

typedef struct {
    const char *op_type; // of the standard nodes that it wants; nullptr for every node
    RewriteRule apply;
} Rule;

struct Sweep {
    const Rule *rules;
    size_t rule_count;
    Symbols symbols;
    Arena arena;
    Map computations;    // for merging: what has been computed, to the node that does it
    Buffer key;          // for merging
    size_t folded_bytes; // for folding: how much it has allocated
    size_t weight_bytes; // of the constants met so far
    ARRAY(Node *) maybe_dead;
    int loop_depth;
};

Status sweep_model(Model *model, const Rule *rules, size_t rule_count);

// Replaces the node's first outputs by `results`, and removes it. Fails if the builder has.
Status sweep_replace(Sweep *sweep, Node *node, const Builder *builder, ValueList results);
// Removes a node, and after the rule has returned, whatever only it read.
Status sweep_remove(Sweep *sweep, Node *node);

// Whether nodes at the sweep's position in `graph` can read a value that the sweep has passed.
bool value_is_visible(const Value *value, const Graph *graph);

// A node with the operator, the opset and the attributes of another.
Node *emit_like(Builder *builder, const Node *model, ValueList inputs, int output_count);
