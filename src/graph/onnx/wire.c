#include "graph/onnx/wire.h"

#include <pb_decode.h>

static pb_istream_t stream_over(Span bytes) {
    return pb_istream_from_buffer((const pb_byte_t *)bytes.data, bytes.size);
}

static Span unread(Span bytes, const pb_istream_t *stream) {
    return (Span){bytes.data + bytes.size - stream->bytes_left, stream->bytes_left};
}

bool wire_varint(Span *rest, uint64_t *value) {
    pb_istream_t stream = stream_over(*rest);
    if (!pb_decode_varint(&stream, value)) return false;
    *rest = unread(*rest, &stream);
    return true;
}

bool wire_next(Span *rest, Field *field) {
    if (rest->size == 0) return false;
    pb_istream_t stream = stream_over(*rest);
    pb_wire_type_t type;
    bool at_end;
    if (!pb_decode_tag(&stream, &type, &field->number, &at_end) || field->number == 0) return false;
    uint64_t size = type == PB_WT_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
    field->wire_type = (int)type;
    field->integer = 0;
    if (type == PB_WT_STRING && !pb_decode_varint(&stream, &size)) return false;
    Span payload = unread(*rest, &stream);
    if (type == PB_WT_VARINT) {
        if (!pb_decode_varint(&stream, &field->integer)) return false;
        size = payload.size - stream.bytes_left;
    } else if (type != PB_WT_STRING && type != PB_WT_32BIT && type != PB_WT_64BIT) {
        return false;
    }
    if (size > payload.size) return false;
    field->bytes = (Span){payload.data, size};
    *rest = (Span){payload.data + size, payload.size - size};
    return true;
}

static bool has_kind(const Field *field, FieldKind kind) {
    bool packed = field->wire_type == PB_WT_STRING;
    switch (kind) {
    case FIELD_INT: return field->wire_type == PB_WT_VARINT;
    case FIELD_FLOAT: return field->wire_type == PB_WT_32BIT;
    case FIELD_INTS: return packed || field->wire_type == PB_WT_VARINT;
    case FIELD_FLOATS:
        return packed ? field->bytes.size % sizeof(float) == 0 : field->wire_type == PB_WT_32BIT;
    case FIELD_DOUBLES:
        return packed ? field->bytes.size % sizeof(double) == 0 : field->wire_type == PB_WT_64BIT;
    default: return packed;
    }
}

Status message_scan(Span bytes, const Schema *schema, Message *message) {
    *message = (Message){};
    while (bytes.size) {
        const char *start = bytes.data;
        Field field;
        if (!wire_next(&bytes, &field))
            return fail(ERR_INVALID, "%s is truncated or damaged", schema->name);
        FieldKind kind = field.number < FIELD_LIMIT ? schema->kinds[field.number] : FIELD_OPAQUE;
        if (kind == FIELD_OPAQUE) continue;
        FieldSummary *summary = &message->fields[field.number];
        if (!has_kind(&field, kind) || (kind == FIELD_MESSAGE && summary->count))
            return fail(ERR_INVALID, "field %u of %s is damaged", field.number, schema->name);
        if (summary->count++ == 0) summary->range.data = start;
        summary->range.size = (size_t)(bytes.data - summary->range.data);
        summary->integer = field.integer;
        summary->bytes = field.bytes;
    }
    return OK;
}

Status wire_text(Arena *arena, Span bytes, const char **text) {
    *text = "";
    if (bytes.size == 0) return OK;
    TRY_ALLOC(*text = arena_span(arena, bytes));
    if (strlen(*text) != bytes.size)
        return fail(ERR_INVALID, "the name that starts with '%s' holds a NUL", *text);
    return OK;
}

bool repeated_next(Repeated *items) {
    for (Field field; wire_next(&items->rest, &field);) {
        items->bytes = field.bytes;
        if (field.number == items->number) return true;
    }
    return false;
}

Status message_ints(const Message *message, uint32_t number, size_t width, Arena *arena,
                    void **items, size_t *count) {
    *count = 0;
    for (Repeated run = repeated(message, number); repeated_next(&run);)
        for (size_t i = 0; i < run.bytes.size; i++) *count += !(run.bytes.data[i] & 0x80);
    char *out = *items = arena_alloc(arena, *count, width);
    TRY_ALLOC(out);
    for (Repeated run = repeated(message, number); repeated_next(&run);) {
        for (uint64_t value; run.bytes.size; out += width) {
            if (!wire_varint(&run.bytes, &value))
                return fail(ERR_INVALID, "a list of integers is damaged");
            memcpy(out, &value, width);
        }
    }
    return OK;
}

Status message_join(const Message *message, uint32_t number, Arena *arena, Span *joined) {
    char *out = arena_alloc(arena, message->fields[number].range.size, 1);
    TRY_ALLOC(out);
    *joined = (Span){out, 0};
    for (Repeated run = repeated(message, number); repeated_next(&run);) {
        copy_bytes(out + joined->size, run.bytes.data, run.bytes.size);
        joined->size += run.bytes.size;
    }
    return OK;
}

Status message_spans(const Message *message, uint32_t number, Arena *arena, Span **items) {
    Span *out = *items = arena_new(arena, Span, message->fields[number].count);
    TRY_ALLOC(out);
    for (Repeated item = repeated(message, number); repeated_next(&item);) *out++ = item.bytes;
    return OK;
}
