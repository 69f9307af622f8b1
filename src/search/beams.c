#include "search/beams.h"

#include <math.h>
#include <stdlib.h>

size_t beam_candidate_count(const GenerationSettings *settings) {
    return MAX(2, 1 + settings->eos_token_id.count) * (size_t)settings->num_beams;
}

static int best_first(const void *a, const void *b) {
    const Extension *left = a, *right = b;
    if (left->score != right->score) return left->score > right->score ? -1 : 1;
    if (left->row != right->row) return left->row < right->row ? -1 : 1;
    return left->token < right->token ? -1 : 1;
}

void extensions_sort(Extension *extensions, size_t count) {
    qsort(extensions, count, sizeof *extensions, best_first);
}

static float penalised(const GenerationSettings *settings, float score, size_t length) {
    return score / (float)pow((double)length, settings->length_penalty);
}

Status hypotheses_offer(Hypotheses *ended, const GenerationSettings *settings,
                        const int32_t *tokens, size_t count, Extension ending) {
    float score = penalised(settings, ending.score, count + 1);
    if (ended->count < (size_t)settings->num_beams)
        ended->count++;
    else if (score <= ended->scores[ended->count - 1])
        return OK;
    size_t at = ended->count - 1;
    for (; at > 0 && ended->scores[at - 1] < score; at--) ended->scores[at] = ended->scores[at - 1];
    ended->scores[at] = score;
    if (at > 0) return OK;
    TRY(array_reserve(&ended->best, count + 1));
    copy_bytes(ended->best.items, tokens, count * sizeof *tokens);
    ended->best.items[count] = ending.token;
    ended->best.count = count + 1;
    return OK;
}

bool hypotheses_are_final(const Hypotheses *ended, const GenerationSettings *settings,
                          float best_running, size_t length, size_t most) {
    if (ended->count < (size_t)settings->num_beams) return false;
    if (settings->early_stopping == EARLY_STOPPING_ON) return true;
    bool may_grow =
        settings->early_stopping == EARLY_STOPPING_NEVER && settings->length_penalty > 0;
    return penalised(settings, best_running, may_grow ? most : length) <=
           ended->scores[ended->count - 1];
}
