// A counted JSON header, then the tensors' bytes.
#include <math.h>
#include <stdlib.h>

#include "formats/bytes.h"
#include "formats/weights/reader.h"

enum { MAX_HEADER_SIZE = 100 * 1000 * 1000 };

static const struct {
    const char *name;
    DataType type;
} types[] = {
    {"F32", TYPE_FLOAT32},
    {"F16", TYPE_FLOAT16},
    {"BF16", TYPE_BFLOAT16},
    {"F64", TYPE_FLOAT64},
    {"I64", TYPE_INT64},
    {"I32", TYPE_INT32},
    {"I16", TYPE_INT16},
    {"I8", TYPE_INT8},
    {"U64", TYPE_UINT64},
    {"U32", TYPE_UINT32},
    {"U16", TYPE_UINT16},
    {"U8", TYPE_UINT8},
    {"BOOL", TYPE_BOOL},
    {"C64", TYPE_COMPLEX64},
    {"F8_E4M3", TYPE_FLOAT8_E4M3FN},
    {"F8_E5M2", TYPE_FLOAT8_E5M2},
    {"F8_E8M0", TYPE_FLOAT8_E8M0},
};

static Status read_type(const cJSON *entry, DataType *type) {
    const char *name = "";
    TRY(json_string(entry, "dtype", &name));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *type = types[i].type;
        if (str_equal(name, types[i].name)) return OK;
    }
    return fail(ERR_UNSUPPORTED, "the type \"%s\" is not supported", name);
}

static Status read_sizes(const cJSON *entry, const char *key, int64_t sizes[MAX_RANK], int *count) {
    const cJSON *list = json_get(entry, key), *item;
    if (!cJSON_IsArray(list)) return fail(ERR_INVALID, "\"%s\" must be a list", key);
    *count = 0;
    cJSON_ArrayForEach (item, list) {
        double size = cJSON_GetNumberValue(item);
        if (!(size >= 0 && size <= 0x1p53 && size == floor(size)))
            return fail(ERR_INVALID, "\"%s\" must hold sizes", key);
        if (*count == MAX_RANK)
            return fail(ERR_UNSUPPORTED, "\"%s\" has more than %d items", key, MAX_RANK);
        sizes[(*count)++] = (int64_t)size;
    }
    return OK;
}

static Status read_entry(const cJSON *entry, Span data, Weight *weight) {
    DataType type;
    int64_t dims[MAX_RANK], offsets[MAX_RANK];
    int rank, offset_count;
    size_t size;
    TRY(read_type(entry, &type));
    TRY(read_sizes(entry, "shape", dims, &rank));
    TRY(read_sizes(entry, "data_offsets", offsets, &offset_count));
    TRY(checked_byte_size(type, rank, dims, &size));
    if (offset_count != 2 || offsets[1] - offsets[0] != (int64_t)size)
        return fail(ERR_INVALID, "its offsets do not fit its shape %s", dims_text(rank, dims).text);
    if ((size_t)offsets[1] > data.size) return fail(ERR_INVALID, "the file is cut short");
    *weight = weight_dense(type, rank, dims, data.data + offsets[0]);
    weight->mapped = true;
    return OK;
}

static int by_position(const void *left, const void *right) {
    const Span *a = left, *b = right;
    if (a->data != b->data) return a->data < b->data ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static Status check_coverage(Span *ranges, size_t count, Span data) {
    qsort(ranges, count, sizeof *ranges, by_position);
    const char *next = data.data;
    size_t i = 0;
    for (; i < count && ranges[i].data == next; i++) next += ranges[i].size;
    if (i == count && next == data.data + data.size) return OK;
    return fail(ERR_INVALID, "its tensors overlap or leave bytes unused");
}

Status safetensors_read(Span contents, WeightList *list) {
    SCOPED_ARENA Arena scratch = {};
    Span text;
    TRY(take_counted(&contents, sizeof(uint64_t), &text));
    if (text.size > MAX_HEADER_SIZE)
        return fail(ERR_UNSUPPORTED, "its header is larger than %d bytes", MAX_HEADER_SIZE);
    cJSON *header, *entry;
    TRY_IN(json_parse(&scratch, text, &header), "its header");
    if (!cJSON_IsObject(header)) return fail(ERR_INVALID, "its header is no JSON object");

    Span *ranges = arena_new(&scratch, Span, (size_t)cJSON_GetArraySize(header));
    TRY_ALLOC(ranges);
    size_t count = 0;
    cJSON_ArrayForEach (entry, header) {
        if (str_equal(entry->string, "__metadata__")) continue;
        Weight weight;
        TRY_IN(read_entry(entry, contents, &weight), "%s", entry->string);
        TRY(weight_list_add(list, span_of(entry->string), weight));
        ranges[count++] = (Span){weight.data, weight_byte_size(&weight)};
    }
    return check_coverage(ranges, count, contents);
}
