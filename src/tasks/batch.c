#include "tasks/batch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

// The tokens in one run for each thread, padding included: enough to hide the reading of the
// weights, and few enough that the activations stay in cache.
enum { TOKENS_PER_THREAD = 256, LEAST_TOKENS = 64, MOST_TOKENS = 2048 };
// Threads take batches of their own once each would get this many. With fewer, some would idle.
enum { BATCHES_PER_THREAD = 6 };
enum { MESSAGE_SIZE = 4096 };

// What a graph allows a batch to be.
typedef struct {
    size_t fixed_height, fixed_length; // 0 for a dynamic axis
    bool can_pad;
    bool mixes_rows; // a row's result would depend on its batch mates
} BatchRules;

typedef struct {
    Sequence **sequences; // the longest first
    size_t count;
    size_t height, length; // of the tensors; rows past `count` repeat the last sequence
} Batch;

typedef struct {
    Runner *runner;
    const BatchJob *job;
    const TokenizerInfo *tokens;
    const Graph *graph;
    Executor *executor;
    BatchRules rules;

    pthread_mutex_t lock; // guards what follows, and the job's reading
    Sequence **waiting;   // the longest first
    size_t waiting_count, waiting_tokens;
    Status failure; // the first of any thread
    char message[MESSAGE_SIZE];
} Batcher;

size_t count_token(const Encoding *encoding, int32_t id) {
    size_t count = 0;
    for (size_t i = 0; i < encoding->count; i++) count += encoding->ids[i] == id;
    return count;
}

Status find_task_output(const Runner *runner, Task task, Role role, const char **name) {
    const Bundle *bundle = runner->bundle;
    if (bundle->about.task != task && bundle->about.task != TASK_UNKNOWN)
        return fail(ERR_UNSUPPORTED, "%s is a model for %s, not for %s", bundle->name,
                    task_name(bundle->about.task), task_name(task));
    *name = bundle->about.tensors[role];
    if (*name) return OK;
    return fail(ERR_UNSUPPORTED, "%s has no output %s, which %s needs", bundle->name,
                role_name(role), task_name(task));
}

static size_t fixed_axis(const Bundle *bundle, int axis) {
    const Graph *graph = bundle->model->graph;
    const char *name = bundle->about.tensors[ROLE_INPUT_IDS];
    int index = name ? graph_find_input(graph, name) : -1;
    const Declaration *declared = index < 0 ? nullptr : graph->inputs.items[index]->declared;
    return declared && declared->rank == 2 ? (size_t)MAX(declared->dims[axis], 0) : 0;
}

Status find_max_length(const Runner *runner, size_t *max_length) {
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(runner->bundle, &tokenizer));
    size_t limit = bundle_max_length(runner->bundle, tokenizer);
    size_t fixed = fixed_axis(runner->bundle, 1);
    *max_length = fixed && (!limit || fixed < limit) ? fixed : limit;
    return OK;
}

static BatchRules find_rules(const Bundle *bundle, const Graph *graph) {
    BatchRules rules = {.fixed_height = fixed_axis(bundle, 0),
                        .fixed_length = fixed_axis(bundle, 1),
                        .can_pad = bundle->about.tensors[ROLE_ATTENTION_MASK] != nullptr};
    // This operator takes one scale from the whole batch.
    for (const Node *node = graph->first; node && !rules.mixes_rows; node = node->next)
        rules.mixes_rows = node_is(node, "DynamicQuantizeLinear");
    return rules;
}

static Batch take_batch(Batcher *batcher, size_t tokens) {
    Sequence **sequences = batcher->waiting;
    BatchRules rules = batcher->rules;
    size_t longest = sequences[0]->encoding.count;
    Batch batch = {sequences, 1, .length = MAX(longest, rules.can_pad ? rules.fixed_length : 0)};
    size_t room = rules.fixed_height ? rules.fixed_height : tokens / MAX(batch.length, 1);
    while (!rules.mixes_rows && batch.count < MIN(batcher->waiting_count, room) &&
           (rules.can_pad || sequences[batch.count]->encoding.count == longest))
        batch.count++;
    batch.height = MAX(batch.count, rules.fixed_height);
    batcher->waiting += batch.count;
    batcher->waiting_count -= batch.count;
    for (size_t i = 0; i < batch.count; i++)
        batcher->waiting_tokens -= sequences[i]->encoding.count;
    return batch;
}

static int32_t input_element(const Encoding *encoding, Role role, size_t position, int32_t pad_id) {
    bool is_real = position < encoding->count;
    if (role == ROLE_INPUT_IDS) return is_real ? encoding->ids[position] : pad_id;
    if (role == ROLE_TOKEN_TYPE_IDS) return is_real ? encoding->type_ids[position] : 0;
    return is_real;
}

static Status fill_input(const Batcher *batcher, const Batch *batch, Role role, DataType type,
                         Arena *arena, Tensor *tensor) {
    // The executor refuses any other type by name.
    if (type != TYPE_INT32 && type != TYPE_FLOAT32 && type != TYPE_BOOL) type = TYPE_INT64;
    *tensor = (Tensor){type, 2, {(Dim)batch->height, (Dim)batch->length}};
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    TRY_ALLOC(tensor->data = arena_alloc(arena, bytes, 1));
    int32_t pad_id = MAX(batcher->tokens->pad_id, 0);
    for (size_t row = 0, at = 0; row < batch->height; row++) {
        const Encoding *encoding = &batch->sequences[MIN(row, batch->count - 1)]->encoding;
        for (size_t position = 0; position < batch->length; position++, at++) {
            int32_t element = input_element(encoding, role, position, pad_id);
            switch (type) {
            case TYPE_INT32: ((int32_t *)tensor->data)[at] = element; break;
            case TYPE_FLOAT32: ((float *)tensor->data)[at] = (float)element; break;
            case TYPE_BOOL: ((bool *)tensor->data)[at] = element != 0; break;
            default: ((int64_t *)tensor->data)[at] = element;
            }
        }
    }
    return OK;
}

static Status list_masks(const Batch *batch, int32_t mask_id, Arena *arena, Tensor *tensor) {
    ARRAY(int64_t) positions = {};
    for (size_t row = 0; row < batch->count; row++) {
        const Encoding *encoding = &batch->sequences[row]->encoding;
        for (size_t i = 0; i < encoding->count; i++)
            if (encoding->ids[i] == mask_id)
                TRY(arena_push(arena, &positions, (int64_t)(row * batch->length + i)));
    }
    *tensor = (Tensor){TYPE_INT64, 1, {(Dim)positions.count}, positions.items};
    return OK;
}

static Status fill_inputs(const Batcher *batcher, const Batch *batch, Arena *arena,
                          Tensor *inputs) {
    const Bundle *bundle = batcher->runner->bundle;
    size_t count = batcher->graph->inputs.count;
    if (batcher->job->kind == ROW_PER_MASK)
        TRY(list_masks(batch, batcher->tokens->mask_id, arena, &inputs[--count]));
    for (size_t i = 0; i < count; i++) {
        const Value *input = batcher->graph->inputs.items[i];
        Role role = 0;
        while (role < FIRST_OUTPUT_ROLE && !(bundle->about.tensors[role] &&
                                             str_equal(bundle->about.tensors[role], input->name)))
            role++;
        DataType type = input->declared ? input->declared->type : TYPE_INT64;
        if (role < FIRST_OUTPUT_ROLE)
            TRY(fill_input(batcher, batch, role, type, arena, &inputs[i]));
        else if (!input->weight)
            return fail(ERR_UNSUPPORTED, "%s has an input '%s', which a text does not supply",
                        bundle->name, input->name);
    }
    return OK;
}

static size_t rows_of(const Batcher *batcher, const Sequence *sequence) {
    switch (batcher->job->kind) {
    case ROW_PER_TOKEN: return sequence->encoding.count;
    case ROW_PER_MASK: return count_token(&sequence->encoding, batcher->tokens->mask_id);
    default: return 1;
    }
}

// Checks that an output has the rows that the task expects, and reads it as float32.
static Status view_output(const Batcher *batcher, const Batch *batch, const Tensor *output,
                          Arena *arena, const float **numbers, size_t *width) {
    RowKind kind = batcher->job->kind;
    size_t height = kind == ROW_PER_MASK ? 0 : batch->height;
    for (size_t i = 0; kind == ROW_PER_MASK && i < batch->count; i++)
        height += rows_of(batcher, batch->sequences[i]);
    int axes = kind == ROW_PER_TOKEN ? 2 : 1;
    if (!type_is_float(output->type) || output->rank < axes || output->rank > axes + 1 ||
        output->dims[0] != (Dim)height || (axes == 2 && output->dims[1] != (Dim)batch->length) ||
        tensor_count(output) == 0)
        return fail(ERR_UNSUPPORTED, "it is %s %s, where the task needs numbers for each %s",
                    type_name(output->type), shape_text(output).text,
                    kind == ROW_PER_SEQUENCE ? "text" : "token");
    *width = dims_product(output->dims, axes, output->rank);
    Weight view =
        weight_as_float32(weight_dense(output->type, output->rank, output->dims, output->data));
    Tensor floats;
    TRY(weight_tensor(&view, arena, &floats));
    *numbers = floats.data;
    return OK;
}

static Status read_outputs(const Batcher *batcher, const Batch *batch, const Tensor *outputs) {
    const BatchJob *job = batcher->job;
    SCOPED_ARENA Arena arena = {};
    Rows rows = {};
    size_t output_count = job->outputs[1] ? 2 : 1;
    for (size_t i = 0; i < output_count; i++) {
        const Tensor *output = &outputs[graph_find_output(batcher->graph, job->outputs[i])];
        size_t width;
        TRY_IN(view_output(batcher, batch, output, &arena, &rows.numbers[i], &width), "output '%s'",
               job->outputs[i]);
        if (i > 0 && width != rows.width)
            return fail(ERR_UNSUPPORTED, "the outputs '%s' and '%s' differ in shape",
                        job->outputs[0], job->outputs[i]);
        rows.width = width;
    }
    for (size_t row = 0; row < batch->count; row++) {
        rows.count = rows_of(batcher, batch->sequences[row]);
        TRY(job->read(job->context, batch->sequences[row], &rows));
        size_t step = rows.width * (job->kind == ROW_PER_TOKEN ? batch->length : rows.count);
        for (size_t i = 0; i < output_count; i++) rows.numbers[i] += step;
    }
    return OK;
}

static Status run_batch(Batcher *batcher, Executor *executor, const Batch *batch) {
    SCOPED_ARENA Arena arena = {};
    Tensor *inputs = arena_new(&arena, Tensor, batcher->graph->inputs.count);
    TRY_ALLOC(inputs);
    TRY(fill_inputs(batcher, batch, &arena, inputs));
    const Tensor *outputs;
    TRY(executor_run(executor, inputs, &outputs));
    pthread_mutex_lock(&batcher->lock);
    Status status = read_outputs(batcher, batch, outputs);
    pthread_mutex_unlock(&batcher->lock);
    return status;
}

// One thread takes batches and runs them alone, which spares it all waiting between operators. The
// last batches are smaller, so that the threads end together.
static void run_alone(void *context, size_t task, int thread) {
    (void)task;
    Batcher *batcher = context;
    size_t threads = (size_t)team_size(batcher->runner->team);
    Executor *executor;
    Status status = executor_solo(batcher->executor, thread, &executor);
    pthread_mutex_lock(&batcher->lock);
    while (status == OK && batcher->failure == OK && batcher->waiting_count > 0) {
        size_t share = batcher->waiting_tokens / threads * 3 / 4;
        Batch batch = take_batch(batcher, MAX(MIN(share, TOKENS_PER_THREAD), LEAST_TOKENS));
        pthread_mutex_unlock(&batcher->lock);
        status = run_batch(batcher, executor, &batch);
        pthread_mutex_lock(&batcher->lock);
    }
    if (status != OK && batcher->failure == OK) {
        batcher->failure = status;
        snprintf(batcher->message, sizeof batcher->message, "%s", error_message());
    }
    pthread_mutex_unlock(&batcher->lock);
}

static Status run_waiting(Batcher *batcher) {
    Team *team = batcher->runner->team;
    size_t threads = (size_t)team_size(team);
    while (batcher->waiting_count > 0) {
        size_t least = MAX(batcher->waiting[0]->encoding.count, LEAST_TOKENS);
        if (executor_can_split(batcher->executor) &&
            batcher->waiting_tokens >= threads * BATCHES_PER_THREAD * least) {
            team_for(team, threads, run_alone, batcher);
            return batcher->failure == OK ? OK : fail(batcher->failure, "%s", batcher->message);
        }
        Batch batch = take_batch(batcher, MIN(threads * TOKENS_PER_THREAD, MOST_TOKENS));
        TRY(run_batch(batcher, batcher->executor, &batch));
    }
    return OK;
}

static Status check_sequence(const Bundle *bundle, const Encoding *encoding) {
    if (encoding->count == 0) return fail(ERR_INVALID, "the text has no tokens");
    // DistilBERT's tokenizer marks the second text too, but only BERT needs to be told.
    const Description *about = &bundle->about;
    bool lost_type_ids = !about->tensors[ROLE_TOKEN_TYPE_IDS] && about->model_type &&
                         str_equal(about->model_type, "bert");
    if (lost_type_ids && encoding->type_ids[encoding->count - 1] != 0)
        return fail(ERR_UNSUPPORTED, "%s was exported without token_type_ids, which pairs need",
                    bundle->name);
    return OK;
}

static int longest_first(const void *left, const void *right) {
    const Sequence *a = *(Sequence *const *)left, *b = *(Sequence *const *)right;
    return (a->encoding.count < b->encoding.count) - (a->encoding.count > b->encoding.count);
}

Status run_batches(Runner *runner, const Sequences *sequences, const BatchJob *job) {
    const Bundle *bundle = runner->bundle;
    if (bundle->about.takes_text)
        return fail(ERR_UNSUPPORTED, "%s tokenizes its own text: run it on strings", bundle->name);
    if (!bundle->about.tensors[ROLE_INPUT_IDS])
        return fail(ERR_UNSUPPORTED, "%s has no input for token ids", bundle->name);
    SCOPED_ARRAY ARRAY(Sequence *) sorted = {};
    for (size_t text = 0; text < sequences->text_count; text++) {
        for (Sequence *window = sequences->first[text]; window; window = window->next) {
            TRY(runner_blame(runner, text, check_sequence(bundle, &window->encoding)));
            TRY(array_push(&sorted, window));
        }
    }
    if (sorted.count == 0) return OK;
    qsort(sorted.items, sorted.count, sizeof *sorted.items, longest_first);

    PlanRequest request = {.model = job->model ? job->model : bundle->model,
                           .edit = job->edit,
                           .options = {.real_tokens_only = true,
                                       .outputs = job->outputs,
                                       .output_count = job->outputs[1] ? 2 : 1}};
    RunnerPlan prepared;
    TRY(runner_prepare(runner, &request, &prepared));
    Batcher batcher = {.runner = runner,
                       .job = job,
                       .tokens = tokenizer_info(sequences->tokenizer),
                       .graph = plan_graph(prepared.plan),
                       .executor = prepared.executor,
                       .rules = find_rules(bundle, request.model->graph),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .waiting = sorted.items,
                       .waiting_count = sorted.count};
    for (size_t i = 0; i < sorted.count; i++)
        batcher.waiting_tokens += sorted.items[i]->encoding.count;
    team_begin(runner->team);
    Status status = run_waiting(&batcher);
    team_end(runner->team);
    pthread_mutex_destroy(&batcher.lock);
    return status;
}
