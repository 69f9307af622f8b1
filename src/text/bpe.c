// Byte-level BPE joins the neighbours with the lowest rank, leftmost first, until none has one.
#include "base/map.h"
#include "text/component.h"
#include "text/model.h"
#include "text/unicode.h"

enum {
    NO_RANK = (1 << MERGE_RANK_BITS) - 1,
    WINDOW = 1024, // how many bytes of a long word are merged at a time
};

int byte_spelled_by(uint32_t code) {
    bool is_visible = (code > ' ' && code <= '~') || (code > 0xA0 && code <= 0xFF && code != 0xAD);
    if (is_visible) return (int)code;
    // The other bytes follow in their order, from U+0100 on.
    if (code >= 0x100 && code <= 0x120) return (int)code - 0x100;
    if (code >= 0x121 && code <= 0x142) return (int)code - 0x121 + 0x7F;
    return code == 0x143 ? 0xAD : -1;
}

static uint64_t pair_of(int32_t left, int32_t right) {
    return (uint64_t)left << ID_BITS | (uint64_t)right;
}

// The slot that holds the pair, or the empty one where it belongs.
static inline uint64_t *find_slot(const Bpe *self, uint64_t pair) {
    uint64_t mixed = pair * self->multiplier;
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    for (size_t at = mixed >> self->shift;; at = (at + 1) & UINT64_MAX >> self->shift)
        if (!self->slots[at] || self->slots[at] >> MERGE_RANK_BITS == pair) return &self->slots[at];
}

// An empty slot wraps around to NO_RANK.
static inline uint32_t rank_of(const Bpe *self, int32_t left, int32_t right) {
    return (uint32_t)(*find_slot(self, pair_of(left, right)) - 1) & NO_RANK;
}

static Status index_merges(Model *model, const MergeList *list) {
    Bpe *self = &model->bpe;
    size_t count = list->ends.count / 2;
    if (count >= NO_RANK) return fail(ERR_UNSUPPORTED, "more than %d merges", NO_RANK - 1);
    for (self->shift = 63; UINT64_MAX >> self->shift < 2 * count;) self->shift--;
    TRY_ALLOC(self->slots = mem_zalloc((UINT64_MAX >> self->shift) + 1, sizeof *self->slots));
    // The address is a seed that a file's author cannot aim collisions at.
    self->multiplier = hash_bytes(&self->slots, sizeof self->slots, 0) | 1;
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
    for (size_t rank = 0; rank < count; rank++) {
        uint64_t pair = pair_of(self->merges.items[rank].left, self->merges.items[rank].right);
        *find_slot(self, pair) = pair << MERGE_RANK_BITS | (rank + 1);
    }
    return OK;
}

Status bpe_prepare(Model *model, const cJSON *settings, const MergeList *merges) {
    double dropout = 0;
    const char *unknown = NULL;
    TRY(json_number(settings, "dropout", &dropout));
    if (dropout != 0) return unsupported_setting("BPE", "dropout");
    TRY(require_text(settings, "continuing_subword_prefix", ""));
    TRY(require_text(settings, "end_of_word_suffix", ""));
    TRY(require_flag(settings, "ignore_merges", false));
    TRY(json_string(settings, "unk_token", &unknown));
    model->unknown_id = unknown ? vocabulary_find(&model->vocabulary, span_of(unknown)) : NO_TOKEN;

    bool has_every_byte = true;
    for (uint32_t code = 0; code <= 0x143; code++) {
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
    return index_merges(model, merges);
}

typedef struct {
    int32_t id;
    uint32_t previous, next;
} Symbol;

// A tournament: leaf `count + i` holds symbol i's rank with its successor, above i. Each node
// holds the lower of its two children, so node 1 names the next merge.
static inline void set_rank(uint64_t *tree, size_t count, size_t symbol, uint32_t rank) {
    size_t node = count + symbol;
    uint64_t lowest = tree[node] = (uint64_t)rank << 32 | symbol;
    for (; node > 1; node /= 2) tree[node / 2] = lowest = MIN(lowest, tree[node ^ 1]);
}

// Appends the tokens for the ids of `count` single bytes, of which the first is byte `start`.
static void merge_all(const Bpe *self, const int32_t *bytes, size_t start, size_t count,
                      uint64_t *scratch, Pieces *pieces) {
    uint64_t *tree = scratch;
    Symbol *symbols = (Symbol *)(scratch + 2 * count);
    for (uint32_t i = 0; i < count; i++) {
        const int32_t *ids = bytes + start + i;
        symbols[i] = (Symbol){ids[0], i - 1, i + 1};
        uint64_t rank = i + 1 < count ? rank_of(self, ids[0], ids[1]) : NO_RANK;
        tree[count + i] = rank << 32 | i;
    }
    for (size_t node = count - 1; node > 0; node--)
        tree[node] = MIN(tree[2 * node], tree[2 * node + 1]);
    while (tree[1] >> 32 != NO_RANK) {
        uint32_t left = (uint32_t)tree[1], right = symbols[left].next;
        uint32_t before = symbols[left].previous, after = symbols[right].next;
        int32_t id = symbols[left].id = self->merges.items[tree[1] >> 32].result;
        symbols[left].next = after;
        if (after < count) symbols[after].previous = left;
        uint32_t rank_after = after < count ? rank_of(self, id, symbols[after].id) : NO_RANK;
        if (left > 0) set_rank(tree, count, before, rank_of(self, symbols[before].id, id));
        set_rank(tree, count, right, NO_RANK);
        set_rank(tree, count, left, rank_after);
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
    size_t id_words = ceil_div(word.size, 2), count = 0;
    TRY(array_reserve(scratch, id_words));
    for (size_t i = 0; i < word.size; i++) {
        int32_t id = ((int32_t *)scratch->items)[count] = self->byte_ids[(uint8_t)word.data[i]];
        count += id != NO_TOKEN;
    }
    for (size_t end = 0, retreat = 2; end < count || retreat > 2;) {
        size_t kept = pieces->count > retreat ? pieces->count - retreat : 0;
        size_t start = kept ? pieces->ends[kept - 1] : 0;
        int32_t joint = kept ? pieces->ids[kept] : NO_TOKEN;
        end = MIN(count, end + MAX(end - start, WINDOW));
        TRY(array_reserve(scratch, id_words + WORDS_PER_SYMBOL * (end - start)));
        pieces->count = kept;
        merge_all(self, (int32_t *)scratch->items, start, end - start, scratch->items + id_words,
                  pieces);
        bool fits = !kept || pieces->ids[kept] == joint;
        retreat = fits ? 2 : 2 * (pieces->count - kept) + 1;
    }
    return OK;
}
