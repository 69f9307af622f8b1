// One descriptor per operator: its attributes, its shape rule and how it runs.
//
// Inference, folding and the executor all use these same functions. To run a node, a host calls
// `shape` on the real inputs, allocates the outputs that it describes, and calls `run`.
#pragma once

#include "base/team.h"
#include "graph/graph.h"
#include "ops/constant.h"

// Operators that only plans use. They are never saved, and refused in a file.
#define MACHINE_DOMAIN "sard.machine"

// False for nullptr.
static inline bool node_is_machine(const Node *node, const char *op_type) {
    return node && str_equal(node->domain, MACHINE_DOMAIN) && str_equal(node->op_type, op_type);
}

typedef struct OpHost OpHost;

typedef struct {
    const Node *node;
    const void *params;          // as `parse` filled them
    const Tensor *const *inputs; // nullptr where omitted
    int input_count;
    // Per input, its constant or nullptr. See Operator.view_inputs.
    Constant *const *constants;
    // One per output of the node, omitted ones included, which may be computed or not.
    Tensor *outputs;
    int output_count;
    Team *team; // for `run` only, like the host
    OpHost *host;
} OpCall;

// What products with a constant float matrix do about its draft; see kernels/draft.h.
typedef enum {
    DRAFTS_UNUSED,
    DRAFTS_MADE, // those that are missing, fitted to this run's rows; the results are exact
    DRAFTS_USED, // the results are rough
} DraftMode;

// What the one who runs an operator supplies.
struct OpHost {
    // Gives a tensor with a type and sizes its data, uninitialised and aligned to a cache line.
    Status (*allocate)(OpHost *host, Tensor *tensor);
    // Take and drop a hold on a tensor's data. An output that `run` fills itself carries one.
    void (*retain)(OpHost *host, const Tensor *tensor);
    void (*release)(OpHost *host, Tensor *tensor);
    // Aligned, uninitialised memory until the operator returns. nullptr on failure.
    void *(*scratch)(OpHost *host, size_t bytes);
    // Room for the characters of string elements, for as long as results live. nullptr on failure.
    char *(*text)(OpHost *host, size_t bytes);
    // Runs a subgraph of the node. Inputs are borrowed; each output comes with a hold.
    Status (*run_graph)(OpHost *host, const Graph *graph, const Tensor *inputs, Tensor *outputs);

    // Whether operators may give caches, as in ops/cache.h. If so, `attach` makes one block of data
    // keep a hold on another.
    bool keeps_caches;
    void (*attach)(OpHost *host, const Tensor *holder, const Tensor *held);

    DraftMode draft_mode;
};

typedef enum {
    // Output 0 is input 0's data in another shape; there is no `run`.
    OP_VIEW = 1 << 0,
    // `run` allocates its outputs, because only it can know their shapes, or to share an input's
    // data. `shape` still comes first, and gives what it can.
    OP_ALLOCATES = 1 << 1,
    // Only moves the elements of its data inputs, so that it can run on symbols.
    OP_MOVES_ELEMENTS = 1 << 2,
    // Each output element depends on the same position of the broadcast inputs.
    OP_ELEMENTWISE = 1 << 3,
    // Reads no element, only shapes. It runs on facts too, and then writes their symbols.
    OP_READS_SHAPE_ONLY = 1 << 4,
} OperatorFlag;

enum { ANY_COUNT = INT32_MAX, MIN_OPSET = 11, MAX_OPSET = 28 };

typedef struct {
    const char *name;
    const char *domain; // nullptr for the standard one
    int since;          // the first opset of its domain that this descriptor serves
    int min_inputs;     // these may not be omitted
    int max_inputs;
    int max_outputs;
    unsigned flags;
    // Bit i: when input i is a constant, `run` reads it through call->constants[i], as it lies or
    // packed, and its tensor may have no data. Bit 31 stands for all later inputs too. Any other
    // constant arrives as a plain tensor.
    uint32_t view_inputs;

    // Reads the attributes into zeroed params, by node->opset, and refuses those that it cannot
    // honour. Params may point into the node. Optional.
    size_t params_size;
    Status (*parse)(const Node *node, void *params);
    // Frees what runs have kept in the params. Optional.
    void (*release)(void *params);

    // Checks the inputs and sets type, rank and dims of the outputs, which start out unknown.
    // Inputs have a type and a rank, but before a run they may have symbolic dims and no data,
    // and int64 data may hold symbols. Say DIM_UNKNOWN or RANK_UNKNOWN for what cannot be told;
    // fail only for what is wrong whatever the symbols are.
    Status (*shape)(OpCall *call);

    // Not called when all outputs are empty, unless it OP_ALLOCATES. Never writes to an input.
    Status (*run)(OpCall *call);

    // Whether an input may come as a cache. It is asked before `shape`. Optional. An output that
    // `shape` marks as a cache is not allocated for `run`.
    bool (*takes_cache)(const OpCall *call, int input);
} Operator;

// nullptr when sard lacks the node's operator at its opset.
const Operator *operator_find(const Node *node);
// Every operator, for listings.
const Operator *const *operator_list(size_t *count);

// Finds the operator, checks the counts of inputs and outputs, and parses the attributes.
Status operator_bind(const Node *node, Arena *arena, const Operator **op, const void **params);

// Shape rule, allocation and run: the one way that a node is executed. On failure no output holds
// data, and the message names the node.
Status operator_execute(const Operator *op, OpCall *call);

// Executes a node that has no subgraph, outside any plan, with results in the arena. `inputs` has
// an entry for each of the node's, and `outputs` room for each.
Status operator_evaluate(const Node *node, const Tensor *const *inputs, Arena *arena,
                         Tensor *outputs);

// nullptr when omitted.
static inline const Tensor *op_input(const OpCall *call, int index) {
    return index < call->input_count ? call->inputs[index] : nullptr;
}

// Whether the node has that output.
static inline bool op_wants(const OpCall *call, int index) {
    return node_output(call->node, index) != nullptr;
}

// An input among Operator.view_inputs, constant or not, as a view.
static inline Weight op_view(const OpCall *call, int index) {
    const Tensor *input = call->inputs[index];
    if (call->constants && call->constants[index]) return call->constants[index]->weight;
    return weight_dense(input->type, input->rank, input->dims, input->data);
}

// In `run` of an operator that OP_ALLOCATES: gives a described output an input's data.
static inline void op_share(const OpCall *call, const Tensor *input, Tensor *output) {
    output->data = input->data;
    output->owner = input->owner;
    call->host->retain(call->host, output);
}

// A takes_cache for operators that only hand their inputs on.
bool op_passes_cache(const OpCall *call, int input);
