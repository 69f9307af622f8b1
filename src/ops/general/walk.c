#include "ops/general/walk.h"

void walk_append(Walk *walk, const WalkAxis *axis) {
    if (axis->size == 1) return;
    size_t size = axis->size;
    bool continues = walk->rank > 0;
    for (int i = 0; continues && i < MAX_OPERANDS; i++)
        continues = walk->axes[walk->rank - 1].steps[i] == axis->steps[i] * (ptrdiff_t)size;
    if (continues) size *= walk->axes[--walk->rank].size;
    walk->axes[walk->rank] = *axis;
    walk->axes[walk->rank++].size = size;
}

// A walk whose last two axes count blocks of rows and of columns.
typedef struct {
    Walk blocks;
    Plane whole;
    size_t block_rows, block_columns;
    PlaneWork *work;
    const void *context;
} BlockedWalk;

static void run_blocks(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const BlockedWalk *job = context;
    const WalkAxis *axes = job->blocks.axes;
    int last = job->blocks.rank - 1;
    size_t position[MAX_WALK_RANK] = {};
    size_t rest = begin;
    for (int axis = last; rest > 0; axis--) {
        position[axis] = rest % axes[axis].size;
        rest /= axes[axis].size;
    }
    for (size_t block = begin; block < end; block++) {
        Plane plane = job->whole;
        for (int i = 0; i < MAX_OPERANDS && plane.data[i]; i++)
            for (int axis = 0; axis <= last; axis++)
                plane.data[i] += (ptrdiff_t)position[axis] * axes[axis].steps[i];
        plane.rows.size =
            MIN(job->block_rows, plane.rows.size - position[last - 1] * job->block_rows);
        plane.columns.size =
            MIN(job->block_columns, plane.columns.size - position[last] * job->block_columns);
        job->work(job->context, &plane);
        for (int axis = last; axis >= 0 && ++position[axis] == axes[axis].size; axis--)
            position[axis] = 0;
    }
}

static WalkAxis in_blocks(WalkAxis axis, size_t block) {
    axis.size = ceil_div(axis.size, block);
    for (int i = 0; i < MAX_OPERANDS; i++) axis.steps[i] *= (ptrdiff_t)block;
    return axis;
}

void walk_run(const Walk *walk, Team *team, size_t max_columns, PlaneWork *work,
              const void *context) {
    static const WalkAxis SINGLE = {.size = 1};
    Plane whole = {.rows = walk->rank > 1 ? walk->axes[walk->rank - 2] : SINGLE,
                   .columns = walk->rank > 0 ? walk->axes[walk->rank - 1] : SINGLE};
    memcpy(whole.data, walk->data, sizeof whole.data);
    if (walk->rank <= 2 && whole.rows.size * whole.columns.size <= TASK_ELEMENTS) {
        work(context, &whole);
        return;
    }
    BlockedWalk job;
    job.whole = whole;
    job.work = work;
    job.context = context;
    job.block_columns = MIN(whole.columns.size, max_columns);
    job.block_rows = MIN(whole.rows.size, task_grain(job.block_columns));
    int outer = MAX(walk->rank - 2, 0);
    memcpy(job.blocks.axes, walk->axes, (size_t)outer * sizeof(WalkAxis));
    job.blocks.axes[outer] = in_blocks(whole.rows, job.block_rows);
    job.blocks.axes[outer + 1] = in_blocks(whole.columns, job.block_columns);
    job.blocks.rank = outer + 2;
    size_t count = 1;
    for (int i = 0; i < job.blocks.rank; i++) count *= job.blocks.axes[i].size;
    team_for_ranges(team, count, task_grain(job.block_rows * job.block_columns), run_blocks, &job);
}
