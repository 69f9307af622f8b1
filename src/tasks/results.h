// What the tasks give back: one row per text.
#pragma once

#include "text/tokenizer.h"

// One label, entity, answer or candidate. sard_item in sard.h says what each task fills in.
typedef struct {
    float score;
    Span label, text;
    int64_t id;
    size_t position;
    size_t start, end;
} Finding;

typedef ARRAY(Finding) Findings;

typedef struct {
    Findings findings;
    bool truncated;
    size_t token_count;
    const Encoding *encoding; // from task_tokenize and task_generate only
} ResultRow;

// Zeroed is empty. The arena owns everything, so results may outlive their model.
typedef struct {
    Arena arena;
    ResultRow *rows;
    size_t count;
    float *vectors; // from task_embed only: `width` numbers per row
    size_t width;
} Results;

// Appends a finding to a row, with copies of its texts.
static inline Status results_add(Results *results, size_t row, Finding finding) {
    TRY_ALLOC(finding.label.data = arena_span(&results->arena, finding.label));
    TRY_ALLOC(finding.text.data = arena_span(&results->arena, finding.text));
    return arena_push(&results->arena, &results->rows[row].findings, finding);
}
