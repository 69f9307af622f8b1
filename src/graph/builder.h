// Adds nodes and values to a graph. A failure sticks in `status`, after which every call does
// nothing and returns nullptr, so a long construction needs one check at its end.
//
//     Value *scores = emit(b, "MatMul", VALUES(query, key), NO_ATTRS);
//     Value *weights = emit(b, "Softmax", VALUES(scores), ATTRS(INT_ATTR("axis", -1)));
#pragma once

#include "graph/graph.h"

// Standard nodes are built with the meaning that they have in this opset; lower_model respells
// them for another.
enum { BUILDER_OPSET = 23 };

typedef struct {
    Graph *graph;
    Node *before;      // where new nodes go; nullptr for the end
    const char *scope; // starts the names of new nodes and values, which are unique; may be nullptr
    int opset;         // of new standard nodes; 0 for BUILDER_OPSET
    Status status;
} Builder;

static inline Builder builder_before(Node *node) {
    return (Builder){.graph = node->graph, .before = node};
}

typedef struct {
    Value *const *items;
    size_t count;
} ValueList;

typedef struct {
    const Attribute *items;
    size_t count;
} AttributeList;

typedef struct {
    const int64_t *items;
    size_t count;
} IntList;

#define LIST_OF(List, Item, ...)                                                                   \
    ((List){(Item[]){__VA_ARGS__}, sizeof((Item[]){__VA_ARGS__}) / sizeof(Item)})
// Arguments are evaluated in no fixed order: nest at most one emitting call in a list, or the
// order of nodes will depend on the compiler.
#define VALUES(...) LIST_OF(ValueList, Value *, __VA_ARGS__)
#define ATTRS(...) LIST_OF(AttributeList, Attribute, __VA_ARGS__)
#define INTS(...) LIST_OF(IntList, int64_t, __VA_ARGS__)
#define NO_ATTRS ((AttributeList){})

#define INT_ATTR(key, value) ((Attribute){.name = (key), .kind = ATTRIBUTE_INT, .integer = (value)})
#define FLOAT_ATTR(key, value)                                                                     \
    ((Attribute){.name = (key), .kind = ATTRIBUTE_FLOAT, .real = (value)})
#define STRING_ATTR(key, value)                                                                    \
    ((Attribute){.name = (key), .kind = ATTRIBUTE_STRING, .text = span_of(value)})
#define TENSOR_ATTR(key, value)                                                                    \
    ((Attribute){.name = (key), .kind = ATTRIBUTE_TENSOR, .tensor = (value)})
#define GRAPH_ATTR(key, value)                                                                     \
    ((Attribute){.name = (key), .kind = ATTRIBUTE_GRAPH, .graph = (value)})
#define INTS_ATTR(key, list)                                                                       \
    ((Attribute){                                                                                  \
        .name = (key), .kind = ATTRIBUTE_INTS, .count = (list).count, .integers = (list).items})

// A nullptr among the inputs is an omitted one. Operators outside the standard domain get
// version 1.
Node *emit_node(Builder *builder, const char *domain, const char *op_type, ValueList inputs,
                int output_count, AttributeList attributes);
// A standard operator with one output.
Value *emit(Builder *builder, const char *op_type, ValueList inputs, AttributeList attributes);

// An initializer over data that outlives the model. A name that is nullptr or taken is made unique.
Value *emit_weight(Builder *builder, const char *name, Weight weight);
// Initializers over a copy of the data: any tensor, two scalars and an int64 vector.
Value *emit_tensor(Builder *builder, const Tensor *tensor);
Value *emit_float(Builder *builder, float value);
Value *emit_int(Builder *builder, int64_t value);
Value *emit_ints(Builder *builder, IntList values);

// The declaration is copied. An output's value takes the name, through an Identity if it must.
// A nested graph may pass nullptr for a name, to get a unique one.
Value *emit_input(Builder *builder, const char *name, const Declaration *declared);
void emit_output(Builder *builder, Value *value, const char *name, const Declaration *declared);

// A builder for an empty nested graph, to be given to a node with GRAPH_ATTR. Hand its status
// back with builder_fail.
Builder builder_nest(Builder *outer, const char *name);

// Records a failure, unless one is recorded already.
static inline void builder_fail(Builder *builder, Status status) {
    if (builder->status == OK) builder->status = status;
}
