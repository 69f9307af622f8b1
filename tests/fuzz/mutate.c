#include "mutate.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

static unsigned state;

static size_t below(size_t limit) {
    return (size_t)rand_r(&state) % limit;
}

static int64_t edge_number(int64_t old) {
    static const int powers[] = {7, 8, 15, 16, 20, 31, 31, 32, 32, 36, 40, 53, 62, 63, 63};
    if (below(3) == 0) return (int64_t)((uint64_t)old + below(3) - 1);
    if (below(2)) return (int64_t)below(16) - 4;
    uint64_t number = (UINT64_C(1) << powers[below(COUNT_OF(powers))]) + below(3) - 1;
    return (int64_t)(below(3) ? number : -number);
}

static void append_span(Buffer *out, Span span) {
    buffer_append(out, span.data, span.size);
}

// ---- Protocol buffers, with no schema

enum { VARINT = 0, FIXED64 = 1, COUNTED = 2, FIXED32 = 5, MAX_FIELDS = 512 };

typedef struct {
    uint64_t key, number;
    Span whole, payload;
} Field;

static bool take_varint(Span *rest, uint64_t *number) {
    *number = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = (uint8_t)*rest->data++;
        rest->size--;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

static void append_varint(Buffer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7) buffer_append(out, &(uint8_t){number | 0x80}, 1);
    buffer_append(out, &(uint8_t){number}, 1);
}

// Returns 0 for what is no message.
static size_t split_fields(Span rest, Field fields[MAX_FIELDS]) {
    size_t count = 0;
    for (; rest.size && count < MAX_FIELDS; count++) {
        Field *field = &fields[count];
        const char *start = rest.data;
        if (!take_varint(&rest, &field->key) || field->key < 8 || field->key >= 8 * 32) return 0;
        unsigned type = field->key % 8;
        bool numbered = type == VARINT || type == COUNTED;
        if (numbered ? !take_varint(&rest, &field->number) : type != FIXED32) return 0;
        uint64_t size = type == COUNTED ? field->number : type == FIXED32 ? 4 : 0;
        if (size > rest.size) return 0;
        field->payload = (Span){rest.data, size};
        rest = (Span){rest.data + size, rest.size - size};
        field->whole = (Span){start, (size_t)(rest.data - start)};
    }
    return rest.size ? 0 : count;
}

// Names of operators, attributes and values that other inputs had, by depth and field.
static char remembered[8][32][64][32];

static void mutate_leaf(Field field, int depth, Buffer *out) {
    Span old = field.payload;
    char *name = remembered[depth % 8][field.key / 8][below(64)];
    bool is_name = old.size < 32 && old.size && isalpha((unsigned char)*old.data);
    if (is_name && *name && below(4)) {
        append_span(out, span_of(name));
    } else if (old.size && old.size % 8 == 0 && below(4)) {
        int64_t number;
        size_t at = below(old.size / 8) * 8;
        append_span(out, old);
        memcpy(&number, old.data + at, 8);
        memcpy(out->data + at, &(int64_t){edge_number(number)}, 8);
    } else if (buffer_append(out, old.data, old.size) == OK && buffer_reserve(out, 8) == OK) {
        out->size =
            LLVMFuzzerMutate(out->data, old.size, below(4) && old.size ? old.size : old.size + 8);
    }
    if (is_name) snprintf(name, 32, "%.*s", SPAN_ARGS(old));
}

static bool mutate_message(Span message, int depth, Buffer *out);

static void mutate_field(Field field, int depth, Buffer *out) {
    append_varint(out, field.key);
    if (field.key % 8 == VARINT) {
        append_varint(out, (uint64_t)edge_number((int64_t)field.number));
    } else if (field.key % 8 == FIXED32) {
        static const float edges[] = {0, -1, 1e-40F, 3e38F, __builtin_inff(), __builtin_nanf("")};
        buffer_append(out, &edges[below(COUNT_OF(edges))], 4);
    } else {
        SCOPED_BUFFER Buffer inner = {};
        if (!mutate_message(field.payload, depth + 1, &inner)) mutate_leaf(field, depth, &inner);
        append_varint(out, inner.size);
        append_span(out, buffer_span(&inner));
    }
}

static bool mutate_message(Span message, int depth, Buffer *out) {
    Field fields[MAX_FIELDS];
    size_t count = depth < 20 ? split_fields(message, fields) : 0;
    if (!count) return false;
    size_t chosen = below(count), action = below(depth ? 16 : 64);
    for (int tries = depth ? 0 : 4; tries--;) { // at the top, most often the graph
        size_t other = below(count);
        if (fields[other].whole.size > fields[chosen].whole.size) chosen = other;
    }
    for (size_t i = 0; i < count; i++) {
        if (i != chosen || action == 0) append_span(out, fields[i].whole);
        if (i == chosen && action <= 1) append_span(out, fields[below(count)].whole);
        if (i == chosen && action > 2) mutate_field(fields[i], depth, out);
    }
    return true;
}

// ---- JSON, wherever it stands among other bytes

// Some string, number or word, which is empty if none is found.
static Span pick_scalar(Span text) {
    const char *end = text.data + text.size, *start = text.data + below(text.size);
    while (start < end && !strchr(":,[", *start)) start++;
    while (start < end && *start && strchr(":,[ \n", *start)) start++;
    const char *stop = start;
    if (stop < end && *stop == '"') {
        stop = memchr(start + 1, '"', (size_t)(end - start - 1));
        stop = stop ? stop + 1 : start;
    } else {
        while (stop < end && (isalnum((unsigned char)*stop) || *stop == '-' || *stop == '.'))
            stop++;
    }
    return (Span){start, (size_t)(stop - start)};
}

static bool mutate_scalar(Span text, Buffer *out) {
    static const char *const words[] = {"null", "true", "false", "\"\"",  "[]",    "{}",
                                        "[0]",  "[[]]", "0.5",   "1e999", "\" \"", "\"\\u0000\""};
    Span old = pick_scalar(text);
    if (!old.size) return false;
    size_t before = (size_t)(old.data - text.data);
    buffer_append(out, text.data, before);
    if (below(3) == 0)
        append_span(out, span_of(words[below(COUNT_OF(words))]));
    else if (*old.data == '"' || below(8) == 0)
        append_span(out, pick_scalar(text));
    else
        buffer_printf(out, "%lld", (long long)edge_number(*old.data - '0'));
    buffer_append(out, old.data + old.size, text.size - before - old.size);
    return true;
}

size_t mutate(Syntax syntax, char *data, size_t size, size_t capacity, unsigned seed) {
    state = seed;
    SCOPED_BUFFER Buffer out = {};
    Span input = {data, size};
    bool done = false;
    if (syntax == SYNTAX_PROTOBUF)
        done = below(8) && mutate_message(input, 0, &out);
    else if (syntax != SYNTAX_BYTES)
        done = size && below(2) && mutate_scalar(input, &out);
    size_t new_size = out.size;
    if (done && new_size && new_size <= capacity)
        memcpy(data, out.data, new_size);
    else
        new_size = LLVMFuzzerMutate(data, size, capacity);
    uint64_t count;
    if (syntax == SYNTAX_COUNTED_JSON && new_size > 8 && data[8] == '{' && below(8)) {
        memcpy(&count, data, 8);
        memcpy(data, &(uint64_t){count + new_size - size}, 8);
    }
    return new_size;
}
