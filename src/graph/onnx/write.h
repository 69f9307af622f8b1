// What the parts of the writer share.
#pragma once

#include "graph/graph.h"
#include "graph/onnx/encoder.h"
#include "graph/onnx/schema.h"

typedef struct {
    const Weight *weight;
    size_t offset;
} ExternalWeight;

// Set `model`, and `location` for external data; the rest starts zeroed.
typedef struct {
    const Model *model;
    const char *location; // the name of the data file, or nullptr to keep weights in the message
    WireEncoder encoder;
    ARRAY(ExternalWeight) external; // what the data file must hold
    size_t external_size;
    Arena arena;
    const char **names; // see choose_names
} Writer;

#define SCOPED_WRITER SCOPED(writer_free)
void writer_free(Writer *writer);

// Checks the model and leaves its message in the encoder, finished.
Status writer_encode(Writer *writer);

// `stored` may be nullptr. So may `name`, for an attribute's tensor, which keeps the one it had.
Status put_tensor(Writer *writer, Draft *outer, uint32_t number, const char *name,
                  const Weight *weight, const StoredTensor *stored);
void put_sparse_tensor(Draft *outer, uint32_t number, const char *name, Span source);
// A ValueInfoProto. `declared` may be nullptr, and so may `name`, to keep the source's.
Status put_declaration(Writer *writer, Draft *outer, uint32_t number, const char *name,
                       const Declaration *declared);
