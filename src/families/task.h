// What a model is for, and what each of its inputs and outputs means.
#pragma once

#include "base/error.h"
#include "base/util.h"

typedef enum {
    TASK_UNKNOWN,
    TASK_FEATURE_EXTRACTION, // no head, or a sentence-transformers model
    TASK_TEXT_CLASSIFICATION,
    TASK_TOKEN_CLASSIFICATION,
    TASK_QUESTION_ANSWERING,
    TASK_FILL_MASK,
    TASK_MULTIPLE_CHOICE,
    TASK_TEXT_GENERATION,      // by a decoder alone
    TASK_TEXT2TEXT_GENERATION, // by a decoder after an encoder
    TASK_TOKENIZER,            // these two have no weights
    TASK_DETOKENIZER,
    TASK_COUNT,
} Task;

static inline bool task_generates(Task task) {
    return task == TASK_TEXT_GENERATION || task == TASK_TEXT2TEXT_GENERATION;
}

static inline bool task_is_text_part(Task task) {
    return task == TASK_TOKENIZER || task == TASK_DETOKENIZER;
}

// Optimum's name, such as "text-classification".
const char *task_name(Task task);
// Takes Optimum's and the pipelines' names. "auto" is TASK_UNKNOWN.
Status task_from_name(const char *name, Task *task);
// The task of a class such as "BertForMaskedLM", or TASK_UNKNOWN.
Task task_of_architecture(const char *architecture);

typedef enum {
    // Inputs: integers, [batch, sequence], or [batch, choices, sequence] for multiple choice.
    ROLE_INPUT_IDS,
    ROLE_ATTENTION_MASK,
    ROLE_TOKEN_TYPE_IDS,
    // Outputs
    ROLE_LOGITS,
    ROLE_START_LOGITS,
    ROLE_END_LOGITS,
    ROLE_LAST_HIDDEN_STATE,
    ROLE_POOLER_OUTPUT,
    ROLE_SENTENCE_EMBEDDING,
    ROLE_COUNT,
    FIRST_OUTPUT_ROLE = ROLE_LOGITS,
} Role;

// The usual name of the tensor, such as "input_ids".
const char *role_name(Role role);
