// The Reduce operators. They add and multiply in 64 bits, in the same order on any team.
#include <math.h>

#include "ops/general/arithmetic.h"

typedef enum { AS_IT_IS, MAGNITUDE, SQUARED } Preparation;
typedef enum { TOTAL, AVERAGE, ROOT, LOGARITHM } Finish;

typedef struct {
    const char *name;
    double neutral;
    Arithmetic operation;
    Preparation preparation;
    Finish finish;
    bool keeps_axes, empty_list_is_none;
} Reduction;

static const Reduction REDUCTIONS[] = {
    {"ReduceSum", 0, ARITHMETIC_ADD},
    {"ReduceMean", 0, ARITHMETIC_ADD, AS_IT_IS, AVERAGE},
    {"ReduceProd", 1, ARITHMETIC_MULTIPLY},
    {"ReduceMax", -INFINITY, ARITHMETIC_MAXIMUM},
    {"ReduceMin", INFINITY, ARITHMETIC_MINIMUM},
    {"ReduceL1", 0, ARITHMETIC_ADD, MAGNITUDE},
    {"ReduceL2", 0, ARITHMETIC_ADD, SQUARED, ROOT},
    {"ReduceSumSquare", 0, ARITHMETIC_ADD, SQUARED},
    {"ReduceLogSum", 0, ARITHMETIC_ADD, AS_IT_IS, LOGARITHM},
    {"ReduceLogSumExp", -INFINITY, ARITHMETIC_LOG_ADD_EXP},
};

static Status parse_reduction(const Node *node, void *params) {
    Reduction *reduction = params;
    *reduction = *(const Reduction *)find_by_name(node, REDUCTIONS, sizeof *reduction);
    reduction->keeps_axes = node_int(node, "keepdims", 1);
    reduction->empty_list_is_none = node_int(node, "noop_with_empty_axes", 0);
    return OK;
}

static bool picks_one(const Reduction *reduction) {
    return reduction->operation == ARITHMETIC_MAXIMUM || reduction->operation == ARITHMETIC_MINIMUM;
}

static Status read_axes(const OpCall *call, ShortList *axes, unsigned *mask) {
    const Reduction *reduction = call->params;
    int rank = call->inputs[0]->rank;
    TRY(short_list_by_opset(call, "axes", 1, node_is(call->node, "ReduceSum") ? 13 : 18, axes));
    *mask = axes->count == 0 && !reduction->empty_list_is_none ? (1U << rank) - 1 : 0;
    for (int i = 0; short_list_is_known(axes) && i < axes->count; i++) {
        int axis;
        TRY(normalize_axis(axes->items[i], rank, &axis));
        *mask |= 1U << axis;
    }
    return OK;
}

static Status shape_reduction(OpCall *call) {
    const Reduction *reduction = call->params;
    const Tensor *input = call->inputs[0];
    Tensor *output = &call->outputs[0];
    TRY(require_type(input, picks_one(reduction) ? TYPES_NUMBER_OR_BOOL : TYPES_NUMBER,
                     "the input"));
    ShortList axes;
    unsigned reduced;
    TRY(read_axes(call, &axes, &reduced));
    tensor_describe(output, input->type, reduction->keeps_axes ? input->rank : RANK_UNKNOWN,
                    nullptr);
    if (!short_list_is_known(&axes)) return OK;
    output->rank = 0;
    for (int i = 0; i < input->rank; i++) {
        if (!(reduced >> i & 1))
            output->dims[output->rank++] = input->dims[i];
        else if (reduction->keeps_axes)
            output->dims[output->rank++] = 1;
    }
    return OK;
}

typedef struct {
    const Reduction *reduction;
    Tensor input;
    const Tensor *output;
    AxisSplit split;
    DataType wide;
    bool sums_singles; // the commonest case, which has loops of its own
} Job;

static void load(const Job *job, size_t first, size_t count, Chunk *items) {
    convert_numbers(job->input.type, element_at(&job->input, first), job->wide, items, count);
    if (job->reduction->preparation == SQUARED)
        arithmetic_update(ARITHMETIC_MULTIPLY, job->wide, items, items, count);
    for (size_t i = 0; job->reduction->preparation == MAGNITUDE && i < count; i++) {
        if (job->wide == TYPE_FLOAT64)
            items->reals[i] = fabs(items->reals[i]);
        else if (job->wide == TYPE_INT64 && items->integers[i] < 0)
            items->integers[i] = (int64_t)(0 - (uint64_t)items->integers[i]);
    }
}

static void finish(const Job *job, Chunk *totals, size_t count, size_t first_output) {
    Finish how = job->reduction->finish;
    for (size_t i = 0; how != TOTAL && i < count; i++) {
        double *total = &totals->reals[i];
        if (job->wide == TYPE_FLOAT64)
            *total = how == AVERAGE ? *total / (double)job->split.length
                     : how == ROOT  ? sqrt(*total)
                                    : log(*total);
        else
            arithmetic_update(ARITHMETIC_DIVIDE, job->wide, &totals->integers[i],
                              &(int64_t){(int64_t)job->split.length}, 1);
    }
    convert_numbers(job->wide, totals, job->output->type, element_at(job->output, first_output),
                    count);
}

// Folds `total` elements, `stride` apart in pieces of `width`, into one piece.
static void fold_pieces(const Job *job, size_t first, size_t total, size_t width, size_t stride,
                        Chunk *totals) {
    load(job, first, width, totals);
    for (size_t done = width; done < total; done += width) {
        Chunk items;
        size_t count = MIN(total - done, width);
        first += stride;
        if (job->sums_singles) {
            const float *x = (const float *)job->input.data + first;
            for (size_t i = 0; i < count; i++) totals->reals[i] += x[i];
        } else {
            load(job, first, count, &items);
            arithmetic_update(job->reduction->operation, job->wide, totals, &items, count);
        }
    }
}

static double sum_singles(const float *x, size_t count) {
    enum { LANES = 8 };
    double lanes[LANES] = {}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++) lanes[lane] += x[i + lane];
    for (; i < count; i++) sum += x[i];
    for (size_t lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

// Leaves the result in the first of the totals.
static void fold_row(const Job *job, size_t row, Chunk *totals) {
    size_t length = job->split.length, width = MIN(length, CHUNK);
    if (job->sums_singles) {
        totals->reals[0] = sum_singles((const float *)job->input.data + row * length, length);
        return;
    }
    fold_pieces(job, row * length, length, width, width, totals);
    for (; width > 1; width -= width / 2)
        arithmetic_update(job->reduction->operation, job->wide, totals,
                          (char *)totals + (width - width / 2) * type_size(job->wide), width / 2);
}

static void reduce_rows(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    for (size_t row = begin; row < end; row++) {
        Chunk totals;
        fold_row(job, row, &totals);
        finish(job, &totals, 1, row);
    }
}

static void reduce_columns(void *context, size_t begin, size_t end, int thread) {
    (void)thread;
    const Job *job = context;
    AxisSplit split = job->split;
    size_t strips = ceil_div(split.inner, CHUNK);
    for (size_t task = begin; task < end; task++) {
        Chunk totals;
        size_t outer = task / strips, column = task % strips * CHUNK;
        size_t width = MIN(split.inner - column, CHUNK);
        fold_pieces(job, outer * split.length * split.inner + column, split.length * width, width,
                    split.inner, &totals);
        finish(job, &totals, width, outer * split.inner + column);
    }
}

// The result for no elements. Integers take the end of their range in place of an infinity.
static void fill_neutral(const Reduction *reduction, Tensor *output) {
    double value = reduction->finish == AVERAGE     ? NAN
                   : reduction->finish == LOGARITHM ? -INFINITY
                                                    : reduction->neutral;
    if (isinf(value) && !type_is_float(output->type)) {
        bool is_signed = type_in(output->type, TYPES_SIGNED);
        double limit = ldexp(1, (int)type_bits(output->type) - is_signed);
        value = value > 0 ? limit - 1 : is_signed ? -limit : 0;
    }
    uint64_t element;
    convert_numbers(TYPE_FLOAT64, &value, output->type, &element, 1);
    fill_tensor(nullptr, &element, output);
}

// Sees the reduced axes as one, in a rearranged copy if kept axes lie between them.
static Status gather_reduced_axes(OpCall *call, unsigned reduced, Job *job) {
    const Tensor *input = call->inputs[0];
    AxisSplit split = {1, 1, 1};
    bool scattered = false;
    for (int i = 0; i < input->rank; i++) {
        size_t size = (size_t)input->dims[i];
        scattered |= reduced >> i & 1 && size != 1 && split.inner != 1;
        *(reduced >> i & 1    ? &split.length
          : split.length == 1 ? &split.outer
                              : &split.inner) *= size;
    }
    job->split = split;
    if (!scattered) return OK;
    int order[MAX_RANK], count = 0;
    for (unsigned pass = 0; pass < 2; pass++)
        for (int i = 0; i < input->rank; i++)
            if ((reduced >> i & 1) == pass) order[count++] = i;
    TRY_ALLOC(job->input.data =
                  call->host->scratch(call->host, tensor_count(input) * type_size(input->type)));
    copy_permuted(call->team, input, order, job->input.data);
    job->split = (AxisSplit){split.outer * split.inner, split.length, 1};
    return OK;
}

static Status run_reduction(OpCall *call) {
    const Reduction *reduction = call->params;
    const Tensor *input = call->inputs[0];
    if (tensor_count(input) == 0) {
        fill_neutral(reduction, &call->outputs[0]);
        return OK;
    }
    ShortList axes;
    unsigned reduced;
    TRY(read_axes(call, &axes, &reduced));
    bool is_real = reduction->finish >= ROOT || reduction->operation == ARITHMETIC_LOG_ADD_EXP;
    Job job = {reduction, *input, &call->outputs[0],
               .wide = is_real ? TYPE_FLOAT64 : widest_type(input->type)};
    if (picks_one(reduction)) job.wide = working_type(input->type);
    job.sums_singles = input->type == TYPE_FLOAT32 && reduction->operation == ARITHMETIC_ADD &&
                       reduction->preparation == AS_IT_IS;
    TRY(gather_reduced_axes(call, reduced, &job));
    AxisSplit split = job.split;
    team_for_ranges(call->team, split.outer * ceil_div(split.inner, CHUNK),
                    task_grain(split.length * MIN(split.inner, CHUNK)),
                    split.inner == 1 ? reduce_rows : reduce_columns, &job);
    return OK;
}

#define REDUCTION(op_name)                                                                         \
    {                                                                                              \
        .name = op_name,                                                                           \
        .since = MIN_OPSET,                                                                        \
        .min_inputs = 1,                                                                           \
        .max_inputs = 2,                                                                           \
        .max_outputs = 1,                                                                          \
        .params_size = sizeof(Reduction),                                                          \
        .parse = parse_reduction,                                                                  \
        .shape = shape_reduction,                                                                  \
        .run = run_reduction,                                                                      \
    }

const Operator OP_REDUCE_SUM = REDUCTION("ReduceSum");
const Operator OP_REDUCE_MEAN = REDUCTION("ReduceMean");
const Operator OP_REDUCE_PROD = REDUCTION("ReduceProd");
const Operator OP_REDUCE_MAX = REDUCTION("ReduceMax");
const Operator OP_REDUCE_MIN = REDUCTION("ReduceMin");
const Operator OP_REDUCE_L1 = REDUCTION("ReduceL1");
const Operator OP_REDUCE_L2 = REDUCTION("ReduceL2");
const Operator OP_REDUCE_SUM_SQUARE = REDUCTION("ReduceSumSquare");
const Operator OP_REDUCE_LOG_SUM = REDUCTION("ReduceLogSum");
const Operator OP_REDUCE_LOG_SUM_EXP = REDUCTION("ReduceLogSumExp");
