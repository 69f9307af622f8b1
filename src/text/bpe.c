// Byte-level BPE joins the neighbours with the lowest rank, leftmost first, until none has one.
#include "base/map.h"
#include "text/component.h"
#include "text/model.h"
#include "text/unicode.h"

enum {
    MOST_MERGES = 1 << 22,
    WINDOW = 1024, // how many bytes of a long word are merged at a time
};

// An outcome holds a merge's rank in its upper half. A pair that does not merge has all bits set.
#define RANK_MASK (~(uint64_t)UINT32_MAX)
#define NOTHING UINT64_MAX

int byte_spelled_by(uint32_t code) {
    bool is_visible = (code > ' ' && code <= '~') || (code > 0xA0 && code <= 0xFF && code != 0xAD);
    if (is_visible) return (int)code;
    // The other bytes follow in their order, from U+0100 on.
    if (code >= 0x100 && code <= 0x120) return (int)code - 0x100;
    if (code >= 0x121 && code <= 0x142) return (int)code - 0x121 + 0x7F;
    return code == LAST_BYTE_SPELLING ? 0xAD : -1;
}

static uint64_t pair_of(int32_t left, int32_t right) {
    return (uint64_t)(uint32_t)left << 32 | (uint32_t)right;
}

static inline uint64_t hash_pair(const Bpe *self, uint64_t pair) {
    uint64_t mixed = pair * self->multiplier;
    return (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

// The slot that holds the pair, or the empty one where it belongs.
static inline MergeSlot *find_slot(const Bpe *self, uint64_t pair, uint64_t hash) {
    for (size_t at = hash >> self->shift;; at = (at + 1) & UINT64_MAX >> self->shift)
        if (self->slots[at].pair == pair || self->slots[at].pair == NOTHING)
            return &self->slots[at];
}

static inline uint64_t outcome_of(const Bpe *self, int32_t left, int32_t right) {
    uint64_t pair = pair_of(left, right), hash = hash_pair(self, pair);
    size_t bit = hash >> (64 - MERGE_FILTER_BITS);
    return self->filter[bit / 64] >> bit % 64 & 1 ? find_slot(self, pair, hash)->outcome : NOTHING;
}

static Status index_merges(Bpe *self) {
    for (self->shift = 63; UINT64_MAX >> self->shift < 2 * self->merges.count;) self->shift--;
    size_t bytes = ((UINT64_MAX >> self->shift) + 1) * sizeof *self->slots;
    TRY_ALLOC(self->slots = mem_alloc_aligned(bytes));
    memset(self->slots, 0xFF, bytes);
    // The address is a seed that a file's author cannot aim collisions at.
    self->multiplier = hash_bytes((void *)&self->slots, sizeof self->slots, 0) | 1;
    for (uint64_t rank = 0; rank < self->merges.count; rank++) {
        Merge merge = self->merges.items[rank];
        uint64_t pair = pair_of(merge.left, merge.right);
        uint64_t hash = hash_pair(self, pair), bit = hash >> (64 - MERGE_FILTER_BITS);
        self->filter[bit / 64] |= UINT64_C(1) << bit % 64;
        *find_slot(self, pair, hash) = (MergeSlot){pair, rank << 32 | (uint32_t)merge.result};
    }
    TRY_ALLOC(self->byte_outcomes = mem_alloc(256 * 256, sizeof *self->byte_outcomes));
    for (size_t pair = 0; pair < 256 * 256; pair++)
        self->byte_outcomes[pair] =
            outcome_of(self, self->byte_ids[pair / 256], self->byte_ids[pair % 256]);
    return OK;
}

static Status resolve_merges(Model *model, const MergeList *list) {
    Bpe *self = &model->bpe;
    size_t count = list->ends.count / 2;
    if (count > MOST_MERGES) return fail(ERR_UNSUPPORTED, "more than %d merges", MOST_MERGES);
    TRY(array_reserve(&self->merges, count));
    const char *text = buffer_text(&list->text);
    for (size_t rank = 0, start = 0; rank < count; start = list->ends.items[2 * rank++ + 1]) {
        size_t middle = list->ends.items[2 * rank], end = list->ends.items[2 * rank + 1];
        Span left = {text + start, middle - start}, right = {text + middle, end - middle};
        Merge merge = {vocabulary_find(&model->vocabulary, left),
                       vocabulary_find(&model->vocabulary, right),
                       vocabulary_find(&model->vocabulary, (Span){left.data, end - start})};
        if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
            return fail(ERR_INVALID, "merge %zu needs a token that the vocabulary lacks", rank + 1);
        self->merges.items[self->merges.count++] = merge;
    }
    return OK;
}

Status bpe_prepare(Model *model, const cJSON *settings, const MergeList *merges) {
    double dropout = 0;
    const char *unknown = nullptr;
    TRY(json_number(settings, "dropout", &dropout));
    if (dropout != 0) return unsupported_setting("BPE", "dropout");
    TRY(require_text(settings, "continuing_subword_prefix", ""));
    TRY(require_text(settings, "end_of_word_suffix", ""));
    TRY(require_flag(settings, "ignore_merges", false));
    TRY(json_string(settings, "unk_token", &unknown));
    model->unknown_id = unknown ? vocabulary_find(&model->vocabulary, span_of(unknown)) : NO_TOKEN;

    bool has_every_byte = true;
    for (uint32_t code = 0; code <= LAST_BYTE_SPELLING; code++) {
        int byte = byte_spelled_by(code);
        if (byte < 0) continue;
        char spelled[UTF8_LONGEST];
        int32_t id = vocabulary_find(&model->vocabulary, (Span){spelled, utf8_put(code, spelled)});
        model->bpe.byte_ids[byte] = id == NO_TOKEN ? model->unknown_id : id;
        has_every_byte &= id != NO_TOKEN;
    }
    if (!has_every_byte) {
        TRY(require_flag(settings, "fuse_unk", false));
        TRY(require_flag(settings, "byte_fallback", false));
    }
    TRY(resolve_merges(model, merges));
    return index_merges(&model->bpe);
}

typedef struct {
    int32_t id;
    int32_t merged_id; // with the next symbol
    uint32_t previous, next;
} Symbol;

// A tournament: leaf `count + i` holds the rank of symbol i with its successor, above i. Each node
// holds the lower of its two children, so node 1 names the next merge.
static inline uint64_t leaf_for(Symbol *symbols, size_t symbol, uint64_t outcome) {
    symbols[symbol].merged_id = (int32_t)outcome;
    return (outcome & RANK_MASK) | symbol;
}

static inline void set_leaf(uint64_t *tree, size_t count, uint64_t leaf) {
    size_t node = count + (uint32_t)leaf;
    uint64_t lowest = tree[node] = leaf;
    for (; node > 1; node /= 2) tree[node / 2] = lowest = MIN(lowest, tree[node ^ 1]);
}

// Appends the tokens for `count` bytes of a word, from `start` on.
static void merge_all(const Bpe *self, const uint8_t *word, size_t start, size_t count,
                      uint64_t *scratch, Pieces *pieces) {
    uint64_t *tree = scratch;
    Symbol *symbols = (Symbol *)(scratch + 2 * count);
    const uint8_t *bytes = word + start;
    for (uint32_t i = 0; i < count; i++) {
        symbols[i] = (Symbol){self->byte_ids[bytes[i]], .previous = i - 1, .next = i + 1};
        uint64_t outcome =
            i + 1 < count ? self->byte_outcomes[bytes[i] * 256 + bytes[i + 1]] : NOTHING;
        tree[count + i] = leaf_for(symbols, i, outcome);
    }
    for (size_t node = count - 1; node > 0; node--)
        tree[node] = MIN(tree[2 * node], tree[2 * node + 1]);
    while (tree[1] < RANK_MASK) {
        uint32_t left = (uint32_t)tree[1], right = symbols[left].next;
        uint32_t before = symbols[left].previous, after = symbols[right].next;
        int32_t id = symbols[left].id = symbols[left].merged_id;
        symbols[left].next = after;
        if (after < count) symbols[after].previous = left;
        uint64_t with_after = after < count ? outcome_of(self, id, symbols[after].id) : NOTHING;
        uint64_t with_before = left > 0 ? outcome_of(self, symbols[before].id, id) : NOTHING;
        set_leaf(tree, count, RANK_MASK | right);
        set_leaf(tree, count, leaf_for(symbols, left, with_after));
        if (left > 0) set_leaf(tree, count, leaf_for(symbols, before, with_before));
    }
    for (size_t i = 0; i < count; i = symbols[i].next)
        pieces_add(pieces, symbols[i].id, start + symbols[i].next);
}

// A row of tokens is right if each two neighbours are what their own bytes merge into. So a long
// word is merged in windows: each begins at a token of the one before, and fits on if it begins
// with that token again. Otherwise it is redone from further back.
Status bpe_encode(const Model *model, Span word, ModelScratch *scratch, Pieces *pieces) {
    enum { WORDS_PER_SYMBOL = 4 };
    const Bpe *self = &model->bpe;
    // The scratch begins with the word, less the bytes that the vocabulary lacks.
    size_t copy_words = ceil_div(word.size, sizeof(uint64_t)), count = 0;
    TRY(array_reserve(scratch, copy_words));
    uint8_t *copy = (uint8_t *)scratch->items;
    for (size_t i = 0; i < word.size; i++) {
        uint8_t byte = copy[count] = (uint8_t)word.data[i];
        count += self->byte_ids[byte] != NO_TOKEN;
    }
    for (size_t end = 0, retreat = 2; end < count || retreat > 2;) {
        size_t kept = pieces->count > retreat ? pieces->count - retreat : 0;
        size_t start = kept ? pieces->ends[kept - 1] : 0;
        int32_t joint = kept ? pieces->ids[kept] : NO_TOKEN;
        end = MIN(count, end + MAX(end - start, WINDOW));
        TRY(array_reserve(scratch, copy_words + WORDS_PER_SYMBOL * (end - start)));
        pieces->count = kept;
        merge_all(self, (uint8_t *)scratch->items, start, end - start, scratch->items + copy_words,
                  pieces);
        bool fits = !kept || pieces->ids[kept] == joint;
        retreat = fits ? 2 : 2 * (pieces->count - kept) + 1;
    }
    return OK;
}
