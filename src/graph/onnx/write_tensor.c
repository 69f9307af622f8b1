#include <stdio.h>

#include "graph/onnx/read.h"
#include "graph/onnx/write.h"

enum { MIN_EXTERNAL_BYTES = 1024, PAGE_ALIGN_FROM = 1 << 20, PAGE_BYTES = 4096 };

static void put_entry(Draft *outer, uint32_t number, const char *key, const char *value) {
    Draft entry;
    draft_nest(&entry, outer, number, &ENTRY_SCHEMA, (Span){});
    put_text(&entry, PB_ENTRY_KEY, key);
    put_text(&entry, PB_ENTRY_VALUE, value);
    draft_end(&entry);
}

static Status put_external(Writer *writer, Draft *tensor, const Weight *weight) {
    size_t size = weight_byte_size(weight);
    size_t offset =
        round_up(writer->external_size, size < PAGE_ALIGN_FROM ? CACHE_LINE : PAGE_BYTES);
    TRY(arena_push(&writer->arena, &writer->external, (ExternalWeight){weight, offset}));
    writer->external_size = offset + size;
    char digits[24];
    put_entry(tensor, PB_TENSOR_EXTERNAL, "location", writer->location);
    snprintf(digits, sizeof digits, "%zu", offset);
    put_entry(tensor, PB_TENSOR_EXTERNAL, "offset", digits);
    snprintf(digits, sizeof digits, "%zu", size);
    put_entry(tensor, PB_TENSOR_EXTERNAL, "length", digits);
    put_int(tensor, PB_TENSOR_LOCATION, LOCATION_EXTERNAL);
    return OK;
}

static void put_name(Draft *tensor, const char *name) {
    if (name) put_text(tensor, PB_TENSOR_NAME, name);
}

// A model that is saved as it was read keeps its layout, and so usually its very bytes.
static bool wants_alignment(const Model *model, const Weight *weight, const StoredTensor *stored) {
    if (model->unpadded || weight_byte_size(weight) < CACHE_LINE) return false;
    if (!stored || stored->external || !model->as_read) return true;
    return ((const char *)weight->data - model->source.data) % CACHE_LINE == 0;
}

static void put_raw(const Writer *writer, Draft *tensor, const char *name, const Weight *weight,
                    const StoredTensor *stored) {
    if (name && wants_alignment(writer->model, weight, stored)) put_padding(tensor, PB_TENSOR_NAME);
    put_name(tensor, name);
    put_weight(tensor, PB_TENSOR_RAW, weight);
}

static void put_as_stored(const Writer *writer, Draft *tensor, const char *name,
                          const StoredTensor *stored) {
    bool is_raw = stored->weight.type && tensor->source.fields[PB_TENSOR_RAW].bytes.size;
    tensor->replaced =
        (name ? FIELD_BIT(PB_TENSOR_NAME) : 0) | (is_raw ? FIELD_BIT(PB_TENSOR_RAW) : 0);
    if (is_raw)
        put_raw(writer, tensor, name, &stored->weight, stored);
    else
        put_name(tensor, name);
}

static void put_strings(Draft *tensor, const Weight *weight) {
    for (size_t i = 0, count = weight_count(weight); i < count; i++) {
        Span text;
        weight_read(weight, i, 1, &text);
        put_bytes(tensor, PB_TENSOR_STRINGS, text);
    }
}

static Status put_afresh(Writer *writer, Draft *tensor, const char *name, const Weight *weight,
                         bool external) {
    if (!name) tensor->replaced &= ~FIELD_BIT(PB_TENSOR_NAME);
    for (int i = 0; i < weight->rank; i++) put_int(tensor, PB_TENSOR_DIMS, weight->dims[i]);
    put_int(tensor, PB_TENSOR_TYPE, weight->type);
    if (weight->type == TYPE_STRING) put_strings(tensor, weight);
    if (weight->type == TYPE_STRING || external)
        put_name(tensor, name);
    else
        put_raw(writer, tensor, name, weight, nullptr);
    if (external) return put_external(writer, tensor, weight);
    // The onnx package too leaves the field set when it takes external data in.
    put_optional_int(tensor, PB_TENSOR_LOCATION, LOCATION_DEFAULT);
    return OK;
}

Status put_tensor(Writer *writer, Draft *outer, uint32_t number, const char *name,
                  const Weight *weight, const StoredTensor *stored) {
    bool external = writer->location && weight->type != TYPE_STRING &&
                    weight_byte_size(weight) >= MIN_EXTERNAL_BYTES;
    Draft tensor;
    draft_nest(&tensor, outer, number, &TENSOR_SCHEMA, stored ? stored->source : (Span){});
    if (stored && weight == &stored->weight && !stored->external && !external)
        put_as_stored(writer, &tensor, name, stored);
    else
        TRY(put_afresh(writer, &tensor, name, weight, external));
    draft_end(&tensor);
    return OK;
}

void put_sparse_tensor(Draft *outer, uint32_t number, const char *name, Span source) {
    Draft sparse, values;
    draft_nest(&sparse, outer, number, &SPARSE_SCHEMA, source);
    sparse.replaced = FIELD_BIT(PB_SPARSE_VALUES);
    draft_nest(&values, &sparse, PB_SPARSE_VALUES, &TENSOR_SCHEMA,
               sparse.source.fields[PB_SPARSE_VALUES].bytes);
    values.replaced = FIELD_BIT(PB_TENSOR_NAME);
    put_name(&values, name);
    draft_end(&values);
    draft_end(&sparse);
}

static bool declares_the_same(const Declaration *a, const Declaration *b) {
    if (a->type != b->type || a->is_tensor != b->is_tensor || a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++) {
        const char *left = a->dim_names[i], *right = b->dim_names[i];
        if (a->dims[i] != b->dims[i] || (left && right ? !str_equal(left, right) : left != right))
            return false;
    }
    return true;
}

static void put_shape(Draft *tensor_type, const Declaration *declared) {
    Draft shape, dimension;
    draft_nest(&shape, tensor_type, PB_TENSOR_TYPE_SHAPE, &SHAPE_SCHEMA,
               tensor_type->source.fields[PB_TENSOR_TYPE_SHAPE].bytes);
    Repeated old = repeated(&shape.source, PB_SHAPE_DIM);
    for (int i = 0; i < declared->rank; i++) {
        draft_nest(&dimension, &shape, PB_SHAPE_DIM, &DIMENSION_SCHEMA,
                   repeated_next(&old) ? old.bytes : (Span){});
        if (declared->dims[i] >= 0)
            put_int(&dimension, PB_DIMENSION_SIZE, declared->dims[i]);
        else if (declared->dim_names[i])
            put_text(&dimension, PB_DIMENSION_NAME, declared->dim_names[i]);
        draft_end(&dimension);
    }
    draft_end(&shape);
}

static void put_type(Draft *info, const Declaration *declared) {
    Draft type, tensor_type;
    draft_nest(&type, info, PB_INFO_TYPE, &TYPE_OF_SCHEMA, info->source.fields[PB_INFO_TYPE].bytes);
    draft_nest(&tensor_type, &type, PB_TYPE_OF_TENSOR, &TENSOR_TYPE_SCHEMA,
               type.source.fields[PB_TYPE_OF_TENSOR].bytes);
    put_optional_int(&tensor_type, PB_TENSOR_TYPE_ELEMENT, declared->type);
    if (declared->rank != RANK_UNKNOWN) put_shape(&tensor_type, declared);
    draft_end(&tensor_type);
    draft_end(&type);
}

Status put_declaration(Writer *writer, Draft *outer, uint32_t number, const char *name,
                       const Declaration *declared) {
    Span source = declared ? declared->source : (Span){}, source_name;
    Declaration as_read;
    TRY(read_declaration(&writer->arena, source, &as_read, &source_name));
    bool new_type = declared && (declared->is_tensor || declared->type) &&
                    !declares_the_same(declared, &as_read);
    Draft info;
    draft_nest(&info, outer, number, &INFO_SCHEMA, source);
    info.replaced = (name ? FIELD_BIT(PB_INFO_NAME) : 0) | (new_type ? FIELD_BIT(PB_INFO_TYPE) : 0);
    if (name) put_text(&info, PB_INFO_NAME, name);
    if (new_type) put_type(&info, declared);
    draft_end(&info);
    return OK;
}
