// What the reader and the writer of .npy files share.
#pragma once

#include "base/tensor.h"

#define NPY_MAGIC "\x93NUMPY"

// NumPy's letter for a numeric type's kind, or 0 if NumPy lacks the type.
static inline char npy_kind(DataType type) {
    static const char kinds[] = {
        [TYPE_FLOAT16] = 'f',   [TYPE_FLOAT32] = 'f',    [TYPE_FLOAT64] = 'f', [TYPE_INT8] = 'i',
        [TYPE_INT16] = 'i',     [TYPE_INT32] = 'i',      [TYPE_INT64] = 'i',   [TYPE_UINT8] = 'u',
        [TYPE_UINT16] = 'u',    [TYPE_UINT32] = 'u',     [TYPE_UINT64] = 'u',  [TYPE_BOOL] = 'b',
        [TYPE_COMPLEX64] = 'c', [TYPE_COMPLEX128] = 'c',
    };
    return (size_t)type < sizeof kinds ? kinds[type] : 0;
}
