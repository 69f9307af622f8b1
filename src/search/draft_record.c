#include "search/draft_record.h"

// What is expected before anything is measured.
static constexpr double DRAFT_COST = 0.3;
static constexpr double CHECK_COST = 0.04;
static const double HIT_RATES[GUESS_KINDS] = {0.9, 0.15, 0.35, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9};

// How far one observation moves an estimate. Without any, it drifts back to what was expected, so
// that a bad spell does not end the guessing for good.
static constexpr double TIME_WEIGHT = 1.0 / 8;
static constexpr double HIT_WEIGHT = 1.0 / 48;
static constexpr double DRIFT = 1.0 / 256;

// A shorter step is bound by its nodes, not by reading weights.
static constexpr double LEAST_STEP_SECONDS = 3e-4;

// Making the drafts costs about five steps. It waits until that is a small part of the time spent,
// and is likely to be won back in this request, or else in the ones that follow.
enum { TOKENS_BEFORE_DRAFTS = 24, TOKENS_TO_REPAY = 16, TOKENS_OF_LONG_SESSION = 96 };

static void move_towards(double *estimate, double target, double weight) {
    *estimate += (target - *estimate) * weight;
}

// A step that was interrupted, or that packed the weights, counts for little.
static void observe_cost(double *estimate, double observed, double ceiling) {
    move_towards(estimate, MIN(observed, ceiling), TIME_WEIGHT);
}

static void start_record(DraftRecord *record) {
    record->draft_cost = DRAFT_COST;
    record->check_cost = CHECK_COST;
    record->recent_cost = record->recent_tokens = 1;
    memcpy(record->hit_rates, HIT_RATES, sizeof HIT_RATES);
}

void record_step(DraftRecord *record, double seconds) {
    if (record->step_seconds == 0) start_record(record);
    if (record->step_seconds == 0 || seconds < record->step_seconds * 0.75)
        record->step_seconds = MAX(seconds, 1e-9);
    observe_cost(&record->step_seconds, seconds, 1.5 * record->step_seconds);
    record->recent_cost += 1;
    move_towards(&record->draft_cost, DRAFT_COST, DRIFT);
    move_towards(&record->check_cost, CHECK_COST, DRIFT);
    move_towards(&record->hit_rates[FROM_DRAFTS], HIT_RATES[FROM_DRAFTS], DRIFT);
}

void record_draft_step(DraftRecord *record, double seconds) {
    observe_cost(&record->draft_cost, seconds / record->step_seconds, 1.5 * record->draft_cost);
    record->recent_cost += record->draft_cost;
}

void record_check(DraftRecord *record, size_t guesses, double seconds) {
    record->step_seconds = MIN(record->step_seconds, MAX(seconds, 1e-9));
    double each = (seconds / record->step_seconds - 1) / (double)guesses;
    observe_cost(&record->check_cost, each, record->check_cost + 2 * CHECK_COST);
    record->recent_cost += 1 + record->check_cost * (double)guesses;
}

void record_guess(DraftRecord *record, size_t kind, bool hit) {
    move_towards(&record->hit_rates[kind], hit, HIT_WEIGHT);
}

void record_token(DraftRecord *record) {
    record->tokens++;
    record->recent_cost *= 1 - HIT_WEIGHT;
    record->recent_tokens = (record->recent_tokens + 1) * (1 - HIT_WEIGHT);
}

bool record_wants_drafts(const DraftRecord *record, size_t left) {
    size_t wait = left >= TOKENS_TO_REPAY ? TOKENS_BEFORE_DRAFTS : TOKENS_OF_LONG_SESSION;
    return record->tokens >= wait && record->step_seconds >= LEAST_STEP_SECONDS;
}

size_t record_insist(const DraftRecord *record, Echo echo) {
    if (record->drafts_made && echo.length < LONGEST_MATCH) return FROM_DRAFTS;
    return echo.length ? echo.length : NO_GUESS;
}

// A guess pays if the token that it may win would cost more at the going rate.
static bool pays(const DraftRecord *record, size_t kind, double chance) {
    double cost = MAX(record->check_cost, CHECK_COST / 4) + (kind ? 0 : record->draft_cost);
    double token_cost = MIN(record->recent_cost / record->recent_tokens, 1);
    return chance * record->hit_rates[kind] * token_cost > cost;
}

// An echo is free, but a miss also loses the guesses after it.
size_t record_choose(const DraftRecord *record, Echo echo, double chance) {
    static constexpr double TRUSTED_RATE = 0.8;
    if (record->step_seconds < LEAST_STEP_SECONDS) return NO_GUESS;
    bool echo_pays = echo.length && pays(record, echo.length, chance);
    if (echo_pays && record->hit_rates[echo.length] >= TRUSTED_RATE) return echo.length;
    if (record->drafts_made && pays(record, FROM_DRAFTS, chance)) return FROM_DRAFTS;
    return echo_pays ? echo.length : NO_GUESS;
}
