// Elementwise functions, softmax and normalisation over one row.

typedef Vec VecFunction(Vec x);

// Both take a count from 1 to LANES.
INLINE Vec load_some(const void *from, size_t count) {
    return count == LANES ? vec_load(from) : vec_load_part(from, count);
}

INLINE void store_some(float *to, Vec v, size_t count) {
    if (count == LANES)
        vec_store(to, v);
    else
        vec_store_part(to, v, count);
}

// Replaces the lanes from `count` on.
INLINE Vec fill_spare(Vec v, size_t count, float filler) {
    static const float LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    VecMask used = vec_less(vec_load(LANE_NUMBERS), vec_splat((float)(int)count));
    return vec_select(used, v, vec_splat(filler));
}

INLINE void map_array(VecFunction *function, const float *x, float *y, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vec_store(y + i, function(vec_load(x + i)));
    if (i < count) vec_store_part(y + i, function(vec_load_part(x + i, count - i)), count - i);
}

static void array_exp(const float *x, float *y, size_t count) {
    map_array(vec_exp, x, y, count);
}

static void array_log(const float *x, float *y, size_t count) {
    map_array(vec_log, x, y, count);
}

static void array_erf(const float *x, float *y, size_t count) {
    map_array(vec_erf, x, y, count);
}

static void array_tanh(const float *x, float *y, size_t count) {
    map_array(vec_tanh, x, y, count);
}

static void array_sigmoid(const float *x, float *y, size_t count) {
    map_array(vec_sigmoid, x, y, count);
}

static void array_gelu(const float *x, float *y, size_t count) {
    map_array(vec_gelu, x, y, count);
}

static void array_gelu_tanh(const float *x, float *y, size_t count) {
    map_array(vec_gelu_tanh, x, y, count);
}

static void from_float16(const void *x, void *y, size_t count) {
    const char *from = x;
    char *to = y;
    for (; count >= LANES; count -= LANES, from += LANES * sizeof(uint16_t), to += sizeof(Vec)) {
        Vec v = vec_load_float16(from);
        memcpy(to, &v, sizeof v);
    }
    uint16_t rest[LANES] = {};
    copy_bytes(rest, from, count * sizeof *rest);
    Vec v = vec_load_float16(rest);
    copy_bytes(to, &v, count * sizeof(float));
}

static void to_float16(const void *x, void *y, size_t count) {
    const char *from = x;
    char *to = y;
    for (; count >= LANES; count -= LANES, from += sizeof(Vec), to += LANES * sizeof(uint16_t))
        vec_store_float16(to, vec_load(from));
    if (count == 0) return;
    uint16_t rest[LANES];
    vec_store_float16(rest, vec_load_part(from, count));
    memcpy(to, rest, count * sizeof *rest);
}

// ---- Softmax. The maxima skip NaN, which then spreads through the sum.

INLINE float largest_of(const float *x, size_t count) {
    Vec top = vec_splat(-INFINITY);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) top = vec_max(vec_load(x + i), top);
    if (i < count)
        top = vec_max(fill_spare(vec_load_part(x + i, count - i), count - i, -INFINITY), top);
    return vec_largest(top);
}

// Stores exp(x - top), and returns its sum.
INLINE float sum_exponentials(const float *x, float *y, size_t count, float top) {
    Vec sum = vec_zero();
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        Vec term = exp_of_negative(vec_load(x + i) - top);
        vec_store(y + i, term);
        sum += term;
    }
    if (i < count) {
        Vec rest = fill_spare(vec_load_part(x + i, count - i) - top, count - i, -INFINITY);
        Vec term = exp_of_negative(rest);
        vec_store_part(y + i, term, count - i);
        sum += term;
    }
    return vec_sum(sum);
}

INLINE void scale_array(float *y, size_t count, float factor) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vec_store(y + i, vec_load(y + i) * factor);
    for (; i < count; i++) y[i] *= factor;
}

static void softmax(const float *x, float *y, size_t count) {
    scale_array(y, count, 1 / sum_exponentials(x, y, count, largest_of(x, count)));
}

// Leaves the largest term, a 1, out of the sum, so that it cannot swallow the small ones.
INLINE float log_sum_exponentials(const float *x, size_t count, float top) {
    Vec rest = vec_zero(), ones = vec_zero();
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = MIN(count - i, LANES);
        Vec d = load_some(x + i, some) - top;
        if (some < LANES) d = fill_spare(d, some, -INFINITY);
        VecMask is_top = vec_equal(d, vec_zero());
        rest += vec_select(is_top, vec_zero(), exp_of_negative(d));
        ones += vec_select(is_top, vec_splat(1), vec_zero());
    }
    return log1pf(vec_sum(rest) + (vec_sum(ones) - 1));
}

static void log_softmax(const float *x, float *y, size_t count) {
    float top = largest_of(x, count), log_sum = log_sum_exponentials(x, count, top);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vec_store(y + i, vec_load(x + i) - top - log_sum);
    for (; i < count; i++) y[i] = x[i] - top - log_sum;
}

// Rows side by side hide each other's waits. Each has a single accumulator: masked scores ahead of
// the real ones then only rotate its lanes, so left padding changes no bit.
enum { WEIGHED_TOGETHER = 4 };

INLINE void weigh_rows(size_t rows, float *scores, size_t stride, size_t count, float scale,
                       const float *bias) {
    Vec tops[WEIGHED_TOGETHER], sums[WEIGHED_TOGETHER], terms[WEIGHED_TOGETHER];
    UNROLL
    for (size_t r = 0; r < rows; r++) tops[r] = vec_splat(-FLT_MAX), sums[r] = vec_zero();
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = MIN(count - i, LANES);
        Vec added = bias ? load_some(bias + i, some) : vec_zero();
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            Vec score = vec_load(scores + r * stride + i) * scale + added;
            if (some < LANES) score = fill_spare(score, some, -INFINITY);
            vec_store(scores + r * stride + i, score);
            tops[r] = vec_max(score, tops[r]);
        }
    }
    UNROLL
    for (size_t r = 0; r < rows; r++) tops[r] = vec_splat(vec_largest(tops[r]));
    for (size_t i = 0; i < count; i += LANES) {
        UNROLL
        for (size_t r = 0; r < rows; r++)
            terms[r] = exp_of_negative(vec_load(scores + r * stride + i) - tops[r]);
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            vec_store(scores + r * stride + i, terms[r]);
            sums[r] += terms[r];
        }
    }
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        float sum = vec_sum(sums[r]);
        sums[r] = vec_splat(sum == 0 ? 1 : 1 / sum);
    }
    for (size_t i = 0; i < count; i += LANES) {
        UNROLL
        for (size_t r = 0; r < rows; r++)
            vec_store(scores + r * stride + i, vec_load(scores + r * stride + i) * sums[r]);
    }
}

static void weigh_scores(float *scores, size_t stride, size_t rows, size_t count, float scale,
                         const float *bias) {
    for (; rows >= WEIGHED_TOGETHER; rows -= WEIGHED_TOGETHER, scores += WEIGHED_TOGETHER * stride)
        weigh_rows(WEIGHED_TOGETHER, scores, stride, count, scale, bias);
    for (; rows > 0; rows--, scores += stride) weigh_rows(1, scores, stride, count, scale, bias);
}

// ---- Normalisation

// The sum of x - centre, or of its squares.
INLINE float sum_deviations(const float *x, size_t count, float centre, bool squared) {
    enum { CHAINS = 4 };
    Vec sums[CHAINS] = {};
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLL
        for (size_t chain = 0; chain < CHAINS; chain++) {
            Vec d = vec_load(x + i + chain * LANES) - centre;
            sums[chain] = squared ? vec_fma(d, d, sums[chain]) : sums[chain] + d;
        }
    }
    Vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i < count; i += LANES) {
        size_t some = MIN(count - i, LANES);
        Vec d = fill_spare(load_some(x + i, some) - centre, some, 0);
        sum = squared ? vec_fma(d, d, sum) : sum + d;
    }
    return vec_sum(sum);
}

static Moments normalize(const float *x, float *y, size_t count, const Normalization *how) {
    const float *scale = how->scale, *bias = how->bias;
    float mean = how->keep_mean ? 0 : sum_deviations(x, count, 0, false) / (float)count;
    float inverse = 1 / sqrtf(sum_deviations(x, count, mean, true) / (float)count + how->epsilon);
    for (size_t i = 0; i < count; i += LANES) {
        size_t some = MIN(count - i, LANES);
        Vec v = (load_some(x + i, some) - mean) * inverse;
        if (scale) v *= load_some(scale + i, some);
        if (bias) v += load_some(bias + i, some);
        store_some(y + i, v, some);
    }
    return (Moments){mean, inverse};
}
