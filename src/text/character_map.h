// SentencePiece's precompiled normalization rules: a double-array trie, and replacement strings.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "text/traced_text.h"

typedef struct {
    const uint32_t *units;
    size_t unit_count;
    Span replacements; // each ends in NUL
    bool keeps_ascii;  // no rule is about one printable ASCII character
} CharacterMap;

// tokenizer.json holds the rules in base64.
Status character_map_parse(Arena *arena, Span base64, CharacterMap *map);
Status character_map_spell(Span rules, Buffer *base64);

Status character_map_apply(const CharacterMap *map, TracedText text, TextBuffer *out);
