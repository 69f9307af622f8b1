// What the text tasks need to know about a graph, and the places that it is read from.
#pragma once

#include "base/json.h"
#include "families/task.h"
#include "graph/graph.h"

// config.json's problem_type.
typedef enum {
    PROBLEM_UNSPECIFIED,
    PROBLEM_SINGLE_LABEL,
    PROBLEM_MULTI_LABEL,
    PROBLEM_REGRESSION,
} ProblemType;

enum { PROBLEM_COUNT = PROBLEM_REGRESSION + 1 };
extern const char *const problem_type_names[PROBLEM_COUNT];

// What sentence-transformers' CrossEncoder applies to the logits. Unspecified, that is a sigmoid
// for one label and nothing for more.
typedef enum {
    SCORE_UNSPECIFIED,
    SCORE_IDENTITY,
    SCORE_SIGMOID,
    SCORE_UNSUPPORTED, // reranking must refuse the model
} ScoreActivation;

typedef struct {
    const char *name, *text;
} Prompt;

// Which graph to build of a model with a decoder.
typedef enum {
    FORM_WHOLE,    // one graph for every step, with the encoder inside if there is one
    FORM_NO_CACHE, // a decoder alone that is given all tokens each time
    FORM_ENCODER,  // the two files of Optimum's folder
    FORM_DECODER,
    FORM_EMBEDDER, // hidden states from one text, with no input of the decoder's own
    FORM_SEARCH,   // the whole search, under the generation config
} GraphForm;

// What a graph does not say about itself. Zeroed knows nothing.
typedef struct {
    Task task;
    GraphForm form;
    bool takes_text;        // strings, in place of ids and a mask
    const char *model_type; // may be nullptr
    // The name in the graph of the input or output that has each role, or nullptr. A model without
    // a mask must not be given padding.
    const char *tensors[ROLE_COUNT];

    // One for each logit of a classifier. A foreign graph may have none.
    const char **labels;
    size_t label_count;
    ProblemType problem_type;
    ScoreActivation score_activation;

    size_t position_limit; // the most tokens that the position table holds; 0 when unknown

    const char *generation_config; // the text of generation_config.json; may be nullptr
    const cJSON *task_settings;    // config.json's task_specific_params, likewise

    // The settings of a sentence-transformers model.
    size_t sentence_limit; // 0 when there is none
    bool lower_case;       // texts are lower-cased before the tokenizer sees them
    Prompt *prompts;
    size_t prompt_count;
    const char *default_prompt; // the name of the one to apply unasked, or nullptr
    bool pooling_skips_prompt;  // the graph cannot do that, so a prompt must be refused
    size_t truncate_dim;        // embeddings are cut to this many numbers; 0 to keep all
} Description;

// Text is borrowed from the documents and the graph, and all else lives in the arena.

// Reads config.json's part: the model type, the problem, the activation and, for a classifier, the
// labels. A label count that is already set overrules the config's.
Status describe_from_config(Arena *arena, const cJSON *config, Description *about);
// From a class name such as "torch.nn.modules.activation.Sigmoid".
ScoreActivation score_activation_of(const char *class_name);
// Reads an object of prompts by name. `prompts` may be nullptr.
Status describe_prompts(Arena *arena, const cJSON *prompts, Description *about);

// Gives the roles that are still open to the inputs and outputs that have their usual names.
void describe_tensors(const Graph *graph, Description *about);
// Tells the task of another exporter's graph from its outputs. `config` may be nullptr.
Status describe_foreign_graph(Arena *arena, const Graph *graph, const cJSON *config, Task wanted,
                              Description *about);

// The task of the first class in config.json's "architectures", or TASK_UNKNOWN.
Task config_task(const cJSON *config);

// Like json_int, for a number from 1 to INT32_MAX.
Status config_count(const cJSON *config, const char *key, size_t *count);

// The role of the input or output with that name, or ROLE_COUNT.
Role description_role(const Description *about, const char *name);
