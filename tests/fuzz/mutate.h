// Changes that keep an input's syntax whole, so that it gets past the parser's first check.
#pragma once

#include "targets.h"

// Returns the new size, at most `capacity`.
size_t mutate(Syntax syntax, char *data, size_t size, size_t capacity, unsigned seed);
