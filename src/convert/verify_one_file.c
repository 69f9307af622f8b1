#include "convert/verify_one_file.h"

#include <stdio.h>

#include "convert/verify_cases.h"
#include "convert/verify_report.h"
#include "families/text_graph.h"
#include "tasks/tasks.h"

enum { NEW_TOKENS = 8, BATCH_SIZE = 8 };

// Short, so that they suit a model with few positions.
#define SAMPLE(text) {text, sizeof(text) - 1}
static const Span SAMPLE_TEXTS[] = {SAMPLE("It's 21\u00B0C in  Z\u00FCrich."), SAMPLE("Yes"),
                                    SAMPLE("a <mask> \u65E5\u672C\n")};

typedef struct {
    const Bundle *bundle, *reference;
    const VerifyOptions *options;
    VerifyReport *report;
    Texts texts; // none for a search on made-up ids
} Check;

bool verify_is_one_file(const Bundle *bundle) {
    const Description *about = &bundle->about;
    return about->form == FORM_SEARCH || about->takes_text || about->task == TASK_DETOKENIZER;
}

// The arena owns the runner's parts.
static void release_runner(void *resource) {
    Runner *runner = resource;
    runner_free(runner);
    plan_cache_free(runner->plans);
}

static Status start_runner(const Check *check, const Bundle *bundle, Arena *arena,
                           Runner **runner) {
    TRY_ALLOC(*runner = arena_new(arena, Runner, 1));
    (*runner)->bundle = bundle;
    (*runner)->precision =
        (bundle == check->bundle ? checked_subject : reference_subject)(bundle, check->options)
            .precision;
    TRY(arena_defer(arena, release_runner, *runner));
    TRY(plan_cache_create(&(*runner)->plans));
    return team_create(team_size(check->options->team), &(*runner)->team);
}

static Status compare(const Check *check, size_t output, const Tensor *actual,
                      const Tensor *expected) {
    return compare_output(check->report, &check->report->outputs.items[output], actual, expected,
                          nullptr, check->options);
}

// Encoded texts as a matrix and its mask.
static Status lay_out(const Results *encoded, TokenRows rows, Arena *arena, Tensor tensors[2]) {
    size_t width = 0, count = encoded->count;
    for (size_t row = 0; row < count; row++) width = MAX(width, encoded->rows[row].encoding->count);
    int64_t *ids = arena_new(arena, int64_t, count *width);
    int64_t *mask = arena_new(arena, int64_t, count *width);
    TRY_ALLOC(ids && mask);
    for (size_t row = 0; row < count; row++) {
        const Encoding *tokens = encoded->rows[row].encoding;
        size_t first = rows.pads_left ? width - tokens->count : 0;
        for (size_t i = 0, at = row * width; i < width; i++, at++) {
            mask[at] = i >= first && i < first + tokens->count;
            ids[at] = mask[at] ? tokens->ids[i - first] : rows.pad_id;
        }
    }
    tensors[0] = tensors[1] = (Tensor){TYPE_INT64, 2, {(Dim)count, (Dim)width}, ids};
    tensors[1].data = mask;
    return OK;
}

static void results_release(Results *results) {
    arena_free(&results->arena);
}

// ---- Searches

static Status run_search(const Check *check, const Bundle *bundle, int64_t beams,
                         Results *results) {
    static const int32_t ids[] = {5, 9, 4, 7, 6};
    static const TokenSpan prompts[] = {{ids, 5}, {ids + 3, 2}, {ids + 1, 3}};
    char numbers[2][24];
    size_t limit = check->bundle->about.position_limit;
    snprintf(numbers[0], sizeof *numbers, "%lld", (long long)beams);
    snprintf(numbers[1], sizeof *numbers, "%zu",
             limit ? MIN(NEW_TOKENS, limit / 4 + 1) : NEW_TOKENS);
    SettingChoice choices[] = {{"num_beams", numbers[0]}, {"max_new_tokens", numbers[1]}};
    SettingList settings = {choices, COUNT_OF(choices)};
    SCOPED_ARENA Arena arena = {};
    Runner *runner;
    TRY(start_runner(check, bundle, &arena, &runner));
    if (check->texts.count)
        return task_generate(runner, check->texts, settings, (TextStream){}, results);
    return task_continue_ids(runner, prompts, COUNT_OF(prompts), settings, results);
}

// The new ids, or else the texts.
static Status search_output(const Check *check, Results *results, Tensor tensors[2]) {
    if (!check->bundle->about.takes_text)
        return lay_out(results, (TokenRows){.pad_id = NO_TOKEN}, &results->arena, tensors);
    Span *texts = arena_new(&results->arena, Span, results->count);
    TRY_ALLOC(texts);
    for (size_t i = 0; i < results->count; i++) texts[i] = results->rows[i].findings.items[0].text;
    tensors[0] = (Tensor){TYPE_STRING, 1, {(Dim)results->count}, texts};
    return OK;
}

// A graph gives U+FFFD for a NUL, which its strings cannot hold.
static Status replace_nuls(Arena *arena, Tensor *tensor) {
    Span *texts = tensor->data;
    for (size_t i = 0; tensor->type == TYPE_STRING && i < tensor_count(tensor); i++) {
        SCOPED_BUFFER Buffer text = {};
        for (const char *at = texts[i].data; at < texts[i].data + texts[i].size; at++)
            TRY(*at ? buffer_append(&text, at, 1) : buffer_printf(&text, "\uFFFD"));
        texts[i] = (Span){arena_span(arena, buffer_span(&text)), text.size};
        TRY_ALLOC(texts[i].data);
    }
    return OK;
}

static Status compare_searches(const Check *check, int64_t beams) {
    Bundle reference = *check->reference;
    if (reference.about.form != FORM_SEARCH)
        reference.about.generation_config = check->bundle->about.generation_config;
    SCOPED(results_release) Results own = {}, other = {};
    Tensor actual[2], expected[2];
    TRY_IN(run_search(check, &reference, beams, &other), "%s", reference.name);
    TRY_IN(run_search(check, check->bundle, beams, &own), "%s", check->bundle->name);
    TRY(search_output(check, &own, actual));
    TRY(search_output(check, &other, expected));
    TRY(replace_nuls(&other.arena, expected));
    return compare(check, 0, actual, expected);
}

// With the file's own beam count, and with the other kind of search if that is an input.
static Status check_search(const Check *check) {
    GenerationSettings settings;
    TRY(generation_parse(check->bundle->about.generation_config, &settings));
    TRY(compare_searches(check, settings.num_beams));
    if (check->bundle->about.takes_text || check->reference->about.takes_text) return OK;
    return compare_searches(check, settings.num_beams == 1 ? 3 : 1);
}

// ---- Graphs that only tokenize, detokenize, or tokenize for a model

static Status run_graph(Runner *runner, const Tensor *inputs, size_t input_count,
                        const Tensor **outputs) {
    const Bundle *bundle = runner->bundle;
    if (bundle->model->graph->inputs.count != input_count)
        return fail(ERR_UNSUPPORTED, "%s has other inputs than a text or its tokens", bundle->name);
    RunnerPlan prepared;
    TRY(runner_prepare(runner, &(PlanRequest){bundle->model}, &prepared));
    TRY_IN(executor_run(prepared.executor, inputs, outputs), "%s", bundle->name);
    return OK;
}

static Status decode_rows(const Tokenizer *tokenizer, Results *encoded, Tensor *texts) {
    Span *items = arena_new(&encoded->arena, Span, encoded->count);
    TRY_ALLOC(items);
    for (size_t i = 0; i < encoded->count; i++) {
        const Encoding *tokens = encoded->rows[i].encoding;
        SCOPED_BUFFER Buffer text = {};
        TRY(tokenizer_decode(tokenizer, tokens->ids, tokens->count, DECODE_SKIP_SPECIAL, &text));
        items[i] = (Span){arena_span(&encoded->arena, buffer_span(&text)), text.size};
        TRY_ALLOC(items[i].data);
    }
    *texts = (Tensor){TYPE_STRING, 1, {(Dim)encoded->count}, items};
    return replace_nuls(&encoded->arena, texts);
}

static Status compare_batch(const Check *check, Runner *own, Runner *other, Texts texts) {
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(check->reference, &tokenizer));
    TokenRows rows = token_rows_of(tokenizer, bundle_max_length(check->reference, tokenizer));
    Task task = check->bundle->about.task;
    if (task == TASK_DETOKENIZER) rows.pad_id = NO_TOKEN;
    SCOPED(results_release) Results encoded = {};
    Tensor tokens[2], strings = {TYPE_STRING, 1, {(Dim)texts.count}, (void *)texts.first};
    TRY(task_tokenize(other, texts, &(EncodeOptions){rows.max_length}, &encoded));
    TRY(lay_out(&encoded, rows, &encoded.arena, tokens));

    const Tensor *actual, *expected = task == TASK_DETOKENIZER ? &strings : tokens;
    TRY(run_graph(own, task == TASK_DETOKENIZER ? tokens : &strings, 1, &actual));
    size_t count = task == TASK_TOKENIZER ? 2 : 1;
    if (task == TASK_DETOKENIZER) {
        TRY(decode_rows(tokenizer, &encoded, &strings));
    } else if (task != TASK_TOKENIZER) {
        bool takes_text = check->reference->about.takes_text;
        TRY(run_graph(other, takes_text ? &strings : tokens, takes_text ? 1 : 2, &expected));
        count = check->reference->model->graph->outputs.count;
    }
    for (size_t i = 0; i < check->report->outputs.count; i++) {
        if (i < count) TRY(compare(check, i, &actual[i], &expected[i]));
        if (i >= count) check->report->outputs.items[i].problem = "is not among the reference's";
    }
    return OK;
}

static Status check_text(const Check *check) {
    SCOPED_ARENA Arena arena = {};
    Runner *own, *other;
    TRY(start_runner(check, check->bundle, &arena, &own));
    TRY(start_runner(check, check->reference, &arena, &other));
    for (size_t first = 0; first < check->texts.count; first += BATCH_SIZE) {
        Texts batch = {check->texts.first + first, nullptr,
                       MIN(BATCH_SIZE, check->texts.count - first)};
        TRY(compare_batch(check, own, other, batch));
    }
    return OK;
}

Status verify_one_file(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                       VerifyReport *report) {
    if (options->second_texts) return fail(ERR_UNSUPPORTED, "%s takes no pairs", bundle->name);
    bool searches = bundle->about.form == FORM_SEARCH;
    Check check = {
        bundle, reference, options, report, {options->texts, nullptr, options->text_count}};
    if (!check.texts.count &&
        (!searches || bundle->about.takes_text || reference->about.takes_text))
        check.texts = (Texts){SAMPLE_TEXTS, nullptr, COUNT_OF(SAMPLE_TEXTS)};
    const Graph *graph = bundle->model->graph;
    if (!graph->outputs.count) return fail(ERR_INVALID, "%s has no output", bundle->name);
    OutputCheck *added;
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(report_add_output(report, graph->outputs.items[i].value->name, &added));
    TRY(searches ? check_search(&check) : check_text(&check));

    const char *manner = searches ? "sard's own search" : "sard's own tokenizer";
    if (verify_is_one_file(reference) && !task_is_text_part(reference->about.task))
        manner = "fused";
    report->compared = arena_printf(&report->arena, "%s (fused) with %s (%s)", bundle->name,
                                    reference->name, manner);
    size_t count = check.texts.count;
    report->inputs = count
                         ? arena_printf(&report->arena, "%zu text%s", count, count == 1 ? "" : "s")
                         : "made-up prompts";
    TRY_ALLOC(report->compared && report->inputs);
    return report_conclude(report, options);
}
