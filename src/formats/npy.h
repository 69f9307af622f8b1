// NumPy's .npy and .npz files. Object arrays are pickles, and are refused.
#pragma once

#include "base/sink.h"
#include "base/tensor.h"

typedef struct {
    const char *name;
    Tensor tensor;
} NpyArray;

typedef struct {
    NpyArray *items;
    size_t count;
    bool archive; // an .npz file
} NpyArrays;

// Reads either kind, told by its contents. The one array of an .npy file has the name "". Tensors
// come out row-major and in this machine's byte order, with string arrays as UTF-8 Spans. Their
// data is read-only, and lives until the arena is freed.
Status npy_load(Arena *arena, const char *path, NpyArrays *arrays);
// The same from bytes, which must outlive the tensors.
Status npy_parse(Arena *arena, Span contents, NpyArrays *arrays);

// Strings become a unicode array. NumPy has no bfloat16, so that is widened to float32.
Status npy_write(Sink sink, const Tensor *tensor);

// A float32 matrix that is written row by row, and whose height is known only at the end.
// Zeroed is closed.
typedef struct {
    OutputFile file;
    FILE *spool; // holds the rows when the output is a pipe, where the header cannot be rewritten
    size_t rows, columns;
} NpyMatrix;

#define SCOPED_NPY_MATRIX SCOPED(npy_matrix_close)

Status npy_matrix_open(NpyMatrix *matrix, const char *path, size_t columns);
Status npy_matrix_append(NpyMatrix *matrix, const float *rows, size_t count);
// The file appears under its name only now.
Status npy_matrix_commit(NpyMatrix *matrix);
// Discards what was not committed.
void npy_matrix_close(NpyMatrix *matrix);
