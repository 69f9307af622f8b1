#include "convert/sample_inputs.h"

#include <math.h>

#include "base/interrupt.h"
#include "convert/budget.h"
#include "convert/continuation.h"
#include "convert/sample_text.h"
#include "convert/verify_cases.h"

enum { NEW_TOKENS = 8, MAX_ROWS = 320 };

typedef struct {
    Arena *arena;
    InputSamples *samples;
    size_t min_width; // of the products to sample
    Status status;
} Sampler;

static const Weight *matrix_input(const OpCall *call, int index, size_t depth) {
    const Weight *weight = value_constant(node_input(call->node, index));
    return weight && weight->rank == 2 && weight->dims[0] == (Dim)depth ? weight : nullptr;
}

static Status add_rows(InputRows *rows, const Tensor *x, Arena *arena) {
    size_t room = MAX_ROWS - rows->count, count = MIN(tensor_count(x) / rows->depth, room);
    if (!rows->numbers)
        TRY_ALLOC(rows->numbers = arena_alloc(arena, rows->depth, MAX_ROWS * sizeof(float)));
    const float *from = x->data;
    float *to = rows->numbers + rows->count * rows->depth;
    for (size_t i = 0; i < count * rows->depth; i++) to[i] = isfinite(from[i]) ? from[i] : 0;
    rows->count += count;
    return OK;
}

// The matrices of one step share their rows.
static Status keep_rows(Sampler *sampler, const OpCall *call) {
    const Tensor *x = call->inputs[0];
    size_t depth = (size_t)x->dims[x->rank - 1];
    InputRows *rows = nullptr;
    for (int i = 1; depth && i < call->input_count; i++) {
        const Weight *matrix = matrix_input(call, i, depth);
        if (!matrix || (size_t)matrix->dims[1] < sampler->min_width) continue;
        InputRows *known = find_input_rows(sampler->samples, matrix);
        if (!rows) rows = known;
        if (!rows) {
            TRY_ALLOC(rows = arena_new(sampler->arena, InputRows, 1));
            rows->depth = depth;
        }
        if (!known)
            TRY(arena_push(sampler->arena, sampler->samples, (InputSample){matrix->data, rows}));
    }
    return rows ? add_rows(rows, x, sampler->arena) : OK;
}

static void watch_step(void *context, const OpCall *call) {
    Sampler *sampler = context;
    if (sampler->status == OK && node_is_machine(call->node, "Linear"))
        sampler->status = keep_rows(sampler, call);
}

static Status start_watching(Continuer *continuer, const Bundle *bundle, int threads,
                             Sampler *sampler) {
    TRY(continuer_start(continuer, bundle, PRECISION_FLOAT32, threads));
    continuer->runner.watcher = (StepWatcher){watch_step, sampler};
    return OK;
}

// The head is the widest product. The others gain nothing from a sample, since the first token of
// a text is so unlike the rest.
static Status sample_head(const Bundle *bundle, int threads, Sampler *sampler) {
    SCOPED_ARENA Arena scratch = {};
    MatrixSummaries matrices = {};
    TRY(list_matrices(bundle->model, &scratch, &matrices));
    for (size_t i = 0; i < matrices.count; i++) {
        MatrixSummary matrix = matrices.items[i];
        if (matrix.products && matrix.width > MAX(sampler->min_width, matrix.depth))
            sampler->min_width = matrix.width;
    }
    if (!sampler->min_width) return OK;
    SCOPED_CONTINUER Continuer continuer = {};
    TRY(start_watching(&continuer, bundle, threads, sampler));
    return continue_texts(&continuer, sampling_prompts(), NEW_TOKENS, bundle->about.takes_text);
}

// All texts go in one run where they can, since a second run would pack the float weights.
static Status run_sentences(const Bundle *bundle, Executor *executor) {
    Texts texts = sampling_sentences();
    const Tensor *outputs;
    if (bundle->about.takes_text) {
        Tensor strings = {TYPE_STRING, 1, {(Dim)texts.count}, (void *)texts.first};
        return bundle->model->graph->inputs.count == 1 ? executor_run(executor, &strings, &outputs)
                                                       : OK;
    }
    Subject subject = {bundle->model, &bundle->about, bundle->name};
    VerifyOptions options = {.texts = texts.first, .text_count = texts.count};
    SCOPED_CASE_MAKER CaseMaker maker = {&subject, &subject, &options, .all_at_once = true};
    TRY(bundle_tokenizer(bundle, &maker.tokenizer));
    maker.max_length = bundle_max_length(bundle, maker.tokenizer);
    while (case_maker_has_more(&maker)) {
        SCOPED_ARENA Arena arena = {};
        Tensor *inputs;
        TRY(case_maker_next(&maker, &arena, &inputs));
        TRY(executor_run(executor, inputs, &outputs));
    }
    return OK;
}

static Status sample_encoder(const Bundle *bundle, int threads, Sampler *sampler) {
    SCOPED_CONTINUER Continuer continuer = {};
    TRY(start_watching(&continuer, bundle, threads, sampler));
    RunnerPlan prepared;
    PlanRequest request = {bundle->model, .options.real_tokens_only = true};
    TRY(runner_prepare(&continuer.runner, &request, &prepared));
    return run_sentences(bundle, prepared.executor);
}

Status sample_inputs(const Bundle *bundle, int threads, Arena *arena, InputSamples *samples) {
    if (!takes_texts(bundle, bundle)) return OK;
    Sampler sampler = {arena, samples};
    Status status = OK;
    if (bundle->about.task == TASK_TEXT_GENERATION)
        status = sample_head(bundle, threads, &sampler);
    else if (!task_generates(bundle->about.task))
        status = sample_encoder(bundle, threads, &sampler);
    // A model that cannot run on these texts is balanced by its normalisations alone.
    return status_ends_call(status) ? status : sampler.status;
}
