#include "kernels/convolution.h"

#include "kernels/product.h"

// The rows of the products are output pixels, or Winograd's blocks of 2x2 of them. They are made
// and used a chunk at a time, in cache.
enum {
    CHUNK_FLOATS = 48 << 10,
    MIN_CHUNK_ROWS = 4 * TILE_ROWS, // to pay for reading the filters
    MAX_CHUNK_ROWS = 32 * TILE_ROWS,
    POINTS = 16,
    PRODUCTS_AT_ONCE = POINTS,
    LINE_FLOATS = CACHE_LINE / sizeof(float),
};

typedef struct {
    const Kernels *table;
    const Convolution *convolution;
    ConvolutionMethod method;
    size_t rows, chunks, chunk_floats;
    bool chunk_per_thread; // otherwise the team shares each step of each chunk
    float *scratch;
} Job;

typedef struct {
    const Job *job;
    size_t first, rows;
    float *left; // of the products
    // For Winograd: the products' results, a pixel of zeros, and per thread a pixel to write
    // what falls outside the image.
    float *points, *zeros, *discards;
} Chunk;

static size_t patch_floats(const Convolution *c) {
    return c->groups * c->window.taps * c->inputs;
}

// ---- Patches

// Whether each patch is just its pixel.
static bool is_pointwise(const Window *window) {
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis *axis = &window->axes[i];
        if (axis->taps != 1 || axis->stride != 1 || axis->pad_before || axis->pad_after)
            return false;
    }
    return true;
}

// A patch runs over groups, then taps, then channels.
static void gather_patches(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Chunk *chunk = context;
    const Convolution *c = chunk->job->convolution;
    if (c->inputs == 0) return; // empty filters may have any number of taps
    size_t channels = c->groups * c->inputs, step = (size_t)c->window.axes[2].dilation * channels;
    for (size_t row = begin; row < end; row++) {
        float *patch = chunk->left + row * patch_floats(c);
        TapWalk walk = tap_walk(&c->window, chunk->first + row);
        if (taps_inside(&walk) < c->window.taps) memset(patch, 0, patch_floats(c) * sizeof *patch);
        while (tap_walk_next(&walk)) {
            const float *from = c->x + walk.pixel * channels;
            if (step == c->inputs) {
                memcpy(patch + walk.tap * c->inputs, from, walk.count * step * sizeof *patch);
                continue;
            }
            for (size_t i = 0; i < walk.count; i++)
                for (size_t group = 0; group < c->groups; group++)
                    memcpy(patch + (group * c->window.taps + walk.tap + i) * c->inputs,
                           from + i * step + group * c->inputs, c->inputs * sizeof *patch);
        }
    }
}

static void multiply_patches(const Chunk *chunk, const float *patches, Team *team) {
    const Kernels *table = chunk->job->table;
    const Convolution *c = chunk->job->convolution;
    size_t depth = c->window.taps * c->inputs, channels = c->groups * c->outputs;
    Product products[PRODUCTS_AT_ONCE];
    for (size_t group = 0; group < c->groups;) {
        size_t count = 0;
        for (; count < PRODUCTS_AT_ONCE && group < c->groups; count++, group++)
            products[count] = (Product){
                .left = patches + group * depth,
                .left_stride = patch_floats(c),
                .right = {.panels = c->filters + group * packed_count(table, depth, c->outputs)},
                .columns = c->outputs,
                .out = c->y + chunk->first * channels + group * c->outputs,
                .out_stride = channels,
                .epilogue = epilogue_at(c->epilogue, chunk->first, group * c->outputs),
            };
        products_run(table, team, &(Products){products, count, chunk->rows, depth}, nullptr);
    }
}

// ---- Winograd

// The top left output pixel of a block.
typedef struct {
    size_t image;
    int64_t y, x;
} Corner;

static size_t blocks_along(const WindowAxis *axis) {
    return ceil_div((size_t)axis->output, 2);
}

static Corner corner_of(const Window *window, size_t block) {
    size_t across = blocks_along(&window->axes[2]), down = blocks_along(&window->axes[1]);
    return (Corner){block / across / down, (int64_t)(block / across % down * 2),
                    (int64_t)(block % across * 2)};
}

// The extra line keeps the 16 matrices out of each other's cache sets.
static size_t point_stride(size_t rows, size_t channels) {
    return round_up(rows * channels, 2 * LINE_FLOATS) + LINE_FLOATS;
}

static void split_blocks(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Chunk *chunk = context;
    const Convolution *c = chunk->job->convolution;
    const WindowAxis *down = &c->window.axes[1], *across = &c->window.axes[2];
    for (size_t row = begin; row < end; row++) {
        Corner corner = corner_of(&c->window, chunk->first + row);
        const float *image =
            c->x + corner.image * (size_t)(down->input * across->input) * c->inputs;
        const float *pixels[POINTS];
        for (int i = 0; i < POINTS; i++) {
            int64_t y = corner.y + i / 4 - down->pad_before,
                    x = corner.x + i % 4 - across->pad_before;
            bool inside = y >= 0 && y < down->input && x >= 0 && x < across->input;
            pixels[i] = inside ? image + (size_t)(y * across->input + x) * c->inputs : chunk->zeros;
        }
        chunk->job->table->winograd_split(pixels, chunk->left + row * c->inputs,
                                          point_stride(chunk->rows, c->inputs), c->inputs);
    }
}

static void finish_pixels(const Job *job, size_t first, size_t count) {
    const Convolution *c = job->convolution;
    size_t channels = c->groups * c->outputs;
    Epilogue epilogue = epilogue_at(c->epilogue, first, 0);
    job->table->finish(&epilogue, c->y + first * channels, channels, count, channels);
}

static void join_blocks(void *context, size_t begin, size_t end, int thread) {
    const Chunk *chunk = context;
    const Convolution *c = chunk->job->convolution;
    size_t height = (size_t)c->window.axes[1].output, width = (size_t)c->window.axes[2].output;
    float *discard = chunk->discards + (size_t)thread * c->outputs;
    while (begin < end) {
        // A stretch of blocks that lie side by side.
        Corner corner = corner_of(&c->window, chunk->first + begin);
        size_t first = (corner.image * height + (size_t)corner.y) * width + (size_t)corner.x;
        size_t lines = MIN(2, height - (size_t)corner.y);
        size_t length = MIN(2 * MIN(end - begin, TILE_ROWS), width - (size_t)corner.x);
        for (size_t x = 0; x < length; x += 2, begin++) {
            float *pixels[4];
            for (size_t i = 0; i < 4; i++)
                pixels[i] = i / 2 < lines && x + i % 2 < length
                                ? c->y + (first + i / 2 * width + x + i % 2) * c->outputs
                                : discard;
            chunk->job->table->winograd_join(chunk->points + begin * c->outputs,
                                             point_stride(chunk->rows, c->outputs), pixels,
                                             c->outputs);
        }
        for (size_t line = 0; line < lines; line++)
            finish_pixels(chunk->job, first + line * width, length);
    }
}

static void run_winograd(Chunk *chunk, Team *team) {
    const Kernels *table = chunk->job->table;
    const Convolution *c = chunk->job->convolution;
    size_t left_stride = point_stride(chunk->rows, c->inputs);
    size_t out_stride = point_stride(chunk->rows, c->outputs);
    chunk->points = chunk->left + POINTS * left_stride;
    chunk->zeros = memset(chunk->points + POINTS * out_stride, 0, c->inputs * sizeof(float));
    chunk->discards = chunk->zeros + c->inputs;
    Product products[POINTS];
    for (size_t i = 0; i < POINTS; i++)
        products[i] = (Product){
            .left = chunk->left + i * left_stride,
            .left_stride = c->inputs,
            .right = {.panels = c->filters + i * packed_count(table, c->inputs, c->outputs)},
            .columns = c->outputs,
            .out = chunk->points + i * out_stride,
            .out_stride = c->outputs,
        };
    size_t grain = team ? 2 : chunk->rows;
    team_for_ranges(team, chunk->rows, grain, split_blocks, chunk);
    products_run(table, team, &(Products){products, POINTS, chunk->rows, c->inputs}, nullptr);
    team_for_ranges(team, chunk->rows, grain, join_blocks, chunk);
}

// ---- Depthwise

static void add_products(float *restrict sums, const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i++) sums[i] += a[i] * b[i];
}

static void run_depthwise(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    const Convolution *c = job->convolution;
    size_t channels = c->groups, dilation = (size_t)c->window.axes[2].dilation;
    for (size_t pixel = begin; pixel < end; pixel++) {
        float *sums = memset(c->y + pixel * channels, 0, channels * sizeof *sums);
        for (TapWalk walk = tap_walk(&c->window, pixel); tap_walk_next(&walk);)
            for (size_t i = 0; i < walk.count; i++)
                add_products(sums, c->x + (walk.pixel + i * dilation) * channels,
                             c->filters + (walk.tap + i) * channels, channels);
    }
    finish_pixels(job, begin, end - begin);
}

// ---- Chunks

static void run_chunk(const Job *job, size_t index, float *scratch, Team *team) {
    Range rows = share_of(job->rows, TILE_ROWS, index, job->chunks);
    Chunk chunk = {.job = job, .first = rows.first, .rows = rows.count, .left = scratch};
    if (job->method == CONVOLVE_WINOGRAD) {
        run_winograd(&chunk, team);
        return;
    }
    team_for_ranges(team, chunk.rows, TILE_ROWS, gather_patches, &chunk);
    multiply_patches(&chunk, chunk.left, team);
}

static void run_own_chunk(void *context, size_t index, int thread) {
    const Job *job = context;
    run_chunk(job, index, job->scratch + (size_t)thread * job->chunk_floats, nullptr);
}

static Job plan_job(const Convolution *c, size_t threads) {
    Job job = {.convolution = c, .method = convolution_method(c)};
    const WindowAxis *axes = c->window.axes;
    bool winograd = job.method == CONVOLVE_WINOGRAD;
    job.rows = c->batch *
               (winograd ? (size_t)axes[0].output * blocks_along(&axes[1]) * blocks_along(&axes[2])
                         : c->window.output_pixels);
    if (job.method == CONVOLVE_DEPTHWISE || is_pointwise(&c->window)) return job;
    size_t row_floats = winograd ? POINTS * (c->inputs + c->outputs) : patch_floats(c);
    size_t rows = MIN(MAX(CHUNK_FLOATS / MAX(row_floats, 1), MIN_CHUNK_ROWS), MAX_CHUNK_ROWS);
    job.chunk_per_thread = job.rows >= threads * MIN_CHUNK_ROWS;
    job.chunks = job.chunk_per_thread ? round_up(MAX(job.rows / rows, 1), threads) : 1;
    rows = ceil_div(ceil_div(job.rows, TILE_ROWS), job.chunks) * TILE_ROWS;
    size_t floats =
        winograd ? POINTS * (point_stride(rows, c->inputs) + point_stride(rows, c->outputs)) +
                       c->inputs + threads * c->outputs
                 : rows * row_floats;
    job.chunk_floats = round_up(floats, LINE_FLOATS);
    return job;
}

size_t convolution_scratch_size(const Convolution *convolution, const Team *team) {
    size_t threads = (size_t)team_size(team);
    Job job = plan_job(convolution, threads);
    return (job.chunk_per_thread ? threads : 1) * job.chunk_floats * sizeof(float);
}

void convolution_run(const Kernels *table, Team *team, const Convolution *convolution,
                     void *scratch) {
    Job job = plan_job(convolution, (size_t)team_size(team));
    job.table = table;
    job.scratch = scratch;
    if (job.method == CONVOLVE_DEPTHWISE)
        team_for_ranges(team, job.rows, MIN_CHUNK_ROWS, run_depthwise, &job);
    else if (is_pointwise(&convolution->window))
        multiply_patches(&(Chunk){.job = &job, .rows = job.rows}, convolution->x, team);
    else if (job.chunk_per_thread)
        team_for(team, job.chunks, run_own_chunk, &job);
    else
        run_chunk(&job, 0, scratch, team);
}
