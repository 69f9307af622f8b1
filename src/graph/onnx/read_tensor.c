#include "graph/onnx/read.h"

// The field that holds a type when it is not raw.
static uint32_t typed_field(DataType type) {
    switch (type) {
    case TYPE_FLOAT32:
    case TYPE_COMPLEX64: return PB_TENSOR_FLOATS;
    case TYPE_FLOAT64:
    case TYPE_COMPLEX128: return PB_TENSOR_DOUBLES;
    case TYPE_INT64: return PB_TENSOR_INT64S;
    case TYPE_UINT32:
    case TYPE_UINT64: return PB_TENSOR_UINT64S;
    case TYPE_STRING: return PB_TENSOR_STRINGS;
    default: return PB_TENSOR_INT32S;
    }
}

static Status read_typed(Reader *reader, const Message *message, DataType type, Span *data,
                         bool *in_place) {
    uint32_t number = typed_field(type);
    const FieldSummary *field = &message->fields[number];
    if (number == PB_TENSOR_FLOATS || number == PB_TENSOR_DOUBLES) {
        *in_place = field->count == 1;
        *data = field->bytes;
        return *in_place ? OK : message_join(message, number, reader->arena, data);
    }
    if (number == PB_TENSOR_STRINGS) {
        Span *texts;
        TRY(message_spans(message, number, reader->arena, &texts));
        *data = (Span){(const char *)texts, field->count * sizeof *texts};
        return OK;
    }
    size_t count, width = MAX(type_size(type), 1); // narrower types come packed, a byte an entry
    void *items;
    TRY(message_ints(message, number, width, reader->arena, &items, &count));
    *data = (Span){items, count * width};
    return OK;
}

static Status read_elements(Reader *reader, const Message *message, size_t size,
                            StoredTensor *tensor) {
    Weight *weight = &tensor->weight;
    Span data = message->fields[PB_TENSOR_RAW].bytes;
    bool in_place = data.size > 0;
    if (weight->type == TYPE_STRING && (in_place || tensor->external))
        return fail(ERR_INVALID, "strings cannot be stored as raw bytes");
    if (tensor->external) {
        weight->mapped = true;
        return external_find(&reader->external, message, size, &weight->data);
    }
    if (!in_place) TRY(read_typed(reader, message, weight->type, &data, &in_place));
    if (data.size != size)
        return fail(ERR_INVALID, "%s %s needs %zu bytes of data, but has %zu",
                    type_name(weight->type), dims_text(weight->rank, weight->dims).text, size,
                    data.size);
    weight->data = data.data;
    weight->mapped = in_place && reader->mapped;
    return OK;
}

static bool is_external(const Message *tensor) {
    return tensor->fields[PB_TENSOR_LOCATION].integer == LOCATION_EXTERNAL;
}

Status check_copied_tensor(Span bytes) {
    Message message;
    TRY(message_scan(bytes, &TENSOR_SCHEMA, &message));
    if (!is_external(&message)) return OK;
    return fail(ERR_UNSUPPORTED,
                "external data is read only for single, dense tensors of a known "
                "type and at most %d dimensions",
                MAX_RANK);
}

static Weight unread_weight(void) {
    return weight_dense(TYPE_UNDEFINED, 1, &(Dim){}, "");
}

static Status read_weight(Reader *reader, const Message *message, StoredTensor *tensor) {
    uint64_t number = message->fields[PB_TENSOR_TYPE].integer;
    if (number == TYPE_UNDEFINED) return fail(ERR_INVALID, "it has no element type");
    DataType type = (DataType)MIN(number, INT32_MAX);
    void *dims;
    size_t rank, size;
    TRY(message_ints(message, PB_TENSOR_DIMS, sizeof(Dim), reader->arena, &dims, &rank));
    if (!type_bits(type) || rank > MAX_RANK || message->fields[PB_TENSOR_SEGMENT].count) {
        tensor->weight = unread_weight();
        return check_copied_tensor(tensor->source);
    }
    TRY(checked_byte_size(type, (int)rank, dims, &size));
    tensor->weight = weight_dense(type, (int)rank, dims, nullptr);
    tensor->external = is_external(message);
    return read_elements(reader, message, size, tensor);
}

Status read_tensor(Reader *reader, Span bytes, const StoredTensor **tensor, Span *name) {
    Message message;
    TRY(reader_scan(reader, bytes, &TENSOR_SCHEMA, &message));
    *name = message.fields[PB_TENSOR_NAME].bytes;
    StoredTensor *stored = arena_new(reader->arena, StoredTensor, 1);
    TRY_ALLOC(*tensor = stored);
    stored->source = bytes;
    TRY_IN(read_weight(reader, &message, stored), "tensor '%.*s'", (int)MIN(name->size, 256),
           name->size ? name->data : "");
    return OK;
}

Status read_sparse_tensor(Reader *reader, Span bytes, const StoredTensor **tensor, Span *name) {
    Message message, values;
    TRY(reader_scan(reader, bytes, &SPARSE_SCHEMA, &message));
    TRY(message_scan(message.fields[PB_SPARSE_VALUES].bytes, &TENSOR_SCHEMA, &values));
    *name = values.fields[PB_TENSOR_NAME].bytes;
    StoredTensor *stored = arena_new(reader->arena, StoredTensor, 1);
    TRY_ALLOC(*tensor = stored);
    *stored = (StoredTensor){.weight = unread_weight(), .source = bytes, .sparse = true};
    TRY(check_copied_tensor(message.fields[PB_SPARSE_VALUES].bytes));
    return check_copied_tensor(message.fields[PB_SPARSE_INDICES].bytes);
}

static Status read_shape(Arena *arena, Span bytes, Declaration *declaration) {
    Message shape, dimension;
    TRY(message_scan(bytes, &SHAPE_SCHEMA, &shape));
    if (shape.fields[PB_SHAPE_DIM].count > MAX_RANK) return OK;
    declaration->rank = 0;
    for (Repeated item = repeated(&shape, PB_SHAPE_DIM); repeated_next(&item);) {
        TRY(message_scan(item.bytes, &DIMENSION_SCHEMA, &dimension));
        const FieldSummary *size = &dimension.fields[PB_DIMENSION_SIZE];
        Span name = dimension.fields[PB_DIMENSION_NAME].bytes;
        int axis = declaration->rank++;
        // Some exporters write -1 for a dynamic axis.
        bool is_size = size->count && size->integer <= MAX_TENSOR_BYTES;
        declaration->dims[axis] = is_size ? (Dim)size->integer : DIM_UNKNOWN;
        if (!is_size && name.size) TRY(wire_text(arena, name, &declaration->dim_names[axis]));
    }
    return OK;
}

Status read_declaration(Arena *arena, Span bytes, Declaration *declaration, Span *name) {
    *declaration = (Declaration){.rank = RANK_UNKNOWN, .source = bytes};
    Message message;
    TRY(message_scan(bytes, &INFO_SCHEMA, &message));
    *name = message.fields[PB_INFO_NAME].bytes;
    TRY(message_scan(message.fields[PB_INFO_TYPE].bytes, &TYPE_OF_SCHEMA, &message));
    declaration->is_tensor = message.fields[PB_TYPE_OF_TENSOR].count > 0;
    TRY(message_scan(message.fields[PB_TYPE_OF_TENSOR].bytes, &TENSOR_TYPE_SCHEMA, &message));
    declaration->type = (DataType)MIN(message.fields[PB_TENSOR_TYPE_ELEMENT].integer, INT32_MAX);
    if (!message.fields[PB_TENSOR_TYPE_SHAPE].count) return OK;
    return read_shape(arena, message.fields[PB_TENSOR_TYPE_SHAPE].bytes, declaration);
}
