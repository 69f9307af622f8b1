// Tokens that are found whole in the text, before it is split into words.
#pragma once

#include "base/map.h"
#include "text/normalizer.h"
#include "text/trie.h"

typedef struct {
    const char *content;
    Span spelling; // the content, normalized if the token is
    int32_t id;
    bool special, normalized, single_word, lstrip, rstrip;
} AddedToken;

typedef struct {
    Trie trie; // to indices of tokens; empty when there are none
    bool starts[256];
    int only_start; // the byte that all begin with, or -1
} TokenFinder;

// Zeroed is empty.
typedef struct {
    ARRAY(AddedToken *) tokens; // in the order of their ids, once finished
    Map by_content;
    TokenFinder finders[2]; // for raw text, and for normalized text
    size_t new_count;       // how many are not in the vocabulary
    bool splits_special;    // special tokens in a text count as plain text
} AddedTokens;

// Reads a string, or an object with "content" and flags. It borrows from `json`.
Status added_token_parse(const cJSON *json, bool special, AddedToken *token);

// The token keeps the id that its content has, or gets the next. Its flags replace earlier ones.
Status added_tokens_add(Arena *arena, AddedTokens *added, const Vocabulary *vocabulary,
                        AddedToken token);
Status added_tokens_finish(Arena *arena, AddedTokens *added, const Normalizer *normalizer);
void added_tokens_free(AddedTokens *added);

// These two give nullptr when there is none. The second needs the tokens finished.
const AddedToken *added_token_named(const AddedTokens *added, Span content);
const AddedToken *added_token_with_id(const AddedTokens *added, int64_t id);

typedef struct {
    const AddedToken *token; // nullptr when there is none, and then the range is the text's end
    size_t start, end;       // with the white space that it strips
} TokenMatch;

// The leftmost and then longest token from `at` on, among those that are normalized or are not.
TokenMatch added_tokens_find(const AddedTokens *added, bool normalized, Span text, size_t at);
