// Text generation: prompts are batched by length, and their text is decoded as it comes.
#include <stdlib.h>

#include "search/loop_graph.h"
#include "search/step_ports.h"
#include "tasks/encode.h"
#include "tasks/logit_rows.h"
#include "text/unicode.h"

enum {
    ROW_BUDGET = 32, // prompts times beams; by then a step is bound by arithmetic
    TOKEN_BUDGET = 4096,
    // Without a position table nothing else bounds a prompt, and its bias grows with the square.
    MAX_PROMPT_TOKENS = 8192,
};

typedef struct {
    size_t text;
    TokenSpan prompt;
    Span written; // the prompt as it was given
    TokenList ids;
    Decoder decoder; // without a tokenizer, it leaves `decoded` alone
    Buffer decoded;
    size_t shown; // how much of that the stream has had
} Writing;

typedef struct {
    Runner *runner;
    GenerationSettings settings;
    StepGraphs graphs;
    LoopGraph loop; // in their place, for a model that holds its own search
    bool has_source;
    size_t position_limit;
    TextStream stream;
    Arena arena;
    Writing *writings, *batch; // all, the shortest prompt first, and those being searched
    size_t count;
    Results *results;
} Job;

static void writing_free(Writing *writing) {
    mem_free(writing->ids.items);
    decoder_free(&writing->decoder);
    buffer_free(&writing->decoded);
    *writing = (Writing){};
}

static void job_free(Job *job) {
    for (size_t i = 0; i < job->count; i++) writing_free(&job->writings[i]);
    arena_free(&job->arena);
}

static Status prepare_graphs(Job *job) {
    Runner *runner = job->runner;
    const Bundle *bundle = runner->bundle;
    job->has_source = step_graph_has_source(bundle->model->graph);
    // After an encoder the decoder starts from one token, so no logits go unread.
    bool narrows =
        !job->has_source && graph_find_output(bundle->model->graph, role_name(ROLE_LOGITS)) >= 0;
    RunnerPlan decoder, encoder = {};
    PlanRequest request = {
        bundle->model, narrows ? narrow_logits : nullptr, {.keeps_caches = true}};
    TRY(runner_prepare(runner, &request, &decoder));
    request = (PlanRequest){bundle->encoder, .options = {.real_tokens_only = true}};
    if (bundle->encoder) TRY(runner_prepare(runner, &request, &encoder));
    job->graphs = (StepGraphs){
        .encoder_plan = encoder.plan,
        .decoder_plan = decoder.plan,
        .encoder = encoder.executor,
        .decoder = decoder.executor,
        .logit_rows = narrows ? LOGIT_ROWS_INPUT : nullptr,
        .position_limit = bundle->about.position_limit,
        .team = runner->team,
        .record = &runner->drafting,
    };
    return OK;
}

static Status prepare_loop(Job *job) {
    const Bundle *bundle = job->runner->bundle;
    job->has_source = bundle->about.task == TASK_TEXT2TEXT_GENERATION;
    job->loop = (LoopGraph){.has_source = job->has_source,
                            .takes_text = bundle->about.takes_text,
                            .position_limit = job->position_limit};
    TRY(loop_graph_check_settings(&job->loop, bundle->about.generation_config, &job->settings));
    RunnerPlan prepared;
    PlanRequest request = {bundle->model, job->loop.takes_text ? loop_graph_show_ids : nullptr};
    TRY(runner_prepare(job->runner, &request, &prepared));
    job->loop.plan = prepared.plan;
    job->loop.executor = prepared.executor;
    return OK;
}

static Status check_prompt(const Job *job, TokenSpan prompt) {
    if (!job->position_limit && prompt.count > MAX_PROMPT_TOKENS)
        return fail(ERR_UNSUPPORTED, "the prompt has %zu tokens, and the limit is %d", prompt.count,
                    MAX_PROMPT_TOKENS);
    if (prompt.count == 0) return fail(ERR_INVALID, "the prompt has no tokens");
    return generation_check_room(&job->settings, job->has_source ? 1 : prompt.count,
                                 job->position_limit);
}

static int shortest_first(const void *left, const void *right) {
    const Writing *a = left, *b = right;
    if (a->prompt.count != b->prompt.count) return a->prompt.count < b->prompt.count ? -1 : 1;
    return a->text < b->text ? -1 : 1;
}

// A source is cut to the position table. A prompt is not, since its end is what gets continued.
static Status encode_prompts(Job *job, Texts texts) {
    EncodeJob encoding = {.options.max_length = job->has_source ? job->position_limit : 0};
    Sequences sequences;
    TRY(encode_texts(job->runner, texts, &encoding, &job->arena, &sequences, job->results));
    int32_t *start = arena_new(&job->arena, int32_t, 1);
    TRY_ALLOC(start && (job->writings = arena_new(&job->arena, Writing, texts.count)));
    *start = (int32_t)job->settings.bos_token_id;
    job->count = texts.count;
    for (size_t i = 0; i < texts.count; i++) {
        const Encoding *tokens = &sequences.first[i]->encoding;
        TokenSpan prompt = {tokens->ids, tokens->count};
        if (prompt.count == 0 && *start != SETTING_UNSET) prompt = (TokenSpan){start, 1};
        TRY(runner_blame(job->runner, i, check_prompt(job, prompt)));
        Span text = texts.first[i];
        job->writings[i] = (Writing){i, prompt, text};
        unsigned flags = DECODE_SKIP_SPECIAL | (job->stream.no_clean_up ? DECODE_NO_CLEAN_UP : 0);
        if (!job->loop.takes_text)
            job->writings[i].decoder = (Decoder){sequences.tokenizer, flags};
        else if (text.size && memchr(text.data, 0, text.size))
            return runner_blame(job->runner, i,
                                fail(ERR_UNSUPPORTED, "a tokenizer in a graph cannot read a NUL"));
    }
    return OK;
}

static Status reserve_output(Writing *writing) {
    enum { BYTES_PER_TOKEN = 8, HELD_BACK_BYTES = 256 };
    TRY(array_reserve(&writing->ids, RESERVED_TOKENS));
    TRY(buffer_reserve(&writing->decoder.bytes, HELD_BACK_BYTES));
    TRY(buffer_reserve(&writing->decoder.text, HELD_BACK_BYTES));
    return buffer_reserve(&writing->decoded, (size_t)BYTES_PER_TOKEN * RESERVED_TOKENS);
}

static Status keep_result(Results *results, const Writing *writing) {
    Encoding *ids = arena_new(&results->arena, Encoding, 1);
    TRY_ALLOC(ids);
    ids->count = writing->ids.count;
    TRY_ALLOC(ids->ids =
                  arena_copy(&results->arena, writing->ids.items, ids->count * sizeof(int32_t)));
    results->rows[writing->text].encoding = ids;
    results->rows[writing->text].token_count = ids->count;
    return results_add(results, writing->text, (Finding){.text = buffer_span(&writing->decoded)});
}

static Status take_tokens(void *context, size_t prompt, const int32_t *tokens, size_t count,
                          bool last) {
    Job *job = context;
    Writing *writing = &job->batch[prompt];
    bool decodes = writing->decoder.tokenizer != nullptr;
    for (size_t i = 0; i < count; i++) {
        TRY(array_push(&writing->ids, tokens[i]));
        if (decodes) TRY(decoder_push(&writing->decoder, tokens[i], &writing->decoded));
    }
    if (last && decodes) TRY(decoder_finish(&writing->decoder, &writing->decoded));
    Span piece = {buffer_text(&writing->decoded) + writing->shown,
                  writing->decoded.size - writing->shown};
    writing->shown = writing->decoded.size;
    if (job->stream.write && (piece.size || last))
        TRY(job->stream.write(job->stream.context, writing->text, piece, last));
    return last ? keep_result(job->results, writing) : OK;
}

static bool can_share_batch(const Job *job, TokenSpan first, TokenSpan prompt) {
    if (job->loop.plan)
        return loop_graph_new_tokens(&job->loop, &job->settings, first) ==
               loop_graph_new_tokens(&job->loop, &job->settings, prompt);
    return first.count == prompt.count || step_graph_can_pad(job->runner->bundle->model->graph);
}

static size_t batch_size(const Job *job, size_t first) {
    const Writing *batch = job->writings + first;
    size_t count = 1;
    while (first + count < job->count &&
           (count + 1) * (size_t)job->settings.num_beams <= ROW_BUDGET &&
           (count + 1) * batch[count].prompt.count <= TOKEN_BUDGET &&
           can_share_batch(job, batch[0].prompt, batch[count].prompt))
        count++;
    return count;
}

static Status search_in_graph(Job *job, const TokenSpan *prompts, size_t count) {
    Span texts[ROW_BUDGET];
    LoopAnswer answers[ROW_BUDGET];
    for (size_t i = 0; i < count; i++) texts[i] = job->batch[i].written;
    TRY(loop_graph_search(&job->loop, &job->settings, prompts, texts, count, answers));
    for (size_t i = 0; i < count; i++) {
        SCOPED_ARRAY TokenList ids = {};
        for (size_t at = 0; at < answers[i].count; at++)
            TRY(array_push(&ids, (int32_t)answers[i].ids[at]));
        if (job->loop.takes_text) {
            TRY(utf8_check(answers[i].text));
            TRY(buffer_append(&job->batch[i].decoded, answers[i].text.data, answers[i].text.size));
        }
        TRY(take_tokens(job, i, ids.items, ids.count, true));
    }
    return OK;
}

static Status search_all(Job *job) {
    qsort(job->writings, job->count, sizeof *job->writings, shortest_first);
    for (size_t first = 0, count; first < job->count; first += count) {
        TokenSpan prompts[ROW_BUDGET];
        job->batch = job->writings + first;
        count = batch_size(job, first);
        for (size_t i = 0; i < count; i++) {
            prompts[i] = job->batch[i].prompt;
            TRY(reserve_output(&job->batch[i]));
        }
        TRY(job->loop.plan ? search_in_graph(job, prompts, count)
                           : step_graphs_search(&job->graphs, &job->settings, prompts, count,
                                                (SearchOutput){take_tokens, job}));
        for (size_t i = 0; i < count; i++) writing_free(&job->batch[i]);
    }
    return OK;
}

static Status start_job(Job *job, SettingList overrides) {
    const Bundle *bundle = job->runner->bundle;
    if (!task_generates(bundle->about.task))
        return fail(ERR_UNSUPPORTED, "%s is not a model that generates text", bundle->name);
    TRY(generation_choose(bundle->about.generation_config, overrides, &job->settings));
    job->position_limit = bundle->about.position_limit;
    return bundle->about.form == FORM_SEARCH ? prepare_loop(job) : prepare_graphs(job);
}

Status task_generate(Runner *runner, Texts texts, SettingList overrides, TextStream stream,
                     Results *results) {
    SCOPED(job_free) Job job = {.runner = runner, .stream = stream, .results = results};
    TRY(start_job(&job, overrides));
    TRY(encode_prompts(&job, texts));
    return search_all(&job);
}

Status task_continue_ids(Runner *runner, const TokenSpan *prompts, size_t count,
                         SettingList overrides, Results *results) {
    SCOPED(job_free) Job job = {.runner = runner, .results = results};
    TRY(start_job(&job, overrides));
    if (job.loop.takes_text) return fail(ERR_ARGUMENT, "%s takes text", runner->bundle->name);
    TRY_ALLOC(job.writings = arena_new(&job.arena, Writing, count));
    TRY_ALLOC(results->rows = arena_new(&results->arena, ResultRow, count));
    job.count = results->count = count;
    for (size_t i = 0; i < count; i++) {
        TRY(check_prompt(&job, prompts[i]));
        job.writings[i] = (Writing){i, prompts[i]};
    }
    return search_all(&job);
}
