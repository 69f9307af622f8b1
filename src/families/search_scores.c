#include "families/search_scores.h"

#include <math.h>

enum { MAX_NGRAM_SIZE = 256 }; // each token of an n-gram costs a few nodes

Value *emit_is_among(Builder *builder, Value *tokens, const TokenSet *set) {
    Value *among = apply_int(builder, "Equal", tokens, set->count ? set->ids[0] : -1);
    for (size_t i = 1; i < set->count; i++)
        among = apply(builder, "Or", among, apply_int(builder, "Equal", tokens, set->ids[i]));
    return among;
}

static Value *scatter(Builder *builder, Value *scores, Value *tokens, Value *updates) {
    return emit(builder, "ScatterElements", VALUES(scores, tokens, updates),
                ATTRS(INT_ATTR("axis", 1)));
}

static Value *penalise_repeats(Builder *builder, const ScoreRules *rules, Value *scores) {
    float penalty = (float)rules->settings->repetition_penalty;
    Value *seen = pick_in_rows(builder, scores, rules->history);
    Value *negative = apply_number(builder, "Less", seen, 0);
    Value *multiplied = apply_number(builder, "Mul", seen, penalty);
    Value *penalised =
        choose(builder, negative, multiplied, apply_number(builder, "Div", seen, penalty));
    return scatter(builder, scores, rules->history, penalised);
}

static Value *columns_of(Builder *builder, Value *history, Value *first, int64_t shift) {
    Value *columns = apply_int(builder, "Add", first, shift);
    return emit(builder, "Gather", VALUES(history, columns), ATTRS(INT_ATTR("axis", 1)));
}

// For each earlier n-gram, its last token if the row now ends in the rest of it.
static Value *repeating_tokens(Builder *builder, const ScoreRules *rules, int64_t size) {
    Value *history = rules->history, *length = size_of(builder, history, 1);
    Value *count = apply_int(builder, "Max", apply_int(builder, "Sub", length, size - 1), 0);
    Value *starts = count_to(builder, count);
    // With no n-gram yet, `starts` is empty and the tail only has to stay inside the history.
    Value *last = apply_int(builder, "Sub", length, 1),
          *tail = insert_axes(builder, count, INTS(0));
    Value *tokens = columns_of(builder, history, starts, size - 1);
    for (int64_t i = 0; i < size - 1; i++) {
        Value *column = apply(builder, "Min", apply_int(builder, "Add", tail, i), last);
        Value *wanted = columns_of(builder, history, column, 0);
        Value *same = apply(builder, "Equal", columns_of(builder, history, starts, i), wanted);
        tokens = choose(builder, same, tokens, emit_int(builder, rules->spare));
    }
    return tokens;
}

// [rows, 1]
static Value *own_lengths(Builder *builder, const ScoreRules *rules) {
    Value *real =
        cast_to(builder, apply_int(builder, "Less", rules->history, rules->spare), TYPE_INT64);
    return apply(builder, "ReduceSum", real, emit_ints(builder, INTS(1)));
}

static Value *early_end_tokens(Builder *builder, const ScoreRules *rules) {
    const GenerationSettings *settings = rules->settings;
    Value *lengths = own_lengths(builder, rules);
    int64_t least = settings->min_length;
    if (settings->min_new_tokens != SETTING_UNSET) {
        lengths = apply(builder, "Min", lengths, rules->iteration);
        least = settings->min_new_tokens;
    }
    int64_t ends[MAX_END_TOKENS];
    for (size_t i = 0; i < settings->eos_token_id.count; i++)
        ends[i] = MIN(settings->eos_token_id.ids[i], rules->spare);
    Value *early = apply_int(builder, "Less", lengths, least);
    Value *tokens = emit_ints(builder, (IntList){ends, settings->eos_token_id.count});
    return choose(builder, early, tokens, emit_int(builder, rules->spare));
}

static Value *forbid_tokens(Builder *builder, const ScoreRules *rules, Value *scores) {
    const GenerationSettings *settings = rules->settings;
    Value *lists[2];
    size_t count = 0;
    if (settings->no_repeat_ngram_size > MAX_NGRAM_SIZE)
        builder_fail(builder, fail(ERR_UNSUPPORTED,
                                   "a search in a graph blocks n-grams of at most "
                                   "%d tokens",
                                   MAX_NGRAM_SIZE));
    else if (settings->no_repeat_ngram_size > 0)
        lists[count++] = repeating_tokens(builder, rules, settings->no_repeat_ngram_size);
    if (settings->eos_token_id.count && generation_min_length(settings, 1) > 1)
        lists[count++] = early_end_tokens(builder, rules);
    if (count == 0) return scores;
    Value *tokens = join(builder, (ValueList){lists, count}, 1);
    Value *shape = apply(builder, "Shape", tokens, nullptr);
    return scatter(builder, scores, tokens,
                   apply(builder, "Expand", emit_float(builder, -INFINITY), shape));
}

// The forced scores are constant, so runtimes fold them.
static Value *force_tokens(Builder *builder, const ScoreRules *rules, Value *now,
                           const TokenSet *tokens, Value *scores) {
    Value *forced =
        emit_is_among(builder, count_to(builder, emit_int(builder, rules->spare + 1)), tokens);
    Value *certain = emit_float(builder, 0);
    return choose(builder, now, choose(builder, forced, certain, emit_float(builder, -INFINITY)),
                  scores);
}

Value *emit_constrained_scores(Builder *builder, const ScoreRules *rules, Value *scores) {
    const GenerationSettings *settings = rules->settings;
    Value *shape = apply(builder, "Shape", slice_axis(builder, rules->history, 1, 0, 1), nullptr);
    Value *spare = apply(builder, "Expand", emit_float(builder, -INFINITY), shape);
    scores = join(builder, VALUES(scores, spare), 1);
    if (settings->repetition_penalty != 1) scores = penalise_repeats(builder, rules, scores);
    scores = forbid_tokens(builder, rules, scores);
    if (settings->forced_bos_token_id != SETTING_UNSET) {
        Value *is_first = apply_int(builder, "Equal", own_lengths(builder, rules), 1);
        TokenSet first = {1, {settings->forced_bos_token_id}};
        scores = force_tokens(builder, rules, is_first, &first, scores);
    }
    if (settings->forced_eos_token_id.count)
        scores =
            force_tokens(builder, rules, rules->is_last, &settings->forced_eos_token_id, scores);
    return scores;
}
