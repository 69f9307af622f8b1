#include "search/scores.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/kernels.h"

static void set_score(float *scores, size_t count, int64_t token, float score) {
    if ((uint64_t)token < count) scores[token] = score;
}

// Reading from `original` penalises a token once, however often it occurs.
static void penalise_repeats(float penalty, History history, const float *original, float *scores,
                             size_t count) {
    for (size_t i = 0; i < history.length; i++) {
        size_t token = (size_t)history.tokens[i];
        if (token >= count) continue;
        scores[token] = original[token] < 0 ? original[token] * penalty : original[token] / penalty;
    }
}

static void block_ngrams(size_t size, History history, float *scores, size_t count) {
    if (history.length < size) return;
    const int32_t *tail = history.tokens + history.length - (size - 1);
    for (const int32_t *start = history.tokens; start < tail; start++)
        if (memcmp(start, tail, (size - 1) * sizeof *tail) == 0)
            set_score(scores, count, start[size - 1], -INFINITY);
}

static void force_tokens(const int64_t *tokens, size_t token_count, float *scores, size_t count) {
    for (size_t i = 0; i < count; i++) scores[i] = -INFINITY;
    for (size_t i = 0; i < token_count; i++) set_score(scores, count, tokens[i], 0);
}

void constrain_scores(const GenerationSettings *settings, History history, const float *original,
                      float *scores, size_t count) {
    const TokenSet *ends = &settings->eos_token_id, *forced_ends = &settings->forced_eos_token_id;
    if (settings->repetition_penalty != 1)
        penalise_repeats((float)settings->repetition_penalty, history, original, scores, count);
    if (settings->no_repeat_ngram_size > 0)
        block_ngrams((size_t)settings->no_repeat_ngram_size, history, scores, count);
    for (size_t i = 0; history.length < history.min_length && i < ends->count; i++)
        set_score(scores, count, ends->ids[i], -INFINITY);
    if (settings->forced_bos_token_id != SETTING_UNSET && history.length == 1)
        force_tokens(&settings->forced_bos_token_id, 1, scores, count);
    if (forced_ends->count > 0 && history.length + 1 == history.max_length)
        force_tokens(forced_ends->ids, forced_ends->count, scores, count);
}

static bool any_above(const float *scores, size_t count, float bar) {
    int above = 0;
    for (size_t i = 0; i < count; i++) above |= scores[i] > bar;
    return above;
}

// Soon few scores pass the bar, and whole blocks are dismissed by a loop that vectorises.
size_t best_candidates(const float *scores, size_t count, size_t wanted, Candidate *best) {
    enum { BLOCK = 32 };
    size_t found = 0;
    float bar = -INFINITY;
    for (size_t start = 0; start < count; start += BLOCK) {
        if (start + BLOCK <= count && !any_above(scores + start, BLOCK, bar)) continue;
        for (size_t token = start; token < MIN(start + BLOCK, count); token++) {
            if (!(scores[token] > bar)) continue;
            size_t at = found < wanted ? found++ : wanted - 1;
            for (; at > 0 && best[at - 1].score < scores[token]; at--) best[at] = best[at - 1];
            best[at] = (Candidate){scores[token], (int32_t)token};
            if (found == wanted) bar = best[wanted - 1].score;
        }
    }
    return found;
}

static int best_first(const void *a, const void *b) {
    const Candidate *left = a, *right = b;
    if (left->score != right->score) return left->score > right->score ? -1 : 1;
    return left->token < right->token ? -1 : 1;
}

static size_t sorted_candidates(const float *scores, size_t count, float lowest,
                                Candidate *candidates) {
    size_t found = 0;
    for (size_t token = 0; token < count; token++)
        if (scores[token] >= lowest && scores[token] > -INFINITY)
            candidates[found++] = (Candidate){scores[token], (int32_t)token};
    qsort(candidates, found, sizeof *candidates, best_first);
    return found;
}

// Tokens that tie with the k-th stay.
static size_t top_k_candidates(const float *scores, size_t count, size_t k, Candidate *candidates) {
    enum { MOST_TO_INSERT = 256 };
    bool few = k > 0 && k <= MIN(count, MOST_TO_INSERT);
    float lowest = -INFINITY;
    if (few && best_candidates(scores, count, k, candidates) == k) lowest = candidates[k - 1].score;
    size_t found = sorted_candidates(scores, count, lowest, candidates);
    while (k > 0 && found > k && candidates[found - 1].score < candidates[k - 1].score) found--;
    return found;
}

size_t sampling_distribution(const GenerationSettings *settings, const float *scores, size_t count,
                             Candidate *candidates) {
    size_t found = top_k_candidates(scores, count, (size_t)settings->top_k, candidates);
    if (found == 0 || isinf(candidates[0].score)) return 0;
    double best = candidates[0].score, total = 0, kept_total = 0;
    for (size_t i = 0; i < found; i++) {
        candidates[i].score = expf((float)((candidates[i].score - best) / settings->temperature));
        total += candidates[i].score;
    }
    size_t kept = 0;
    do kept_total += candidates[kept++].score;
    while (kept < found && kept_total < settings->top_p * total);
    for (size_t i = 0; i < kept; i++) candidates[i].score /= (float)kept_total;
    return kept;
}

// SplitMix64's step and output.
static uint64_t scramble(uint64_t bits) {
    bits += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

// Each token waits an exponential time at the rate of its probability, and the first wins. Its luck
// is its own, so a draft whose probabilities are a little off mostly has the same winner.
static size_t draw(const Candidate *distribution, size_t count, History history, Candidate *drawn) {
    uint64_t place = scramble(scramble(history.seed) + history.length);
    double best = -1;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = scramble(place + (uint64_t)distribution[i].token);
        double speed = distribution[i].score / -log(((double)(bits >> 12) + 0.5) * 0x1p-52);
        if (speed > best) best = speed, *drawn = distribution[i];
    }
    return best >= 0;
}

size_t next_candidates(const GenerationSettings *settings, History history, const float *logits,
                       size_t count, float *scratch, size_t wanted, Candidate *offer) {
    float *scores = scratch;
    if (settings->num_beams > 1) {
        kernels()->log_softmax(logits, scores + count, count);
        logits = scores + count;
    }
    memcpy(scores, logits, count * sizeof *scores);
    constrain_scores(settings, history, logits, scores, count);
    if (!settings->do_sample) return best_candidates(scores, count, wanted, offer);
    Candidate *distribution = (Candidate *)(scores + 2 * count);
    size_t kept = sampling_distribution(settings, scores, count, distribution);
    return draw(distribution, kept, history, offer);
}
