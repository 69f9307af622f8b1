// A thread pool for one caller at a time, who works too.
#pragma once

#include "base/error.h"
#include "base/util.h"

typedef struct Team Team;

enum { MAX_THREADS = 1024 };

// Zero threads means as many as affinity and the cgroup quota allow. Workers start on first use,
// and again in a forked child.
Status team_create(int threads, Team **team);
void team_free(Team *team);

// A nullptr team is the calling thread alone, here and below.
int team_size(const Team *team);

// Between these, workers spin for the next job, so that a run wakes them once. They nest.
void team_begin(Team *team);
void team_end(Team *team);

// Calls work for each task below `count`, with `thread` below team_size, and returns when all are
// done. A thread takes a contiguous share in rising order, then helps the others. Does not nest.
typedef void TeamWork(void *context, size_t task, int thread);
void team_for(Team *team, size_t count, TeamWork *work, void *context);

// The same over ranges of `grain` items; the last may be shorter.
typedef void TeamRangeWork(void *context, size_t begin, size_t end, int thread);
void team_for_ranges(Team *team, size_t count, size_t grain, TeamRangeWork *work, void *context);
