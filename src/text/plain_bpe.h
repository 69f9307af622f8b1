// Byte-level BPE and nothing else, as the text operators of onnxruntime-extensions have it.
#pragma once

#include "text/tokenizer.h"

// The one token that those operators find whole in a text.
#define PLAIN_BPE_MARKER "<|endoftext|>"

// ---- Taking a tokenizer apart

typedef struct {
    Span content;
    int32_t id;
    bool lstrip, rstrip;
} WholeToken;

// What a tokenizer does beyond its vocabulary and its merges.
typedef struct {
    ARRAY(WholeToken) added;
    ARRAY(int64_t) around[2]; // the ids before and after a text
    int32_t marker_id;        // in what plain_bpe_write gives; no real token has it
    int32_t byte_ids[256];
} BpeRules;

// Each refuses, with the reason, a tokenizer that does more than that.
Status plain_bpe_rules(Arena *arena, const Tokenizer *tokenizer, BpeRules *rules);
Status plain_bpe_check_decoding(const Tokenizer *tokenizer);

// Appends a vocab.json and a merges.txt under which PlainBpe cuts words as the tokenizer does.
Status plain_bpe_write(const Tokenizer *tokenizer, Buffer *vocabulary, Buffer *merges);

// Appends the bytes that an id decodes to, which need not be whole characters.
void plain_bpe_append_token(const Tokenizer *tokenizer, int64_t id, Buffer *out);

// ---- Encoding

// Immutable. Unlike a Tokenizer, it takes a word that is in the vocabulary without merging.
typedef struct PlainBpe PlainBpe;
typedef ARRAY(int32_t) IdList;

// From the texts of vocab.json and merges.txt. It lives until the arena is freed.
Status plain_bpe_parse(Arena *arena, Span vocabulary, Span merges, const PlainBpe **bpe);
// Appends the text's ids. Invalid UTF-8 is ERR_INVALID.
Status plain_bpe_encode(const PlainBpe *bpe, Span text, IdList *ids);
