#include "convert/verify_steps.h"

#include "base/map.h"
#include "convert/verify_cases.h"
#include "convert/verify_report.h"
#include "search/step_graph.h"
#include "search/step_ports.h"

enum {
    STEPS = 3,
    BATCH_PROMPTS = 3,
    TURN_PROMPTS = 16 * BATCH_PROMPTS, // the two sides take turns, so one at a time is in memory
    MAX_TEXT_TOKENS = 512,             // where the model states no limit
};

static const size_t MADE_UP_LENGTHS[] = {7, 3, 5, 1};

typedef struct {
    const Bundle *bundle, *reference;
    const VerifyOptions *options;
    VerifyReport *report;
    GenerationSettings settings;
    Encoder *encoder;
    size_t max_length, batch_size;

    // Of this turn:
    Arena arena;
    TokenSpan prompts[TURN_PROMPTS];
    size_t prompt_count;
    Tensor expected[TURN_PROMPTS][STEPS]; // by a batch's first prompt
    size_t first, count;                  // the batch
    bool on_reference;
} StepCheck;

static void step_check_free(StepCheck *check) {
    if (check->encoder) encoder_free(check->encoder);
    arena_free(&check->arena);
}

static bool can_generate(const Bundle *bundle) {
    const Graph *graph = bundle->model->graph;
    return task_generates(bundle->about.task) && graph_find_output(graph, "logits") >= 0 &&
           (bundle->encoder || !step_graph_has_port(graph, PORT_SOURCE_STATES));
}

bool verify_takes_steps(const Bundle *bundle, const Bundle *reference) {
    return can_generate(bundle) && can_generate(reference) &&
           (step_graph_has_port(bundle->model->graph, PORT_PAST) ||
            step_graph_has_port(reference->model->graph, PORT_PAST));
}

// ---- Prompts

static int32_t made_up_token(size_t row, size_t position, size_t vocabulary_size) {
    uint64_t place[] = {row, position};
    return (int32_t)(hash_bytes(place, sizeof place, 0) % vocabulary_size);
}

static size_t declared_vocabulary(const Graph *graph) {
    const Declaration *logits = graph->outputs.items[graph_find_output(graph, "logits")].declared;
    return logits && logits->rank > 0 ? (size_t)MAX(logits->dims[logits->rank - 1], 2) : 2;
}

static Status make_up_prompt(StepCheck *check, size_t index, TokenSpan *prompt) {
    size_t length = MIN(MADE_UP_LENGTHS[index % COUNT_OF(MADE_UP_LENGTHS)], check->max_length);
    int32_t *ids = arena_new(&check->arena, int32_t, length);
    TRY_ALLOC(ids);
    size_t vocabulary_size = declared_vocabulary(check->reference->model->graph);
    for (size_t i = 0; i < length; i++) ids[i] = made_up_token(index, i, vocabulary_size);
    *prompt = (TokenSpan){ids, length};
    return OK;
}

static Status make_prompt(StepCheck *check, size_t index, TokenSpan *prompt) {
    const VerifyOptions *options = check->options;
    Encoding text = {};
    if (check->encoder)
        TRY_IN(encoder_encode(check->encoder, options->texts[index],
                              options->second_texts ? &options->second_texts[index] : nullptr,
                              &(EncodeOptions){.max_length = check->max_length}, &text),
               "text %zu", index + 1);
    if (text.count == 0) return make_up_prompt(check, index, prompt);
    prompt->count = text.count;
    TRY_ALLOC(prompt->ids = arena_copy(&check->arena, text.ids, text.count * sizeof *text.ids));
    return OK;
}

// A decoder alone needs room for the steps that follow.
static size_t longest_prompt(const Bundle *bundle) {
    size_t limit = bundle->about.position_limit;
    if (!limit) return MAX_TEXT_TOKENS;
    return step_graph_has_source(bundle->model->graph) ? limit : MAX(limit, STEPS + 1) - STEPS;
}

// ---- Steps

static Status take_scores(StepCheck *check, size_t step, size_t rows, Logits logits) {
    size_t size = logits.vocabulary_size;
    Tensor scores = {TYPE_FLOAT32, 2, {(Dim)rows, (Dim)size}};
    TRY_ALLOC(scores.data = arena_alloc(&check->arena, rows * size, sizeof(float)));
    for (size_t row = 0; row < rows; row++)
        memcpy((float *)scores.data + row * size, logits.scores + row * logits.row_stride,
               size * sizeof(float));
    Tensor *expected = &check->expected[check->first][step];
    if (check->on_reference) return *expected = scores, OK;
    return compare_output(check->report, &check->report->outputs.items[step > 0], &scores, expected,
                          nullptr, check->options);
}

// After the first step the first row forks, as a beam does.
static Status take_steps(void *context, StepModel model, const SearchPrompt *starts) {
    (void)starts;
    StepCheck *check = context;
    Logits logits;
    TRY(model.start(model.context, &logits));
    TRY(take_scores(check, 0, check->count, logits));
    for (size_t step = 1, rows = check->count + 1; step < STEPS; step++) {
        int32_t parents[BATCH_PROMPTS + 1], tokens[BATCH_PROMPTS + 1];
        for (size_t row = 0; row < rows; row++) {
            parents[row] = (int32_t)(row - (step == 1 && row > 0));
            tokens[row] = made_up_token(rows + row, step, logits.vocabulary_size);
        }
        TRY(model.advance(model.context, parents, tokens, rows, &logits));
        TRY(take_scores(check, step, rows, logits));
    }
    return OK;
}

static Status take_turn(StepCheck *check, const Bundle *bundle, bool is_reference) {
    Team *team = check->options->team;
    Subject decoding = (is_reference ? reference_subject : checked_subject)(bundle, check->options);
    Subject encoding = decoding;
    encoding.model = bundle->encoder;
    SCOPED_TURN Turn encoder = {}, decoder = {};
    if (bundle->encoder) TRY(turn_start(&encoder, &encoding, team));
    TRY(turn_start(&decoder, &decoding, team));
    StepGraphs graphs = {encoder.plan, decoder.plan, encoder.executor, decoder.executor,
                         .team = team};
    check->on_reference = is_reference;
    for (check->first = 0; check->first < check->prompt_count; check->first += check->count) {
        check->count = MIN(check->batch_size, check->prompt_count - check->first);
        TRY_IN(step_graphs_drive(&graphs, &check->settings, check->prompts + check->first,
                                 check->count, (StepDriver){take_steps, check}),
               "%s", bundle->name);
    }
    return OK;
}

static Status prepare(StepCheck *check, const Tokenizer *tokenizer) {
    const Bundle *bundle = check->bundle, *reference = check->reference;
    TRY(generation_parse(nullptr, &check->settings));
    check->settings.decoder_start_token_id = 0;
    if (tokenizer) TRY(encoder_create(tokenizer, &check->encoder));
    check->max_length = MIN(longest_prompt(bundle), longest_prompt(reference));
    bool pads =
        step_graph_can_pad(bundle->model->graph) && step_graph_can_pad(reference->model->graph);
    check->batch_size = pads ? BATCH_PROMPTS : 1;
    OutputCheck *output;
    TRY(report_add_output(check->report, "logits", &output));
    return report_add_output(check->report, "logits of later steps", &output);
}

Status verify_steps(const Bundle *bundle, const Bundle *reference, const Tokenizer *tokenizer,
                    const VerifyOptions *options, VerifyReport *report) {
    SCOPED(step_check_free) StepCheck check = {bundle, reference, options, report};
    TRY(prepare(&check, tokenizer));
    size_t total = tokenizer ? options->text_count : COUNT_OF(MADE_UP_LENGTHS);
    for (size_t done = 0; done < total; done += check.prompt_count) {
        arena_free(&check.arena);
        check.prompt_count = MIN(total - done, TURN_PROMPTS);
        for (size_t i = 0; i < check.prompt_count; i++)
            TRY(make_prompt(&check, done + i, &check.prompts[i]));
        TRY(take_turn(&check, reference, true));
        TRY(take_turn(&check, bundle, false));
    }
    Subject own = checked_subject(bundle, options), other = reference_subject(reference, options);
    report->compared = arena_printf(&report->arena, "%s (%s) with %s (%s)", own.name,
                                    subject_manner(&own), other.name, subject_manner(&other));
    report->inputs =
        arena_printf(&report->arena, "%zu %s%s, for %d steps of generation", total,
                     tokenizer ? "text" : "made-up prompt", total == 1 ? "" : "s", STEPS);
    TRY_ALLOC(report->compared && report->inputs);
    return report_conclude(report, options);
}
