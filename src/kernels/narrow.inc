// The two sides of an integer product, on their way to the tiles.

// ---- Conditioning

// Exchanges each lane with the one whose number differs in the bit `distance`.
INLINE Vec swap_lanes(Vec v, size_t distance) {
    float lanes[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++) lanes[i] = v[i ^ distance];
    return vec_load(lanes);
}

// A stage of sums and differences for each bit of the size, nearest neighbours first whatever the
// vector width.
INLINE void rotate_block(Vec *block, size_t size) {
    UNROLL
    for (int stage = 0; stage < __builtin_ctzll(size); stage++) {
        size_t distance = (size_t)1 << stage, apart = distance / LANES;
        Vec signs;
        UNROLL
        for (size_t i = 0; i < LANES; i++) signs[i] = i & distance ? -1 : 1;
        UNROLL
        for (size_t v = 0; v < size / LANES; v++) {
            Vec low = block[v];
            if (apart == 0) {
                block[v] = vec_fma(low, signs, swap_lanes(low, distance));
            } else if (!(v & apart)) {
                block[v] = low + block[v + apart];
                block[v + apart] = low - block[v + apart];
            }
        }
    }
}

INLINE Vec balanced(const float *x, Conditioning how, size_t first, size_t count) {
    Vec v = load_some(x + first, count);
    if (how.shift) v -= load_some(how.shift + first, count);
    return how.scale ? v * load_some(how.scale + first, count) : v;
}

INLINE void rotate_blocks(size_t size, const float *x, float *y, size_t count, Conditioning how) {
    for (size_t i = 0; i < count; i += size) {
        Vec block[WIDEST_ROTATION / LANES];
        UNROLL
        for (size_t v = 0; v < size / LANES; v++)
            block[v] = balanced(x, how, i + v * LANES, LANES) * (1 / sqrtf((float)size));
        rotate_block(block, size);
        UNROLL
        for (size_t v = 0; v < size / LANES; v++) vec_store(y + i + v * LANES, block[v]);
    }
}

static void condition(const float *x, float *y, size_t count, const Conditioning *conditioning) {
    const Conditioning how = *conditioning;
    switch (how.rotation) {
    case ROTATION_BLOCK: rotate_blocks(ROTATION_BLOCK, x, y, count, how); break;
    case WIDEST_ROTATION / 2: rotate_blocks(WIDEST_ROTATION / 2, x, y, count, how); break;
    case WIDEST_ROTATION: rotate_blocks(WIDEST_ROTATION, x, y, count, how); break;
    default:
        for (size_t i = 0; i < count; i += LANES) {
            size_t some = MIN(count - i, LANES);
            store_some(y + i, balanced(x, how, i, some), some);
        }
    }
}

// ---- Floats

// The tiles read pairs of these as floats.
typedef uint16_t __attribute__((may_alias)) Half;

// Two vectors of this length have a dot product below 2^31, with room for their rounding.
static constexpr float INT16_NORM = 46000.0F;
// A smaller magnitude would have no finite inverse.
static constexpr float LEAST_MAGNITUDE = 0x1p-100F;

// Magnitudes order as their bits do, and NaN lies above all.
INLINE Vec larger_magnitude(Vec top, Vec x) {
    VecInts bits = (VecInts)vec_abs(x), larger = bits > (VecInts)top;
    return (Vec)((larger & bits) | (~larger & (VecInts)top));
}

// How far some numbers reach on each side of zero; NaN counts as furthest.
typedef struct {
    float above, below;
} Reach;

// As signed integers the furthest positive number has the largest bits, and as unsigned ones the
// furthest negative.
INLINE Reach reach_of(const float *x, size_t count) {
    typedef int32_t __attribute__((may_alias)) Bits;
    const Bits *bits = (const Bits *)x;
    int32_t above = 0;
    uint32_t below = SIGN_BIT;
    size_t half = count / (2 * LANES) * LANES; // two at a time shorten the chains of maxima
    for (size_t i = 0; i < half; i++) {
        above = MAX(above, MAX(bits[i], bits[half + i]));
        below = MAX(below, MAX((uint32_t)bits[i], (uint32_t)bits[half + i]));
    }
    for (size_t i = 2 * half; i < count; i++) {
        above = MAX(above, bits[i]);
        below = MAX(below, (uint32_t)bits[i]);
    }
    below ^= SIGN_BIT;
    Reach reach;
    memcpy(&reach.above, &above, sizeof above);
    memcpy(&reach.below, &below, sizeof below);
    return reach;
}

// The level of the largest of some numbers, from the sum of their squares relative to it.
INLINE float top_int16_level(float relative_squares) {
    return INT16_NORM /
           sqrtf(MAX(relative_squares, INT16_NORM * INT16_NORM / INT16_MAX / INT16_MAX));
}

INLINE float sum_scaled_squares(const float *x, size_t count, float factor) {
    Vec sums[2] = {};
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        Vec low = vec_load(x + i) * factor, high = vec_load(x + i + LANES) * factor;
        sums[0] = vec_fma(low, low, sums[0]);
        sums[1] = vec_fma(high, high, sums[1]);
    }
    float sum = vec_sum(sums[0] + sums[1]);
    for (; i < count; i++) sum += x[i] * factor * (x[i] * factor);
    return sum;
}

// The nearest integer, in the low 16 bits.
INLINE uint32_t level_bits(float x) {
    float rounded = x + ROUNDER;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits;
}

static RowScale narrow_row(Arithmetic arithmetic, const float *restrict x, size_t count,
                           float *restrict row) {
    Reach reach = reach_of(x, count);
    bool is_finite = reach.above <= FLT_MAX && reach.below <= FLT_MAX;
    // Bytes span the row's range wherever zero falls in it, which leaves no level unused.
    float top = MAX(reach.above / 2 + reach.below / 2, LEAST_MAGNITUDE), level = INT8_MAX;
    if (arithmetic == ARITHMETIC_INT16) {
        top = MAX(MAX(reach.above, reach.below), LEAST_MAGNITUDE);
        level = top_int16_level(sum_scaled_squares(x, count, 1 / top));
    }
    float factor = level / top;
    RowScale result = {.scale = is_finite ? top / level : NAN};
    if (arithmetic == ARITHMETIC_INT8_QUADS) {
        uint8_t *levels = (uint8_t *)row;
        result.zero = (uint8_t)level_bits(reach.below * factor) - (128 - QUAD_OFFSET);
        for (size_t i = 0; i < count; i++)
            levels[i] = (uint8_t)(level_bits(x[i] * factor) + (uint32_t)result.zero);
        for (size_t i = count; i % 4; i++) levels[i] = 0;
    } else {
        Half *levels = (Half *)row;
        for (size_t i = 0; i < count; i++) levels[i] = (Half)level_bits(x[i] * factor);
        if (count % 2) levels[count] = 0;
    }
    return result;
}

// One column of vectors of a panel.
INLINE void narrow_strip(const float *strip, size_t depth, float *narrow, float *scales) {
    Vec top = vec_splat(LEAST_MAGNITUDE), squares = vec_zero(), factor;
    for (size_t k = 0; k < depth; k++)
        top = larger_magnitude(top, vec_load(strip + k * PANEL_WIDTH));
    Vec inverse = 1 / top;
    for (size_t k = 0; k < depth; k++) {
        Vec relative = vec_load(strip + k * PANEL_WIDTH) * inverse;
        squares = vec_fma(relative, relative, squares);
    }
    for (size_t i = 0; i < LANES; i++) {
        float level = top_int16_level(squares[i]);
        factor[i] = level / top[i];
        scales[i] = top[i] <= FLT_MAX ? top[i] / level : NAN;
    }
    for (size_t k = 0; k < depth; k += 2) {
        VecBits low = (VecBits)(vec_load(strip + k * PANEL_WIDTH) * factor + ROUNDER);
        VecBits high = (VecBits)(vec_load(strip + (k + 1) * PANEL_WIDTH) * factor + ROUNDER);
        vec_store(narrow + k / 2 * PANEL_WIDTH, (Vec)((low & UINT16_MAX) | high << 16));
    }
}

static void narrow_panel(const float *panel, size_t depth, float *narrow, float *scales) {
    for (size_t j = 0; j < PANEL_WIDTH; j += LANES)
        narrow_strip(panel + j, depth, narrow + j, scales + j);
}

// ---- Bytes

static void widen_range(const float *x, size_t count, float *low, float *high) {
    Vec lows = vec_splat(*low), highs = vec_splat(*high);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lows = vec_min(vec_load(x + i), lows);
        highs = vec_max(vec_load(x + i), highs);
    }
    Vec rest = i < count ? vec_load_part(x + i, count - i) : vec_zero();
    *low = -vec_largest(-vec_min(rest, lows));
    *high = vec_largest(vec_max(rest, highs));
}

// Flipping the top bit adds 128 to an int8, which then reads as a uint8.
INLINE uint8_t flip_for(ByteScale how) {
    return how.is_signed ? 0x80 : 0;
}

static void quantize_bytes(const float *restrict x, uint8_t *restrict y, size_t count,
                           ByteScale how) {
    const float low = (float)(-how.zero - flip_for(how)), high = low + UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        float level = x[i] / how.scale;
        level = level > low ? level : low;
        y[i] = (uint8_t)(level_bits(level < high ? level : high) + (uint32_t)how.zero);
    }
}

static void dequantize_bytes(const uint8_t *restrict x, float *restrict y, size_t count,
                             ByteScale how) {
    const uint8_t flip = flip_for(how);
    for (size_t i = 0; i < count; i++) y[i] = (float)((x[i] ^ flip) - flip - how.zero) * how.scale;
}

static RowScale copy_byte_row(Arithmetic arithmetic, const uint8_t *restrict x, size_t count,
                              ByteScale how, float *restrict row) {
    const uint8_t flip = flip_for(how);
    const int zero = how.zero + flip;
    uint32_t total = 0;
    for (size_t i = 0; i < count; i++) total += x[i] ^ flip;
    RowScale result = {.scale = how.scale, .total = total - (uint32_t)count * (uint32_t)zero};
    if (arithmetic == ARITHMETIC_INT8_QUADS) {
        uint8_t *levels = (uint8_t *)row;
        for (size_t i = 0; i < count; i++) levels[i] = x[i] ^ flip ^ (128 - QUAD_OFFSET);
        for (size_t i = count; i % 4; i++) levels[i] = 0;
        result.zero = zero - (128 - QUAD_OFFSET);
    } else {
        Half *levels = (Half *)row;
        for (size_t i = 0; i < count; i++) levels[i] = (Half)((x[i] ^ flip) - zero);
        if (count % 2) levels[count] = 0;
    }
    return result;
}

// One row of a panel, from `group` rows of the matrix. Constant sizes and strides turn it into a
// few shuffles.
INLINE void interleave(size_t group, ByteMatrix m, uint8_t *restrict to) {
    const uint8_t *restrict from = m.data;
    const uint8_t flip = m.is_signed ? 0 : 0x80;
    for (size_t j = 0; j < m.columns; j++) {
        UNROLL
        for (size_t k = 0; k < group; k++)
            to[j * group + k] =
                k < m.depth ? from[k * m.row_stride + j * m.column_stride] ^ flip : 0;
    }
}

INLINE void pack_groups(size_t group, ByteMatrix m, float *panels, size_t panel_stride) {
    for (size_t k = 0; k < m.depth; k += group)
        for (size_t j = 0; j < m.columns; j += PANEL_WIDTH) {
            uint8_t *to = (uint8_t *)(panels + j / PANEL_WIDTH * panel_stride) + k * PANEL_WIDTH;
            ByteMatrix part = m;
            part.data += k * m.row_stride + j * m.column_stride;
            part.depth = MIN(m.depth - k, group);
            part.columns = MIN(m.columns - j, PANEL_WIDTH);
            bool is_whole = part.depth == group && part.columns == PANEL_WIDTH;
            if (is_whole && m.column_stride == 1) {
                interleave(
                    group,
                    (ByteMatrix){part.data, m.is_signed, group, PANEL_WIDTH, m.row_stride, 1}, to);
            } else if (is_whole && m.row_stride == 1) {
                interleave(
                    group,
                    (ByteMatrix){part.data, m.is_signed, group, PANEL_WIDTH, 1, m.column_stride},
                    to);
            } else {
                memset(to, 0, PANEL_WIDTH * group);
                interleave(group, part, to);
            }
        }
}

static void total_columns(const float *panel, size_t steps, uint32_t *totals) {
    for (size_t j = 0; j < PANEL_WIDTH; j += LANES) {
        VecInts sum = {};
        for (size_t step = 0; step < steps; step++) {
            VecBits quads = (VecBits)vec_load(panel + step * PANEL_WIDTH + j);
            VecInts four = ((VecInts)(quads << 24) >> 24) + ((VecInts)(quads << 16) >> 24) +
                           ((VecInts)(quads << 8) >> 24) + ((VecInts)quads >> 24);
            sum = (VecInts)((VecBits)sum + (VecBits)four);
        }
        memcpy(totals + j, &sum, sizeof sum);
    }
}

static void pack_bytes(Arithmetic arithmetic, const ByteMatrix *matrix, float *panels,
                       size_t panel_stride, uint32_t *totals) {
    if (arithmetic == ARITHMETIC_INT8_PAIRS) {
        pack_groups(2, *matrix, panels, panel_stride);
        return;
    }
    pack_groups(4, *matrix, panels, panel_stride);
    for (size_t j = 0; j < matrix->columns; j += PANEL_WIDTH)
        total_columns(panels + j / PANEL_WIDTH * panel_stride, ceil_div(matrix->depth, 4),
                      totals + j);
}
