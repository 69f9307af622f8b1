#include <utf8proc.h>

#include "base/file.h"
#include "base/weight.h"
#include "formats/archive.h"
#include "formats/bytes.h"
#include "formats/npy.h"
#include "formats/npy_types.h"

typedef struct {
    DataType type;
    char kind;
    size_t item_size; // as stored
    bool big_endian, fortran_order;
    int rank;
    Dim dims[MAX_RANK];
} Header;

// ---- The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

static Status malformed(void) {
    return fail(ERR_INVALID, "the array's header is malformed");
}

static void skip(Span *text, size_t count) {
    *text = (Span){text->data + count, text->size - count};
}

static bool accept(Span *text, const char *word) {
    while (text->size && text->data[0] == ' ') skip(text, 1);
    if (!span_starts_with(*text, span_of(word))) return false;
    skip(text, strlen(word));
    return true;
}

static bool accept_quoted(Span *text, Span *quoted) {
    if (!accept(text, "'") && !accept(text, "\"")) return false;
    const char *end = memchr(text->data, text->data[-1], text->size);
    if (!end) return false;
    *quoted = (Span){text->data, (size_t)(end - text->data)};
    skip(text, quoted->size + 1);
    return true;
}

static bool accept_size(Span *text, Dim *size) {
    enum { MAX_DIGITS = 15 };
    size_t digits = 0;
    for (*size = 0; digits < MIN(text->size, MAX_DIGITS); digits++) {
        if (text->data[digits] < '0' || text->data[digits] > '9') break;
        *size = *size * 10 + (text->data[digits] - '0');
    }
    skip(text, digits);
    return digits > 0;
}

static Status parse_shape(Span *text, Header *header) {
    if (!accept(text, "(")) return malformed();
    for (header->rank = 0; !accept(text, ")"); header->rank++) {
        if (header->rank == MAX_RANK)
            return fail(ERR_UNSUPPORTED, "the array has more than %d axes", MAX_RANK);
        if (!accept_size(text, &header->dims[header->rank])) return malformed();
        accept(text, "L"); // from Python 2
        accept(text, ",");
    }
    return OK;
}

static Status parse_type(Span *text, Header *header) {
    Span name;
    if (accept(text, "[")) return fail(ERR_UNSUPPORTED, "structured arrays are not supported");
    if (!accept_quoted(text, &name) || name.size < 2) return malformed();
    header->big_endian = name.data[0] == '>';
    header->kind = name.data[1];
    if (header->kind == 'O')
        return fail(ERR_UNSUPPORTED, "an object array is a pickle, which is never read: save "
                                     "texts with dtype=str, and ragged rows padded");
    Span digits = {name.data + 2, name.size - 2};
    Dim width;
    if (accept_size(&digits, &width) && !digits.size && width > 0) {
        header->item_size = (size_t)width * (header->kind == 'U' ? sizeof(int32_t) : 1);
        header->type = TYPE_STRING;
        if (header->kind == 'U' || header->kind == 'S') return OK;
        for (header->type = TYPE_FLOAT32; header->type <= TYPE_COMPLEX128; header->type++)
            if (header->kind && npy_kind(header->type) == header->kind &&
                type_size(header->type) == header->item_size)
                return OK;
    }
    return fail(ERR_UNSUPPORTED, "arrays of type '%.*s' are not supported", SPAN_ARGS(name));
}

static Status parse_header(Span text, Header *header) {
    *header = (Header){.rank = RANK_UNKNOWN};
    if (!accept(&text, "{")) return malformed();
    while (!accept(&text, "}")) {
        Span key;
        if (!accept_quoted(&text, &key) || !accept(&text, ":")) return malformed();
        if (span_is(key, "descr"))
            TRY(parse_type(&text, header));
        else if (span_is(key, "shape"))
            TRY(parse_shape(&text, header));
        else if (!span_is(key, "fortran_order") ||
                 !((header->fortran_order = accept(&text, "True")) || accept(&text, "False")))
            return malformed();
        accept(&text, ",");
    }
    return header->type == TYPE_UNDEFINED || header->rank == RANK_UNKNOWN ? malformed() : OK;
}

// ---- The elements

static Status swap_bytes(Arena *arena, const Header *header, Span *data) {
    size_t unit = header->kind == 'U'   ? sizeof(int32_t)
                  : header->kind == 'S' ? 1
                  : header->kind == 'c' ? header->item_size / 2
                                        : header->item_size;
    char *swapped = arena_alloc(arena, data->size, 1);
    TRY_ALLOC(swapped);
    for (size_t i = 0; i < data->size; i++) swapped[i] = data->data[i ^ (unit - 1)];
    data->data = swapped;
    return OK;
}

// UTF-8 never takes more than the four bytes of a stored character.
static Status encode_utf8(Span stored, char *out, Span *text) {
    *text = (Span){out, 0};
    for (size_t at = 0; at < stored.size; at += sizeof(int32_t)) {
        int32_t character;
        memcpy(&character, stored.data + at, sizeof character);
        if (!utf8proc_codepoint_valid(character))
            return fail(ERR_INVALID, "a string holds U+%X, which is no character", character);
        text->size += (size_t)utf8proc_encode_char(character, (uint8_t *)out + text->size);
    }
    return OK;
}

static Status read_strings(Arena *arena, const Header *header, Span data, const void **elements) {
    size_t width = header->item_size, count = data.size / width;
    Span *strings = arena_new(arena, Span, count);
    char *encoded = arena_alloc(arena, header->kind == 'U' ? data.size : 0, 1);
    TRY_ALLOC(strings && encoded);
    for (size_t i = 0; i < count; i++) {
        Span text = {data.data + i * width, width};
        if (header->kind == 'U') TRY(encode_utf8(text, encoded + i * width, &text));
        while (text.size && text.data[text.size - 1] == '\0') text.size--; // the padding
        strings[i] = text;
    }
    *elements = strings;
    return OK;
}

static Status parse_array(Arena *arena, Span contents, Tensor *tensor) {
    if (!span_starts_with(contents, MAGIC(NPY_MAGIC)))
        return fail(ERR_INVALID, "not a NumPy .npy or .npz file");
    skip(&contents, strlen(NPY_MAGIC));
    Span version, text, data;
    TRY(take_bytes(&contents, 2, &version));
    if (version.data[0] < 1 || version.data[0] > 3)
        return fail(ERR_UNSUPPORTED, "version %d of the .npy format is unknown", version.data[0]);
    TRY(take_counted(&contents, version.data[0] == 1 ? 2 : 4, &text));
    Header header;
    TRY(parse_header(text, &header));

    size_t size;
    TRY(checked_byte_size(header.type, header.rank, header.dims, &size));
    if (!size_mul(dims_product(header.dims, 0, header.rank), header.item_size, &size))
        return malformed();
    TRY(take_bytes(&contents, size, &data));
    if (header.big_endian) TRY(swap_bytes(arena, &header, &data));

    Weight view = weight_dense(header.type, header.rank, header.dims, data.data);
    if (header.type == TYPE_STRING) TRY(read_strings(arena, &header, data, &view.data));
    for (int i = 0; header.fortran_order && i < view.rank; i++)
        view.strides[i] = (int64_t)dims_product(view.dims, 0, i);
    return weight_tensor(&view, arena, tensor);
}

static Status parse_archive(Arena *arena, Span contents, NpyArrays *arrays) {
    SCOPED_ARENA Arena scratch = {};
    ZipArchive *archive;
    TRY(archive_open(&scratch, contents, &archive));
    TRY_ALLOC(arrays->items = arena_new(arena, NpyArray, archive_count(archive)));
    for (; arrays->count < archive_count(archive); arrays->count++) {
        NpyArray *array = &arrays->items[arrays->count];
        const char *name = archive_name(archive, arrays->count);
        size_t length = strlen(name) - (str_ends_with(name, ".npy") ? strlen(".npy") : 0);
        TRY_ALLOC(array->name = arena_span(arena, (Span){name, length}));
        ZipMember member;
        TRY(archive_read(archive, arrays->count, arena, &member));
        TRY_IN(parse_array(arena, member.contents, &array->tensor), "%s", array->name);
    }
    return OK;
}

Status npy_parse(Arena *arena, Span contents, NpyArrays *arrays) {
    *arrays = (NpyArrays){.archive = is_zip(contents)};
    if (arrays->archive) return parse_archive(arena, contents, arrays);
    TRY_ALLOC(arrays->items = arena_new(arena, NpyArray, 1));
    arrays->items->name = "";
    arrays->count = 1;
    return parse_array(arena, contents, &arrays->items->tensor);
}

Status npy_load(Arena *arena, const char *path, NpyArrays *arrays) {
    Span contents;
    TRY(file_map(arena, path, &contents));
    TRY_IN(npy_parse(arena, contents, arrays), "%s", path);
    return OK;
}
