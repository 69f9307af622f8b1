// The names that are visible at some point of a graph.
#pragma once

#include "graph/graph.h"

typedef struct Scope {
    Map values; // by name: those of this graph that are defined so far
    struct Scope *outer;
    int depth; // 0 at the top
} Scope;

static inline Scope scope_inside(Scope *outer) {
    return (Scope){.outer = outer, .depth = outer ? outer->depth + 1 : 0};
}

static inline void scope_free(Scope *scope) {
    map_free(&scope->values);
}
#define SCOPED_SCOPE SCOPED(scope_free)

// The innermost value of that name, or nullptr.
static inline Value *scope_find(const Scope *scope, Span name) {
    Value *value = nullptr;
    for (; scope && !value; scope = scope->outer) value = map_get(&scope->values, name);
    return value;
}
