// ONNX files. Reading then writing loses nothing, fields that sard does not interpret included.
#pragma once

#include "base/output_set.h"
#include "graph/graph.h"

// Both check the model's structure, and copy no weight that is stored as raw bytes.
Status onnx_read_file(const char *path, Model **model);
// `bytes` must outlive the model. External data is looked for in `folder`, and refused without.
Status onnx_read_bytes(Span bytes, const char *folder, Model **model);

// One self-contained message, which takes in external data and is refused past 2 GB before any byte
// is written. Weights that sard made are aligned in it.
Status onnx_write(const Model *model, Sink sink);

// How many bytes that message takes, whether or not they pass the limit.
Status onnx_size(const Model *model, uint64_t *size);

typedef struct {
    bool external_data; // put weights in PATH_data even when they would fit
    // Called with a complete copy that is not yet under its final name; a failure discards it.
    Status (*check)(void *context, const char *path);
    void *check_context;
    OutputSet *set; // if given, takes the files, and the caller commits them
} OnnxWriteOptions;

// Writes the same bytes as onnx_write, unless they would pass 2 GB or external data is asked for.
// `options` may be nullptr.
Status onnx_write_file(const Model *model, const char *path, const OnnxWriteOptions *options);

// The lowest IR version that can carry an opset of the standard domain.
int onnx_ir_version(int opset);
