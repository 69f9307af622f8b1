// Shared libraries that are loaded on first use, so that they cost other commands no time.
#pragma once

#include "base/error.h"
#include "base/util.h"

// Given to one list of function names, these spell a struct's members and their names.
#define LIBRARY_MEMBER(function) typeof(function) *function;
#define LIBRARY_NAME(function) #function,

typedef struct {
    const char *title;
    const char *const *files; // tried in order; ends with nullptr
    const char *const *names; // of the members of `functions`, in order; ends with nullptr
    void *functions;
    Status (*start)(void); // optional; runs once, before any other thread can use the library
    bool loaded;
} Library;

// Safe from any thread. The library stays loaded.
Status library_load(Library *library);
