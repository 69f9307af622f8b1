// Unigram takes the tokens whose scores have the highest sum.
#include <math.h>

#include "text/component.h"
#include "text/model.h"
#include "text/unicode.h"

// How far an unknown character scores below the worst token.
static const double unknown_penalty = 10;

Status unigram_prepare(Model *model, const cJSON *settings) {
    Unigram *self = &model->unigram;
    int64_t unknown_id = NO_TOKEN;
    TRY(json_int(settings, "unk_id", &unknown_id));
    TRY(require_flag(settings, "byte_fallback", false));
    if (self->scores.count != model->vocabulary.tokens.count)
        return fail(ERR_INVALID, "a Unigram vocabulary needs a score for each token");
    if (unknown_id < 0 || (size_t)unknown_id >= self->scores.count)
        return unsupported_setting("Unigram", "unk_id");
    model->unknown_id = (int32_t)unknown_id;
    double lowest = INFINITY;
    for (size_t id = 0; id < self->scores.count; id++) {
        if (!isfinite(self->scores.items[id]))
            return fail(ERR_INVALID, "the score of token %zu is not finite", id);
        lowest = MIN(lowest, self->scores.items[id]);
    }
    self->unknown_score = lowest - unknown_penalty;
    return trie_build(&model->vocabulary, &self->trie);
}

// The best way to reach a position, by its last token.
typedef struct {
    double score;
    int32_t id;
    uint32_t size; // 0 until one is found
} Path;

static inline void offer(Path *best, Path candidate) {
    if (!best->size || candidate.score > best->score) *best = candidate;
}

static void find_paths(const Model *model, Span word, Path *paths) {
    const TrieNode *nodes = model->unigram.trie.items;
    const double *scores = model->unigram.scores.items;
    for (size_t start = 0, first = 0; start < word.size; start += first) {
        Path *from = &paths[start];
        first = utf8_size(word.data[start]);
        bool is_known = false;
        uint32_t node = TRIE_ROOT, size = 0;
        while (start + size < word.size && trie_step(nodes, &node, word.data[start + size++])) {
            int32_t id = nodes[node].id;
            if (id == NO_TOKEN) continue;
            offer(from + size, (Path){from->score + scores[id], id, size});
            is_known |= size == first;
        }
        if (is_known) continue;
        double score = from->score + model->unigram.unknown_score;
        offer(from + first, (Path){score, model->unknown_id, (uint32_t)first});
    }
}

Status unigram_encode(const Model *model, Span word, ModelScratch *scratch, Pieces *pieces) {
    size_t bytes = (word.size + 1) * sizeof(Path);
    TRY(array_reserve(scratch, bytes / sizeof *scratch->items));
    Path *paths = memset(scratch->items, 0, bytes);
    find_paths(model, word, paths);
    // The path is read from its end, so the pieces gather at the end of their arrays.
    size_t first = word.size;
    for (size_t end = word.size; end > 0; end -= paths[end].size) {
        int32_t id = paths[end].id;
        bool fuses = id == model->unknown_id && first < word.size && pieces->ids[first] == id;
        if (fuses) continue;
        pieces->ids[--first] = id;
        pieces->ends[first] = (uint32_t)end;
    }
    for (; first < word.size; first++) pieces_add(pieces, pieces->ids[first], pieces->ends[first]);
    return OK;
}
