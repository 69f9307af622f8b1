// Quantized copies of a bundle's graphs, in memory.
#pragma once

#include "families/bundle.h"
#include "passes/quantize.h"

// Zeroed is empty.
typedef struct {
    Bundle view; // the source, with these graphs in place of its own
    Model *model, *encoder;
} NarrowBundle;

void narrow_bundle_free(NarrowBundle *narrow);
#define SCOPED_NARROW_BUNDLE SCOPED(narrow_bundle_free)

// Copies the graphs, with every matrix where quantize_weights finds it. The source must outlive
// them.
Status narrow_bundle_copy(const Bundle *source, NarrowBundle *narrow);
// The same for one graph in place. Nodes that it adds must be lowered before they are saved.
Status expose_matrices(const Bundle *source, Model *model);

Status narrow_bundle_quantize(NarrowBundle *narrow, const QuantizeOptions *options);

// For running a float model in int8. One that is quantized already is only viewed.
Status narrow_bundle_for_running(const Bundle *source, int threads, NarrowBundle *narrow);
