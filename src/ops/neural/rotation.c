// Rotate(x), which stands alone where no product takes it over. Its attribute `block` is the size
// of the matrix.
#include "ops/neural/rotation.h"

#include "ops/neural/floats.h"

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

static void rotate_range(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const OpCall *call = context;
    kernels()->condition(input_floats(call, 0) + begin, (float *)call->outputs[0].data + begin,
                         end - begin, &(Conditioning){.rotation = block_of(call)});
}

static Status run(OpCall *call) {
    size_t block = block_of(call);
    team_for_ranges(call->team, tensor_count(call->inputs[0]), rows_per_task(block) * block,
                    rotate_range, call);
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
