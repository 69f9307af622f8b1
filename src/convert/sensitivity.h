// Finds out which layers cause a quantized model's error, by quantizing a few at a time.
#pragma once

#include "convert/verify.h"
#include "passes/quantize.h"

enum { MAX_LAYER_RUNS = 12 };

// Neighbouring layers that were measured together.
typedef struct {
    const MatrixSummary *layers;
    size_t count;
    double loss; // as in VerifyReport, with only these in int8
} LayerRun;

typedef struct {
    LayerRun runs[MAX_LAYER_RUNS]; // those that cause the most loss for their size come first
    size_t count;
} Ranking;

// Covers every matrix that suits int8. Names live in the arena.
Status rank_layers(const Bundle *bundle, InputSamples samples, const VerifyOptions *check,
                   Arena *arena, Ranking *ranking);
