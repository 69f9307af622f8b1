// SelectSequences(x, indices) is Gather on the first axis of keys or values, as a cache.
#include "ops/cache.h"
#include "ops/shape_rules.h"

static Status select_shape(OpCall *call) {
    TRY(require_type(call->inputs[0], TYPE_SET(TYPE_FLOAT32), "the cache"));
    TRY(require_rank(call->inputs[0], 4, 4, "the cache"));
    TRY(require_type(call->inputs[1], TYPES_INDEX, "the indices"));
    return require_rank(call->inputs[1], 1, 1, "the indices");
}

static Status select_run(OpCall *call) {
    const Tensor *source = call->inputs[0], *indices = call->inputs[1];
    size_t count = tensor_count(indices);
    int32_t *sequences = call->host->scratch(call->host, count * sizeof *sequences);
    TRY_ALLOC(sequences);
    for (size_t i = 0; i < count; i++) {
        int64_t index = tensor_index_at(indices, i), batch = source->dims[0];
        if (index < -batch || index >= batch)
            return fail(ERR_INVALID, "index %lld is out of range for %lld sequences",
                        (long long)index, (long long)batch);
        sequences[i] = (int32_t)(index < 0 ? index + batch : index);
    }
    return cache_select(call->host, source, sequences, count, &call->outputs[0]);
}

const Operator OP_SELECT_SEQUENCES = {
    .name = "SelectSequences",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .flags = OP_ALLOCATES,
    .shape = select_shape,
    .run = select_run,
    .takes_cache = op_passes_cache,
};
