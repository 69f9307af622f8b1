// The one traversal of strided operands, and the copy that is built on it.
#pragma once

#include "base/team.h"
#include "base/tensor.h"

// For loops that take a constant argument, so that each use compiles to its own vector code.
#define SPECIALIZED inline __attribute__((always_inline))

// Tile and DepthToSpace see each axis as two.
enum { MAX_OPERANDS = 4, MAX_WALK_RANK = 2 * MAX_RANK };

// Work on fewer elements than this is not worth another thread.
enum { TASK_ELEMENTS = 1 << 14 };

typedef struct {
    size_t size;
    ptrdiff_t steps[MAX_OPERANDS]; // in bytes
} WalkAxis;

typedef struct {
    char *data[MAX_OPERANDS];
    int rank;
    WalkAxis axes[MAX_WALK_RANK];
} Walk;

// A block of the last two axes.
typedef struct {
    char *data[MAX_OPERANDS];
    WalkAxis rows, columns;
} Plane;

typedef void PlaneWork(const void *context, const Plane *plane);

// Adds an inner axis, or lengthens the last one where that visits the same elements.
void walk_append(Walk *walk, const WalkAxis *axis);
// Covers a walk that is not empty with planes of at most `max_columns` columns.
void walk_run(const Walk *walk, Team *team, size_t max_columns, PlaneWork *work,
              const void *context);

// Strides count elements, and those of the source may be zero or negative.
typedef struct {
    Dim size;
    int64_t from_stride, to_stride;
} CopyAxis;

// Neither side needs to be aligned.
void copy_strided(Team *team, size_t element_size, int rank, const CopyAxis *axes, const void *from,
                  void *to);
// The same into a dense target, whose strides it fills in.
void copy_to_dense(Team *team, size_t element_size, int rank, CopyAxis *axes, const void *from,
                   void *to);
// Axis i of the dense target is axis order[i] of the dense source.
void copy_permuted(Team *team, const Tensor *from, const int *order, void *to);
void copy_elements(Team *team, size_t element_size, size_t count, const void *from, void *to);
// Sets every element of a tensor; a nullptr `element` stands for zero or the empty string.
void fill_tensor(Team *team, const void *element, Tensor *tensor);

static inline void dense_strides(int rank, const Dim *dims, int64_t *strides) {
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= dims[i];
    }
}

// memcpy, without the call for the usual sizes of one element.
static SPECIALIZED void copy_element(void *to, const void *from, size_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else if (size == 1)
        memcpy(to, from, 1);
    else
        memcpy(to, from, size);
}

// A dense tensor seen as [outer, length, inner] around one axis.
typedef struct {
    size_t outer, length, inner;
} AxisSplit;

static inline AxisSplit split_at_axis(const Tensor *tensor, int axis) {
    return (AxisSplit){dims_product(tensor->dims, 0, axis), (size_t)tensor->dims[axis],
                       dims_product(tensor->dims, axis + 1, tensor->rank)};
}

// How many items of that many elements each make a task.
static inline size_t task_grain(size_t elements_each) {
    return ceil_div(TASK_ELEMENTS, MAX(elements_each, 1));
}
