// One text to its tokens: added tokens, normalizer, splitter and model in turn.
#pragma once

#include "text/parts.h"
#include "text/word_cache.h"

// Where a token came from.
typedef struct {
    TokenRange characters;
    int32_t word;
    uint32_t leading_spaces, trailing_spaces; // counted only if the layout trims them
} TokenPlace;

// Zeroed is empty.
typedef struct {
    ARRAY(int32_t) ids;
    // These two are filled only when offsets are asked for.
    ARRAY(TokenPlace) places;
    ARRAY(uint32_t) character_starts; // in bytes, and the text's size last
} Sequence;

// Set the first member, zero the rest.
typedef struct {
    const Tokenizer *tokenizer;
    TextBuffer input, spaced, marked;
    NormalizerScratch normalizer;
    ModelScratch model;
    ARRAY(uint32_t) ends;
    WordCache cache;
    int32_t word_count;
} Sequencer;

Status sequence_encode(Sequencer *sequencer, Span text, bool offsets, Sequence *sequence);
void sequencer_free(Sequencer *sequencer);
void sequence_free(Sequence *sequence);
