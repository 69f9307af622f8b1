// What guessing has cost and gained with one model in one session, and so when to guess. It goes by
// the clock, which may change how soon the tokens come, but never which.
#pragma once

#include "search/echo.h"

// A guess comes from the drafts of the weights, or from an Echo of length 1, 2 and so on.
enum { FROM_DRAFTS, GUESS_KINDS = 1 + LONGEST_MATCH, NO_GUESS = GUESS_KINDS };

typedef enum { CHECKS_UNTRIED, CHECKS_EXACT, CHECKS_REFUSED } CheckSupport;

// Zeroed knows nothing.
struct DraftRecord {
    CheckSupport checks; // whether several tokens in one step score as they do one at a time
    bool drafts_made;
    size_t tokens; // written by rows that were alone

    double step_seconds; // for one token
    // In steps: what a step on the drafts costs, and what each guess adds to the step that checks.
    double draft_cost, check_cost;
    double recent_cost, recent_tokens; // fading sums, whose ratio is the cost of a token
    double hit_rates[GUESS_KINDS];
};

// Of a step that took one token. Call it before any of the others.
void record_step(DraftRecord *record, double seconds);
void record_draft_step(DraftRecord *record, double seconds);
void record_check(DraftRecord *record, size_t guesses, double seconds);
void record_guess(DraftRecord *record, size_t kind, bool hit);
void record_token(DraftRecord *record);

// Whether the time has come to make the drafts, with up to `left` tokens to write.
bool record_wants_drafts(const DraftRecord *record, size_t left);

// The kind of the next guess, or NO_GUESS if none is worth its time. `chance` is that of all
// guesses before it being right.
size_t record_choose(const DraftRecord *record, Echo echo, double chance);
// The same for a caller that wants a guess at any price.
size_t record_insist(const DraftRecord *record, Echo echo);
