// The text tasks, with the results of transformers' pipelines and sentence-transformers.
// Each fills in empty results, whose arena the caller frees whether or not it succeeds. In the
// settings, zero asks for the default that sard.h states.
#pragma once

#include "families/generation.h"
#include "search/step_graph.h"
#include "tasks/results.h"
#include "tasks/runner.h"

typedef struct {
    const Span *first;
    const Span *second; // nullptr unless the texts are pairs
    size_t count;
} Texts;

Status task_tokenize(Runner *runner, Texts texts, const EncodeOptions *options, Results *results);

typedef struct {
    size_t top, max_length;
    const char *function;
} ClassifySettings;

Status task_classify(Runner *runner, Texts texts, ClassifySettings settings, Results *results);

// The pairs are a query and a document.
Status task_rerank(Runner *runner, Texts texts, Results *results);

// At most one of the two may be given.
Status task_embed(Runner *runner, Texts texts, const char *prompt_name, const char *prompt,
                  Results *results);

Status task_tag(Runner *runner, Texts texts, const char *strategy, size_t stride, Results *results);

typedef struct {
    size_t top, max_length, stride, max_answer_length;
    bool allow_no_answer;
} AnswerSettings;

// The pairs are a question and its context.
Status task_answer(Runner *runner, Texts texts, AnswerSettings settings, Results *results);

Status task_fill(Runner *runner, Texts texts, size_t top, Results *results);

// Told each text's continuation piece by piece. A failure stops the task. Zeroed tells nobody.
typedef struct {
    Status (*write)(void *context, size_t text, Span piece, bool last);
    void *context;
    bool no_clean_up; // of spaces, in the results too
} TextStream;

Status task_generate(Runner *runner, Texts texts, SettingList overrides, TextStream stream,
                     Results *results);
// The same from ids to ids, with no tokenizer. A graph that takes text is refused.
Status task_continue_ids(Runner *runner, const TokenSpan *prompts, size_t count,
                         SettingList overrides, Results *results);
