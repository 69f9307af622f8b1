// What happens to finished sums, a few vectors at a time: each step of an activation waits on the
// step before, so only several vectors side by side keep the processor busy.

enum { PATCH_ROWS = 2 };

// Part of an output, in registers. Its sizes are constants, except the lanes in use.
typedef struct {
    size_t row, column;
    size_t rows, vectors, lanes;
} Patch;

#define FOR_PATCH(patch) UNROLL for (size_t i = 0; i < (patch).rows * (patch).vectors; i++)

INLINE size_t patch_row(Patch p, size_t i) {
    return p.row + i / p.vectors;
}

// Vector i of the patch, in a matrix. A stride of zero reads a value per column.
INLINE size_t patch_offset(Patch p, size_t i, size_t stride) {
    return patch_row(p, i) * stride + p.column + i % p.vectors * LANES;
}

INLINE Vec patch_load(Patch p, size_t i, const void *matrix, size_t stride) {
    return load_some((const float *)matrix + patch_offset(p, i, stride), p.lanes);
}

INLINE void activate_with(VecFunction *activation, Patch p, Vec *y) {
    FOR_PATCH(p) y[i] = activation(y[i]);
}

INLINE void activate(Activation activation, Patch p, Vec *y) {
    if (activation == ACTIVATION_NONE) return;
    switch (activation) {
    case ACTIVATION_RELU: activate_with(vec_relu, p, y); break;
    case ACTIVATION_GELU: activate_with(vec_gelu, p, y); break;
    case ACTIVATION_GELU_TANH: activate_with(vec_gelu_tanh, p, y); break;
    case ACTIVATION_TANH: activate_with(vec_tanh, p, y); break;
    default: activate_with(vec_silu, p, y); break;
    }
}

// Unsigned lanes wrap as the tiles' sums do, so the result is exact whenever it fits 32 bits.
INLINE void settle(const Settlement *s, Patch p, Vec *y) {
    if (s->totals) {
        FOR_PATCH(p) {
            VecBits totals = (VecBits)patch_load(p, i, s->totals, 0);
            y[i] = (Vec)((VecBits)y[i] - totals * (uint32_t)s->rows[patch_row(p, i)].zero);
        }
    }
    if (s->zeros) {
        FOR_PATCH(p) {
            VecBits zeros = (VecBits)patch_load(p, i, s->zeros, 0);
            y[i] = (Vec)((VecBits)y[i] - zeros * s->rows[patch_row(p, i)].total);
        }
    }
    if (s->stays_integer) return;
    FOR_PATCH(p) {
        y[i] = __builtin_convertvector((VecInts)y[i], Vec) * s->rows[patch_row(p, i)].scale;
    }
}

INLINE void scale_and_shift(const Epilogue *e, Patch p, Vec *y) {
    Vec scales[PANEL_VECTORS], biases[PANEL_VECTORS];
    UNROLL
    for (size_t i = 0; i < p.vectors; i++) {
        scales[i] = e->scale ? patch_load(p, i, e->scale, 0) : vec_splat(1);
        biases[i] = e->bias ? patch_load(p, i, e->bias, 0) : vec_zero();
    }
    FOR_PATCH(p) y[i] = vec_fma(y[i], scales[i % p.vectors], biases[i % p.vectors]);
}

INLINE void add_residual(const Epilogue *e, Patch p, Vec *y) {
    FOR_PATCH(p) y[i] += patch_load(p, i, e->residual, e->residual_stride);
}

INLINE void finish_patch(const Epilogue *e, float *out, size_t stride, Patch p) {
    Vec y[PATCH_ROWS * PANEL_VECTORS];
    FOR_PATCH(p) y[i] = patch_load(p, i, out, stride);
    if (e->integers.rows) settle(&e->integers, p, y);
    if (!e->integers.stays_integer) {
        scale_and_shift(e, p, y);
        if (e->residual && e->residual_first) add_residual(e, p, y);
        activate(e->activation, p, y);
        if (e->residual && !e->residual_first) add_residual(e, p, y);
    }
    FOR_PATCH(p) store_some(out + patch_offset(p, i, stride), y[i], p.lanes);
}

// The rows from `first` up to `end`.
static void finish_rows(const Epilogue *e, float *out, size_t stride, size_t first, size_t end,
                        size_t columns) {
    size_t j = 0;
    for (; j + PANEL_WIDTH <= columns; j += PANEL_WIDTH) {
        size_t row = first;
        for (; row + PATCH_ROWS <= end; row += PATCH_ROWS)
            finish_patch(e, out, stride, (Patch){row, j, PATCH_ROWS, PANEL_VECTORS, LANES});
        if (row < end) finish_patch(e, out, stride, (Patch){row, j, 1, PANEL_VECTORS, LANES});
    }
    for (; j < columns; j += LANES)
        for (size_t row = first; row < end; row++)
            finish_patch(e, out, stride, (Patch){row, j, 1, 1, MIN(columns - j, LANES)});
}

static void finish(const Epilogue *e, float *out, size_t stride, size_t rows, size_t columns) {
    finish_rows(e, out, stride, 0, rows, columns);
}
