// The text tasks and their results.
#include "api/api.h"
#include "tasks/tasks.h"

typedef struct {
    sard_row row;
    sard_item *items;
} PublicRow;

struct sard_results {
    Results found;
    PublicRow *rows;
};

// One call of a task, between start_task and finish_task.
typedef struct {
    Runner *runner;
    Texts texts;
    Results found;
    sard_results **results;
} TaskCall;

typedef enum { SINGLE_TEXTS, TEXT_PAIRS, TOKENIZER_ONLY } TaskNeeds;

static Status start_task(TaskCall *call, sard_session *session, TaskNeeds needs,
                         const void *given_options, void *options, size_t options_size) {
    sard_results **results = call->results;
    REQUIRE(results);
    *results = nullptr;
    REQUIRE(session);
    session_start_call(session);
    call->runner = &session->runner;
    Texts texts = call->texts;
    if (texts.count > 0 && (!texts.first || (needs == TEXT_PAIRS && !texts.second)))
        return fail(ERR_ARGUMENT, "the texts are NULL");
    if (needs != TOKENIZER_ONLY) TRY(require_running(session->model));
    return options ? copy_options(given_options, options, options_size) : OK;
}

static Status publish_row(Arena *arena, const ResultRow *found, PublicRow *out) {
    out->row = (sard_row){found->findings.count, found->truncated, found->token_count};
    if (found->encoding) {
        out->row.ids = found->encoding->ids;
        out->row.offsets = (const uint32_t *)found->encoding->offsets;
        out->row.type_ids = found->encoding->type_ids;
    }
    TRY_ALLOC(out->items = arena_new(arena, sard_item, found->findings.count));
    for (size_t i = 0; i < found->findings.count; i++) {
        const Finding *item = &found->findings.items[i];
        out->items[i] = (sard_item){item->score, text_of(item->label), text_of(item->text),
                                    item->id,    item->position,       item->start,
                                    item->end};
    }
    return OK;
}

static Status publish_results(Results *found, sard_results **results) {
    PublicRow *rows = arena_new(&found->arena, PublicRow, found->count);
    TRY_ALLOC(rows);
    for (size_t i = 0; i < found->count; i++)
        TRY(publish_row(&found->arena, &found->rows[i], &rows[i]));
    TRY_ALLOC(*results = mem_alloc(1, sizeof **results));
    **results = (sard_results){*found, rows};
    return OK;
}

static sard_status finish_task(TaskCall *call, Status status) {
    if (status == OK) status = publish_results(&call->found, call->results);
    if (status != OK) arena_free(&call->found.arena);
    return publish(status);
}

sard_status sard_classify(sard_session *session, const sard_text *texts, const sard_text *pairs,
                          size_t count, const sard_classify_options *options,
                          sard_results **results) {
    TaskCall call = {.texts = {spans_of(texts), spans_of(pairs), count}, .results = results};
    sard_classify_options set;
    Status status = start_task(&call, session, SINGLE_TEXTS, options, &set, sizeof set);
    if (status == OK) {
        ClassifySettings settings = {set.top, set.max_length, set.function};
        status = task_classify(call.runner, call.texts, settings, &call.found);
    }
    return finish_task(&call, status);
}

sard_status sard_embed(sard_session *session, const sard_text *texts, size_t count,
                       const sard_embed_options *options, sard_results **results) {
    TaskCall call = {.texts = {spans_of(texts), nullptr, count}, .results = results};
    sard_embed_options set;
    Status status = start_task(&call, session, SINGLE_TEXTS, options, &set, sizeof set);
    if (status == OK)
        status = task_embed(call.runner, call.texts, set.prompt_name, set.prompt, &call.found);
    return finish_task(&call, status);
}

sard_status sard_rerank(sard_session *session, const sard_text *queries, const sard_text *documents,
                        size_t count, sard_results **results) {
    TaskCall call = {.texts = {spans_of(queries), spans_of(documents), count}, .results = results};
    Status status = start_task(&call, session, TEXT_PAIRS, nullptr, nullptr, 0);
    if (status == OK) status = task_rerank(call.runner, call.texts, &call.found);
    return finish_task(&call, status);
}

sard_status sard_tag(sard_session *session, const sard_text *texts, size_t count,
                     const sard_tag_options *options, sard_results **results) {
    TaskCall call = {.texts = {spans_of(texts), nullptr, count}, .results = results};
    sard_tag_options set;
    Status status = start_task(&call, session, SINGLE_TEXTS, options, &set, sizeof set);
    if (status == OK)
        status =
            task_tag(call.runner, call.texts, set.aggregation_strategy, set.stride, &call.found);
    return finish_task(&call, status);
}

sard_status sard_answer(sard_session *session, const sard_text *questions,
                        const sard_text *contexts, size_t count, const sard_answer_options *options,
                        sard_results **results) {
    TaskCall call = {.texts = {spans_of(questions), spans_of(contexts), count}, .results = results};
    sard_answer_options set;
    Status status = start_task(&call, session, TEXT_PAIRS, options, &set, sizeof set);
    if (status == OK) {
        AnswerSettings settings = {set.top, set.max_length, set.stride, set.max_answer_length,
                                   set.allow_no_answer};
        status = task_answer(call.runner, call.texts, settings, &call.found);
    }
    return finish_task(&call, status);
}

sard_status sard_fill(sard_session *session, const sard_text *texts, size_t count,
                      const sard_fill_options *options, sard_results **results) {
    TaskCall call = {.texts = {spans_of(texts), nullptr, count}, .results = results};
    sard_fill_options set;
    Status status = start_task(&call, session, SINGLE_TEXTS, options, &set, sizeof set);
    if (status == OK) status = task_fill(call.runner, call.texts, set.top, &call.found);
    return finish_task(&call, status);
}

static Status pass_piece(void *context, size_t text, Span piece, bool last) {
    const sard_generate_options *options = context;
    if (options->stream(options->context, text, text_of(piece), last)) return OK;
    return fail(ERR_CANCELLED, "generation was stopped");
}

static Status generate(TaskCall *call, sard_generate_options *options) {
    SettingList settings;
    TRY(accept_settings(options->settings, options->setting_count, &settings));
    TextStream stream = {options->stream ? pass_piece : nullptr, options, options->no_clean_up};
    return task_generate(call->runner, call->texts, settings, stream, &call->found);
}

sard_status sard_generate(sard_session *session, const sard_text *prompts, size_t count,
                          const sard_generate_options *options, sard_results **results) {
    TaskCall call = {.texts = {spans_of(prompts), nullptr, count}, .results = results};
    sard_generate_options set;
    Status status = start_task(&call, session, SINGLE_TEXTS, options, &set, sizeof set);
    if (status == OK) status = generate(&call, &set);
    return finish_task(&call, status);
}

sard_status sard_tokenize(sard_session *session, const sard_text *texts, const sard_text *pairs,
                          size_t count, const sard_tokenize_options *options,
                          sard_results **results) {
    TaskCall call = {.texts = {spans_of(texts), spans_of(pairs), count}, .results = results};
    sard_tokenize_options set;
    Status status = start_task(&call, session, TOKENIZER_ONLY, options, &set, sizeof set);
    if (status == OK) {
        EncodeOptions settings = {.max_length = set.max_length,
                                  .no_special_tokens = set.no_special_tokens,
                                  .offsets = !set.no_offsets};
        status = task_tokenize(call.runner, call.texts, &settings, &call.found);
    }
    return finish_task(&call, status);
}

static Status decode(sard_session *session, const int32_t *ids, size_t count, unsigned flags,
                     sard_text *text) {
    REQUIRE(session);
    REQUIRE(ids || count == 0);
    REQUIRE(text);
    session_start_call(session);
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(session->model->bundle, &tokenizer));
    SCOPED_BUFFER Buffer decoded = {};
    TRY(tokenizer_decode(tokenizer, ids, count, flags, &decoded));
    *text = (sard_text){arena_span(&session->lent, buffer_span(&decoded)), decoded.size};
    TRY_ALLOC(text->data);
    return OK;
}

sard_status sard_decode(sard_session *session, const int32_t *ids, size_t count,
                        bool skip_special_tokens, sard_text *text) {
    return publish(
        decode(session, ids, count, skip_special_tokens ? DECODE_SKIP_SPECIAL : 0, text));
}

bool sard_session_failed_text(const sard_session *session, size_t *index) {
    if (session->runner.text_failed) *index = session->runner.failed_text;
    return session->runner.text_failed;
}

const sard_row *sard_results_row(const sard_results *results, size_t row) {
    return row < results->found.count ? &results->rows[row].row : nullptr;
}

const sard_item *sard_results_item(const sard_results *results, size_t row, size_t index) {
    bool exists = row < results->found.count && index < results->rows[row].row.item_count;
    return exists ? &results->rows[row].items[index] : nullptr;
}

const float *sard_results_vectors(const sard_results *results, size_t *width) {
    *width = results->found.width;
    return results->found.vectors;
}

void sard_results_free(sard_results *results) {
    if (results) arena_free(&results->found.arena);
    mem_free(results);
}
