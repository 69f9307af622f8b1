// The one graph: ONNX, with names resolved to pointers.
//
// Everything lives in the model's arena. A node in a nested graph points straight at the outer
// values that it reads, and is listed among their uses.
//
// A `source` is the message that something was read from, and empty for what sard made. The
// writer copies from it the fields that sard does not interpret.
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/weight.h"

typedef struct Model Model;
typedef struct Graph Graph;
typedef struct Node Node;
typedef struct Value Value;

// What a file says about a value. Its dimension names prove nothing.
typedef struct {
    DataType type; // TYPE_UNDEFINED when not given, and for sequences, maps and optionals
    bool is_tensor;
    int rank;                        // may be RANK_UNKNOWN
    Dim dims[MAX_RANK];              // sizes or DIM_UNKNOWN
    const char *dim_names[MAX_RANK]; // nullptr where there is none
    Span source;
} Declaration;

// How a file held a tensor. It is written back that way while `weight` is the one in use.
typedef struct {
    Weight weight; // empty and of TYPE_UNDEFINED when sard cannot read it: see check_runnable
    Span source;
    bool external, sparse;
} StoredTensor;

typedef struct Use {
    Node *node;
    int index;
    struct Use *next;
    struct Use **link; // what points at it; nullptr when it is in no list
} Use;

struct Value {
    const char *name;
    int id; // unique in the model, below model->value_count: an index for side tables
    Graph *graph;
    Node *producer;              // nullptr for inputs and initializers
    const Weight *weight;        // an initializer's; shared with clones
    bool is_input;               // with a weight, that is only a default
    Use *uses;                   // by nodes, at any depth
    int output_listings;         // how often a graph lists it as an output
    const Declaration *declared; // as an input or in value_info; may be nullptr
    Tensor fact;                 // what infer_shapes proved; unknown before that
    const StoredTensor *stored;  // may be nullptr
};

// The numbers are those of ONNX. Other kinds are kept for writing only.
typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
} AttributeKind;

typedef struct {
    const char *name;
    AttributeKind kind;
    size_t count; // of a list
    union {
        float real;
        int64_t integer;
        Span text;
        const Weight *tensor;
        Graph *graph;
        const float *reals;
        const int64_t *integers;
        const Span *texts;
    };
    const char *reference; // in a function: the caller's attribute that gives the value; or nullptr
    const StoredTensor *stored; // may be nullptr
    Span source;
} Attribute;

struct Node {
    const char *op_type;
    const char *domain; // "" for standard operators, however the file spells that
    int opset;          // the version of its domain that gives it meaning; nodes may differ
    const char *name;   // may be nullptr
    Value **inputs;     // nullptr where omitted; change them through node_set_input
    Use *input_uses;    // one for each input
    int input_count;
    Value **outputs; // nullptr where omitted
    int output_count;
    Attribute *attributes;
    int attribute_count;
    Graph *graph; // nullptr once removed
    Node *previous, *next;
    const char *overload; // of the function that it calls; may be nullptr
    Span source;
};

typedef struct {
    Value *value;
    const Declaration *declared; // may be nullptr
} GraphOutput;

// An entry of a file's value_info, written back for as long as its value exists.
typedef struct {
    Value *value; // nullptr when the name is that of no value
    const Declaration *declared;
} ValueInfo;

struct Graph {
    Model *model;
    Node *parent; // the node that holds this graph; nullptr at the top
    const char *name;
    ARRAY(Value *) inputs;
    ARRAY(GraphOutput) outputs;
    ARRAY(Value *) initializers;
    Node *first, *last; // in an order that they can run in
    ARRAY(ValueInfo) value_infos;
    Span source;
};

typedef struct {
    const char *domain;
    int version;
    Span source;
} OpsetImport;

typedef ARRAY(OpsetImport) OpsetImports;

typedef struct {
    const char *key;
    Span value;
    Span source;
} Metadata;

// A model-local function. It never changes, and clones share it.
typedef struct {
    const char *name, *domain, *overload; // the last may be nullptr
    OpsetImports opsets;
    ARRAY(Attribute) defaults;
    Graph *body;
    Span source;
} Function;

struct Model {
    Arena arena; // also owns the mappings that weights point into
    int64_t ir_version;
    const char *producer_name, *producer_version; // may be nullptr
    OpsetImports opsets;
    ARRAY(Metadata) metadata;
    Graph *graph;
    int value_count;
    ARRAY(Function) functions;
    Map names; // every name that a value has had, to the last value that had it
    Span source;
    const char *path;       // of the file that it was read from, or nullptr
    uint64_t external_size; // of the data files that were read with it
    bool has_training_info;
    bool as_read;  // the writer keeps its names and its layout; false for a clone
    bool unpadded; // the writer spends no bytes on aligning weights
};

enum { MAX_GRAPH_DEPTH = 32, MAX_VALUES = 1 << 22, MAX_ATTRIBUTES = 256, MAX_OPSET_IMPORTS = 256 };

// ---- Models

// With an empty top graph.
Status model_create(Model **model);
void model_free(Model *model);
// A copy to rewrite, with the same value ids. It borrows weights and text from `source`, which must
// outlive it.
Status model_clone(const Model *source, Model **copy);

static inline void model_release(Model **model) {
    model_free(*model);
}
#define SCOPED_MODEL SCOPED(model_release)

// 0 when the domain is not imported.
int model_opset(const Model *model, const char *domain);
Status model_set_opset(Model *model, const char *domain, int version);
// nullptr when absent. Setting copies key and value.
const Span *model_metadata(const Model *model, const char *key);
Status model_set_metadata(Model *model, const char *key, Span value);

// ---- Reading

// The constant behind a value, or nullptr. An input's default is no constant.
static inline const Weight *value_constant(const Value *value) {
    return value && !value->is_input ? value->weight : nullptr;
}

// The node that reads a value, if it is read exactly once and is no graph's output; or nullptr.
Node *value_sole_reader(const Value *value);

static inline bool value_is_unused(const Value *value) {
    return !value->uses && value->output_listings == 0;
}

// nullptr past the end too.
static inline Value *node_input(const Node *node, int index) {
    return index < node->input_count ? node->inputs[index] : nullptr;
}

static inline Value *node_output(const Node *node, int index) {
    return index < node->output_count ? node->outputs[index] : nullptr;
}

// Whether it is that standard operator. False for nullptr.
static inline bool node_is(const Node *node, const char *op_type) {
    return node && node->op_type[0] == op_type[0] && !node->domain[0] &&
           str_equal(node->op_type, op_type);
}

// nullptr, or the fallback, when the attribute is absent or of another kind.
const Attribute *node_attribute(const Node *node, const char *name, AttributeKind kind);
int64_t node_int(const Node *node, const char *name, int64_t fallback);
float node_float(const Node *node, const char *name, float fallback);
Span node_string(const Node *node, const char *name, const char *fallback);

// The position of a named input or output, or -1.
int graph_find_input(const Graph *graph, const char *name);
int graph_find_output(const Graph *graph, const char *name);

// Visits a graph and those nested in it, the inner ones first. Stops at a failure.
Status graph_walk(Graph *graph, Status (*visit)(Graph *graph, void *context), void *context);

// Visits each value of the node's own or an outer graph that the node reads: its inputs, and what
// its subgraphs capture or return. A value may come more than once. Stops at a failure.
Status node_visit_reads(const Node *node, Status (*visit)(Value *value, void *context),
                        void *context);

// ---- Changing (builder.h adds nodes and values)

Status node_set_input(Node *node, int index, Value *value);
// Adds or replaces, copying lists and text.
Status node_set_attribute(Node *node, Attribute attribute);
// Unlinks a node and drops its uses, those inside its subgraphs too. Its own `next` and
// `previous` stay, so that a loop over the graph can go on from it.
void node_remove(Node *node);
// Makes every reader of `old` read `replacement`, except the replacement's own producer. A graph
// output keeps its name, through an Identity. `replacement` must be defined before those readers.
Status value_replace(Value *old, Value *replacement);
// Turns the output of a node into an initializer, copying the view but not the data.
Status value_make_constant(Value *value, Weight weight);
// Gives a value that name. Another value that has it gets a new one, unless it is an input or an
// output of the top graph, which is refused.
Status value_rename(Value *value, const char *name);
// Drops outputs whose flag is false.
void graph_keep_outputs(Graph *graph, const bool *keep);
// Puts the nodes back in an order that they can run in, moving as few as it can. Refuses a cycle.
Status graph_sort(Graph *graph);
