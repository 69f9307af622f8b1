#include "kernels/attention.h"

#include <math.h>

enum {
    STEP_ROWS = 2 * TILE_ROWS, // queries whose scores exist at once
    TASK_ROWS = 8 * STEP_ROWS,
    MIN_SHARED_WORK = 1 << 14, // multiply-adds, below which one thread is faster
};

// Starts a thread's scratch, which keeps the panels of one head for its next task to use again.
typedef struct {
    alignas(CACHE_LINE) size_t packed_head; // counted across sequences, from 1
    const void *bias_source;                // the row of the mask in `bias`, if that is all it has
} Workspace;

typedef struct {
    const Kernels *table;
    const Attention *attention;
    size_t blocks;       // of each head's queries
    size_t score_stride; // room for the longest sequence's keys
    size_t values_at, scores_at, bias_at, workspace_size;
    char *scratch;
    double work;
} Job;

// One head of one sequence.
typedef struct {
    const Job *job;
    const Sequence *sequence;
    size_t sequence_index, head;
    Workspace *space;
    float *keys, *values, *scores, *bias;
} Head;

static float *row_at(const Heads *heads, size_t sequence, size_t head, size_t row) {
    return heads->data + sequence * heads->sequence_stride + head * heads->head_stride +
           row * heads->row_stride;
}

static float *query_row(const Head *head, const Heads *heads, size_t query) {
    return row_at(heads, head->sequence_index, head->head, head->sequence->queries.first + query);
}

static size_t position_of(const SequenceRows *rows, size_t row) {
    return rows->positions ? (size_t)rows->positions[row] : row;
}

static size_t keys_before(const Sequence *sequence, int64_t position) {
    size_t low = 0, high = sequence->keys.count - sequence->hidden_keys;
    if (position <= 0) return 0;
    if (!sequence->keys.positions || position > INT32_MAX) return MIN((size_t)position, high);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sequence->keys.positions[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// How many keys stand before the place that lies `distance` after a query.
static size_t keys_up_to(const Head *head, size_t query, int64_t distance) {
    const Sequence *sequence = head->sequence;
    int64_t position = (int64_t)position_of(&sequence->queries, query) + sequence->query_shift;
    return keys_before(sequence, position + distance);
}

// The keys past these need no score.
static size_t keys_scored(const Head *head, size_t query) {
    const Attention *a = head->job->attention;
    return a->scores.data ? head->sequence->keys.count
                          : keys_up_to(head, query, a->reach_after + 1);
}

static void pack_head(const Head *head, size_t key_head) {
    const Attention *a = head->job->attention;
    const Kernels *table = head->job->table;
    const Sequence *sequence = head->sequence;
    size_t count = sequence->keys.count, first = sequence->keys.first;
    Lines keys = {row_at(&a->key, head->sequence_index, key_head, first), TYPE_FLOAT32,
                  a->key.row_stride, sequence->key_rows};
    Lines values = {row_at(&a->value, head->sequence_index, key_head, first), TYPE_FLOAT32,
                    a->value.row_stride, sequence->value_rows};
    table->pack_columns(&keys, a->key_size, count, head->keys, a->key_size * table->panel_width);
    table->pack_rows(&values, count, a->value_size, head->values, count * table->panel_width);
    head->space->bias_source = nullptr;
}

static void read_mask(const AttentionMask *mask, const void *row, const SequenceRows *keys,
                      size_t count, float *bias) {
    static const float BIAS_IF_VISIBLE[] = {-INFINITY, 0};
    for (size_t j = 0; j < count; j++) {
        size_t at = position_of(keys, j) * mask->key_stride;
        bias[j] = mask->is_bool ? BIAS_IF_VISIBLE[((const uint8_t *)row)[at] != 0]
                                : ((const float *)row)[at];
    }
}

// What to add to the first `count` scores of a query; nullptr for nothing.
static const float *bias_for(const Head *head, size_t query, size_t count) {
    const Attention *a = head->job->attention;
    const AttentionMask *mask = &a->mask;
    const Sequence *sequence = head->sequence;
    size_t begin = keys_up_to(head, query, -a->reach_before);
    size_t end = keys_up_to(head, query, a->reach_after + 1);
    bool sees_all = begin == 0 && end == count;
    if (mask->data) {
        size_t offset = head->sequence_index * mask->sequence_stride +
                        head->head * mask->head_stride +
                        position_of(&sequence->queries, query) * mask->query_stride;
        const void *row = (const char *)mask->data + offset * (mask->is_bool ? 1 : sizeof(float));
        if (sees_all && !mask->is_bool && mask->key_stride == 1 && !sequence->keys.positions)
            return row;
        if (row != head->space->bias_source)
            read_mask(mask, row, &sequence->keys, sequence->keys.count - sequence->hidden_keys,
                      head->bias);
        head->space->bias_source = sees_all ? row : nullptr;
    } else if (sees_all) {
        return nullptr;
    } else {
        memset(head->bias, 0, count * sizeof(float));
    }
    for (size_t j = 0; j < begin; j++) head->bias[j] = -INFINITY;
    for (size_t j = end; j < count; j++) head->bias[j] = -INFINITY;
    return head->bias;
}

static void report_scores(const Head *head, size_t query, ScoreStage stage, const float *scores,
                          float scale, const float *bias) {
    const Attention *a = head->job->attention;
    if (!a->scores.data || a->score_stage != stage) return;
    float *out = query_row(head, &a->scores, query);
    for (size_t j = 0; j < head->sequence->keys.count; j++)
        out[j] = scores[j] * scale + (bias ? bias[j] : 0);
}

// Whether all queries of a head treat their scores in the same way, as in an encoder.
static bool queries_are_alike(const Attention *a) {
    return !a->scores.data && a->softcap == 0 && (!a->mask.data || a->mask.query_stride == 0) &&
           MIN(a->reach_before, a->reach_after) >= UNLIMITED_REACH;
}

// Turns a query's products with the keys into `width` weights.
static void weigh_row(const Head *head, size_t query, float *scores, size_t width) {
    const Attention *a = head->job->attention;
    const Kernels *table = head->job->table;
    size_t count = keys_scored(head, query);
    const float *bias = bias_for(head, query, count);
    float scale = a->scale;
    report_scores(head, query, SCORES_SCALED, scores, scale, nullptr);
    if (a->softcap != 0) {
        for (size_t j = 0; j < count; j++) scores[j] *= scale / a->softcap;
        table->tanh(scores, scores, count);
        scale = a->softcap;
    }
    report_scores(head, query, SCORES_CAPPED, scores, scale, nullptr);
    report_scores(head, query, SCORES_MASKED, scores, scale, bias);
    table->weigh_scores(scores, 0, 1, count, scale, bias);
    report_scores(head, query, SCORES_SOFTMAX, scores, 1, nullptr);
    if (count < width) memset(scores + count, 0, (width - count) * sizeof *scores);
}

static void multiply_all(const Kernels *table, PanelProduct product, size_t columns,
                         size_t panel_depth) {
    for (size_t j = 0; j < columns; j += table->panel_width) {
        product.columns = MIN(table->panel_width, columns - j);
        table->multiply(&product);
        product.panel += panel_depth * table->panel_width;
        product.out += table->panel_width;
    }
}

static void attend(const Head *head, size_t first, size_t rows) {
    const Attention *a = head->job->attention;
    const Kernels *table = head->job->table;
    size_t width = keys_scored(head, first + rows - 1), stride = head->job->score_stride;
    PanelProduct scoring = {.rows = rows,
                            .depth = a->key_size,
                            .left = query_row(head, &a->query, first),
                            .left_stride = a->query.row_stride,
                            .panel = head->keys,
                            .out = head->scores,
                            .out_stride = stride};
    multiply_all(table, scoring, round_up(width, table->lanes), a->key_size);
    if (queries_are_alike(a)) {
        table->weigh_scores(head->scores, stride, rows, width, a->scale,
                            bias_for(head, first, width));
    } else {
        for (size_t i = 0; i < rows; i++)
            weigh_row(head, first + i, head->scores + i * stride, width);
    }
    PanelProduct mixing = {.rows = rows,
                           .depth = width,
                           .left = head->scores,
                           .left_stride = stride,
                           .panel = head->values,
                           .out = query_row(head, &a->out, first),
                           .out_stride = a->out.row_stride};
    multiply_all(table, mixing, a->value_size, head->sequence->keys.count);
}

static Workspace *workspace_of(const Job *job, int thread) {
    return (Workspace *)(job->scratch + (size_t)thread * job->workspace_size);
}

static void run_task(void *context, size_t task, int thread) {
    const Job *job = context;
    const Attention *a = job->attention;
    size_t first = task % job->blocks * TASK_ROWS, head_number = task / job->blocks;
    Workspace *space = workspace_of(job, thread);
    Head head = {.job = job,
                 .sequence = &a->sequences[head_number / a->heads],
                 .sequence_index = head_number / a->heads,
                 .head = head_number % a->heads,
                 .space = space,
                 .keys = (float *)(space + 1),
                 .values = (float *)(space + 1) + job->values_at,
                 .scores = (float *)(space + 1) + job->scores_at,
                 .bias = (float *)(space + 1) + job->bias_at};
    size_t end = MIN(first + TASK_ROWS, head.sequence->queries.count);
    if (first >= end) return;
    size_t sharing = a->heads / a->key_heads;
    if (space->packed_head != head_number / sharing + 1) pack_head(&head, head.head / sharing);
    space->packed_head = head_number / sharing + 1;
    for (; first < end; first += STEP_ROWS) attend(&head, first, MIN(STEP_ROWS, end - first));
}

static Job plan_job(const Kernels *table, const Attention *a) {
    Job job = {.table = table, .attention = a};
    size_t keys = 0;
    for (size_t i = 0; i < a->sequence_count; i++) {
        const Sequence *sequence = &a->sequences[i];
        keys = MAX(keys, sequence->keys.count);
        job.blocks = MAX(job.blocks, ceil_div(sequence->queries.count, TASK_ROWS));
        job.work += (double)sequence->queries.count * (double)sequence->keys.count;
    }
    job.work *= (double)a->heads * (double)(a->key_size + a->value_size);
    keys = round_up(keys, MAX_PANEL_WIDTH);
    // The extra line keeps the rows of scores out of each other's cache sets.
    job.score_stride = keys + CACHE_LINE / sizeof(float);
    job.values_at = keys * a->key_size;
    job.scores_at = job.values_at + keys * round_up(a->value_size, table->panel_width);
    job.bias_at = job.scores_at + STEP_ROWS * job.score_stride;
    job.workspace_size = sizeof(Workspace) + (job.bias_at + keys) * sizeof(float);
    return job;
}

size_t attention_scratch_size(const Kernels *table, const Attention *attention, const Team *team) {
    return plan_job(table, attention).workspace_size * (size_t)team_size(team);
}

void attention_run(const Kernels *table, Team *team, const Attention *attention, void *scratch) {
    Job job = plan_job(table, attention);
    job.scratch = scratch;
    if (job.work < MIN_SHARED_WORK) team = nullptr;
    for (int thread = 0; thread < team_size(team); thread++)
        workspace_of(&job, thread)->packed_head = 0;
    team_for(team, attention->sequence_count * attention->heads * job.blocks, run_task, &job);
}
