// TopK, and ArgMax and ArgMin, which are its case of one. NaN counts as the largest number.
#include <inttypes.h>
#include <math.h>

#include "ops/general/numbers.h"
#include "ops/shape_rules.h"

typedef struct {
    int64_t axis;
    bool largest, prefers_last, keeps_axis;
} Ranking;

// A higher key is better, whatever the type and the direction.
typedef struct {
    uint64_t key;
    size_t seen_at;
} Candidate;

static bool is_worse(Candidate a, Candidate b) {
    return a.key < b.key || (a.key == b.key && a.seen_at > b.seen_at);
}

// The heap has its worst candidate on top.
static void sift_down(Candidate *heap, size_t count, size_t at) {
    Candidate moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], moved)) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void make_keys(DataType type, const void *items, size_t count, bool largest,
                      uint64_t *keys) {
    const uint64_t sign = UINT64_C(1) << 63, flip = largest ? 0 : UINT64_MAX;
    DataType wide = widest_type(type);
    Chunk values;
    convert_numbers(type, items, wide, &values, count);
    if (wide != TYPE_FLOAT64) {
        for (size_t i = 0; i < count; i++)
            keys[i] = (uint64_t)values.integers[i] ^ (wide == TYPE_INT64 ? sign : 0) ^ flip;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double value = values.reals[i] + 0.0; // which makes the two zeros one
        values.reals[i] = value == value ? value : NAN;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)values.integers[i];
        keys[i] = bits ^ (-(bits >> 63) | sign) ^ flip;
    }
}

typedef struct {
    const Ranking *ranking;
    const Tensor *input, *values, *indices; // an output that is not wanted is nullptr
    AxisSplit split;
    size_t kept;
    Candidate *heaps; // one per thread
} Job;

// Of equal keys the one seen first wins, so a line is read backwards to prefer the last.
static size_t position_of(const Job *job, size_t seen_at) {
    return job->ranking->prefers_last ? job->split.length - 1 - seen_at : seen_at;
}

// Most chunks of a long line hold nothing better than the input's element at `rival`.
static bool any_may_beat(const Job *job, const float *x, size_t count, size_t rival) {
    float sign = job->ranking->largest ? 1 : -1;
    float bar = sign * ((const float *)job->input->data)[rival];
    int all_lose = 1;
    for (size_t i = 0; i < count; i++) all_lose &= sign * x[i] <= bar;
    return !all_lose;
}

static void select_best(const Job *job, size_t origin, Candidate *heap) {
    size_t kept = job->kept, inner = job->split.inner;
    int64_t stride = job->ranking->prefers_last ? -(int64_t)inner : (int64_t)inner;
    for (size_t first = 0; first < job->split.length; first += CHUNK) {
        size_t count = MIN(job->split.length - first, CHUNK), i = 0;
        const void *items = element_at(job->input, origin + position_of(job, first) * inner);
        Chunk gathered;
        if (stride != 1)
            copy_strided(nullptr, type_size(job->input->type), 1,
                         &(CopyAxis){(Dim)count, stride, 1}, items, &gathered);
        if (stride != 1) items = &gathered;
        if (first >= kept && job->input->type == TYPE_FLOAT32 &&
            !any_may_beat(job, items, count, origin + position_of(job, heap[0].seen_at) * inner))
            continue;
        uint64_t keys[CHUNK];
        make_keys(job->input->type, items, count, job->ranking->largest, keys);
        // The heap fills from its leaves up, which leaves it in order.
        for (; i < count && first + i < kept; i++) {
            heap[kept - 1 - (first + i)] = (Candidate){keys[i], first + i};
            sift_down(heap, kept, kept - 1 - (first + i));
        }
        for (; i < count; i++) {
            if (keys[i] <= heap[0].key) continue;
            heap[0] = (Candidate){keys[i], first + i};
            sift_down(heap, kept, 0);
        }
    }
}

static void rank_lines(void *context, size_t begin, size_t end, int thread) {
    const Job *job = context;
    size_t inner = job->split.inner;
    Candidate *heap = job->heaps + (size_t)thread * job->kept;
    for (size_t line = begin; line < end; line++) {
        size_t origin = line / inner * job->split.length * inner + line % inner;
        select_best(job, origin, heap);
        for (size_t left = job->kept; left-- > 0;) {
            size_t position = position_of(job, heap[0].seen_at);
            size_t place = (line / inner * job->kept + left) * inner + line % inner;
            if (job->indices) ((int64_t *)job->indices->data)[place] = (int64_t)position;
            if (job->values)
                copy_element(element_at(job->values, place),
                             element_at(job->input, origin + position * inner),
                             type_size(job->input->type));
            heap[0] = heap[left];
            sift_down(heap, left, 0);
        }
    }
}

static Status ranked_axis(const OpCall *call, int *axis) {
    TRY(require_type(call->inputs[0], TYPES_NUMBER, "the input"));
    return normalize_axis(((const Ranking *)call->params)->axis, call->inputs[0]->rank, axis);
}

static Status run_ranking(OpCall *call, const Tensor *values, const Tensor *indices) {
    int axis;
    TRY(ranked_axis(call, &axis));
    AxisSplit split = split_at_axis(call->inputs[0], axis);
    if (split.length == 0) return fail(ERR_INVALID, "axis %d is empty", axis);
    size_t kept = values ? (size_t)values->dims[axis] : 1, lines = split.outer * split.inner;
    Team *team = lines > task_grain(split.length) ? call->team : nullptr;
    Job job = {call->params, call->inputs[0], values, indices, split, kept};
    TRY_ALLOC(job.heaps = call->host->scratch(call->host,
                                              (size_t)team_size(team) * kept * sizeof(Candidate)));
    team_for_ranges(team, lines, task_grain(split.length), rank_lines, &job);
    return OK;
}

static Status parse_top_k(const Node *node, void *params) {
    *(Ranking *)params = (Ranking){node_int(node, "axis", -1), node_int(node, "largest", 1)};
    return OK;
}

static Status shape_top_k(OpCall *call) {
    const Tensor *input = call->inputs[0], *k = call->inputs[1];
    int axis;
    TRY(ranked_axis(call, &axis));
    TRY(require_type(k, TYPES_INDEX, "K"));
    TRY(require_scalar(k, "K"));
    Dim kept = k->data ? tensor_index_at(k, 0) : DIM_UNKNOWN, size = input->dims[axis];
    if (!dim_is_symbolic(kept) && (kept < 0 || (!dim_is_symbolic(size) && kept > size)))
        return fail(ERR_INVALID, "K is %" PRId64 ", out of range for axis %d of shape %s", kept,
                    axis, shape_text(input).text);
    for (int i = 0; i < call->output_count; i++) {
        tensor_describe(&call->outputs[i], i ? TYPE_INT64 : input->type, input->rank, input->dims);
        call->outputs[i].dims[axis] = kept;
    }
    return OK;
}

static Status run_top_k(OpCall *call) {
    return run_ranking(call, &call->outputs[0],
                       call->output_count > 1 ? &call->outputs[1] : nullptr);
}

const Operator OP_TOP_K = {
    .name = "TopK",
    .since = MIN_OPSET,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 2,
    .params_size = sizeof(Ranking),
    .parse = parse_top_k,
    .shape = shape_top_k,
    .run = run_top_k,
};

static Status parse_best(const Node *node, void *params) {
    *(Ranking *)params =
        (Ranking){node_int(node, "axis", 0), node_is(node, "ArgMax"),
                  node_int(node, "select_last_index", 0), node_int(node, "keepdims", 1)};
    return OK;
}

static Status shape_best(OpCall *call) {
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    int axis;
    TRY(ranked_axis(call, &axis));
    tensor_describe(output, TYPE_INT64, axis, input->dims);
    if (((const Ranking *)call->params)->keeps_axis) output->dims[output->rank++] = 1;
    for (int i = axis + 1; i < input->rank; i++) output->dims[output->rank++] = input->dims[i];
    return OK;
}

static Status run_best(OpCall *call) {
    return run_ranking(call, nullptr, &call->outputs[0]);
}

#define BEST(op_name)                                                                              \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 1,                                                                           \
        .max_inputs = 1,                                                                           \
        .max_outputs = 1,                                                                          \
        .params_size = sizeof(Ranking),                                                            \
        .parse = parse_best,                                                                       \
        .shape = shape_best,                                                                       \
        .run = run_best,                                                                           \
    }

const Operator OP_ARG_MAX = BEST("ArgMax");
const Operator OP_ARG_MIN = BEST("ArgMin");
