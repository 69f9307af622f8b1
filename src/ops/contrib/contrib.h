// What the operators of onnxruntime-extensions share.
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "ops/shape_rules.h"

#define CONTRIB_DOMAIN "ai.onnx.contrib"

// The params of an operator whose attributes take long to read: that waits for its first run.
typedef struct {
    pthread_mutex_t lock;
    Arena arena;
    const void *tables;
} LazyTables;

typedef Status TableReader(const Node *node, Arena *arena, const void **tables);

// For the operator's `parse` and `release`.
void lazy_tables_start(void *params);
void lazy_tables_free(void *params);
Status lazy_tables_get(const OpCall *call, TableReader *read, const void **tables);

// To these operators a string ends at its first NUL.
static inline Span up_to_nul(Span text) {
    return (Span){text.size ? text.data : "", text.size ? strnlen(text.data, text.size) : 0};
}

// Makes the buffer's text an element of the first output.
Status store_string(const OpCall *call, size_t index, const Buffer *text);
