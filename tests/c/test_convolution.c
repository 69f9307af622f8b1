// Each method of convolution against the definition in double precision.
#include "kernels/convolution.h"
#include "support/numbers.h"

// Makes the output as large as the axis allows.
static WindowAxis axis_of(int64_t input, int64_t taps, int64_t stride, int64_t dilation,
                          int64_t before, int64_t after) {
    int64_t output = (input + before + after - (taps - 1) * dilation - 1) / stride + 1;
    return (WindowAxis){input, output, taps, stride, dilation, before, after};
}

static Window window_of(WindowAxis z, WindowAxis y, WindowAxis x) {
    return (Window){{z, y, x},
                    (size_t)(z.input * y.input * x.input),
                    (size_t)(z.output * y.output * x.output),
                    (size_t)(z.taps * y.taps * x.taps)};
}

// The input pixel under a tap, or -1 in the padding.
static int64_t pixel_under(const Window *window, int64_t pixel, int64_t tap) {
    int64_t place = 0, step = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t at = pixel % axis->output * axis->stride + tap % axis->taps * axis->dilation -
                     axis->pad_before;
        if (at < 0 || at >= axis->input) return -1;
        place += at * step;
        step *= axis->input, pixel /= axis->output, tap /= axis->taps;
    }
    return pixel * step + place;
}

static void check_output(const Convolution *c, const float *weights, size_t pixel, size_t channel) {
    size_t taps = c->window.taps, group = channel / c->outputs;
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        int64_t under = pixel_under(&c->window, (int64_t)pixel, (int64_t)tap);
        for (size_t i = 0; under >= 0 && i < c->inputs; i++)
            sum += (double)weights[(channel * c->inputs + i) * taps + tap] *
                   c->x[((size_t)under * c->groups + group) * c->inputs + i];
    }
    assert_near(c->y[pixel * c->groups * c->outputs + channel],
                reference_epilogue(&c->epilogue, sum, pixel, channel),
                1e-6 + 1e-7 * (double)(taps * c->inputs));
}

static void run(const Kernels *table, int threads, Convolution c, const float *weights) {
    SCOPED_ARENA Arena arena = {};
    Team *team;
    assert_ok(team_create(threads, &team));
    float *filters = poisoned_scratch(&arena, filters_count(table, &c) * sizeof *filters);
    filters_prepare(table, team, &c, weights, filters);
    c.filters = filters;
    convolution_run(table, team, &c, poisoned_scratch(&arena, convolution_scratch_size(&c, team)));
    team_free(team);
}

// Three images, with a full epilogue, on one thread and on several.
static void check(const Kernels *table, ConvolutionMethod method, Window window, size_t groups,
                  size_t inputs, size_t outputs) {
    SCOPED_ARENA Arena arena = {};
    uint64_t seed = 1;
    Convolution c = {window, 3, groups, inputs, outputs};
    assert_int_equal(convolution_method(&c), method);
    size_t channels = groups * outputs, count = c.batch * window.output_pixels * channels;
    const float *weights = guarded_floats(&arena, channels * inputs * window.taps, &seed);
    c.x = guarded_floats(&arena, c.batch * window.input_pixels * groups * inputs, &seed);
    c.epilogue = (Epilogue){
        .residual_stride = channels, .residual_first = true, .activation = ACTIVATION_SILU};
    c.epilogue.scale = guarded_floats(&arena, channels, &seed);
    c.epilogue.bias = guarded_floats(&arena, channels, &seed);
    c.epilogue.residual = guarded_floats(&arena, count, &seed);
    const float *alone = c.y = guarded_floats(&arena, count, &seed);
    run(table, 1, c, weights);
    for (size_t i = 0; i < count; i++) check_output(&c, weights, i / channels, i % channels);
    for (int threads = 2; threads <= 5; threads += 3) {
        c.y = guarded_floats(&arena, count, &seed);
        run(table, threads, c, weights);
        assert_int_equal(memcmp(c.y, alone, count * sizeof *alone), 0);
    }
}

static const WindowAxis FLAT = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};

TEST(patches_serve_any_window) {
    WindowAxis stem = axis_of(19, 7, 2, 1, 3, 3), dilated = axis_of(11, 3, 1, 2, 1, 4);
    WindowAxis single = axis_of(9, 1, 1, 1, 0, 0), far_padded = axis_of(2, 2, 3, 1, 5, 6);
    check(*state, CONVOLVE_PATCHES, window_of(FLAT, stem, stem), 1, 3, 20);
    check(*state, CONVOLVE_PATCHES, window_of(FLAT, FLAT, dilated), 19, 2, 3);
    check(*state, CONVOLVE_PATCHES, window_of(far_padded, dilated, far_padded), 2, 1, 5);
    check(*state, CONVOLVE_PATCHES, window_of(FLAT, single, single), 2, 33, 70);
    check(*state, CONVOLVE_PATCHES, window_of(FLAT, single, axis_of(9, 1, 2, 1, 0, 0)), 1, 8, 16);
}

TEST(winograd_serves_odd_sizes_and_any_padding) {
    WindowAxis odd = axis_of(7, 3, 1, 1, 1, 1), wide = axis_of(30, 3, 1, 1, 0, 3);
    check(*state, CONVOLVE_WINOGRAD, window_of(FLAT, odd, odd), 1, 64, 32);
    check(*state, CONVOLVE_WINOGRAD, window_of(FLAT, odd, wide), 1, 17, 21);
    check(*state, CONVOLVE_WINOGRAD,
          window_of(axis_of(2, 1, 1, 1, 0, 0), axis_of(3, 3, 1, 1, 0, 0), odd), 1, 16, 70);
}

TEST(depthwise_serves_any_window) {
    WindowAxis strided = axis_of(12, 3, 2, 1, 1, 0), dilated = axis_of(11, 3, 1, 2, 2, 2);
    check(*state, CONVOLVE_DEPTHWISE, window_of(FLAT, strided, dilated), 21, 1, 1);
    check(*state, CONVOLVE_DEPTHWISE, window_of(dilated, FLAT, strided), 1, 1, 1);
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(patches_serve_any_window),
        cmocka_unit_test(winograd_serves_odd_sizes_and_any_padding),
        cmocka_unit_test(depthwise_serves_any_window),
    };
    return run_on_every_table(tests, COUNT_OF(tests));
}
