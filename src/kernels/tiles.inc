// The matrix product. Every sum is one chain of multiply-adds in rising depth, whatever the shape
// of the tile that holds it.

typedef struct {
    const float *left, *panel;
    float *out;
    const float *start; // the sums so far; nullptr for zeros
    size_t left_stride, out_stride, start_stride, depth;
    // It prefetches depth * fetch_step bytes from here. The step is even, and at most a panel's
    // row.
    const char *fetch;
    size_t fetch_step;
} Tile;

// An arithmetic, as constants that specialise the tile.
typedef struct {
    Vec (*add)(Vec left, Vec right, Vec sum);
    Vec (*load)(const void *panel);
    size_t loaded; // floats' room that one load reads
} Method;

// The loop over the depth must not be unrolled: compilers then spill sums.
INLINE void tile_of(Method method, size_t rows, size_t vectors, const Tile *tile) {
    const size_t stride = tile->left_stride, out_stride = tile->out_stride;
    // Two streams draw more from memory than one, but a full tile has no instruction to spare.
    const size_t streams = rows < TILE_ROWS ? 2 : 1;
    const size_t pitch = PANEL_VECTORS * method.loaded;
    const size_t fetches = MAX(ceil_div(vectors * method.loaded, LINE_FLOATS), streams);
    const size_t step = tile->fetch_step / streams, stream_bytes = tile->depth * step;
    const float *left = tile->left, *panel = tile->panel;
    const char *fetch = tile->fetch;
    float *out = tile->out;
    Vec sums[TILE_ROWS][PANEL_VECTORS], right[PANEL_VECTORS];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++) {
        size_t offset = i / vectors * tile->start_stride + i % vectors * LANES;
        sums[i / vectors][i % vectors] = tile->start ? vec_load(tile->start + offset) : vec_zero();
    }
#pragma GCC unroll 1
    for (size_t k = tile->depth; k > 0; k--, left++, panel += pitch, fetch += step) {
        UNROLL
        for (size_t i = 0; i < fetches; i++)
            __builtin_prefetch(fetch + i % streams * stream_bytes + i / streams * CACHE_LINE, 0, 2);
        UNROLL
        for (size_t v = 0; v < vectors; v++) right[v] = method.load(panel + v * method.loaded);
        UNROLL
        for (size_t row = 0; row < rows; row++) {
            Vec factor = vec_splat(left[row * stride]);
            UNROLL
            for (size_t v = 0; v < vectors; v++) {
                sums[row][v] = method.add(factor, right[v], sums[row][v]);
                __asm__ volatile(""); // a scheduler that starts the next product early spills sums
            }
        }
    }
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        vec_store(out + i / vectors * out_stride + i % vectors * LANES,
                  sums[i / vectors][i % vectors]);
}

INLINE void tile_of_width(Method method, size_t rows, size_t vectors, const Tile *tile) {
    switch (rows) {
    case 1: tile_of(method, 1, vectors, tile); break;
    case 2: tile_of(method, 2, vectors, tile); break;
    case 3: tile_of(method, 3, vectors, tile); break;
    case 4: tile_of(method, 4, vectors, tile); break;
    case 5: tile_of(method, 5, vectors, tile); break;
    default: tile_of(method, TILE_ROWS, vectors, tile); break;
    }
}

INLINE void any_tile(Method method, size_t rows, size_t vectors, const Tile *tile) {
    if (vectors == PANEL_VECTORS)
        tile_of_width(method, rows, PANEL_VECTORS, tile);
    else if (PANEL_VECTORS > 3 && vectors == 3)
        tile_of_width(method, rows, 3, tile);
    else if (PANEL_VECTORS > 2 && vectors == 2)
        tile_of_width(method, rows, 2, tile);
    else
        tile_of_width(method, rows, 1, tile);
}

typedef void TileKernel(size_t rows, size_t vectors, const Tile *tile);

static void float_tile(size_t rows, size_t vectors, const Tile *tile) {
    any_tile((Method){vec_fma, vec_load, LANES}, rows, vectors, tile);
}

static void int16_tile(size_t rows, size_t vectors, const Tile *tile) {
    any_tile((Method){vec_dot_pairs, vec_load, LANES}, rows, vectors, tile);
}

#ifndef HAS_DOT_QUADS
static void int8_pairs_tile(size_t rows, size_t vectors, const Tile *tile) {
    any_tile((Method){vec_dot_pairs, vec_load_byte_pairs, LANES / 2}, rows, vectors, tile);
}
#else
#define int8_pairs_tile nullptr
#endif

#if defined(HAS_DOT_QUADS) || defined(HAS_SMALL_DOT_QUADS)
static void int8_quads_tile(size_t rows, size_t vectors, const Tile *tile) {
    any_tile((Method){vec_dot_quads, vec_load, LANES}, rows, vectors, tile);
}
#else
#define int8_quads_tile nullptr
#endif

static TileKernel *const TILES[ARITHMETIC_COUNT] = {
    [ARITHMETIC_FLOAT32] = float_tile,
    [ARITHMETIC_INT16] = int16_tile,
    [ARITHMETIC_INT8_PAIRS] = int8_pairs_tile,
    [ARITHMETIC_INT8_QUADS] = int8_quads_tile,
};

// A tile that ends inside a vector works on a copy.
static void run_ragged_tile(TileKernel *run_tile, size_t rows, size_t columns, Tile tile) {
    float spare[TILE_ROWS][PANEL_WIDTH] = {}, *out = tile.out;
    size_t stride = tile.out_stride;
    for (size_t row = 0; tile.start && row < rows; row++)
        memcpy(spare[row], tile.start + row * tile.start_stride, columns * sizeof *out);
    tile.start = tile.out = (float *)spare;
    tile.start_stride = tile.out_stride = PANEL_WIDTH;
    run_tile(rows, ceil_div(columns, LANES), &tile);
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * stride, spare[row], columns * sizeof *out);
}

INLINE void prefetch_rows(const float *from, size_t stride, size_t rows, bool to_write) {
    for (; rows > 0; rows--, from += stride) {
        UNROLL
        for (size_t j = 0; j < PANEL_WIDTH; j += LINE_FLOATS)
            if (to_write)
                __builtin_prefetch(from + j, 1);
            else
                __builtin_prefetch(from + j);
    }
}

// A value per column may straddle lines, of which the panel before has fetched the first.
INLINE void prefetch_columns(const void *values) {
    if (values) prefetch_rows((const float *)values + LINE_FLOATS - 1, 0, 1, false);
}

// The rows are dealt evenly, since a tile with few of them waits on its own sums. The tiles share
// the prefetching, so that memory is read at one steady rate.
static void multiply(const PanelProduct *p) {
    if (p->rows == 0) return;
    const Epilogue *e = p->epilogue;
    TileKernel *run_tile = TILES[p->arithmetic];
    size_t row_bytes = PANEL_WIDTH * (p->arithmetic == ARITHMETIC_INT8_PAIRS ? 2 : 4);
    // A lone full tile would wait on its single stream, so it is halved.
    size_t tiles = p->next_panel && p->rows == TILE_ROWS ? 2 : ceil_div(p->rows, TILE_ROWS);
    size_t least = p->rows / tiles, longer = p->rows % tiles;
    Tile tile = {.panel = p->panel,
                 .left_stride = p->left_stride,
                 .out_stride = p->out_stride,
                 .depth = p->depth,
                 .fetch = (const char *)(p->next_panel ? p->next_panel : p->panel),
                 .fetch_step = p->next_panel ? 2 * ceil_div(row_bytes / 2, tiles) : 0};
    if (e) {
        prefetch_columns(e->scale);
        prefetch_columns(e->bias);
        prefetch_columns(e->integers.totals);
    }
    bool has_outliers =
        QUADS == QUADS_OF_SMALL_PAIRS && !p->resume && p->outliers.list && p->outliers.list->count;
    OutlierSums outlier_sums;
    tile.start_stride = has_outliers ? PANEL_WIDTH : p->out_stride;
    for (size_t i = 0, row = 0, summed = 0, first_summed = 0; i < tiles; i++) {
        size_t rows = least + (i < longer);
        tile.left = p->left + row * p->left_stride;
        tile.out = p->out + row * p->out_stride;
        tile.start = p->resume ? tile.out : nullptr;
        if (has_outliers && row + rows > summed) {
            first_summed = row;
            summed = MIN(row + OUTLIER_ROWS, p->rows);
            sum_outliers(outliers_at(p->outliers, row, 0), summed - row, outlier_sums);
        }
        if (has_outliers) tile.start = outlier_sums[row - first_summed];
        // Another core may hold the output's lines, having read them last.
        if (e || p->next_panel) prefetch_rows(tile.out, p->out_stride, rows, true);
        if (e && e->residual)
            prefetch_rows(e->residual + row * e->residual_stride, e->residual_stride, rows, false);
        if (p->columns % LANES == 0)
            run_tile(rows, p->columns / LANES, &tile);
        else
            run_ragged_tile(run_tile, rows, p->columns, tile);
        if (e) finish_rows(e, p->out, p->out_stride, row, row + rows, p->columns);
        tile.fetch += p->depth * tile.fetch_step;
        row += rows;
    }
}
