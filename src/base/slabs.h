// Long-lived memory, cut from huge pages. Reading weights through small pages costs up to a fifth
// of a short run, and most matrices are smaller than a huge page. Threads may share one Slabs.
#pragma once

#include <pthread.h>

#include "base/arena.h"

// Start from EMPTY_SLABS.
typedef struct {
    pthread_mutex_t lock;
    Arena owner;
    char *next;
    size_t left;
} Slabs;

#define EMPTY_SLABS ((Slabs){PTHREAD_MUTEX_INITIALIZER})

// Aligned to a cache line. A failure sets the error message and returns nullptr.
void *slabs_take(Slabs *slabs, size_t bytes);
// Gives a piece's pages back. Accepts nullptr.
void slabs_give_back(void *piece);
// Every piece must have been given back.
void slabs_free(Slabs *slabs);
