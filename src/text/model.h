// The three ways to cut one word into tokens.
#pragma once

#include "base/json.h"
#include "text/trie.h"

enum { FIRST_CHARACTER_GROUPS = 4096, MERGE_FILTER_BITS = 19 };

typedef struct {
    const char *unknown;
    Span prefix;         // of a piece that continues a word
    size_t longest_word; // in characters
    // By whether it continues a word, and by its first character: a bound on a piece's size.
    uint16_t longest_piece[2][FIRST_CHARACTER_GROUPS];
} WordPiece;

typedef struct {
    int32_t left, right, result;
} Merge;

typedef struct {
    uint64_t pair;    // two ids
    uint64_t outcome; // the rank above the result's id
} MergeSlot;

typedef struct {
    ARRAY(Merge) merges; // by rank
    MergeSlot *slots;
    uint64_t
        filter[1 << (MERGE_FILTER_BITS - 6)]; // a bit for each pair's hash; it stays in the cache
    uint64_t multiplier;
    unsigned shift;
    int32_t byte_ids[256];
    uint64_t *byte_outcomes; // for each pair of bytes: most look-ups are for those
} Bpe;

typedef struct {
    ARRAY(double) scores;  // by id
    Buffer spelled_scores; // as tokenizer.json had them, each before a NUL; or empty
    double unknown_score;
    Trie trie;
} Unigram;

typedef struct {
    TokenizerKind kind;
    Vocabulary vocabulary;
    int32_t unknown_id;
    WordPiece wordpiece;
    Bpe bpe;
    Unigram unigram;
} Model;

void token_model_free(Model *model);

// Each kind's "type" in tokenizer.json.
extern const char *const model_names[3];

// The two tokens of each merge as a file spells them, one straight after the other.
typedef struct {
    Buffer text;
    ARRAY(size_t) ends;
} MergeList;

// Each completes a model whose vocabulary is indexed, and may borrow from `settings`:
// tokenizer.json's "model" object without the vocabulary, or nullptr for the defaults.
Status wordpiece_prepare(Model *model, const cJSON *settings);
Status bpe_prepare(Model *model, const cJSON *settings, const MergeList *merges);
Status unigram_prepare(Model *model, const cJSON *settings);

// A word's tokens. The caller gives both arrays room for one token for each byte.
typedef struct {
    int32_t *ids;
    uint32_t *ends; // in the word
    size_t count;
} Pieces;

typedef ARRAY(uint64_t) ModelScratch;

// The word is not empty, and `pieces` is.
Status wordpiece_encode(const Model *model, Span word, Pieces *pieces);
Status bpe_encode(const Model *model, Span word, ModelScratch *scratch, Pieces *pieces);
Status unigram_encode(const Model *model, Span word, ModelScratch *scratch, Pieces *pieces);

static inline void pieces_add(Pieces *pieces, int32_t id, size_t end) {
    pieces->ids[pieces->count] = id;
    pieces->ends[pieces->count++] = (uint32_t)end;
}

// Byte-level BPE spells each byte as a visible character. This is the byte, or else -1.
int byte_spelled_by(uint32_t code);
enum { LAST_BYTE_SPELLING = 0x143 };
