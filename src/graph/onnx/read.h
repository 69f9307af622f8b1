// What the parts of the reader share.
#pragma once

#include "graph/graph.h"
#include "graph/onnx/external.h"
#include "graph/onnx/schema.h"

typedef struct {
    Model *model;
    Arena *arena; // the model's
    bool mapped;  // the model's bytes are a file mapping
    ExternalFiles external;
    const OpsetImports *opsets; // of the model, or of the function being read
    size_t message_count;
} Reader;

// Counts one more node, attribute, tensor or the like against the limit on a model's parts.
Status reader_count(Reader *reader);
// Counts a message and scans it.
Status reader_scan(Reader *reader, Span bytes, const Schema *schema, Message *message);

// Gives "" for the standard domain.
Status read_domain(Arena *arena, Span bytes, const char **domain);

// Both give the name that the tensor carries.
Status read_tensor(Reader *reader, Span bytes, const StoredTensor **tensor, Span *name);
Status read_sparse_tensor(Reader *reader, Span bytes, const StoredTensor **tensor, Span *name);

// Refuses external data in a tensor that is only ever copied, since saving would leave that behind.
Status check_copied_tensor(Span bytes);

// From a ValueInfoProto. Dimension names go in the arena.
Status read_declaration(Arena *arena, Span bytes, Declaration *declaration, Span *name);

Status read_top_graph(Reader *reader, Span bytes);
// Fills in the body and the defaults.
Status read_function_body(Reader *reader, const Message *message, Function *function);
