// The input of a product has a constant part and uneven channels that no weight shows, and that
// would use up the range of int8. A little built-in text shows them.
#pragma once

#include "families/bundle.h"
#include "passes/quantize.h"

// Samples every product of an encoder, and the head of a decoder alone. Appends nothing for a model
// that texts cannot run. Whatever is appended lives in the arena, and serves every graph that views
// the bundle's weights. Expose the matrices first, since that picks which copy of a tied one stays.
Status sample_inputs(const Bundle *bundle, int threads, Arena *arena, InputSamples *samples);
