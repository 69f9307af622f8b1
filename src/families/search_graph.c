// The whole search as one standard Loop, with the tokens of search/search.c.
//
// A prompt has one row in the first iteration and num_beams afterwards. Beams that cannot go on
// and prompts that are done keep their rows, with scores that never win.
#include <math.h>

#include "families/generator.h"
#include "families/search_scores.h"

// What the Loop carries, before the caches. B counts prompts, K beams and R rows.
enum {
    FRESH,        // [R, n]: the tokens that the caches do not cover yet
    HISTORY,      // [R, length], as in ScoreRules
    SCORES,       // [B, R / B]
    ENDED_SCORES, // [B, K]: of the best sequences that have ended, the best first
    BEST,         // [B, iterations]: the new tokens of the best of those, padded
    BEST_LENGTH,  // [B, 1]
    DONE,         // [B, 1]
    STATE_COUNT,
};

static const DataType STATE_TYPES[STATE_COUNT] = {
    [FRESH] = TYPE_INT64,    [HISTORY] = TYPE_INT64,
    [SCORES] = TYPE_FLOAT32, [ENDED_SCORES] = TYPE_FLOAT32,
    [BEST] = TYPE_INT64,     [BEST_LENGTH] = TYPE_INT64,
    [DONE] = TYPE_BOOL,
};

typedef struct {
    Assembly *assembly;
    Builder *builder; // the assembly's
    const Generator *generator;
    const GenerationSettings *settings;
    int64_t spare; // the vocabulary's size

    // Made outside the Loop.
    Value *start; // [B, n]: what the decoder starts from
    Value *source_mask;
    const KeysAndValues *source;
    Value *prompts, *beams; // their counts, as vectors of one element
    Value *is_greedy, *most_new;

    Value **state; // STATE_COUNT, then a key and a value per layer
    size_t state_count;
    Value *iteration, *length, *is_last; // `length` counts the token being chosen
} Search;

// The best extensions of each prompt's rows, each [B, C].
typedef struct {
    Value *scores, *rows, *tokens, *ends;
} Extensions;

static Value *filled(Builder *builder, Value *scalar, ValueList sizes) {
    return apply(builder, "Expand", scalar, join(builder, sizes, 0));
}

static Value *vector_of(Builder *builder, int64_t number) {
    return emit_ints(builder, INTS(number));
}

static Value *never(Builder *builder) {
    return emit_float(builder, -INFINITY);
}

// Returns the scores, and their columns through `columns` unless that is nullptr.
static Value *top_in_rows(Builder *builder, Value *scores, Value *count, Value **columns) {
    Node *node = emit_node(builder, "", "TopK", VALUES(scores, count), 2, NO_ATTRS);
    if (columns) *columns = node ? node->outputs[1] : nullptr;
    return node ? node->outputs[0] : nullptr;
}

static Value *flatten(Builder *builder, Value *x) {
    return apply(builder, "Reshape", x, vector_of(builder, -1));
}

// ---- One iteration

static Value *emit_logits(Search *search, KeysAndValues *cache) {
    Builder *builder = search->builder;
    DecoderInputs inputs = {search->state[FRESH], .cache = cache, .source = search->source,
                            .source_mask = search->source_mask};
    if (!search->source) {
        Value *real = apply_int(builder, "Less", search->state[HISTORY], search->spare);
        inputs.mask = cast_to(builder, real, TYPE_INT64);
        Value *counts = apply(builder, "CumSum", inputs.mask, emit_int(builder, 1));
        Value *positions = apply(builder, "Sub", counts, inputs.mask);
        Value *past = insert_axes(builder, size_of(builder, cache->key, 2), INTS(0));
        Value *end = vector_of(builder, INT64_MAX);
        inputs.positions =
            emit(builder, "Slice", VALUES(positions, past, end, vector_of(builder, 1)), NO_ATTRS);
    }
    Features hidden = stack_decode(search->assembly, &search->generator->decoder, inputs);
    if (!search->source) hidden.value = slice_axis(builder, hidden.value, 1, -1, INT64_MAX);
    Value *logits = generator_logits(search->assembly, search->generator, hidden).value;
    builder->scope = "search";
    return emit(builder, "Flatten", VALUES(logits), ATTRS(INT_ATTR("axis", 2)));
}

static Extensions rank_extensions(const Search *search, Value *logits) {
    Builder *builder = search->builder;
    const TokenSet *ends = &search->settings->eos_token_id;
    int64_t width = search->spare + 1;
    // Greedy search penalises logits, and beam search log-probabilities.
    Value *normal = emit(builder, "LogSoftmax", VALUES(logits), ATTRS(INT_ATTR("axis", -1)));
    if (search->settings->repetition_penalty != 1)
        normal = choose(builder, search->is_greedy, logits, normal);
    ScoreRules rules = {search->settings, search->spare, search->state[HISTORY], search->iteration,
                        search->is_last};
    Value *scores = emit_constrained_scores(builder, &rules, normal);
    Value *so_far =
        emit(builder, "Flatten", VALUES(search->state[SCORES]), ATTRS(INT_ATTR("axis", 2)));
    scores = apply(builder, "Add", scores, so_far);
    scores = apply(builder, "Reshape", scores,
                   join(builder, VALUES(search->prompts, vector_of(builder, -1)), 0));

    Value *wanted = apply_int(builder, "Mul", search->beams, (int64_t)MAX(2, 1 + ends->count));
    Value *count = apply(builder, "Min", wanted, size_of(builder, scores, 1)), *columns;
    Extensions best = {top_in_rows(builder, scores, count, &columns)};
    Value *first_rows = count_to(builder, size_of(builder, scores, 0));
    first_rows = apply(builder, "Mul", first_rows, size_of(builder, search->state[SCORES], 1));
    Value *beams = apply_int(builder, "Div", columns, width);
    best.rows = apply(builder, "Add", beams, insert_axes(builder, first_rows, INTS(1)));
    best.tokens =
        apply_int(builder, "Min", apply_int(builder, "Mod", columns, width), search->spare - 1);
    best.ends = apply(builder, "Or", emit_is_among(builder, best.tokens, ends), search->is_last);
    return best;
}

static Value *penalised(const Search *search, Value *scores, Value *length) {
    Builder *builder = search->builder;
    Value *real_length = cast_to(builder, length, TYPE_FLOAT32);
    return apply(
        builder, "Div", scores,
        apply_number(builder, "Pow", real_length, (float)search->settings->length_penalty));
}

// transformers' beam search takes a padding id of 0 for none, and pads with the end token then.
static Value *padding_id(const Search *search) {
    Builder *builder = search->builder;
    const GenerationSettings *settings = search->settings;
    if (settings->pad_token_id > 0) return emit_int(builder, settings->pad_token_id);
    Value *end =
        emit_int(builder, settings->eos_token_id.count ? settings->eos_token_id.ids[0] : 0);
    if (settings->pad_token_id == SETTING_UNSET) return end;
    return choose(builder, search->is_greedy, emit_int(builder, 0), end);
}

// Only a prompt's first num_beams extensions may end a sequence.
static void keep_ended(const Search *search, Extensions best, Value **next) {
    Builder *builder = search->builder;
    Value *const *state = search->state, *one = vector_of(builder, 1),
                 *zero = vector_of(builder, 0);
    Value *counts = apply(builder, "And", best.ends, apply(builder, "Not", state[DONE], nullptr));
    Value *offers = penalised(search, best.scores, search->length);
    offers = choose(builder, counts, offers, never(builder));
    offers = emit(builder, "Slice", VALUES(offers, zero, search->beams, one), NO_ATTRS);
    Value *all = join(builder, VALUES(state[ENDED_SCORES], offers), 1), *column;
    next[ENDED_SCORES] = top_in_rows(builder, all, search->beams, nullptr);

    Value *offer = top_in_rows(builder, offers, one, &column);
    Value *wins =
        apply(builder, "Greater", offer, slice_axis(builder, state[ENDED_SCORES], 1, 0, 1));
    Value *row = flatten(builder, pick_in_rows(builder, best.rows, column));
    Value *before = apply(builder, "Gather", state[HISTORY], row);
    Value *first_new = insert_axes(builder, size_of(builder, search->start, 1), INTS(0));
    before = emit(builder, "Slice", VALUES(before, first_new, vector_of(builder, INT64_MAX), one),
                  NO_ATTRS);
    Value *winner = join(builder, VALUES(before, pick_in_rows(builder, best.tokens, column)), 1);
    Value *padding = filled(builder, padding_id(search), VALUES(search->prompts, one));
    next[BEST] = choose(builder, wins, winner, join(builder, VALUES(state[BEST], padding), 1));
    next[BEST_LENGTH] = choose(builder, wins, search->length, state[BEST_LENGTH]);
}

// Returns the old row that each new one continues.
static Value *keep_running(const Search *search, Extensions best, Value **next) {
    Builder *builder = search->builder;
    Value *open = choose(builder, best.ends, never(builder), best.scores), *columns;
    Value *room = apply(builder, "Min", search->beams, size_of(builder, open, 1));
    next[SCORES] = top_in_rows(builder, open, room, &columns);
    Value *parents = flatten(builder, pick_in_rows(builder, best.rows, columns));
    Value *tokens = pick_in_rows(builder, best.tokens, columns);
    next[FRESH] = emit(builder, "Flatten", VALUES(tokens), ATTRS(INT_ATTR("axis", 2)));
    Value *before = apply(builder, "Gather", search->state[HISTORY], parents);
    next[HISTORY] = join(builder, VALUES(before, next[FRESH]), 1);
    return parents;
}

// Until num_beams sequences have ended, the worst of them is minus infinity.
static Value *is_done(const Search *search, Value *const *next) {
    Builder *builder = search->builder;
    const GenerationSettings *settings = search->settings;
    Value *worst = slice_axis(builder, next[ENDED_SCORES], 1, -1, INT64_MAX);
    Value *full = apply_number(builder, "Greater", worst, -INFINITY);
    if (settings->early_stopping != EARLY_STOPPING_ON)
        full = apply(builder, "And", full, search->is_greedy);
    bool may_grow =
        settings->early_stopping == EARLY_STOPPING_NEVER && settings->length_penalty > 0;
    Value *hope = penalised(search, slice_axis(builder, next[SCORES], 1, 0, 1),
                            may_grow ? search->most_new : search->length);
    Value *hopeless = apply(builder, "Not", apply(builder, "Greater", hope, worst), nullptr);
    return apply(builder, "Or", search->state[DONE], apply(builder, "Or", full, hopeless));
}

static Declaration carried(size_t index) {
    DataType type = index < STATE_COUNT ? STATE_TYPES[index] : TYPE_FLOAT32;
    Declaration declared = {type, true, index < STATE_COUNT ? 2 : 4};
    for (int axis = 0; axis < declared.rank; axis++) declared.dims[axis] = DIM_UNKNOWN;
    return declared;
}

static void emit_body(Search *search, Value **next) {
    Builder *builder = search->builder;
    const Stack *decoder = &search->generator->decoder;
    search->iteration = emit_input(builder, nullptr, &(Declaration){TYPE_INT64, true, 0});
    emit_input(builder, nullptr, &(Declaration){TYPE_BOOL, true, 0});
    for (size_t i = 0; i < search->state_count; i++) {
        Declaration declared = carried(i);
        search->state[i] = emit_input(builder, nullptr, &declared);
    }
    search->length = apply_int(builder, "Add", search->iteration, 1);
    search->is_last = apply(builder, "Equal", search->length, search->most_new);
    KeysAndValues *cache = stack_new_cache(builder, decoder);
    if (builder->status != OK) return;
    Value **pasts = search->state + STATE_COUNT, **presents = next + STATE_COUNT;
    for (size_t i = 0; i < decoder->layers; i++)
        cache[i] = (KeysAndValues){pasts[2 * i], pasts[2 * i + 1]};

    Extensions best = rank_extensions(search, emit_logits(search, cache));
    keep_ended(search, best, next);
    Value *parents = keep_running(search, best, next);
    next[DONE] = is_done(search, next);
    next[SCORES] = choose(builder, search->is_greedy, emit_float(builder, 0), next[SCORES]);
    for (size_t i = 0; i < decoder->layers; i++) {
        presents[2 * i] = apply(builder, "Gather", cache[i].key, parents);
        presents[2 * i + 1] = apply(builder, "Gather", cache[i].value, parents);
    }
    Value *open = cast_to(builder, apply(builder, "Not", next[DONE], nullptr), TYPE_INT64);
    Value *open_count = emit(builder, "ReduceSum", VALUES(open, emit_ints(builder, INTS(0, 1))),
                             ATTRS(INT_ATTR("keepdims", 0)));
    emit_output(builder, cast_to(builder, open_count, TYPE_BOOL), nullptr,
                &(Declaration){TYPE_BOOL, true, 0});
    for (size_t i = 0; i < search->state_count; i++) {
        Declaration declared = carried(i);
        emit_output(builder, next[i], nullptr, &declared);
    }
}

// ---- Around the Loop

// Returns the history that the search starts with.
static Value *declare_search_inputs(Search *search) {
    Builder *builder = search->builder;
    const Generator *generator = search->generator;
    Value *ids = declare_input(builder, ROLE_INPUT_IDS, AXES(BATCH_AXIS, SEQUENCE_AXIS));
    Value *mask = declare_input(builder, ROLE_ATTENTION_MASK, AXES(BATCH_AXIS, SEQUENCE_AXIS));
    Value *beams = declare_typed_input(builder, "num_beams", TYPE_INT64, (AxisList){});
    Value *max_length = declare_typed_input(builder, "max_length", TYPE_INT64, (AxisList){});
    search->prompts = leading_sizes(builder, ids, 1);
    search->beams = insert_axes(builder, beams, INTS(0));
    search->is_greedy = apply_int(builder, "Equal", beams, 1);
    Value *history;
    if (generator->encoder.layers) {
        Value *first =
            declare_typed_input(builder, "decoder_start_token_id", TYPE_INT64, (AxisList){});
        history = search->start =
            filled(builder, first, VALUES(search->prompts, vector_of(builder, 1)));
        Features states = stack_encode(search->assembly, &generator->encoder, ids, mask);
        search->source = stack_project_source(search->assembly, &generator->decoder, states);
        search->source_mask = mask;
    } else {
        search->start = ids;
        Value *real = cast_to(builder, mask, TYPE_BOOL);
        history = choose(builder, real, ids, emit_int(builder, search->spare));
    }
    builder->scope = "search";
    search->most_new = apply(builder, "Sub", max_length, size_of(builder, search->start, 1));
    return history;
}

static void start_state(const Search *search, Value *history, Value **state) {
    Builder *builder = search->builder;
    const Stack *decoder = &search->generator->decoder;
    Value *prompts = search->prompts, *one = vector_of(builder, 1);
    Value *zero = emit_int(builder, 0), *real_zero = emit_float(builder, 0);
    state[FRESH] = search->start;
    state[HISTORY] = history;
    state[SCORES] = filled(builder, real_zero, VALUES(prompts, one));
    state[ENDED_SCORES] = filled(builder, never(builder), VALUES(prompts, search->beams));
    state[BEST] = slice_axis(builder, search->start, 1, 0, 0);
    state[BEST_LENGTH] = filled(builder, zero, VALUES(prompts, one));
    state[DONE] = cast_to(builder, state[BEST_LENGTH], TYPE_BOOL);
    Value *rest = emit_ints(builder, INTS((Dim)decoder->heads, 0, (Dim)decoder->head_size));
    Value *empty =
        apply(builder, "ConstantOfShape", join(builder, VALUES(prompts, rest), 0), nullptr);
    for (size_t i = STATE_COUNT; i < search->state_count; i++) state[i] = empty;
}

static void declare_sequences(const Search *search, Value *const *state) {
    Builder *builder = search->builder;
    Value *one = vector_of(builder, 1), *zero = vector_of(builder, 0);
    Value *longest = flatten(builder, apply(builder, "ReduceMax", state[BEST_LENGTH], zero));
    Value *tokens = emit(builder, "Slice", VALUES(state[BEST], zero, longest, one), NO_ATTRS);
    Declaration declared = {
        TYPE_INT64, true, 2, {DIM_UNKNOWN, DIM_UNKNOWN}, {"batch_size", "output_length"}};
    emit_output(builder, join(builder, VALUES(search->start, tokens), 1), "output_ids", &declared);
}

void emit_search_graph(Assembly *assembly, const Generator *generator,
                       const GenerationSettings *settings) {
    Builder *builder = &assembly->builder;
    if (settings->do_sample)
        builder_fail(builder, fail(ERR_UNSUPPORTED,
                                   "a search in a graph cannot sample: set do_sample to false"));
    if (builder->status != OK || !generator->head_table) return;
    Search search = {assembly, builder, generator, settings,
                     generator->head_table->weight->dims[0]};
    size_t count = search.state_count = STATE_COUNT + 2 * generator->decoder.layers;
    Value **room = arena_new(&builder->graph->model->arena, Value *, 2 + 3 * count);
    if (!room) builder_fail(builder, ERR_MEMORY);
    if (!room) return;
    search.state = room + 2 + count;

    start_state(&search, declare_search_inputs(&search), room + 2);
    room[0] = search.most_new;
    room[1] = apply_int(builder, "Greater", search.most_new, 0);
    Builder body = builder_nest(builder, "search_step"), outer = *builder;
    if (builder->status != OK) return;
    *builder = body;
    emit_body(&search, search.state + count);
    builder_fail(&outer, builder->status);
    *builder = outer;
    Node *loop = emit_node(builder, "", "Loop", (ValueList){room, 2 + count}, (int)count,
                           ATTRS(GRAPH_ATTR("body", body.graph)));
    if (loop) declare_sequences(&search, loop->outputs);
}
