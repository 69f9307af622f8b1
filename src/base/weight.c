#include "base/weight.h"

#include "base/file.h"
#include "base/half.h"

Weight weight_dense(DataType type, int rank, const Dim *dims, const void *data) {
    Weight weight = {.type = type, .stored_type = type, .rank = rank, .data = data};
    int64_t stride = 1;
    for (int i = rank - 1; i >= 0; i--) {
        weight.dims[i] = dims[i];
        weight.strides[i] = stride;
        stride *= MAX(dims[i], 1);
    }
    return weight;
}

Weight weight_as_float32(Weight weight) {
    weight.type = TYPE_FLOAT32;
    return weight;
}

Weight weight_transposed(Weight weight) {
    Weight swapped = weight;
    for (int i = 1; i <= 2; i++) {
        swapped.dims[weight.rank - i] = weight.dims[weight.rank - 3 + i];
        swapped.strides[weight.rank - i] = weight.strides[weight.rank - 3 + i];
    }
    return swapped;
}

Weight weight_slice(Weight weight, int axis, Dim start, Dim count) {
    size_t skipped = (size_t)(start * weight.strides[axis]) * type_size(weight.stored_type);
    if (skipped) weight.data = (const char *)weight.data + skipped;
    weight.dims[axis] = count;
    return weight;
}

static bool is_row_major(const Weight *weight) {
    int64_t stride = 1;
    for (int i = weight->rank - 1; i >= 0; i--) {
        if (weight->dims[i] > 1 && weight->strides[i] != stride) return false;
        stride *= MAX(weight->dims[i], 1);
    }
    return true;
}

bool weight_is_dense(const Weight *weight) {
    return weight->type == weight->stored_type && is_row_major(weight);
}

Tensor weight_peek(const Weight *weight) {
    static max_align_t no_elements;
    Tensor tensor = {.type = weight->type, .rank = weight->rank};
    memcpy(tensor.dims, weight->dims, sizeof tensor.dims);
    size_t alignment = MIN(MAX(type_size(weight->type), 1), sizeof(int64_t));
    if (weight_count(weight) == 0)
        tensor.data = &no_elements;
    else if (weight_is_dense(weight) && (uintptr_t)weight->data % alignment == 0)
        tensor.data = (void *)weight->data;
    return tensor;
}

Status weight_tensor(const Weight *weight, Arena *arena, Tensor *tensor) {
    *tensor = weight_peek(weight);
    if (tensor->data) return OK;
    TRY_ALLOC(tensor->data = arena_alloc(arena, weight_byte_size(weight), 1));
    weight_read(weight, 0, weight_count(weight), tensor->data);
    return OK;
}

static inline __attribute__((always_inline)) float load_float(DataType type, const char *from) {
    if (type == TYPE_FLOAT64) {
        double wide;
        memcpy(&wide, from, sizeof wide);
        return (float)wide;
    }
    uint16_t half;
    memcpy(&half, from, sizeof half);
    return type == TYPE_FLOAT16 ? float16_to_float(half) : bfloat16_to_float(half);
}

static inline __attribute__((always_inline)) void
convert_run(DataType type, const char *from, size_t step, size_t count, char *out) {
    for (size_t i = 0; i < count; i++) {
        float value = load_float(type, from + i * step);
        memcpy(out + i * sizeof value, &value, sizeof value);
    }
}

static inline __attribute__((always_inline)) void gather_run(size_t size, const char *from,
                                                             size_t step, size_t count, char *out) {
    for (size_t i = 0; i < count; i++) memcpy(out + i * size, from + i * step, size);
}

// Constant arguments let the compiler specialise the loops for the usual cases.
static void read_run(const Weight *weight, size_t offset, size_t stride, size_t count, char *out) {
    size_t size = type_size(weight->stored_type), step = stride * size;
    const char *from = (const char *)weight->data + offset * size;
    if (weight->type == weight->stored_type) {
        if (stride == 1)
            memcpy(out, from, count * size);
        else if (size == sizeof(float))
            gather_run(sizeof(float), from, step, count, out);
        else
            gather_run(size, from, step, count, out);
    } else if (stride == 1 && weight->stored_type == TYPE_FLOAT16) {
        convert_run(TYPE_FLOAT16, from, sizeof(uint16_t), count, out);
    } else if (stride == 1 && weight->stored_type == TYPE_BFLOAT16) {
        convert_run(TYPE_BFLOAT16, from, sizeof(uint16_t), count, out);
    } else {
        convert_run(weight->stored_type, from, step, count, out);
    }
}

static size_t element_offset(const Weight *weight, size_t index) {
    size_t offset = 0;
    for (int i = weight->rank - 1; i >= 0; i--) {
        offset += index % (size_t)weight->dims[i] * (size_t)weight->strides[i];
        index /= (size_t)weight->dims[i];
    }
    return offset;
}

// Whole rows of a transposed matrix are read in blocks, so that each cache line is fetched once.
static size_t read_transposed_rows(const Weight *weight, size_t first, size_t count, char *out) {
    enum { ROWS = 32, COLUMNS = 16 };
    size_t columns = (size_t)weight->dims[1], stride = (size_t)weight->strides[1];
    size_t rows = MIN(count / columns, ROWS), size = type_size(weight->type);
    for (size_t column = 0; column < columns; column += COLUMNS)
        for (size_t row = 0; row < rows; row++)
            read_run(weight, first / columns + row + column * stride, stride,
                     MIN(COLUMNS, columns - column), out + (row * columns + column) * size);
    return rows * columns;
}

void weight_read(const Weight *weight, size_t first, size_t count, void *out) {
    if (count == 0) return;
    size_t bits = type_bits(weight->type);
    if (bits < 8) {
        memcpy(out, (const char *)weight->data + first * bits / 8, ceil_div(count * bits, 8));
        return;
    }
    if (is_row_major(weight)) {
        read_run(weight, first, 1, count, out);
        return;
    }
    size_t columns = (size_t)weight->dims[weight->rank - 1];
    size_t stride = (size_t)weight->strides[weight->rank - 1];
    bool transposed = weight->rank == 2 && weight->strides[0] == 1;
    for (char *to = out; count > 0;) {
        size_t done = MIN(count, columns - first % columns);
        if (transposed && done == columns)
            done = read_transposed_rows(weight, first, count, to);
        else
            read_run(weight, element_offset(weight, first), stride, done, to);
        first += done;
        count -= done;
        to += done * (bits / 8);
    }
}

static bool elements_equal(DataType type, const void *a, const void *b, size_t count) {
    if (type != TYPE_STRING) return memcmp(a, b, ceil_div(count * type_bits(type), 8)) == 0;
    for (size_t i = 0; i < count; i++)
        if (!span_equal(((const Span *)a)[i], ((const Span *)b)[i])) return false;
    return true;
}

bool weight_equal(const Weight *a, const Weight *b) {
    if (a->type != b->type || a->rank != b->rank || !type_bits(a->type) ||
        memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) != 0)
        return false;
    if (a->data == b->data && a->stored_type == b->stored_type &&
        memcmp(a->strides, b->strides, (size_t)a->rank * sizeof *a->strides) == 0)
        return true;
    enum { CHUNK = 1024 };
    Span left[CHUNK], right[CHUNK]; // as wide as the widest element
    for (size_t first = 0, total = weight_count(a); first < total; first += CHUNK) {
        size_t count = MIN(CHUNK, total - first);
        weight_read(a, first, count, left);
        weight_read(b, first, count, right);
        if (!elements_equal(a->type, left, right, count)) return false;
    }
    return true;
}

void weight_release_pages(const Weight *weight) {
    size_t count = weight_count(weight);
    if (!weight->mapped || count == 0) return;
    size_t extent = element_offset(weight, count - 1) + 1;
    file_release_pages(weight->data, extent * type_bits(weight->stored_type) / 8);
}
