// Builds a protobuf message whose large parts stay where they are until it is streamed out.
// A failure sticks, and comes back from wire_encoder_finish.
#pragma once

#include "base/memory.h"
#include "base/sink.h"
#include "base/weight.h"
#include "graph/onnx/wire.h"

// Zeroed is empty.
typedef struct {
    Buffer text;                  // all the small parts, in order
    ARRAY(struct Insert) inserts; // what goes between them
    uint64_t size;                // of the whole, once finished
} WireEncoder;

void wire_encoder_free(WireEncoder *encoder);

// Works out lengths and padding.
Status wire_encoder_finish(WireEncoder *encoder);
Status wire_encoder_stream(const WireEncoder *encoder, Sink sink);

// A message being written. Its fields must be put in rising order of their numbers, and the
// source's other fields are copied in between.
typedef struct {
    WireEncoder *encoder;
    Message source;
    bool has_source;
    Span uncopied;
    uint32_t replaced; // the source's fields that are not copied; at first, all those of the schema
    size_t length_insert;
} Draft;

#define FIELD_BIT(number) (UINT32_C(1) << (number))

// `source` is empty for a new message.
void draft_begin(Draft *draft, WireEncoder *encoder, const Schema *schema, Span source);
void draft_nest(Draft *draft, Draft *outer, uint32_t number, const Schema *schema, Span source);
void draft_end(Draft *draft);

void put_int(Draft *draft, uint32_t number, int64_t value);
void put_float(Draft *draft, uint32_t number, float value);
// The bytes must last until the message has been streamed.
void put_bytes(Draft *draft, uint32_t number, Span bytes);
void put_text(Draft *draft, uint32_t number, const char *text);
// A weight's elements as bytes. The view too must last.
void put_weight(Draft *draft, uint32_t number, const Weight *weight);
// Aligns the data of the next put_weight, with an extra occurrence of a text field. That field
// must be put right after this, and parsers then keep its last value.
void put_padding(Draft *draft, uint32_t number);

// Whether a field that holds its default is written: where the source spelled it out.
static inline bool draft_had(const Draft *draft, uint32_t number) {
    return draft->source.fields[number].count > 0;
}

// These leave out zero, nullptr and empty text, unless the source had the field.
void put_optional_int(Draft *draft, uint32_t number, int64_t value);
void put_optional_text(Draft *draft, uint32_t number, const char *text);

// Streams a weight's elements in chunks, giving back the pages of its mapping as it goes.
Status weight_stream(const Weight *weight, Sink sink);
