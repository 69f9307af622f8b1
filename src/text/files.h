// Readers for the files that hold a vocabulary.
#pragma once

#include "text/model.h"

// What those files gave, beyond the model's kind, tokens and scores.
typedef struct {
    Arena *arena; // holds the JSON
    Model *model;
    cJSON *document; // tokenizer.json without its vocabulary and merges, or nullptr
    // The tokenizers library rounds a score twice as it reads it, and transformers' classes once.
    // The last bit settles ties, as between the ways to cut a row of dashes.
    bool rounds_twice;
    MergeList merges;
    Buffer character_map;   // a SentencePiece model's, in base64
    ARRAY(size_t) controls; // the ids of its control pieces
} Contents;

void contents_free(Contents *contents);

Status read_tokenizer_json(Span text, Contents *contents);
Status read_vocab_json(Span text, Contents *contents);
Status read_vocab_txt(Span text, Contents *contents);
Status read_merges_txt(Span text, Contents *contents);
// With `fairseq`, pieces get XLM-RoBERTa's ids: its four special tokens stand for the first three.
Status read_sentencepiece(Span bytes, const char *const fairseq[4], Contents *contents);

Status add_scored_token(Model *model, Span token, double score);
// Takes the text from `start` on as one merge, spelled "left right".
Status split_merge(MergeList *merges, size_t start);
