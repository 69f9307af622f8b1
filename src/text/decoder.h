// How tokens are joined into text: the decoder of tokenizer.json.
#pragma once

#include "base/json.h"

typedef struct {
    enum { JOIN_WITH_SPACES, JOIN_WORDPIECE, JOIN_BYTES, JOIN_METASPACE } kind;
    Span prefix;      // WordPiece
    bool tidies;      // WordPiece: no space before punctuation
    bool trims_first; // metaspace: the first token's markers are no spaces
} Joiner;

// Borrows from `json`, which may be nullptr.
Status joiner_parse(const cJSON *json, Joiner *joiner);

// A token that is not spelled in bytes, as an added one may be, stands for itself.
void append_spelled_bytes(Buffer *out, Span token);
