// Python's pickles, read as inert data. A call is recorded and never made, and a pickle that names
// a global outside the caller's list is refused.
#pragma once

#include "base/arena.h"
#include "base/memory.h"

typedef enum {
    PICKLE_OTHER, // None, a float or a huge integer
    PICKLE_INT,   // booleans too
    PICKLE_STRING,
    PICKLE_TUPLE,
    PICKLE_LIST,
    PICKLE_DICT,
    PICKLE_GLOBAL,
    PICKLE_CALL,
    PICKLE_PERSISTENT, // stands for data outside the pickle
} PickleKind;

// Values may be shared and may form cycles.
typedef struct Pickle Pickle;
typedef ARRAY(Pickle *) PickleList;
struct Pickle {
    PickleKind kind;
    int64_t number;          // an integer; for a global or a call, its place in the list of globals
    Span text;               // a string
    const Pickle *arguments; // the tuple of a call or a persistent id
    PickleList items;        // of a dict, or set on a call's result: keys and values in turn
};

typedef struct {
    const char *const *globals; // as "module.name"
    size_t global_count;
    PickleList persistent_ids; // all that were met
} Unpickler;

// Takes one pickle off the front of `rest`. Values live in the arena, and strings in the input.
Status pickle_read(Arena *arena, Unpickler *unpickler, Span *rest, const Pickle **result);
