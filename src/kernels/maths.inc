// Functions of one vector. Each passes NaN through. The polynomials are minimax fits, with the
// highest power first.

// Adding this rounds a small number to an integer, and leaves that in the low bits.
static constexpr float ROUNDER = 0x1.8p23F;
static constexpr float LOG2_E = 1.44269504F;
// ln 2 in two parts, the first so short that its multiples are exact.
static constexpr float LN2_HIGH = 0.693359375F;
static constexpr float LN2_LOW = -2.12194440e-4F;
static constexpr uint32_t SIGN_BIT = 0x80000000U;

INLINE Vec vec_zero(void) {
    return vec_splat(0);
}

INLINE Vec vec_abs(Vec x) {
    return (Vec)((VecBits)x & ~SIGN_BIT);
}

// For a magnitude whose own sign is clear.
INLINE Vec with_sign_of(Vec magnitude, Vec x) {
    return (Vec)((VecBits)magnitude | ((VecBits)x & SIGN_BIT));
}

INLINE Vec polynomial(Vec x, const float *coefficients, size_t count) {
    Vec y = vec_splat(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++) y = vec_fma(y, x, vec_splat(coefficients[i]));
    return y;
}

// 2^n from n + ROUNDER, for n from -126 to 127; -127 gives zero.
INLINE Vec power_of_two(Vec rounded) {
    return (Vec)(((VecBits)rounded + 127) << 23);
}

// exp(x) / 2^n
INLINE Vec exp_remainder(Vec x, Vec n) {
    static const float FIT[] = {0.00138436537F, 0.0083741555F, 0.0416680016F, 0.166664317F,
                                0.49999994F,    1.0F,          1.0F};
    Vec r = vec_fma(n, vec_splat(-LN2_LOW), vec_fma(n, vec_splat(-LN2_HIGH), x));
    return polynomial(r, FIT, COUNT_OF(FIT));
}

// For x <= 0. Below -87.7 it is zero.
INLINE Vec exp_of_negative(Vec x) {
    x = vec_max(vec_splat(-88.0F), x);
    Vec rounded = vec_fma(x, vec_splat(LOG2_E), vec_splat(ROUNDER));
    return exp_remainder(x, rounded - ROUNDER) * power_of_two(rounded);
}

// Scales in two steps, to reach both the subnormal numbers and infinity.
INLINE Vec vec_exp(Vec x) {
    x = vec_min(vec_splat(89.0F), vec_max(vec_splat(-105.0F), x));
    Vec n = vec_fma(x, vec_splat(LOG2_E), vec_splat(ROUNDER)) - ROUNDER;
    Vec half = vec_fma(n, vec_splat(0.5F), vec_splat(ROUNDER));
    return exp_remainder(x, n) * power_of_two(half) * power_of_two(n - (half - ROUNDER) + ROUNDER);
}

// 2^x, for x from -126 to 127.
INLINE Vec small_exp2(Vec x) {
    static const float FIT[] = {0.00132647273F, 0.00967151299F, 0.0555073358F,
                                0.240222424F,   0.693147004F,   1.0F};
    Vec rounded = x + ROUNDER;
    return polynomial(x - (rounded - ROUNDER), FIT, COUNT_OF(FIT)) * power_of_two(rounded);
}

// With x = m 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
INLINE Vec vec_log(Vec x) {
    static const float SERIES[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
    const uint32_t root_half = 0x3f3504f3, one = 0x3f800000, two_to_23 = 0x4b000000;
    VecMask subnormal = vec_less(x, vec_splat(0x1p-126F));
    VecBits bits = (VecBits)vec_select(subnormal, x * 0x1p23F, x) + (one - root_half);
    Vec e = (Vec)(bits >> 23 | two_to_23) -
            vec_select(subnormal, vec_splat(0x1p23F + 150), vec_splat(0x1p23F + 127));
    Vec f = (Vec)((bits & 0x7fffff) + root_half) - 1.0F;
    Vec s = f / (f + 2.0F), square = s * s;
    Vec y = vec_fma(s, vec_fma(square, polynomial(square, SERIES, COUNT_OF(SERIES)), -f), f);
    y = vec_fma(e, vec_splat(LN2_HIGH), vec_fma(e, vec_splat(LN2_LOW), y));
    y = vec_select(vec_less(x, vec_splat(INFINITY)), y, x);
    y = vec_select(vec_equal(x, vec_zero()), vec_splat(-INFINITY), y);
    return vec_select(vec_less(x, vec_zero()), vec_splat(NAN), y);
}

INLINE Vec vec_erf(Vec x) {
    static const float NEAR[] = {7.88912294e-05F, -0.000802084222F, 0.00518953567F, -0.0268544443F,
                                 0.112836003F,    -0.37612626F,     1.12837911F};
    static const float LOG2_ERFC[] = {0.000222513525F, -0.00380732073F, 0.029764235F,
                                      -0.145196989F,   -0.924646139F,   -1.62369466F,
                                      -0.00105836219F};
    Vec t = vec_min(vec_splat(4.0F), vec_abs(x));
    Vec near = t * polynomial(t * t, NEAR, COUNT_OF(NEAR));
    Vec far = 1.0F - small_exp2(polynomial(t, LOG2_ERFC, COUNT_OF(LOG2_ERFC)));
    return with_sign_of(vec_select(vec_less(t, vec_splat(1.0F)), near, far), x);
}

INLINE Vec vec_tanh(Vec x) {
    static const float NEAR[] = {-0.00628247298F, 0.0210777577F, -0.0538538583F, 0.133326024F,
                                 -0.333333194F};
    Vec t = vec_abs(x), square = t * t, e = exp_of_negative(t * -2.0F);
    Vec near = vec_fma(t * square, polynomial(square, NEAR, COUNT_OF(NEAR)), t);
    return with_sign_of(vec_select(vec_less(t, vec_splat(0.55F)), near, (1.0F - e) / (1.0F + e)),
                        x);
}

INLINE Vec vec_sigmoid(Vec x) {
    Vec e = exp_of_negative((Vec)((VecBits)x | SIGN_BIT));
    return vec_select(vec_less(x, vec_zero()), e, vec_splat(1.0F)) / (1.0F + e);
}

INLINE Vec vec_identity(Vec x) {
    return x;
}

INLINE Vec vec_relu(Vec x) {
    return vec_max(vec_zero(), x);
}

// max(x, 0) - |x| P(X > |x|) for a standard normal X, whose tail has a smooth logarithm.
INLINE Vec vec_gelu(Vec x) {
    static const float LOG2_TAIL[] = {2.85176357e-05F, -0.000722871628F, 0.00791141298F,
                                      -0.0531312563F,  -0.458986849F,    -1.15113294F,
                                      -0.999999464F};
    Vec t = vec_abs(x);
    t = vec_select(vec_less(t, vec_splat(6.0F)), t, vec_zero());
    return vec_fma(-t, small_exp2(polynomial(t, LOG2_TAIL, COUNT_OF(LOG2_TAIL))), vec_relu(x));
}

// (1 + tanh u) / 2 is sigmoid(2u).
INLINE Vec vec_gelu_tanh(Vec x) {
    const float root = 1.59576912F; // 2 sqrt(2 / pi)
    return x * vec_sigmoid(x * vec_fma(x * x, vec_splat(root * 0.044715F), vec_splat(root)));
}

INLINE Vec vec_silu(Vec x) {
    return x * vec_sigmoid(x);
}
