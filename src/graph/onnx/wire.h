// Protobuf messages, taken apart where they lie.
#pragma once

#include "base/arena.h"

typedef enum {
    FIELD_OPAQUE = 0, // not interpreted
    FIELD_INT,
    FIELD_FLOAT,
    FIELD_BYTES,   // text, or a repeated message
    FIELD_MESSAGE, // at most one
    FIELD_INTS,    // these three are packed or not
    FIELD_FLOATS,
    FIELD_DOUBLES,
} FieldKind;

enum { FIELD_LIMIT = 26 }; // above the number of every field that is interpreted

typedef struct {
    const char *name;
    uint8_t kinds[FIELD_LIMIT]; // a FieldKind for each field number
} Schema;

typedef struct {
    uint32_t number;
    int wire_type;
    uint64_t integer; // of a varint
    Span bytes;       // the payload, whatever the wire type
} Field;

typedef struct {
    size_t count;
    uint64_t integer; // this and `bytes` are the last occurrence's, which is the one that counts
    Span bytes;
    Span range; // from the first occurrence to the end of the last
} FieldSummary;

typedef struct {
    FieldSummary fields[FIELD_LIMIT];
} Message;

// Takes the next field off the front. False at the end, and at bytes that are no whole field.
bool wire_next(Span *rest, Field *field);
// Takes a varint off the front.
bool wire_varint(Span *rest, uint64_t *value);

// Checks the framing and the wire types of one level of a message.
Status message_scan(Span bytes, const Schema *schema, Message *message);

// A copy of a text field; "" when it is absent. Refuses a NUL inside.
Status wire_text(Arena *arena, Span bytes, const char **text);

// Goes through the occurrences of a field of a scanned message.
typedef struct {
    Span rest;
    uint32_t number;
    Span bytes; // the current payload
} Repeated;

static inline Repeated repeated(const Message *message, uint32_t number) {
    return (Repeated){.rest = message->fields[number].range, .number = number};
}

bool repeated_next(Repeated *items);

// The entries of a FIELD_INTS, each cut to its low `width` bytes.
Status message_ints(const Message *message, uint32_t number, size_t width, Arena *arena,
                    void **items, size_t *count);
// The entries of a FIELD_FLOATS or FIELD_DOUBLES, copied into one run.
Status message_join(const Message *message, uint32_t number, Arena *arena, Span *joined);
// The payloads of a FIELD_BYTES, which stay where they are.
Status message_spans(const Message *message, uint32_t number, Arena *arena, Span **items);
