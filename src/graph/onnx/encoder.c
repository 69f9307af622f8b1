#include "graph/onnx/encoder.h"

#include <pb_encode.h>

#include "base/interrupt.h"

enum { MAX_VARINT = 10, BORROW_FROM = 4096, CHUNK_BYTES = 1 << 20 };

typedef enum { INSERT_LENGTH, INSERT_END, INSERT_PADDING, INSERT_BYTES, INSERT_WEIGHT } InsertKind;

typedef struct Insert {
    InsertKind kind;
    size_t at;   // the place in the encoder's text
    size_t size; // how many bytes it puts there
    union {
        struct {
            uint64_t start, length; // of the nested message
        };
        size_t opening;  // the index of the INSERT_LENGTH that an INSERT_END closes
        uint32_t number; // of the field that pads
        const char *bytes;
        const Weight *weight;
    };
} Insert;

void wire_encoder_free(WireEncoder *encoder) {
    buffer_free(&encoder->text);
    mem_free(encoder->inserts.items);
    *encoder = (WireEncoder){};
}

static void add_insert(WireEncoder *encoder, Insert insert) {
    insert.at = encoder->text.size;
    if (array_push(&encoder->inserts, insert) != OK) encoder->text.status = ERR_MEMORY;
}

static size_t encode_varint(uint64_t value, pb_byte_t bytes[MAX_VARINT]) {
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, MAX_VARINT);
    pb_encode_varint(&stream, value);
    return stream.bytes_written;
}

static void add_varint(WireEncoder *encoder, uint64_t value) {
    pb_byte_t bytes[MAX_VARINT];
    buffer_append(&encoder->text, bytes, encode_varint(value, bytes));
}

static void add_bytes(WireEncoder *encoder, Span bytes) {
    if (bytes.size >= BORROW_FROM)
        add_insert(encoder, (Insert){INSERT_BYTES, .size = bytes.size, .bytes = bytes.data});
    else
        buffer_append(&encoder->text, bytes.data, bytes.size);
}

static uint64_t tag_of(uint32_t number, pb_wire_type_t type) {
    return (uint64_t)number << 3 | type;
}

// Copies the source's fields up to the first whose number is past `limit`.
static void copy_source(Draft *draft, uint32_t limit) {
    Field field;
    for (Span rest = draft->uncopied; wire_next(&rest, &field) && field.number <= limit;) {
        Span whole = {draft->uncopied.data, draft->uncopied.size - rest.size};
        if (field.number >= FIELD_LIMIT || !(draft->replaced & FIELD_BIT(field.number)))
            add_bytes(draft->encoder, whole);
        draft->uncopied = rest;
    }
}

static void start_field(Draft *draft, uint32_t number, pb_wire_type_t type) {
    copy_source(draft, number);
    add_varint(draft->encoder, tag_of(number, type));
}

void draft_begin(Draft *draft, WireEncoder *encoder, const Schema *schema, Span source) {
    *draft = (Draft){.encoder = encoder,
                     .has_source = source.data != nullptr,
                     .uncopied = source,
                     .length_insert = SIZE_MAX};
    Status status = message_scan(source, schema, &draft->source);
    if (status != OK) encoder->text.status = status;
    for (uint32_t number = 0; number < FIELD_LIMIT; number++)
        if (schema->kinds[number] != FIELD_OPAQUE) draft->replaced |= FIELD_BIT(number);
}

void draft_nest(Draft *draft, Draft *outer, uint32_t number, const Schema *schema, Span source) {
    start_field(outer, number, PB_WT_STRING);
    draft_begin(draft, outer->encoder, schema, source);
    draft->length_insert = draft->encoder->inserts.count;
    add_insert(draft->encoder, (Insert){INSERT_LENGTH, .size = 1});
}

void draft_end(Draft *draft) {
    copy_source(draft, UINT32_MAX);
    if (draft->length_insert != SIZE_MAX)
        add_insert(draft->encoder, (Insert){INSERT_END, .opening = draft->length_insert});
}

void put_int(Draft *draft, uint32_t number, int64_t value) {
    start_field(draft, number, PB_WT_VARINT);
    add_varint(draft->encoder, (uint64_t)value);
}

void put_float(Draft *draft, uint32_t number, float value) {
    start_field(draft, number, PB_WT_32BIT);
    buffer_append(&draft->encoder->text, &value, sizeof value);
}

void put_bytes(Draft *draft, uint32_t number, Span bytes) {
    start_field(draft, number, PB_WT_STRING);
    add_varint(draft->encoder, bytes.size);
    add_bytes(draft->encoder, bytes);
}

void put_text(Draft *draft, uint32_t number, const char *text) {
    start_field(draft, number, PB_WT_STRING);
    add_varint(draft->encoder, strlen(text));
    buffer_append(&draft->encoder->text, text, strlen(text));
}

void put_weight(Draft *draft, uint32_t number, const Weight *weight) {
    size_t size = weight_byte_size(weight);
    start_field(draft, number, PB_WT_STRING);
    add_varint(draft->encoder, size);
    add_insert(draft->encoder, (Insert){INSERT_WEIGHT, .size = size, .weight = weight});
}

void put_padding(Draft *draft, uint32_t number) {
    copy_source(draft, number);
    add_insert(draft->encoder, (Insert){INSERT_PADDING, .number = number});
}

void put_optional_int(Draft *draft, uint32_t number, int64_t value) {
    if (value || draft_had(draft, number)) put_int(draft, number, value);
}

void put_optional_text(Draft *draft, uint32_t number, const char *text) {
    if ((text && text[0]) || draft_had(draft, number)) put_text(draft, number, text ? text : "");
}

// A field takes at least its tag and its length, so one byte of padding takes another round.
static size_t padding_before(uint64_t data_offset) {
    size_t missing = round_up(data_offset, CACHE_LINE) - data_offset;
    return missing == 1 ? missing + CACHE_LINE : missing;
}

// Returns false if a length needed more bytes than it had, which moves everything after it.
static bool lay_out(WireEncoder *encoder) {
    bool settled = true;
    uint64_t inserted = 0;
    for (size_t i = 0; i < encoder->inserts.count; i++) {
        Insert *insert = &encoder->inserts.items[i];
        if (insert->kind == INSERT_PADDING) insert->size = padding_before(inserted + insert[1].at);
        inserted += insert->size;
        if (insert->kind == INSERT_LENGTH) insert->start = inserted + insert->at;
        if (insert->kind != INSERT_END) continue;
        Insert *opening = &encoder->inserts.items[insert->opening];
        opening->length = inserted + insert->at - opening->start;
        size_t width = encode_varint(opening->length, (pb_byte_t[MAX_VARINT]){});
        if (width > opening->size) settled = false;
        opening->size = MAX(opening->size, width); // it never shrinks, so the layout settles
    }
    encoder->size = inserted + encoder->text.size;
    return settled;
}

Status wire_encoder_finish(WireEncoder *encoder) {
    TRY(encoder->text.status);
    while (!lay_out(encoder)) continue;
    return OK;
}

// Pages behind the rows that are done can go, unless later rows share them, as in a transpose.
static void release_rows(const Weight *weight, size_t first, size_t end) {
    if (weight->rank == 0 || !type_size(weight->type)) return;
    if (weight->strides[0] < weight->strides[weight->rank - 1]) return;
    size_t row_size = dims_product(weight->dims, 1, weight->rank), first_row = first / row_size;
    Weight rows = weight_slice(*weight, 0, (Dim)first_row, (Dim)(end / row_size - first_row));
    weight_release_pages(&rows);
}

Status weight_stream(const Weight *weight, Sink sink) {
    size_t bits = type_bits(weight->type), total = weight_count(weight);
    size_t step = (size_t)CHUNK_BYTES * 8 / bits;
    SCOPED(mem_release) char *chunk = nullptr;
    if (!weight_is_dense(weight))
        TRY_ALLOC(chunk = mem_alloc(MIN(weight_byte_size(weight), CHUNK_BYTES), 1));
    for (size_t first = 0; first < total; first += step) {
        TRY(interrupt_poll());
        size_t count = MIN(step, total - first);
        if (chunk) weight_read(weight, first, count, chunk);
        const char *data = chunk ? chunk : (const char *)weight->data + first * bits / 8;
        TRY(sink_write(sink, data, ceil_div(count * bits, 8)));
        if (total > step) release_rows(weight, first, first + count);
    }
    weight_release_pages(weight);
    return OK;
}

// Small parts gather in `pending`, so that the sink sees few calls.
static Status flush(Buffer *pending, Sink sink) {
    TRY(pending->status);
    TRY(sink_write(sink, pending->data, pending->size));
    buffer_clear(pending);
    return OK;
}

static Status stream_insert(const Insert *insert, Buffer *pending, Sink sink) {
    pb_byte_t bytes[2 * CACHE_LINE] = {};
    switch (insert->kind) {
    case INSERT_LENGTH:
        encode_varint(insert->length, bytes);
        for (size_t i = 0; i + 1 < insert->size; i++) bytes[i] |= 0x80;
        return buffer_append(pending, bytes, insert->size);
    case INSERT_PADDING:
        memset(bytes, '_', sizeof bytes);
        bytes[0] = (pb_byte_t)tag_of(insert->number, PB_WT_STRING);
        bytes[1] = (pb_byte_t)(insert->size - 2);
        return buffer_append(pending, bytes, insert->size);
    case INSERT_BYTES:
        TRY(flush(pending, sink));
        return sink_write(sink, insert->bytes, insert->size);
    case INSERT_WEIGHT:
        if (insert->size < BORROW_FROM) return weight_stream(insert->weight, buffer_sink(pending));
        TRY(flush(pending, sink));
        return weight_stream(insert->weight, sink);
    default: return OK;
    }
}

Status wire_encoder_stream(const WireEncoder *encoder, Sink sink) {
    SCOPED_BUFFER Buffer pending = {};
    const char *text = buffer_text(&encoder->text);
    size_t done = 0;
    for (size_t i = 0; i < encoder->inserts.count; i++) {
        const Insert *insert = &encoder->inserts.items[i];
        TRY(buffer_append(&pending, text + done, insert->at - done));
        done = insert->at;
        TRY(stream_insert(insert, &pending, sink));
        if (pending.size >= CHUNK_BYTES) TRY(flush(&pending, sink));
    }
    TRY(buffer_append(&pending, text + done, encoder->text.size - done));
    return flush(&pending, sink);
}
