// The driver of all elementwise operators: it broadcasts, converts and shares out the work, so
// that an operator supplies only a loop over one row.
#pragma once

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

enum { MAX_ROW_INPUTS = MAX_OPERANDS - 1 };

// The output may be one of the inputs.
typedef struct {
    void *out;
    const void *in[MAX_ROW_INPUTS];
    bool moves[MAX_ROW_INPUTS]; // an input that does not is one element for the whole row
    size_t count;
} Row;

typedef struct Mapping Mapping;
struct Mapping {
    void (*row)(const Mapping *mapping, const Row *row);
    const void *params;
    int input_count;
    // What `row` reads and writes. Tensors of other types are converted on the way.
    DataType input_types[MAX_ROW_INPUTS];
    DataType output_type;
};

// The inputs must broadcast to the output, which must not be empty.
void map_elements(Team *team, const Mapping *mapping, const Tensor *const *inputs, Tensor *output);

// Gives output 0 that type and the broadcast shape of all inputs.
Status describe_broadcast(OpCall *call, DataType type);

// For operators that share their functions and differ in a row of a table, whose first member is
// the operator's name. The row must be there.
const void *find_by_name(const Node *node, const void *table, size_t row_size);
