// Shortcuts for a batch whose keys and values lie in caches.
#pragma once

#include "kernels/attention.h"

// Leaves out the keys that the mask hides at the start of each sequence. A prompt that is padded
// on the left then gets the very sums that it gets alone. `count_up` has room for every key.
void skip_left_padding(const Attention *attention, Sequence *sequences, int32_t *count_up);

// Where runs of single queries read the same keys, as the beams of a prompt read its source, makes
// each run one sequence, so that those keys are read once.
void join_beams(Attention *attention, Sequence *sequences);
