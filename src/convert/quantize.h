// An export with int8 weights, held to an error budget.
#pragma once

#include "convert/export.h"

// Zeroed is empty.
typedef struct {
    ExportReport written;
    uint64_t bytes_before;
    // The multiplications that one row takes in projections, and those among them that are in int8.
    uint64_t products, int8_products;
    Arena arena;
    ARRAY(const char *) kept_wide; // for the budget's sake
} QuantizeReport;

void quantize_report_free(QuantizeReport *report);
#define SCOPED_QUANTIZE_REPORT SCOPED(quantize_report_free)

// Appends the report, the check's included, as lines for people or as one line of JSON.
Status quantize_report_write(const QuantizeReport *report, bool json, Buffer *out);

// As export_bundle, with the budget of the options' check. A nullptr `path` is NAME-quantized.onnx.
Status quantize_bundle(const Bundle *bundle, const char *path, const ExportOptions *options,
                       QuantizeReport *report);
