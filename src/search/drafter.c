#include "search/drafter.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/map.h"

enum {
    MOST_GUESSES = 17, // unless the caller chooses; with the row's own token they fill three tiles
    TRIAL_TOKENS = 3,
    MOST_SAMPLES = 18,
};

static Logits row_of(Logits logits, size_t row) {
    logits.scores += row * logits.row_stride;
    return logits;
}

static uint64_t hash_row(Logits logits) {
    return hash_bytes(logits.scores, logits.vocabulary_size * sizeof *logits.scores, 0);
}

// Has the model keep its first `kept` tokens, and score those that follow them in the text.
static Status score_from(Drafter *drafter, size_t kept, size_t end, DraftMode mode) {
    Revision revision = {drafter->held - kept, drafter->text.items + kept, end - kept, mode};
    size_t size = drafter->scored.vocabulary_size;
    drafter->held = end;
    TRY(drafter->model.revise(drafter->model.context, &revision, &drafter->scored));
    return check_vocabulary(drafter->scored, size);
}

// A step that goes over the row's last tokens again.
static Status step_again(Drafter *drafter, size_t count, DraftMode mode) {
    size_t length = drafter->text.count;
    TRY(score_from(drafter, length - count, length, mode));
    drafter->scored = row_of(drafter->scored, count - 1);
    return OK;
}

// Another exporter's graph may take only one token after a past, or fail to mask later ones. The
// scores in the middle of three tokens show that, since they are known from the step before.
static Status try_checking(Drafter *drafter, Logits before) {
    size_t length = drafter->text.count, kept = length - TRIAL_TOKENS;
    uint64_t expected = hash_row(before);
    Status status = score_from(drafter, kept, length, DRAFTS_UNUSED);
    if (status_ends_call(status)) return status;
    bool exact = status == OK && hash_row(row_of(drafter->scored, 1)) == expected;
    drafter->model.record->checks = exact ? CHECKS_EXACT : CHECKS_REFUSED;
    if (exact) drafter->scored = row_of(drafter->scored, TRIAL_TOKENS - 1);
    for (; !exact && kept < length; kept++) {
        drafter->scored = before;
        TRY(score_from(drafter, kept, kept + 1, DRAFTS_UNUSED));
    }
    return OK;
}

static bool insists(const Drafter *drafter) {
    return drafter->settings->draft_tokens != SETTING_UNSET;
}

// The first token is left out of the samples, as models give it states unlike any other's.
static size_t samples_for_drafts(const Drafter *drafter, History history) {
    const DraftRecord *record = drafter->model.record;
    if (record->drafts_made || !drafter->model.has_float_weights) return 0;
    size_t samples = MIN(history.length - 1, MOST_SAMPLES);
    if (insists(drafter)) return samples;
    bool due = record_wants_drafts(record, history.max_length - history.length);
    return due && samples >= MOST_SAMPLES / 2 ? samples : 0;
}

static TokenSpan text_of(const Drafter *drafter) {
    return (TokenSpan){drafter->text.items, drafter->text.count};
}

// Runs the drafts over the tokens from `first` on, and chooses as the search would.
static Status guess_from_drafts(Drafter *drafter, History history, size_t first, Candidate *guess,
                                bool *found) {
    double start = clock_seconds();
    TRY(step_again(drafter, drafter->text.count - first, DRAFTS_USED));
    history.tokens = drafter->text.items;
    history.length = drafter->text.count;
    *found = next_candidates(drafter->settings, history, drafter->scored.scores,
                             drafter->scored.vocabulary_size, drafter->scratch, 1, guess) > 0;
    record_draft_step(drafter->model.record, clock_seconds() - start);
    return OK;
}

// Appends guesses to the text. One that would end it is of no use, since nothing follows it.
static Status make_guesses(Drafter *drafter, History history) {
    const DraftRecord *record = drafter->model.record;
    size_t most = insists(drafter) ? (size_t)drafter->settings->draft_tokens : MOST_GUESSES;
    size_t drafted = history.length - 1;
    double chance = 1;
    while (drafter->guesses < most && drafter->text.count + 1 < history.max_length) {
        Echo echo = find_echo(text_of(drafter), drafter->source);
        size_t kind =
            insists(drafter) ? record_insist(record, echo) : record_choose(record, echo, chance);
        Candidate guess = {.token = echo.token};
        bool found = kind != NO_GUESS;
        if (kind == FROM_DRAFTS) {
            TRY(guess_from_drafts(drafter, history, drafted, &guess, &found));
            drafted = drafter->text.count;
        }
        // A source may have a vocabulary of its own.
        if (!found || (size_t)guess.token >= drafter->scored.vocabulary_size ||
            token_set_has(&drafter->settings->eos_token_id, guess.token))
            break;
        TRY(array_push(&drafter->text, guess.token));
        drafter->kinds[drafter->guesses++] = kind;
        chance *= record->hit_rates[kind];
    }
    return OK;
}

// Leaves the scores after the history in the first row of `scored`.
static Status take_step(Drafter *drafter, History history, Logits before) {
    DraftRecord *record = drafter->model.record;
    drafter->text.count = history.length;
    drafter->text.items[history.length - 1] = history.tokens[history.length - 1];
    drafter->guesses = drafter->accepted = 0;
    drafter->scored = before;
    if (record->checks == CHECKS_UNTRIED && record->tokens > 1 && history.length > TRIAL_TOKENS)
        return try_checking(drafter, before);
    if (record->checks == CHECKS_EXACT) {
        size_t samples = samples_for_drafts(drafter, history);
        record->drafts_made |= samples > 0;
        if (samples) return step_again(drafter, samples, DRAFTS_MADE);
        TRY(make_guesses(drafter, history));
    }
    double start = clock_seconds();
    TRY(score_from(drafter, history.length - 1, drafter->text.count, DRAFTS_UNUSED));
    if (drafter->guesses)
        record_check(record, drafter->guesses, clock_seconds() - start);
    else
        record_step(record, clock_seconds() - start);
    return OK;
}

// An echo can be judged whether or not it was used.
static void judge_guess(Drafter *drafter, History history, bool hit) {
    DraftRecord *record = drafter->model.record;
    if (record->step_seconds == 0) return;
    Echo echo = find_echo((TokenSpan){history.tokens, history.length - 1}, drafter->source);
    if (echo.length)
        record_guess(record, echo.length, echo.token == history.tokens[history.length - 1]);
    if (drafter->accepted < drafter->guesses && drafter->kinds[drafter->accepted] == FROM_DRAFTS)
        record_guess(record, FROM_DRAFTS, hit);
    record_token(record);
}

static Status adopt_row(Drafter *drafter, History history) {
    size_t room = MIN(history.max_length, history.length + RESERVED_TOKENS);
    TRY(array_reserve(&drafter->text, MAX(room, 1)));
    drafter->held = drafter->text.count = history.length - 1;
    copy_bytes(drafter->text.items, history.tokens, drafter->held * sizeof *history.tokens);
    return OK;
}

Status drafter_advance(Drafter *drafter, History history, Logits *logits) {
    if (!drafter->text.capacity) TRY(adopt_row(drafter, history));
    TRY(array_reserve(&drafter->text, history.length));
    size_t last = history.length - 1;
    bool hit =
        drafter->accepted < drafter->guesses && drafter->text.items[last] == history.tokens[last];
    judge_guess(drafter, history, hit);
    if (hit)
        drafter->accepted++;
    else
        TRY(take_step(drafter, history, *logits));
    *logits = row_of(drafter->scored, drafter->accepted);
    return OK;
}

void drafter_free(Drafter *drafter) {
    mem_free(drafter->text.items);
}
