// Turns a task's texts into the sequences of tokens that the model will see.
#pragma once

#include "tasks/tasks.h"

// A text's tokens, or one window over them.
typedef struct Sequence {
    Encoding encoding;
    size_t text;
    struct Sequence *next; // the text's next window, from left to right
    Findings findings;     // for a task to fill in, when it must merge windows
} Sequence;

typedef struct {
    const Tokenizer *tokenizer;
    Sequence **first; // per text, its first window
    size_t text_count;
} Sequences;

typedef struct {
    EncodeOptions options;
    bool windows;    // slide over a long text, instead of cutting it
    bool lower_case; // like `prefix`, this comes before the tokenizer and spoils offsets
    Span prefix;     // goes before each first text
} EncodeJob;

// Also gives the results their rows, with the counts of tokens and what was cut. The sequences
// live in `arena`.
Status encode_texts(Runner *runner, Texts texts, const EncodeJob *job, Arena *arena,
                    Sequences *sequences, Results *results);

// Appends the text in lower case. Bytes that are not UTF-8 pass unchanged.
Status append_lower_case(Buffer *out, Span text);
