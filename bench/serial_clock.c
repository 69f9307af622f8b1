// Linked into a copy of the command, this stops its clock while threads share a job. So `bench`
// there reports the time that one thread spends alone.
#include "base/team.h"

#define WRAP(name)                                                                                 \
    typeof(name) real_##name __asm__("__real_" #name), wrapped_##name __asm__("__wrap_" #name)

double seconds_now(void);
WRAP(seconds_now);
WRAP(team_for);
WRAP(team_for_ranges);

static double shared_seconds;

double wrapped_seconds_now(void) {
    return real_seconds_now() - shared_seconds;
}

void wrapped_team_for(Team *team, size_t count, TeamWork *work, void *context) {
    bool is_shared = count > 1 && team_size(team) > 1;
    double start = real_seconds_now();
    real_team_for(team, count, work, context);
    if (is_shared) shared_seconds += real_seconds_now() - start;
}

void wrapped_team_for_ranges(Team *team, size_t count, size_t grain, TeamRangeWork *work,
                             void *context) {
    bool is_shared = count > MAX(grain, 1) && team_size(team) > 1;
    double start = real_seconds_now();
    real_team_for_ranges(team, count, grain, work, context);
    if (is_shared) shared_seconds += real_seconds_now() - start;
}
