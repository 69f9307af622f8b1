// Attention, and the machine's PackedAttention.
#include <math.h>

#include "ops/cache.h"
#include "ops/machine/row_set.h"
#include "ops/neural/attention_batch.h"
#include "ops/neural/floats.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { QUERY_ROWS = MASK + 1, KEY_ROWS };
enum { PRESENT_KEY = 1, PRESENT_VALUE, SCORES };

typedef struct {
    int64_t heads, key_heads; // zero when not given
    const Attribute *scale;   // may be nullptr
    float softcap;
    int64_t reach_before, reach_after;
    ScoreStage score_stage;
} Settings;

static Status parse_reach(const Node *node, const char *name, int64_t *reach) {
    *reach = node_int(node, name, -1);
    if (*reach < -1) return fail(ERR_INVALID, "%s must be -1 or more", name);
    if (*reach < 0 || *reach > UNLIMITED_REACH) *reach = UNLIMITED_REACH;
    return OK;
}

static Status parse(const Node *node, void *params) {
    Settings *settings = params;
    int64_t stage = node_int(node, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage > SCORES_SOFTMAX)
        return fail(ERR_INVALID, "qk_matmul_output_mode must be from 0 to 3");
    *settings = (Settings){.heads = node_int(node, "q_num_heads", 0),
                           .key_heads = node_int(node, "kv_num_heads", 0),
                           .scale = node_attribute(node, "scale", ATTRIBUTE_FLOAT),
                           .softcap = fmaxf(node_float(node, "softcap", 0), 0),
                           .score_stage = (ScoreStage)stage};
    if (MIN(settings->heads, settings->key_heads) < 0 ||
        MAX(settings->heads, settings->key_heads) > INT32_MAX)
        return fail(ERR_INVALID, "its head counts are out of range");
    TRY(parse_reach(node, "left_window_size", &settings->reach_before));
    TRY(parse_reach(node, "right_window_size", &settings->reach_after));
    if (node_int(node, "is_causal", 0)) settings->reach_after = 0;
    return OK;
}

// ---- Shapes

// A query, key or value by its four axes, whether it has those or [batch, rows, heads * size].
typedef struct {
    Dim batch, heads, rows, size;
} Extent;

static Status extent_of(const Tensor *tensor, int64_t heads, const char *role, Extent *extent) {
    const Dim *dims = tensor->dims;
    TRY(require_type(tensor, TYPES_NEURAL, role));
    TRY(require_rank(tensor, 3, 4, role));
    if (tensor->rank == 4) {
        *extent = (Extent){dims[0], dims[1], dims[2], dims[3]};
        return OK;
    }
    if (heads == 0) return fail(ERR_INVALID, "3-D inputs need q_num_heads and kv_num_heads");
    if (!dim_is_symbolic(dims[2]) && dims[2] % heads)
        return fail(ERR_INVALID, "%s, of shape %s, does not divide into %lld heads", role,
                    shape_text(tensor).text, (long long)heads);
    *extent =
        (Extent){dims[0], heads, dims[1], dim_is_symbolic(dims[2]) ? DIM_UNKNOWN : dims[2] / heads};
    return OK;
}

typedef struct {
    Extent query, key, value;
} Extents;

static bool shares_heads(Dim heads, Dim key_heads) {
    return dim_is_symbolic(heads) || dim_is_symbolic(key_heads) ||
           (key_heads > 0 && heads % key_heads == 0);
}

// Keys and values of one sequence may serve a whole batch, as they would in a MatMul.
static bool serves_batch(Dim batch, Dim query_batch) {
    return batch == 1 || dims_may_be_equal(batch, query_batch);
}

static Status find_extents(const OpCall *call, Extents *e) {
    const Settings *settings = call->params;
    const Tensor *const *in = call->inputs;
    TRY(extent_of(in[QUERY], settings->heads, "the query", &e->query));
    TRY(extent_of(in[KEY], settings->key_heads, "the key", &e->key));
    TRY(extent_of(in[VALUE], settings->key_heads, "the value", &e->value));
    if (serves_batch(e->key.batch, e->query.batch) &&
        serves_batch(e->value.batch, e->query.batch) &&
        dims_may_be_equal(e->query.size, e->key.size) &&
        dims_may_be_equal(e->key.heads, e->value.heads) &&
        dims_may_be_equal(e->key.rows, e->value.rows) && shares_heads(e->query.heads, e->key.heads))
        return OK;
    return fail(ERR_INVALID, "query %s, key %s and value %s do not fit together",
                shape_text(in[QUERY]).text, shape_text(in[KEY]).text, shape_text(in[VALUE]).text);
}

static void describe_result(OpCall *call, const Extents *e) {
    const Tensor *query = call->inputs[QUERY];
    Tensor *y = &call->outputs[0];
    tensor_describe(y, query->type, query->rank, query->dims);
    y->dims[y->rank - 1] =
        y->rank == 4 ? e->value.size : dim_multiply(e->query.heads, e->value.size);
}

static Status describe_present(const Tensor *past, const Tensor *fresh, Extent extent,
                               Tensor *present) {
    tensor_describe(present, fresh->type, 4,
                    (Dim[]){extent.batch, extent.heads, extent.rows, extent.size});
    if (!past) return OK;
    TRY(require_same_type(past, fresh));
    bool fits = past->rank == 4;
    for (int i = 0; fits && i < 4; i++)
        fits = i == 2 || dim_unify(present->dims[i], past->dims[i], &present->dims[i]);
    if (!fits)
        return fail(ERR_INVALID, "a past of shape %s cannot precede %s", shape_text(past).text,
                    shape_text(fresh).text);
    present->dims[2] = dim_add(past->dims[2], extent.rows);
    return OK;
}

// From opset 24, a mask with too few keys hides the rest, even if it has just one.
static bool mask_is_short(const OpCall *call, Dim keys) {
    const Tensor *mask = op_input(call, MASK);
    if (!mask || mask->rank == 0 || call->node->opset < 24) return false;
    Dim last = mask->dims[mask->rank - 1];
    return dim_is_symbolic(last) || dim_is_symbolic(keys) || last < keys;
}

static Status check_mask(const OpCall *call, Tensor scores) {
    const Tensor *mask = op_input(call, MASK);
    if (!mask) return OK;
    TRY(require_type(mask, TYPES_NEURAL | TYPE_SET(TYPE_BOOL), "the mask"));
    if (mask_is_short(call, scores.dims[3])) scores.dims[3] = mask->dims[mask->rank - 1];
    return require_broadcasts_to(mask, &scores, "the mask");
}

static Status check_cache_inputs(const OpCall *call, Dim batch) {
    const Tensor *past = op_input(call, PAST_KEY), *counts = op_input(call, KEY_COUNTS);
    if (!past != !op_input(call, PAST_VALUE))
        return fail(ERR_INVALID, "past_key and past_value must come together");
    if (!counts) return OK;
    if (past) return fail(ERR_INVALID, "nonpad_kv_seqlen cannot come with a past");
    TRY(require_type(counts, TYPES_INDEX, "nonpad_kv_seqlen"));
    if (counts->rank == 1 && dims_may_be_equal(counts->dims[0], batch)) return OK;
    return fail(ERR_INVALID, "nonpad_kv_seqlen needs one length for each sequence");
}

static bool is_all_float32(const OpCall *call) {
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i] && type_is_float(call->inputs[i]->type) &&
            call->inputs[i]->type != TYPE_FLOAT32)
            return false;
    return true;
}

static bool gives_caches(const OpCall *call) {
    return call->host && call->host->keeps_caches && op_wants(call, PRESENT_KEY) &&
           op_wants(call, PRESENT_VALUE) && is_all_float32(call) &&
           tensor_count(call->inputs[KEY]) > 0 && tensor_count(call->inputs[VALUE]) > 0;
}

static bool takes_cache(const OpCall *call, int input) {
    if (input == PAST_KEY || input == PAST_VALUE) return gives_caches(call);
    return (input == KEY || input == VALUE) && call->inputs[KEY]->is_cache &&
           call->inputs[VALUE]->is_cache && !op_input(call, PAST_KEY) &&
           !op_wants(call, PRESENT_KEY) && !op_wants(call, PRESENT_VALUE) && is_all_float32(call);
}

static Status attention_shape(OpCall *call) {
    Extents e;
    Tensor results[SCORES + 1] = {};
    TRY(find_extents(call, &e));
    TRY(check_cache_inputs(call, e.query.batch));
    TRY(describe_present(op_input(call, PAST_KEY), call->inputs[KEY], e.key,
                         &results[PRESENT_KEY]));
    TRY(describe_present(op_input(call, PAST_VALUE), call->inputs[VALUE], e.value,
                         &results[PRESENT_VALUE]));
    Dim keys = results[PRESENT_KEY].dims[2];
    if (!dims_may_be_equal(keys, results[PRESENT_VALUE].dims[2]))
        return fail(ERR_INVALID, "past_key and past_value differ in length");
    tensor_describe(&results[SCORES], call->inputs[QUERY]->type, 4,
                    (Dim[]){e.query.batch, e.query.heads, e.query.rows, keys});
    TRY(check_mask(call, results[SCORES]));
    describe_result(call, &e);
    results[PRESENT_KEY].is_cache = results[PRESENT_VALUE].is_cache = gives_caches(call);
    for (int i = 1; i < call->output_count; i++)
        if (op_wants(call, i)) call->outputs[i] = results[i];
    return OK;
}

// ---- Running

static Heads heads_of(const Tensor *tensor, Dim heads) {
    size_t sequence = tensor->dims[0] == 1 ? 0 : dims_product(tensor->dims, 1, tensor->rank);
    size_t last = (size_t)tensor->dims[tensor->rank - 1];
    size_t head = tensor->rank == 4 ? (size_t)tensor->dims[2] * last : last / (size_t)heads;
    return (Heads){tensor->data, sequence, head, last};
}

static AttentionMask mask_of(const Tensor *mask) {
    if (!mask) return (AttentionMask){};
    size_t strides[4] = {};
    for (int i = 0; i < mask->rank; i++)
        if (mask->dims[i] != 1)
            strides[4 - mask->rank + i] = dims_product(mask->dims, i + 1, mask->rank);
    return (AttentionMask){mask->data, mask->type == TYPE_BOOL, strides[0], strides[1], strides[2],
                           strides[3]};
}

// All but the sequences.
static Attention attention_of(const OpCall *call, const Extents *e) {
    const Settings *settings = call->params;
    return (Attention){
        .heads = (size_t)e->query.heads,
        .key_heads = (size_t)e->key.heads,
        .key_size = (size_t)e->key.size,
        .value_size = (size_t)e->value.size,
        .query = heads_of(call->inputs[QUERY], e->query.heads),
        .key = heads_of(call->inputs[KEY], e->key.heads),
        .value = heads_of(call->inputs[VALUE], e->value.heads),
        .out = heads_of(&call->outputs[0], e->query.heads),
        .scale = settings->scale ? settings->scale->real : 1 / sqrtf((float)e->query.size),
        .softcap = settings->softcap,
        .mask = mask_of(op_input(call, MASK)),
        .reach_before = settings->reach_before,
        .reach_after = settings->reach_after,
        .score_stage = settings->score_stage,
    };
}

static Status run_attention(OpCall *call, const Attention *attention) {
    void *scratch = op_scratch(call, attention_scratch_size(kernels(), attention, call->team), 1);
    TRY_ALLOC(scratch);
    attention_run(kernels(), call->team, attention, scratch);
    return OK;
}

typedef struct {
    const float *past;
    size_t past_rows;
    Heads fresh;
    Extent extent; // of the fresh rows
    float *present;
} AppendJob;

static void append_heads(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const AppendJob *job = context;
    size_t size = (size_t)job->extent.size, rows = (size_t)job->extent.rows;
    size_t heads = (size_t)job->extent.heads, kept = job->past_rows * size;
    for (size_t i = begin; i < end; i++) {
        float *to = job->present + i * (kept + rows * size);
        const float *from = job->fresh.data + i / heads * job->fresh.sequence_stride +
                            i % heads * job->fresh.head_stride;
        if (kept) memcpy(to, job->past + i * kept, kept * sizeof *to);
        for (size_t row = 0; row < rows; row++)
            memcpy(to + kept + row * size, from + row * job->fresh.row_stride, size * sizeof *to);
    }
}

// Joins the past and the fresh keys or values, if there is need, and points `heads` at the result.
static Status append_to_past(OpCall *call, int input, Extent extent, Heads *heads) {
    const Tensor *past = op_input(call, input - KEY + PAST_KEY);
    int output = input - KEY + PRESENT_KEY;
    if (!past && !op_wants(call, output)) return OK;
    if (gives_caches(call)) return cache_extend(call->host, past, *heads, &call->outputs[output]);
    AppendJob job = {past ? past->data : nullptr, past ? (size_t)past->dims[2] : 0, *heads, extent};
    Dim rows = (Dim)job.past_rows + extent.rows;
    Tensor present = {TYPE_FLOAT32, 4, {extent.batch, extent.heads, rows, extent.size}};
    present.data = op_wants(call, output) ? call->outputs[output].data
                                          : op_scratch(call, tensor_count(&present), sizeof(float));
    TRY_ALLOC(job.present = present.data);
    if (tensor_count(&present))
        team_for_ranges(call->team, dims_product(present.dims, 0, 2),
                        rows_per_task(dims_product(present.dims, 2, 4)), append_heads, &job);
    *heads = heads_of(&present, extent.heads);
    return OK;
}

static Status describe_sequences(const OpCall *call, const Extents *e, Sequence *sequences) {
    const Tensor *past = op_input(call, PAST_KEY), *counts = op_input(call, KEY_COUNTS);
    const Tensor *mask = op_input(call, MASK);
    Dim past_rows = past ? past->dims[2] : 0, keys = past_rows + e->key.rows;
    Dim covered = mask_is_short(call, keys) ? mask->dims[mask->rank - 1] : keys;
    for (size_t i = 0; i < (size_t)e->query.batch; i++) {
        Dim real = counts ? tensor_index_at(counts, i) : keys;
        if (real < 0 || real > keys)
            return fail(ERR_INVALID, "nonpad_kv_seqlen holds %lld, but there are %lld keys",
                        (long long)real, (long long)keys);
        sequences[i] = (Sequence){.queries = {.count = (size_t)e->query.rows},
                                  .keys = {.count = (size_t)keys},
                                  .hidden_keys = (size_t)(keys - MIN(real, covered)),
                                  .query_shift = counts ? real - e->query.rows : past_rows};
    }
    return OK;
}

static Status read_from_caches(OpCall *call, const Tensor *key, const Tensor *value,
                               Attention *attention, Sequence *sequences) {
    if (attention->sequence_count == 0) return OK;
    attention->key = cache_heads(key);
    attention->value = cache_heads(value);
    for (size_t i = 0; i < attention->sequence_count; i++) {
        sequences[i].key_rows = cache_rows(key, i % (size_t)key->dims[0]);
        sequences[i].value_rows = cache_rows(value, i % (size_t)value->dims[0]);
    }
    int32_t *count_up = op_scratch(call, sequences[0].keys.count, sizeof *count_up);
    TRY_ALLOC(count_up);
    join_beams(attention, sequences);
    skip_left_padding(attention, sequences, count_up);
    return OK;
}

static Status attend(OpCall *call) {
    Extents e;
    TRY(find_extents(call, &e));
    Attention attention = attention_of(call, &e);
    TRY(append_to_past(call, KEY, e.key, &attention.key));
    TRY(append_to_past(call, VALUE, e.value, &attention.value));
    if (op_wants(call, SCORES)) attention.scores = heads_of(&call->outputs[SCORES], e.query.heads);
    Sequence *sequences = op_scratch(call, (size_t)e.query.batch, sizeof *sequences);
    TRY_ALLOC(sequences);
    TRY(describe_sequences(call, &e, sequences));
    attention.sequences = sequences;
    attention.sequence_count = (size_t)e.query.batch;
    const Tensor *key = gives_caches(call) ? &call->outputs[PRESENT_KEY] : call->inputs[KEY];
    const Tensor *value = gives_caches(call) ? &call->outputs[PRESENT_VALUE] : call->inputs[VALUE];
    if (key->is_cache) TRY(read_from_caches(call, key, value, &attention, sequences));
    return run_attention(call, &attention);
}

static Status attention_operator_run(OpCall *call) {
    return run_in_float32(call, attend);
}

const Operator OP_ATTENTION = {
    .name = "Attention",
    .since = 23,
    .min_inputs = 3,
    .max_inputs = KEY_COUNTS + 1,
    .max_outputs = SCORES + 1,
    .params_size = sizeof(Settings),
    .parse = parse,
    .shape = attention_shape,
    .run = attention_operator_run,
    .takes_cache = takes_cache,
};

// ---- PackedAttention(Q, K, V, mask?, query_rows, key_rows): the 3-D form on packed values. The
// mask is that of the padded batch.

static Status packed_shape(OpCall *call) {
    Extents e;
    if (!op_input(call, QUERY_ROWS) || !op_input(call, KEY_ROWS))
        return fail(ERR_INVALID, "it needs two row sets");
    TRY(find_extents(call, &e));
    describe_result(call, &e);
    return OK;
}

// Without positions where they are 0, 1, 2 and so on, which is faster.
static SequenceRows sequence_rows(const RowSet *set, size_t index) {
    size_t first = (size_t)set->starts[index], count = (size_t)set->starts[index + 1] - first;
    bool in_order = count == 0 || (size_t)set->positions[first + count - 1] == count - 1;
    return (SequenceRows){first, count, in_order ? nullptr : set->positions + first};
}

static Status attend_packed(OpCall *call) {
    Extents e;
    TRY(find_extents(call, &e));
    RowSet queries = row_set(call->inputs[QUERY_ROWS]), keys = row_set(call->inputs[KEY_ROWS]);
    if (queries.batch != keys.batch || (Dim)queries.count != e.query.rows ||
        (Dim)keys.count != e.key.rows)
        return fail(ERR_INVALID, "its inputs do not have the rows of their row sets");
    Dim padded[] = {(Dim)queries.batch, e.query.heads, (Dim)queries.length, (Dim)keys.length};
    Tensor scores;
    tensor_describe(&scores, TYPE_FLOAT32, 4, padded);
    TRY(check_mask(call, scores));
    Sequence *sequences = op_scratch(call, queries.batch, sizeof *sequences);
    TRY_ALLOC(sequences);
    for (size_t i = 0; i < queries.batch; i++)
        sequences[i] = (Sequence){sequence_rows(&queries, i), sequence_rows(&keys, i)};
    Attention attention = attention_of(call, &e);
    attention.sequences = sequences;
    attention.sequence_count = queries.batch;
    if (keys.unmasked) attention.mask = (AttentionMask){};
    return run_attention(call, &attention);
}

static Status packed_run(OpCall *call) {
    return run_in_float32(call, attend_packed);
}

const Operator OP_PACKED_ATTENTION = {
    .name = "PackedAttention",
    .domain = MACHINE_DOMAIN,
    .since = 1,
    .min_inputs = 3,
    .max_inputs = KEY_ROWS + 1,
    .max_outputs = 1,
    .params_size = sizeof(Settings),
    .parse = parse,
    .shape = packed_shape,
    .run = packed_run,
};
