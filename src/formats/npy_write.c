#include <inttypes.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/weight.h"
#include "formats/npy.h"
#include "formats/npy_types.h"

// The header is padded to a multiple of the alignment. Its least size holds any matrix, so that it
// can be rewritten in place when the height is known.
enum { PREAMBLE_SIZE = 10, ALIGNMENT = 64, LEAST_HEADER_SIZE = 128 };

static Status write_header(Sink sink, char kind, size_t width, int rank, const Dim *dims) {
    SCOPED_BUFFER Buffer header = {};
    buffer_append(&header, NPY_MAGIC "\1\0\0\0", PREAMBLE_SIZE);
    buffer_printf(&header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  width == 1 && kind != 'U' ? '|' : '<', kind, width);
    for (int i = 0; i < rank; i++) buffer_printf(&header, "%s%" PRId64, i ? ", " : "", dims[i]);
    buffer_printf(&header, "%s), }", rank == 1 ? "," : "");
    size_t size = MAX(round_up(header.size + 1, ALIGNMENT), LEAST_HEADER_SIZE);
    TRY(buffer_printf(&header, "%*s", (int)(size - header.size), "\n"));
    uint16_t length = (uint16_t)(size - PREAMBLE_SIZE);
    memcpy(header.data + PREAMBLE_SIZE - sizeof length, &length, sizeof length);
    return sink_write(sink, header.data, header.size);
}

// With no room given, this only counts the characters.
static Status decode_utf8(Span text, int32_t *characters, size_t room, size_t *count) {
    utf8proc_ssize_t result =
        utf8proc_decompose((const uint8_t *)text.data, (utf8proc_ssize_t)text.size, characters,
                           (utf8proc_ssize_t)room, 0);
    if (result < 0) return fail(ERR_INVALID, "a string is not UTF-8, so NumPy cannot hold it");
    *count = (size_t)result;
    return OK;
}

static Status write_strings(Sink sink, const Tensor *tensor) {
    const Span *strings = tensor->data;
    size_t count = tensor_count(tensor), width = 1, length;
    for (size_t i = 0; i < count; i++) {
        TRY(decode_utf8(strings[i], nullptr, 0, &length));
        width = MAX(width, length);
    }
    SCOPED(mem_release) int32_t *characters = mem_alloc(width, sizeof *characters);
    TRY_ALLOC(characters);
    TRY(write_header(sink, 'U', width, tensor->rank, tensor->dims));
    for (size_t i = 0; i < count; i++) {
        memset(characters, 0, width * sizeof *characters);
        TRY(decode_utf8(strings[i], characters, width, &length));
        TRY(sink_write(sink, characters, width * sizeof *characters));
    }
    return OK;
}

Status npy_write(Sink sink, const Tensor *tensor) {
    if (tensor->type == TYPE_STRING) return write_strings(sink, tensor);
    SCOPED_ARENA Arena arena = {};
    Tensor widened;
    if (tensor->type == TYPE_BFLOAT16) {
        Weight view =
            weight_as_float32(weight_dense(tensor->type, tensor->rank, tensor->dims, tensor->data));
        TRY(weight_tensor(&view, &arena, &widened));
        tensor = &widened;
    }
    char kind = npy_kind(tensor->type);
    if (!kind) return fail(ERR_UNSUPPORTED, "NumPy has no type for %s", type_name(tensor->type));
    TRY(write_header(sink, kind, type_size(tensor->type), tensor->rank, tensor->dims));
    return sink_write(sink, tensor->data, tensor_count(tensor) * type_size(tensor->type));
}

static Status write_matrix_header(NpyMatrix *matrix) {
    return write_header(output_sink(&matrix->file), npy_kind(TYPE_FLOAT32), sizeof(float), 2,
                        (Dim[]){(Dim)matrix->rows, (Dim)matrix->columns});
}

static Status spool_failure(const NpyMatrix *matrix) {
    return fail_errno("use a temporary file for", matrix->file.path);
}

Status npy_matrix_open(NpyMatrix *matrix, const char *path, size_t columns) {
    *matrix = (NpyMatrix){.columns = columns};
    TRY(output_open(&matrix->file, path));
    if (matrix->file.temporary.path) return write_matrix_header(matrix);
    matrix->spool = tmpfile();
    return matrix->spool ? OK : spool_failure(matrix);
}

Status npy_matrix_append(NpyMatrix *matrix, const float *rows, size_t count) {
    size_t size = count * matrix->columns * sizeof *rows;
    matrix->rows += count;
    if (!matrix->spool) return sink_write(output_sink(&matrix->file), rows, size);
    return size == 0 || fwrite(rows, size, 1, matrix->spool) == 1 ? OK : spool_failure(matrix);
}

Status npy_matrix_commit(NpyMatrix *matrix) {
    if (fseek(matrix->spool ? matrix->spool : matrix->file.stream, 0, SEEK_SET) != 0)
        return fail_errno("write", matrix->file.path);
    TRY(write_matrix_header(matrix));
    while (matrix->spool && !feof(matrix->spool)) {
        char chunk[BUFSIZ];
        size_t size = fread(chunk, 1, sizeof chunk, matrix->spool);
        if (ferror(matrix->spool)) return spool_failure(matrix);
        TRY(sink_write(output_sink(&matrix->file), chunk, size));
    }
    return output_commit(&matrix->file);
}

void npy_matrix_close(NpyMatrix *matrix) {
    if (matrix->spool) fclose(matrix->spool);
    output_close(&matrix->file);
    *matrix = (NpyMatrix){};
}
