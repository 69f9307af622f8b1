// Shrinks an ONNX model without changing what it computes, or its opset.
#pragma once

#include "convert/verify.h"
#include "passes/deduplicate.h"

// Zeroed is empty. The path lives in the check's arena.
typedef struct {
    const char *path;
    uint64_t bytes_before, bytes_after; // with external data
    size_t nodes_before, nodes_after;   // at every depth
    DuplicateCounts duplicates;
    VerifyReport check;
} OptimizeReport;

void optimize_report_free(OptimizeReport *report);
#define SCOPED_OPTIMIZE_REPORT SCOPED(optimize_report_free)

// Appends the report, the check's included, as lines for people or as one line of JSON.
Status optimize_report_write(const OptimizeReport *report, bool json, Buffer *out);

// Writes the smaller model, and compares it with the original before it takes its name. A nullptr
// `path` is NAME-optimized.onnx: beside the original, or in the working folder for a hub model.
// `check` may be nullptr.
Status optimize_bundle(const Bundle *bundle, const char *path, const VerifyOptions *check,
                       OptimizeReport *report);

// The model that optimize_bundle writes, unchecked, for a caller that writes it elsewhere. It
// borrows from the original.
Status optimize_model(const Model *original, Model **optimized);
// The comparison that optimize_bundle makes.
Status optimize_check(const Bundle *original, const Model *optimized, const VerifyOptions *options,
                      VerifyReport *report);
