// Gathers a tokenizer's added and special tokens from its files, in transformers' order.
#pragma once

#include "text/family.h"

// Any member may be nullptr.
typedef struct {
    const cJSON *config;       // tokenizer_config.json
    const cJSON *special_map;  // special_tokens_map.json
    const cJSON *added_tokens; // added_tokens.json
    const Family *family;      // it supplies the names that the files leave out
} TokenSettings;

// The list of special tokens that have no names, under either of its keys; or nullptr.
const cJSON *extra_tokens(const cJSON *object);

// Sets tokenizer->named_tokens.
Status name_special_tokens(const TokenSettings *settings, const Contents *contents,
                           Tokenizer *tokenizer);

// T5 marks the gaps in a text with these. Other families have none.
#define SENTINEL_FORMAT "<extra_id_%zu>"
Status count_sentinels(const TokenSettings *settings, size_t *count);

// Fills tokenizer->added. Unless the family `builds` the tokenizer, its names add no token.
Status add_listed_tokens(const TokenSettings *settings, const Contents *contents, bool builds,
                         Tokenizer *tokenizer);
