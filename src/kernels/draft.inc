// From a float panel to the bytes of a draft.

// Three of the rotation's six stages, on eight vectors that lie `step` floats apart.
INLINE void rotate_eight(float *first, size_t step) {
    Vec v[8];
    UNROLL
    for (size_t i = 0; i < 8; i++) v[i] = vec_load(first + i * step);
    UNROLL
    for (size_t stage = 0; stage < 3; stage++) {
        UNROLL
        for (size_t i = 0; i < 8; i++) {
            size_t other = i | (size_t)1 << stage;
            if (other == i) continue;
            Vec low = v[i];
            v[i] = low + v[other];
            v[other] = low - v[other];
        }
    }
    UNROLL
    for (size_t i = 0; i < 8; i++) vec_store(first + i * step, v[i]);
}

static void rotate_rows(float *block) {
    for (float *strip = block; strip < block + PANEL_WIDTH; strip += LANES) {
        for (size_t i = 0; i < 8; i++) rotate_eight(strip + 8 * i * PANEL_WIDTH, PANEL_WIDTH);
        for (size_t i = 0; i < 8; i++) rotate_eight(strip + i * PANEL_WIDTH, 8 * PANEL_WIDTH);
    }
}

static void round_rows(const float *restrict rows, size_t depth, const float *restrict factors,
                       int8_t *restrict bytes) {
    for (size_t k = 0; k < depth; k++, rows += PANEL_WIDTH, bytes += PANEL_WIDTH)
        for (size_t j = 0; j < PANEL_WIDTH; j++)
            bytes[j] = (int8_t)level_bits(rows[j] * factors[j]);
}

static void round_panel(const float *panel, size_t depth, const Conditioning *how, float *buffer,
                        int8_t *bytes, float *steps) {
    Vec tops[PANEL_VECTORS];
    for (size_t v = 0; v < PANEL_VECTORS; v++) tops[v] = vec_splat(LEAST_MAGNITUDE);
    for (size_t first = 0; first < depth; first += ROTATION_BLOCK) {
        size_t end = MIN(first + ROTATION_BLOCK, depth);
        for (size_t k = first; k < end; k++) {
            float gain = (how->rotation ? 0.125F : 1) / how->scale[k];
            UNROLL
            for (size_t j = 0; j < PANEL_WIDTH; j += LANES)
                vec_store(buffer + k * PANEL_WIDTH + j,
                          vec_load(panel + k * PANEL_WIDTH + j) * gain);
        }
        if (how->rotation) rotate_rows(buffer + first * PANEL_WIDTH);
        for (size_t k = first; k < end; k++) {
            UNROLL
            for (size_t v = 0; v < PANEL_VECTORS; v++)
                tops[v] = vec_max(vec_abs(vec_load(buffer + k * PANEL_WIDTH + v * LANES)), tops[v]);
        }
    }
    float factors[PANEL_WIDTH];
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        vec_store(steps + v * LANES, tops[v] / INT8_MAX);
        vec_store(factors + v * LANES, INT8_MAX / tops[v]);
    }
    round_rows(buffer, depth, factors, bytes);
}
