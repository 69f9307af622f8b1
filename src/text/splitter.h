// Splits normalized text into the words that the model encodes one by one: the pre-tokenizer.
#pragma once

#include "base/json.h"
#include "text/traced_text.h"

// SentencePiece's stand-in for a space.
#define SPACE_MARKER "\u2581"
enum { SPACE_MARKER_SIZE = sizeof SPACE_MARKER - 1 };

typedef struct {
    enum { SPLIT_BERT, SPLIT_BYTE_LEVEL, SPLIT_METASPACE } kind;
    bool adds_space;   // before a text (byte level), or before a word that has none (metaspace)
    bool drops_spaces; // metaspace after a split at white space
} Splitter;

typedef struct {
    uint32_t start, end;
} Word;

Status splitter_parse(const cJSON *json, Splitter *splitter);
// The settings that Metaspace has both as a pre-tokenizer and as a decoder.
Status metaspace_parse(const cJSON *json, bool *adds_space);

enum { WORD_BATCH = 128 };

// Finds some words from *at on, moves past them and returns their count.
size_t split_words(const Splitter *splitter, TracedText text, size_t *at,
                   Word words[static WORD_BATCH]);
