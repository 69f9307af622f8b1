// transformers' tokenizer classes. Each takes only the vocabulary from a model's files, and builds
// the other stages itself from tokenizer_config.json and its own defaults.
#pragma once

#include "text/files.h"
#include "text/parts.h"

typedef struct {
    const char *class_name, *model_type;
    TokenizerKind kind;
    enum { FRAME_BERT, FRAME_ROBERTA, FRAME_MPNET, FRAME_GPT2, FRAME_XLM_ROBERTA, FRAME_T5 } frame;
    const char *named_tokens[NAMED_TOKEN_COUNT];
} Family;

// The class that takes tokenizer.json as it is.
#define PLAIN_CLASS "PreTrainedTokenizerFast"

// Gives nullptr for that class, and refuses one that is unknown.
Status family_of_class(const char *class_name, const Family **family);
// nullptr when the type is unknown or nullptr.
const Family *family_of_model(const char *model_type);

// Sets the recipe's first stages and decoder, and gives the model's settings.
Status family_stages(const Family *family, const Contents *contents, Tokenizer *tokenizer,
                     const cJSON **model_settings);
// Sets the post-processor, once all tokens have their ids.
Status family_post_processor(const Family *family, const Contents *contents, Tokenizer *tokenizer);
