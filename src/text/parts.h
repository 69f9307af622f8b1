// What a tokenizer is made of. Only this layer looks inside.
#pragma once

#include "text/added_tokens.h"
#include "text/decoder.h"
#include "text/layout.h"
#include "text/model.h"
#include "text/splitter.h"

// The stages as tokenizer.json describes them. Any may be nullptr.
typedef struct {
    const cJSON *normalizer, *pre_tokenizer, *post_processor, *decoder;
} Recipe;

// The special tokens that have names, in the order in which transformers adds them.
typedef enum { BOS, EOS, UNK, SEP, PAD, CLS, MASK, NAMED_TOKEN_COUNT } NamedToken;
extern const char *const named_token_keys[NAMED_TOKEN_COUNT];

// transformers cleans up after BPE only if this setting is true too.
#define CLEAN_UP_BPE_KEY "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"

struct Tokenizer {
    TokenizerInfo info;
    AddedTokens added;
    Normalizer normalizer;
    Splitter splitter;
    Model model;
    Layout layout;
    Joiner joiner;
    bool cleans_up_spaces;

    // These are kept for writing it out.
    Recipe recipe;
    const cJSON *config;
    const char *class_name;
    const char *named_tokens[NAMED_TOKEN_COUNT]; // nullptr where there is none
};
