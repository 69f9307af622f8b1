#include "families/task.h"

#include "base/buffer.h"

static const struct {
    const char *name;
    const char *aliases[5];
    const char *class_endings[2];
} tasks[TASK_COUNT] = {
    [TASK_UNKNOWN] = {"auto"},
    [TASK_FEATURE_EXTRACTION] = {"feature-extraction", {"default", "sentence-similarity"}},
    [TASK_TEXT_CLASSIFICATION] = {"text-classification",
                                  {"sentiment-analysis", "sequence-classification",
                                   "zero-shot-classification", "text-ranking"},
                                  {"ForSequenceClassification"}},
    [TASK_TOKEN_CLASSIFICATION] = {"token-classification", {"ner"}, {"ForTokenClassification"}},
    [TASK_QUESTION_ANSWERING] = {"question-answering", {0}, {"ForQuestionAnswering"}},
    [TASK_FILL_MASK] = {"fill-mask", {"masked-lm"}, {"ForMaskedLM", "ForPreTraining"}},
    [TASK_MULTIPLE_CHOICE] = {"multiple-choice", {0}, {"ForMultipleChoice"}},
    [TASK_TEXT_GENERATION] = {"text-generation",
                              {"text-generation-with-past", "causal-lm", "causal-lm-with-past"},
                              {"LMHeadModel"}},
    [TASK_TEXT2TEXT_GENERATION] = {"text2text-generation",
                                   {"text2text-generation-with-past", "seq2seq-lm",
                                    "seq2seq-lm-with-past", "summarization", "translation"},
                                   {"ForConditionalGeneration"}},
    [TASK_TOKENIZER] = {"tokenizer"},
    [TASK_DETOKENIZER] = {"detokenizer"},
};

const char *task_name(Task task) {
    return tasks[task].name;
}

static bool task_is_called(Task task, const char *name) {
    for (size_t i = 0; i < COUNT_OF(tasks[task].aliases) && tasks[task].aliases[i]; i++)
        if (str_equal(name, tasks[task].aliases[i])) return true;
    return str_equal(name, tasks[task].name);
}

Status task_from_name(const char *name, Task *task) {
    for (*task = TASK_UNKNOWN; *task < TASK_COUNT; (*task)++)
        if (task_is_called(*task, name)) return OK;
    *task = TASK_UNKNOWN;
    SCOPED_BUFFER Buffer known = {};
    for (Task each = TASK_UNKNOWN + 1; each < TASK_COUNT; each++)
        TRY(buffer_printf(&known, "%s%s", known.size ? ", " : "", tasks[each].name));
    return fail(ERR_ARGUMENT, "unknown task \"%s\"; the tasks are %s", name, buffer_text(&known));
}

Task task_of_architecture(const char *architecture) {
    for (Task task = TASK_UNKNOWN; task < TASK_COUNT; task++)
        for (size_t i = 0; i < COUNT_OF(tasks[task].class_endings); i++) {
            const char *ending = tasks[task].class_endings[i];
            if (ending && str_ends_with(architecture, ending)) return task;
        }
    return TASK_UNKNOWN;
}

const char *role_name(Role role) {
    static const char *const names[ROLE_COUNT] = {
        [ROLE_INPUT_IDS] = "input_ids",
        [ROLE_ATTENTION_MASK] = "attention_mask",
        [ROLE_TOKEN_TYPE_IDS] = "token_type_ids",
        [ROLE_LOGITS] = "logits",
        [ROLE_START_LOGITS] = "start_logits",
        [ROLE_END_LOGITS] = "end_logits",
        [ROLE_LAST_HIDDEN_STATE] = "last_hidden_state",
        [ROLE_POOLER_OUTPUT] = "pooler_output",
        [ROLE_SENTENCE_EMBEDDING] = "sentence_embedding",
    };
    return names[role];
}
