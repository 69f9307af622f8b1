// The transforms of Winograd's F(2x2, 3x3), across channels. Each is applied to rows, then columns.

INLINE void split_four(Vec *v, size_t step) {
    Vec a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = b - d;
}

INLINE void join_four(Vec *v, size_t step) {
    Vec a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = a + b + c, v[step] = b - c - d;
}

INLINE void split_lanes(const float *const pixels[16], float *points, size_t stride, size_t first,
                        size_t count) {
    Vec v[16];
    UNROLL
    for (size_t i = 0; i < 16; i++) v[i] = load_some(pixels[i] + first, count);
    UNROLL
    for (size_t i = 0; i < 4; i++) split_four(v + 4 * i, 1);
    UNROLL
    for (size_t i = 0; i < 4; i++) split_four(v + i, 4);
    UNROLL
    for (size_t i = 0; i < 16; i++) store_some(points + i * stride + first, v[i], count);
}

INLINE void join_lanes(const float *points, size_t stride, float *const pixels[4], size_t first,
                       size_t count) {
    Vec v[16];
    UNROLL
    for (size_t i = 0; i < 16; i++) v[i] = load_some(points + i * stride + first, count);
    UNROLL
    for (size_t i = 0; i < 4; i++) join_four(v + 4 * i, 1);
    UNROLL
    for (size_t i = 0; i < 2; i++) join_four(v + i, 4);
    UNROLL
    for (size_t i = 0; i < 4; i++) store_some(pixels[i] + first, v[i / 2 * 4 + i % 2], count);
}

static void winograd_split(const float *const pixels[16], float *points, size_t stride,
                           size_t channels) {
    size_t c = 0;
    for (; c + LANES <= channels; c += LANES) split_lanes(pixels, points, stride, c, LANES);
    if (c < channels) split_lanes(pixels, points, stride, c, channels - c);
}

static void winograd_join(const float *points, size_t stride, float *const pixels[4],
                          size_t channels) {
    size_t c = 0;
    for (; c + LANES <= channels; c += LANES) join_lanes(points, stride, pixels, c, LANES);
    if (c < channels) join_lanes(points, stride, pixels, c, channels - c);
}
