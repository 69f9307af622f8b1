// A weight, with the copies of it that operators have asked for. Shared between threads.
#pragma once

#include <stdatomic.h>

#include "base/slabs.h"
#include "base/weight.h"

// How a copy is arranged, precision included.
typedef enum {
    LAYOUT_PLAIN,             // a tensor's data
    LAYOUT_PANELS,            // the right side of a float32 product
    LAYOUT_PANELS_TRANSPOSED, // the same, of the transposed matrix
    LAYOUT_CONVOLUTION,
    LAYOUT_INTEGER_PANELS,
    LAYOUT_DRAFT,
    LAYOUT_COUNT,
} Layout;

typedef struct {
    Weight weight;
    Slabs *slabs; // where its copies lie
    _Atomic(void *) copies[LAYOUT_COUNT];
    // Set once a run that read it has ended. Packing pays only from the second run on, so the
    // first answer does not wait for it.
    atomic_bool reused;
} Constant;

// nullptr until that copy is published.
static inline const void *constant_copy(Constant *constant, Layout layout) {
    return atomic_load_explicit(&constant->copies[layout], memory_order_acquire);
}

// Room for a copy, which must then be published.
static inline void *constant_room(Constant *constant, size_t bytes) {
    return slabs_take(constant->slabs, bytes);
}

// Takes over a finished copy and gives back the weight's mapped pages.
// Returns the copy to use, which is another thread's if that was first.
const void *constant_publish(Constant *constant, Layout layout, void *copy);

// The weight as a tensor, copied once if it cannot be used where it lies.
Status constant_tensor(Constant *constant, Tensor *tensor);

void constant_free_copies(Constant *constant);
