// Copies a matrix into panels, as float32. The spare lanes of a last partial vector hold zeros or
// repeat the last column.

// Lines may lie too far apart for the processor to foresee them, so they are prefetched.
enum { FLOATS_AHEAD = 1024 };

INLINE size_t element_size(DataType type) {
    return type == TYPE_FLOAT32 ? sizeof(float) : sizeof(uint16_t);
}

INLINE const char *line_at(const Lines *lines, DataType type, size_t line) {
    size_t place = lines->index ? (size_t)lines->index[line] : line;
    return (const char *)lines->data + place * lines->stride * element_size(type);
}

INLINE Vec load_from_line(const char *line, DataType type, size_t first, size_t count) {
    if (type == TYPE_FLOAT32) return load_some(line + first * sizeof(float), count);
    const void *from = line + first * sizeof(uint16_t);
    uint16_t padded[LANES] = {};
    if (count < LANES) from = memcpy(padded, from, count * sizeof(uint16_t));
    return type == TYPE_FLOAT16 ? vec_load_float16(from) : vec_load_bfloat16(from);
}

INLINE void pack_rows_of(DataType type, Lines lines, size_t depth, size_t columns, float *panels,
                         size_t panel_stride) {
    size_t ahead = 2 + FLOATS_AHEAD / MAX(columns, 1);
    for (size_t k = 0; k < depth; k++) {
        const char *row = line_at(&lines, type, k);
        const char *later = line_at(&lines, type, MIN(k + ahead, depth - 1));
        float *to = panels + k * PANEL_WIDTH;
        size_t j = 0;
        for (; j + PANEL_WIDTH <= columns; j += PANEL_WIDTH, to += panel_stride) {
            UNROLL
            for (size_t i = 0; i < PANEL_WIDTH; i += LANES) {
                if (i % LINE_FLOATS == 0) __builtin_prefetch(later + (j + i) * element_size(type));
                vec_store(to + i, load_from_line(row, type, j + i, LANES));
            }
        }
        for (; j < columns; j += LANES, to += LANES)
            vec_store(to, load_from_line(row, type, j, MIN(columns - j, LANES)));
    }
}

// Transposes LANES elements of each of LANES columns.
INLINE void pack_square(DataType type, const char *const *columns, size_t first, float *to) {
    Vec square[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++) square[i] = load_from_line(columns[i], type, first, LANES);
    vec_transpose(square);
    UNROLL
    for (size_t i = 0; i < LANES; i++) vec_store(to + (first + i) * PANEL_WIDTH, square[i]);
}

static void pack_edge(DataType type, const char *const *columns, size_t first, size_t count,
                      float *to) {
    for (size_t i = 0; i < LANES; i++) {
        Vec column = load_from_line(columns[i], type, first, count);
        for (size_t k = 0; k < count; k++) to[(first + k) * PANEL_WIDTH + i] = column[k];
    }
}

INLINE void pack_columns_of(DataType type, Lines lines, size_t depth, size_t columns, float *panels,
                            size_t panel_stride) {
    for (size_t j = 0; j < columns; j += LANES) {
        const char *from[2 * LANES]; // these columns, and the next
        for (size_t i = 0; i < 2 * LANES; i++)
            from[i] = line_at(&lines, type, MIN(j + i, columns - 1));
        float *to = panels + j / PANEL_WIDTH * panel_stride + j % PANEL_WIDTH;
        size_t k = 0;
        for (; k + LANES <= depth; k += LANES) {
            if (k % LINE_FLOATS == 0) {
                UNROLL
                for (size_t i = LANES; i < 2 * LANES; i++)
                    __builtin_prefetch(from[i] + k * element_size(type));
            }
            pack_square(type, from, k, to);
        }
        if (k < depth) pack_edge(type, from, k, depth - k, to);
    }
}

static void pack_rows(const Lines *lines, size_t depth, size_t columns, float *panels,
                      size_t panel_stride) {
    if (lines->type == TYPE_FLOAT32)
        pack_rows_of(TYPE_FLOAT32, *lines, depth, columns, panels, panel_stride);
    else
        pack_rows_of(lines->type, *lines, depth, columns, panels, panel_stride);
}

static void pack_columns(const Lines *lines, size_t depth, size_t columns, float *panels,
                         size_t panel_stride) {
    if (lines->type == TYPE_FLOAT32)
        pack_columns_of(TYPE_FLOAT32, *lines, depth, columns, panels, panel_stride);
    else
        pack_columns_of(lines->type, *lines, depth, columns, panels, panel_stride);
}
