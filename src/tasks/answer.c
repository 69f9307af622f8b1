// Answers cut from a context, as transformers 4.57's question-answering pipeline finds them.
#include <math.h>

#include "base/map.h"
#include "kernels/kernels.h"
#include "tasks/batch.h"
#include "tasks/scores.h"

enum { DEFAULT_WINDOW = 384, MAX_DEFAULT_STRIDE = 128, DEFAULT_ANSWER_LENGTH = 15 };

typedef struct {
    AnswerSettings settings;
    const Span *contexts;
    int32_t cls_id;
    float *no_answer_scores; // per text, the least over its windows
    Arena *arena;            // for what the windows find, until they are merged
} Answerer;

static bool in_context(const Encoding *encoding, size_t token) {
    return encoding->sequence_ids[token] == 1;
}

// A softmax over the context and the class token, which stands for "no answer".
static Status weigh_tokens(const Answerer *answerer, const Encoding *encoding, const float *logits,
                           Arena *arena, float **weights) {
    TRY_ALLOC(*weights = arena_new(arena, float, encoding->count));
    for (size_t i = 0; i < encoding->count; i++) {
        bool counts = in_context(encoding, i) || encoding->ids[i] == answerer->cls_id;
        (*weights)[i] = counts ? logits[i] : -10000.0F;
    }
    kernels()->softmax(*weights, *weights, encoding->count);
    return OK;
}

static bool share_word(const Encoding *encoding, size_t token, size_t neighbour) {
    return neighbour < encoding->count && in_context(encoding, neighbour) &&
           encoding->word_ids[neighbour] == encoding->word_ids[token];
}

// The whole words that the tokens from `first` to `last` touch.
static Finding cut_answer(const Encoding *encoding, Span context, size_t first, size_t last) {
    while (share_word(encoding, first, first - 1)) first--;
    while (share_word(encoding, last, last + 1)) last++;
    size_t start = encoding->byte_offsets[first].start, end = encoding->byte_offsets[last].end;
    return (Finding){.text = {context.data + start, MAX(end, start) - start},
                     .start = encoding->offsets[first].start,
                     .end = encoding->offsets[last].end};
}

static Status read_window(void *context, Sequence *sequence, const Rows *logits) {
    const Answerer *answerer = context;
    const Encoding *encoding = &sequence->encoding;
    if (logits->width != 1)
        return fail(ERR_UNSUPPORTED, "the model gives %zu start scores a token", logits->width);
    SCOPED_ARENA Arena arena = {};
    float *starts, *ends;
    TRY(weigh_tokens(answerer, encoding, logits->numbers[0], &arena, &starts));
    TRY(weigh_tokens(answerer, encoding, logits->numbers[1], &arena, &ends));
    float *no_answer = &answerer->no_answer_scores[sequence->text];
    *no_answer = fminf(*no_answer, starts[0] * ends[0]);

    // More spans than were asked for, because several may come to the same words.
    size_t count = encoding->count;
    Ranking best;
    TRY(ranking_start(&best, 2 * MIN(answerer->settings.top, count * count) + 10, &arena));
    for (size_t first = 1; first < count; first++) {
        size_t end = first + MIN(answerer->settings.max_answer_length, count - first);
        for (size_t last = first; last < end && in_context(encoding, last); last++)
            ranking_offer(&best, (Scored){starts[first] * ends[last], first * count + last});
    }
    ranking_finish(&best);
    for (size_t i = 0; i < best.count; i++) {
        Finding answer = cut_answer(encoding, answerer->contexts[sequence->text],
                                    best.items[i].index / count, best.items[i].index % count);
        answer.score = best.items[i].score;
        TRY(arena_push(answerer->arena, &sequence->findings, answer));
    }
    return OK;
}

// Answers that read the same but for case pool their scores in the first of them.
static Status pool_answers(Sequence *window, Arena *arena, Findings *distinct) {
    SCOPED_MAP Map by_text = {};
    SCOPED_BUFFER Buffer lower = {};
    SCOPED_ARRAY ARRAY(Finding *) firsts = {};
    for (; window; window = window->next) {
        for (size_t i = 0; i < window->findings.count; i++) {
            Finding *answer = &window->findings.items[i];
            buffer_clear(&lower);
            TRY(append_lower_case(&lower, answer->text));
            Finding *first = map_get(&by_text, buffer_span(&lower));
            if (first) {
                first->score += answer->score;
                continue;
            }
            Span key = {arena_span(arena, buffer_span(&lower)), lower.size};
            TRY_ALLOC(key.data);
            TRY(map_put(&by_text, key, answer));
            TRY(array_push(&firsts, answer));
        }
    }
    for (size_t i = 0; i < firsts.count; i++) TRY(arena_push(arena, distinct, *firsts.items[i]));
    return OK;
}

static Status merge_windows(const Answerer *answerer, Sequence *first, Results *results) {
    SCOPED_ARENA Arena arena = {};
    Findings answers = {};
    TRY(pool_answers(first, &arena, &answers));
    // An empty context has the empty answer, so that every text has one.
    if (answerer->settings.allow_no_answer)
        TRY(arena_push(&arena, &answers, (Finding){answerer->no_answer_scores[first->text]}));
    else if (answers.count == 0)
        TRY(arena_push(&arena, &answers, (Finding){}));
    Ranking best;
    TRY(ranking_start(&best, MIN(answerer->settings.top, answers.count), &arena));
    for (size_t i = 0; i < answers.count; i++)
        ranking_offer(&best, (Scored){answers.items[i].score, i});
    ranking_finish(&best);
    for (size_t i = 0; i < best.count; i++)
        TRY(results_add(results, first->text, answers.items[best.items[i].index]));
    return OK;
}

static Status complete_settings(const Runner *runner, AnswerSettings *settings) {
    size_t limit;
    TRY(find_max_length(runner, &limit));
    if (limit && settings->max_length > limit)
        return fail(ERR_ARGUMENT, "windows of %zu tokens are too long: %s takes at most %zu",
                    settings->max_length, runner->bundle->name, limit);
    if (!settings->max_length)
        settings->max_length = limit ? MIN(limit, DEFAULT_WINDOW) : DEFAULT_WINDOW;
    if (settings->stride >= settings->max_length)
        return fail(ERR_ARGUMENT, "a stride of %zu is too long for windows of %zu",
                    settings->stride, settings->max_length);
    if (!settings->stride) settings->stride = MIN(settings->max_length / 2, MAX_DEFAULT_STRIDE);
    if (!settings->max_answer_length) settings->max_answer_length = DEFAULT_ANSWER_LENGTH;
    if (!settings->top) settings->top = 1;
    return OK;
}

Status task_answer(Runner *runner, Texts texts, AnswerSettings settings, Results *results) {
    SCOPED_ARENA Arena arena = {};
    Answerer answerer = {settings, texts.second, .arena = &arena};
    BatchJob job = {.kind = ROW_PER_TOKEN, .read = read_window, .context = &answerer};
    TRY(find_task_output(runner, TASK_QUESTION_ANSWERING, ROLE_START_LOGITS, &job.outputs[0]));
    TRY(find_task_output(runner, TASK_QUESTION_ANSWERING, ROLE_END_LOGITS, &job.outputs[1]));
    TRY(complete_settings(runner, &answerer.settings));

    EncodeJob encoding = {{.max_length = answerer.settings.max_length,
                           .truncation = TRUNCATE_ONLY_SECOND,
                           .stride = answerer.settings.stride,
                           .offsets = true},
                          .windows = true};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    answerer.cls_id = tokenizer_info(sequences.tokenizer)->cls_id;
    TRY_ALLOC(answerer.no_answer_scores = arena_new(&arena, float, texts.count));
    for (size_t text = 0; text < texts.count; text++) answerer.no_answer_scores[text] = INFINITY;
    TRY(run_batches(runner, &sequences, &job));
    for (size_t text = 0; text < texts.count; text++)
        TRY(merge_windows(&answerer, sequences.first[text], results));
    return OK;
}
