// Rewrites text before it is split into words.
#pragma once

#include "base/json.h"
#include "text/bert_normalizer.h"
#include "text/character_map.h"

typedef enum { NORMALIZE_BERT, NORMALIZE_MAP, NORMALIZE_STRIP, NORMALIZE_SPACES } NormalizerKind;
enum { NORMALIZER_KIND_COUNT = NORMALIZE_SPACES + 1 };

typedef struct {
    NormalizerKind kind;
    union {
        BertOptions bert;
        CharacterMap map;
        struct {
            bool left, right;
        } strip;
        Span for_spaces; // takes the place of two or more
    };
} NormalizerStep;

// Each kind comes once at most, which bounds how much a text can grow.
typedef struct {
    NormalizerStep steps[NORMALIZER_KIND_COUNT];
    size_t count;
} Normalizer;

// Zeroed is empty. It serves one normalizer.
typedef struct {
    TextBuffer buffers[2];
    BertScratch bert;
} NormalizerScratch;

// Borrows from `json`, which may be nullptr.
Status normalizer_parse(Arena *arena, const cJSON *json, Normalizer *normalizer);
// The result lasts until the scratch is used again.
Status normalize(const Normalizer *normalizer, NormalizerScratch *scratch, TracedText *text);
void normalizer_scratch_free(NormalizerScratch *scratch);
