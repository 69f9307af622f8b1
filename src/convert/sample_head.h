// The input of a decoder's head has a large constant part that its normalisation does not show, and
// that would use up the range of int8. A little text shows it.
#pragma once

#include "families/bundle.h"
#include "passes/quantize.h"

// Leaves the sample zeroed unless the model is a decoder alone that can continue a text.
Status sample_head(const Bundle *bundle, int threads, Arena *arena, HeadSample *sample);
