#include "tasks/scores.h"

#include <math.h>
#include <stdlib.h>

static bool is_better(Scored a, Scored b) {
    if (a.score < b.score) return false;
    if (a.score > b.score) return true;
    bool a_is_number = !isnan(a.score), b_is_number = !isnan(b.score);
    return a_is_number != b_is_number ? a_is_number : a.index < b.index;
}

static int best_first(const void *left, const void *right) {
    const Scored *a = left, *b = right;
    return is_better(*b, *a) - is_better(*a, *b);
}

Status ranking_start(Ranking *ranking, size_t limit, Arena *arena) {
    *ranking = (Ranking){.limit = MAX(limit, 1)};
    TRY_ALLOC(ranking->items = arena_alloc(arena, ranking->limit, 2 * sizeof(Scored)));
    return OK;
}

void ranking_offer(Ranking *ranking, Scored offer) {
    if (ranking->has_bar && !is_better(offer, ranking->bar)) return;
    ranking->items[ranking->count++] = offer;
    if (ranking->count < 2 * ranking->limit) return;
    ranking_finish(ranking);
    ranking->bar = ranking->items[ranking->limit - 1];
    ranking->has_bar = true;
}

void ranking_finish(Ranking *ranking) {
    qsort(ranking->items, ranking->count, sizeof(Scored), best_first);
    ranking->count = MIN(ranking->count, ranking->limit);
}

Status rank_scores(const float *scores, size_t count, size_t limit, Arena *arena,
                   Ranking *ranking) {
    TRY(ranking_start(ranking, MIN(limit, count), arena));
    for (size_t i = 0; i < count; i++) ranking_offer(ranking, (Scored){scores[i], i});
    ranking_finish(ranking);
    return OK;
}

Status label_name(const Description *about, size_t label, Arena *arena, Span *name) {
    const char *text =
        label < about->label_count ? about->labels[label] : arena_printf(arena, "LABEL_%zu", label);
    TRY_ALLOC(text);
    *name = span_of(text);
    return OK;
}
