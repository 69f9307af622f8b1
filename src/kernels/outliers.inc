// The products of a panel's outliers. A vector here holds one column's sums for several rows.

enum { OUTLIER_VECTORS = TILE_ROWS, OUTLIER_ROWS = OUTLIER_VECTORS * LANES };

typedef float OutlierSums[OUTLIER_ROWS][PANEL_WIDTH];

#ifdef HAS_SMALL_DOT_QUADS
// The sums run on through all columns, so that no branch and no load depends on where one ends.
INLINE void sum_outlier_vectors(Outliers outliers, size_t vectors, OutlierSums by_row) {
    Vec sums[OUTLIER_VECTORS], up_to_column[PANEL_WIDTH][OUTLIER_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) sums[v] = vec_zero();
    const struct Outlier *item = outliers.list->items, *end = item + outliers.list->count;
    for (; item < end; item++) {
        __builtin_prefetch((const char *)item + outliers.list_bytes);
        const float *left = outliers.left + (size_t)item->pair / 2 * outliers.left_stride;
        uint32_t halves = (uint32_t)(uint16_t)item->weight << item->pair % 2 * 16;
        Vec weights = (Vec)((VecBits){} + halves), *kept = up_to_column[item->column];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            kept[v] = sums[v] = vec_dot_pairs(vec_load(left + v * LANES), weights, sums[v]);
    }
    for (size_t v = 0; v < vectors; v++) {
        VecBits before = {};
        for (size_t j = 0; j < PANEL_WIDTH; j += LANES) {
            Vec block[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++) {
                block[i] = (Vec)((VecBits)up_to_column[j + i][v] - before);
                before = (VecBits)up_to_column[j + i][v];
            }
            vec_transpose(block);
            UNROLL
            for (size_t i = 0; i < LANES; i++) vec_store(&by_row[v * LANES + i][j], block[i]);
        }
    }
}

static void sum_outliers(Outliers outliers, size_t rows, OutlierSums sums) {
    switch (ceil_div(rows, LANES)) {
    case 1: sum_outlier_vectors(outliers, 1, sums); break;
    case 2: sum_outlier_vectors(outliers, 2, sums); break;
    case 3: sum_outlier_vectors(outliers, 3, sums); break;
    case 4: sum_outlier_vectors(outliers, 4, sums); break;
    case 5: sum_outlier_vectors(outliers, 5, sums); break;
    default: sum_outlier_vectors(outliers, OUTLIER_VECTORS, sums); break;
    }
}
#else
#define sum_outliers(outliers, rows, sums) (void)0
#endif
