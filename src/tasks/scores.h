// Picking the best of a model's scores, and naming them.
#pragma once

#include "families/bundle.h"

typedef struct {
    float score;
    size_t index;
} Scored;

// Keeps the `limit` best of what it is offered. Among equals the lower index wins, and NaN loses
// to everything.
typedef struct {
    size_t limit, count;
    Scored *items; // room for twice the limit
    bool has_bar;
    Scored bar; // what is no better than this cannot be among the best
} Ranking;

Status ranking_start(Ranking *ranking, size_t limit, Arena *arena);
void ranking_offer(Ranking *ranking, Scored offer);
// Leaves the best in `items`, in order.
void ranking_finish(Ranking *ranking);

// All three steps, over an array.
Status rank_scores(const float *scores, size_t count, size_t limit, Arena *arena, Ranking *ranking);

// The model's name for a label, or transformers' default, which is kept in the arena.
Status label_name(const Description *about, size_t label, Arena *arena, Span *name);
