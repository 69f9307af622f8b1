// Rotate(x), which stands alone where no product takes it over. Its attribute `block` is the size
// of the matrix.
#include "ops/neural/rotation.h"

#include "ops/neural/floats.h"

static void mix_two_parts(float *block) {
    const float factor = 1 / sqrtf(2);
    for (size_t i = 0; i < ROTATION_BLOCK; i++) {
        float a = block[i], b = block[i + ROTATION_BLOCK];
        block[i] = (a + b) * factor;
        block[i + ROTATION_BLOCK] = (a - b) * factor;
    }
}

static void mix_four_parts(float (*parts)[ROTATION_BLOCK]) {
    for (size_t i = 0; i < ROTATION_BLOCK; i++) {
        float a = parts[0][i] + parts[1][i], b = parts[0][i] - parts[1][i];
        float c = parts[2][i] + parts[3][i], d = parts[2][i] - parts[3][i];
        parts[0][i] = (a + c) / 2;
        parts[1][i] = (b + d) / 2;
        parts[2][i] = (a - c) / 2;
        parts[3][i] = (b - d) / 2;
    }
}

static void rotate_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Rotation *job = context;
    Conditioning how = {job->shift, job->scale, true};
    for (size_t row = begin; row < end; row++) {
        float *y = job->y + row * job->depth;
        kernels()->condition(job->x + row * job->depth, y, job->depth, &how);
        for (size_t i = 0; job->block > ROTATION_BLOCK && i < job->depth; i += job->block) {
            if (job->block == WIDEST_ROTATION)
                mix_four_parts((float(*)[ROTATION_BLOCK])(y + i));
            else
                mix_two_parts(y + i);
        }
    }
}

void rotate_in_blocks(Team *team, const Rotation *rotation, size_t rows) {
    team_for_ranges(team, rows, rows_per_task(rotation->depth), rotate_range, (void *)rotation);
}

static size_t block_of(const OpCall *call) {
    return (size_t)node_int(call->node, "block", ROTATION_BLOCK);
}

static Status shape(OpCall *call) {
    const Tensor *x = call->inputs[0];
    TRY(require_type(x, TYPE_SET(TYPE_FLOAT32), "the input"));
    if (tensor_is_sized(x) && tensor_count(x) % block_of(call))
        return fail(ERR_INVALID, "shape %s cannot be cut into rows of %zu", shape_text(x).text,
                    block_of(call));
    return shape_like_input(call);
}

static Status run(OpCall *call) {
    size_t block = block_of(call);
    Rotation rotation = {input_floats(call, 0), NULL, NULL, call->outputs[0].data, block, block};
    rotate_in_blocks(call->team, &rotation, tensor_count(call->inputs[0]) / block);
    return OK;
}

const Operator OP_ROTATE = {
    .name = "Rotate",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 1,
    .shape = shape,
    .run = run,
};
