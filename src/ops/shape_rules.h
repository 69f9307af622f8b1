// What the operators' shape rules share. All of it accepts symbolic dimensions.
//
// A numbered symbol in int64 data is a size, so never negative. DIM_UNKNOWN there is any number.
#pragma once

#include "ops/operator.h"

// ---- Types. `role` names the input in the message: "the mask".

typedef uint32_t TypeSet;
#define TYPE_SET(type) ((TypeSet)1 << (type))

enum {
    TYPES_FLOAT = TYPE_SET(TYPE_FLOAT16) | TYPE_SET(TYPE_BFLOAT16) | TYPE_SET(TYPE_FLOAT32) |
                  TYPE_SET(TYPE_FLOAT64),
    TYPES_INDEX = TYPE_SET(TYPE_INT32) | TYPE_SET(TYPE_INT64),
    TYPES_SIGNED = TYPE_SET(TYPE_INT8) | TYPE_SET(TYPE_INT16) | TYPES_INDEX,
    TYPES_UNSIGNED = TYPE_SET(TYPE_UINT8) | TYPE_SET(TYPE_UINT16) | TYPE_SET(TYPE_UINT32) |
                     TYPE_SET(TYPE_UINT64),
    TYPES_INTEGER = TYPES_SIGNED | TYPES_UNSIGNED,
    TYPES_NUMBER = TYPES_FLOAT | TYPES_INTEGER,
    TYPES_NUMBER_OR_BOOL = TYPES_NUMBER | TYPE_SET(TYPE_BOOL),
    TYPES_EVERYDAY = TYPES_NUMBER_OR_BOOL | TYPE_SET(TYPE_STRING),
};

static inline bool type_in(DataType type, TypeSet set) {
    return (unsigned)type < 32 && (set & TYPE_SET(type));
}

// Each passes a nullptr tensor, which is an omitted input.
Status require_type(const Tensor *tensor, TypeSet allowed, const char *role);
Status require_same_type(const Tensor *a, const Tensor *b);
Status require_rank(const Tensor *tensor, int least, int most, const char *role);
// One element, at any rank.
Status require_scalar(const Tensor *tensor, const char *role);

// Reads an attribute that names a type, and leaves `type` alone if it is absent or 0.
Status type_attribute(const Node *node, const char *name, DataType *type);

// ---- Dimensions

// Sets type, rank and dims. With nullptr for `dims`, they are unknown.
void tensor_describe(Tensor *tensor, DataType type, int rank, const Dim *dims);
// Refuses a result with more than MAX_RANK axes.
Status check_result_rank(int64_t rank);

// Maps an axis in [-rank, rank) to [0, rank), and refuses any other.
Status normalize_axis(int64_t axis, int rank, int *normal);

bool shapes_may_be_equal(const Tensor *a, const Tensor *b);
// For two dimensions that must be equal: the more telling one. False if they cannot be.
bool dim_unify(Dim a, Dim b, Dim *dim);
// False if the two cannot broadcast.
bool dim_broadcast(Dim a, Dim b, Dim *dim);
// DIM_UNKNOWN where no one symbol says it, and on overflow.
Dim dim_add(Dim a, Dim b);
Dim dim_multiply(Dim a, Dim b);
Dim dims_symbolic_product(const Dim *dims, int from, int to);

// Grows the rank and dims of `shape` to their broadcast with the given ones.
Status broadcast_into(Tensor *shape, int rank, const Dim *dims);
// That `tensor` can broadcast to `target` without changing it.
Status require_broadcasts_to(const Tensor *tensor, const Tensor *target, const char *role);

// ---- Short lists of integers: axes, shapes, pads

enum { MAX_SHORT_LIST = 2 * MAX_RANK, COUNT_UNKNOWN = -1 };

typedef struct {
    bool given; // when not, it is empty
    int count;  // may be COUNT_UNKNOWN before a run
    // Before a run these may be symbols, and are DIM_UNKNOWN where the input has no data.
    int64_t items[MAX_SHORT_LIST];
} ShortList;

// Whether the count is known and no item is symbolic.
bool short_list_is_known(const ShortList *list);
// From an int32 or int64 tensor of at most one axis, or nullptr.
Status short_list_from_tensor(const Tensor *tensor, const char *name, ShortList *list);
// The same for sizes: at most MAX_RANK of them, and none negative.
Status short_list_of_sizes(const Tensor *tensor, const char *name, ShortList *list);
Status short_list_from_attribute(const Node *node, const char *name, ShortList *list);
// From attribute `name` before opset `input_since`, and from that input afterwards.
Status short_list_by_opset(const OpCall *call, const char *name, int input, int input_since,
                           ShortList *list);
// A known list of axes as one bit each. Refuses an axis that is repeated or out of range.
Status short_list_axis_mask(const ShortList *axes, int rank, unsigned *mask);

// An element of an int32 or int64 tensor.
static inline int64_t tensor_index_at(const Tensor *tensor, size_t i) {
    return tensor->type == TYPE_INT64 ? ((const int64_t *)tensor->data)[i]
                                      : ((const int32_t *)tensor->data)[i];
}
