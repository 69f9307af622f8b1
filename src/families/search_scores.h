// The settings that constrain the next token, as nodes of a search's Loop. They mirror
// search/scores.c.
#pragma once

#include "families/generation.h"
#include "passes/spelling.h"

// Scores get one spare column after the vocabulary. It is always minus infinity, and takes the
// writes that should change nothing, since a scatter cannot skip any.
typedef struct {
    const GenerationSettings *settings;
    int64_t spare;
    Value *history;   // [rows, length], with the spare token for padding
    Value *iteration; // how many new tokens each row has
    Value *is_last;
} ScoreRules;

// From [rows, vocabulary] to [rows, vocabulary + 1].
Value *emit_constrained_scores(Builder *builder, const ScoreRules *rules, Value *scores);

// Whether each token is in the set.
Value *emit_is_among(Builder *builder, Value *tokens, const TokenSet *set);
