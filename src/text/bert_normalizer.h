// BERT's clean-up: control characters, spaces around Chinese characters, accents and case.
#pragma once

#include "text/traced_text.h"

typedef struct {
    bool clean, space_chinese, strip_accents, lowercase;
} BertOptions;

// Zeroed is empty. It serves one set of options.
typedef struct {
    struct KnownCharacter *known;
    ARRAY(struct Decomposed) characters;
    ARRAY(uint32_t) origins;
} BertScratch;

Status bert_normalize(BertOptions options, BertScratch *scratch, TracedText text, TextBuffer *out);
void bert_scratch_free(BertScratch *scratch);
