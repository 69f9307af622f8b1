#include "kernels/product.h"

// A task multiplies a block of rows by a group of panels, a slice of the depth at a time. The
// block's slice stays in the second-level cache while the panels stream past it.
enum {
    BLOCK_FLOATS = 36 << 10, // of the left side
    MAX_BLOCK_ROWS = 192,
    SLICE_DEPTH = 1024,
    MIN_TASKS = 8, // per thread; more once each would exceed TASK_WORK multiply-adds
    MAX_TASKS = 24,
    TASK_WORK = 4 << 20,
    MIN_SHARED_WORK = 1 << 17, // multiply-adds, below which one thread is faster
    // A matrix that is not packed passes through a buffer, in pieces that are long in the
    // direction in which it is contiguous.
    BUFFER_FLOATS = 32 << 10,
    WIDE_PIECE = 512,
    NARROW_PIECE = MAX_PANEL_WIDTH,
};

// ---- Packing

void matrix_pack_piece(const Kernels *table, const Matrix *matrix, Range depth, Range columns,
                       float *panels, size_t panel_stride) {
    size_t offset = depth.first * matrix->row_stride + columns.first * matrix->column_stride;
    Lines lines = {(const char *)matrix->data + offset * type_size(matrix->type), matrix->type};
    if (matrix->type != TYPE_FLOAT64 && (matrix->column_stride == 1 || matrix->row_stride == 1)) {
        bool by_rows = matrix->column_stride == 1;
        lines.stride = by_rows ? matrix->row_stride : matrix->column_stride;
        PackKernel *pack = by_rows ? table->pack_rows : table->pack_columns;
        pack(&lines, depth.count, columns.count, panels, panel_stride);
        return;
    }
    Dim dims[] = {(Dim)depth.count, (Dim)columns.count};
    Weight piece = weight_as_float32(weight_dense(matrix->type, 2, dims, lines.data));
    piece.strides[0] = (int64_t)matrix->row_stride;
    piece.strides[1] = (int64_t)matrix->column_stride;
    size_t width = table->panel_width;
    for (size_t j = 0; j < columns.count; j += width, panels += panel_stride) {
        memset(panels, 0, depth.count * width * sizeof *panels);
        for (size_t k = 0; k < depth.count; k++)
            weight_read(&piece, k * columns.count + j, MIN(width, columns.count - j),
                        panels + k * width);
    }
}

typedef struct {
    const Kernels *table;
    const Matrix *matrix;
    size_t depth;
    float *panels;
} PackJob;

static void pack_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const PackJob *job = context;
    matrix_pack_piece(job->table, job->matrix, (Range){0, job->depth}, (Range){begin, end - begin},
                      job->panels + begin * job->depth, job->depth * job->table->panel_width);
}

void matrix_pack(const Kernels *table, Team *team, const Matrix *matrix, size_t depth,
                 size_t columns, float *panels) {
    PackJob job = {table, matrix, depth, panels};
    team_for_ranges(team, columns, 2 * MAX_PANEL_WIDTH, pack_range, &job);
}

// ---- Multiplying

typedef struct {
    const Kernels *table;
    Products products;
    size_t pitch;          // of a panel's rows
    size_t slice;          // of the depth
    size_t blocks, groups; // of the rows, and of each product's panels
    float *buffers;
} Job;

typedef struct {
    const Product *product;
    Range rows, columns;
} Task;

static size_t task_count(const Job *job) {
    return job->blocks * job->products.count * job->groups;
}

static Task task_at(const Job *job, size_t index) {
    size_t per_block = job->products.count * job->groups;
    const Product *product = &job->products.items[index % per_block / job->groups];
    return (Task){
        .product = product,
        .rows = share_of(job->products.rows, TILE_ROWS, index / per_block, job->blocks),
        .columns =
            share_of(product->columns, job->table->panel_width, index % job->groups, job->groups),
    };
}

static bool has_effect(const Epilogue *epilogue) {
    return epilogue->integers.rows || epilogue->scale || epilogue->bias || epilogue->residual ||
           epilogue->activation;
}

// `after` is the panel that comes after these.
static void multiply_panels(const Job *job, const Task *task, Range depth, const float *panels,
                            size_t panel_stride, const float *after) {
    const Product *product = task->product;
    size_t width = job->table->panel_width, end = task->columns.first + task->columns.count;
    bool finishes =
        depth.first + depth.count == job->products.depth && has_effect(&product->epilogue);
    for (size_t column = task->columns.first; column < end; column += width) {
        Epilogue epilogue = epilogue_at(product->epilogue, task->rows.first, column);
        const float *next = column + width < end ? panels + panel_stride : after;
        job->table->multiply(&(PanelProduct){
            .arithmetic = job->products.arithmetic,
            .rows = task->rows.count,
            .depth = depth.count,
            .columns = MIN(width, end - column),
            .left = product->left + task->rows.first * product->left_stride + depth.first,
            .left_stride = product->left_stride,
            .panel = panels,
            .out = product->out + task->rows.first * product->out_stride + column,
            .out_stride = product->out_stride,
            .resume = depth.first > 0,
            .outliers = outliers_at(product->outliers, task->rows.first, column / width),
            .epilogue = finishes ? &epilogue : nullptr,
            .next_panel = product->right.panels ? next : nullptr,
        });
        if (column + width < end) panels += panel_stride;
    }
}

static const float *first_panel(const Job *job, Task task) {
    const float *panels = task.product->right.panels;
    size_t before = task.columns.first / job->table->panel_width;
    return panels ? panels + before * job->products.depth * job->pitch : nullptr;
}

static void run_packed(const Job *job, const Task *task, const float *after) {
    size_t depth = job->products.depth, pitch = job->pitch, k = 0;
    const float *panels = first_panel(job, *task);
    do {
        Range slice = {k, MIN(job->slice, depth - k)};
        k += slice.count;
        multiply_panels(job, task, slice, panels + slice.first * pitch, depth * pitch,
                        k < depth ? panels + k * pitch : after);
    } while (k < depth);
}

static void run_unpacked(const Job *job, const Task *task, float *buffer) {
    const Matrix *right = &task->product->right;
    size_t depth = job->products.depth, width = job->table->panel_width;
    size_t piece = right->column_stride == 1 ? WIDE_PIECE : NARROW_PIECE;
    piece = round_up(ceil_div(task->columns.count, ceil_div(task->columns.count, piece)), width);
    // The spare row keeps the panels out of each other's cache sets.
    size_t step = (BUFFER_FLOATS / piece - 1) / 16 * 16, panel_stride = (step + 1) * width;
    for (size_t done = 0; done < task->columns.count; done += piece) {
        Task part = *task;
        part.columns = (Range){task->columns.first + done, MIN(piece, task->columns.count - done)};
        size_t k = 0;
        do {
            Range slice = {k, MIN(step, depth - k)};
            matrix_pack_piece(job->table, right, slice, part.columns, buffer, panel_stride);
            multiply_panels(job, &part, slice, buffer, panel_stride, nullptr);
            k += slice.count;
        } while (k < depth);
    }
}

static void run_task(void *context, size_t index, int thread) {
    const Job *job = context;
    Task task = task_at(job, index);
    if (task.columns.count == 0) return;
    if (!task.product->right.panels) {
        run_unpacked(job, &task, job->buffers + (size_t)thread * BUFFER_FLOATS);
        return;
    }
    // A thread's tasks are consecutive, so it can fetch ahead into the next one.
    bool last = index + 1 == task_count(job);
    run_packed(job, &task, last ? nullptr : first_panel(job, task_at(job, index + 1)));
}

static bool all_packed(const Products *products) {
    for (size_t i = 0; i < products->count; i++)
        if (!products->items[i].right.panels) return false;
    return true;
}

size_t products_scratch_size(const Products *products, const Team *team) {
    return all_packed(products) ? 0 : (size_t)team_size(team) * BUFFER_FLOATS * sizeof(float);
}

// Several tasks per thread let the fast threads help the slow, and a multiple of the thread count
// leaves none idle at the end.
static void cut_into_tasks(Job *job, size_t columns, double work, size_t threads) {
    const Products *products = &job->products;
    size_t depth = MAX(products->depth, 1), panels = ceil_div(columns, job->table->panel_width);
    job->slice = ceil_div(depth, ceil_div(depth, SLICE_DEPTH));
    bool packed = all_packed(products);
    size_t block_rows = packed ? MIN(BLOCK_FLOATS / job->slice, MAX_BLOCK_ROWS) : MAX_BLOCK_ROWS;
    size_t blocks = MAX(ceil_div(products->rows, block_rows), threads / (panels * products->count));
    job->blocks = MIN(blocks, ceil_div(products->rows, TILE_ROWS));
    size_t each = (size_t)MIN(MAX(work / TASK_WORK / (double)threads, MIN_TASKS), MAX_TASKS);
    size_t wanted = threads > 1 && packed ? threads * each : threads;
    job->groups = MIN(ceil_div(wanted, job->blocks * products->count), panels);
    while (task_count(job) % threads && task_count(job) < 4 * wanted && job->groups < panels)
        job->groups++;
}

void products_run(const Kernels *table, Team *team, const Products *products, void *scratch) {
    size_t columns = 0;
    for (size_t i = 0; i < products->count; i++) columns = MAX(columns, products->items[i].columns);
    if (columns == 0 || products->rows == 0) return;
    double work = (double)MAX(products->rows, TILE_ROWS) * (double)products->depth *
                  (double)columns * (double)products->count;
    if (work < MIN_SHARED_WORK) team = nullptr;
    Job job = {table, *products, panel_pitch(table, products->arithmetic), .buffers = scratch};
    cut_into_tasks(&job, columns, work, (size_t)team_size(team));
    team_for(team, task_count(&job), run_task, &job);
}
