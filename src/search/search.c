#include "search/search.h"

#include <sys/random.h>

#include "base/file.h"
#include "search/beams.h"
#include "search/drafter.h"

typedef struct {
    size_t prompt;
    float score;
    TokenList tokens; // the prompt's and the new ones
} Row;

typedef struct {
    uint64_t seed;
    size_t emitted; // new tokens
    Hypotheses ended;
} PromptState;

typedef struct {
    const GenerationSettings *settings;
    const SearchPrompt *prompts;
    SearchOutput output;
    Arena arena;
    PromptState *states;
    size_t prompt_count, most_rows;

    Row *rows, *next_rows;
    size_t row_count, next_count;
    int32_t *parents, *tokens; // of the next rows

    Logits logits;
    size_t per_row;        // the most candidates that a row offers
    Candidate *candidates; // per_row for each row
    size_t *offered;       // by row
    Extension *extensions; // of one prompt
    float *scratch;        // of next_candidates, per thread
    Drafter drafter;
} Search;

static History history_of(const Search *search, const Row *row) {
    const SearchPrompt *prompt = &search->prompts[row->prompt];
    return (History){row->tokens.items, row->tokens.count,
                     generation_min_length(search->settings, prompt->length), prompt->max_length,
                     search->states[row->prompt].seed};
}

static void offer_candidates(void *context, size_t index, int thread) {
    Search *search = context;
    size_t size = search->logits.vocabulary_size;
    search->offered[index] =
        next_candidates(search->settings, history_of(search, &search->rows[index]),
                        search->logits.scores + index * search->logits.row_stride, size,
                        search->scratch + (size_t)thread * size * SCRATCH_PER_TOKEN,
                        search->per_row, search->candidates + index * search->per_row);
}

// Merges the offers of one prompt's rows, and returns how many count.
static size_t rank_extensions(Search *search, size_t first_row, size_t end_row) {
    size_t count = 0;
    for (size_t row = first_row; row < end_row; row++)
        for (size_t i = 0; i < search->offered[row]; i++) {
            Candidate candidate = search->candidates[row * search->per_row + i];
            search->extensions[count++] = (Extension){search->rows[row].score + candidate.score,
                                                      (int32_t)row, candidate.token};
        }
    extensions_sort(search->extensions, count);
    return MIN(count, search->per_row);
}

static Status add_row(Search *search, Extension extension) {
    const Row *parent = &search->rows[extension.row];
    size_t index = search->next_count++, length = parent->tokens.count;
    Row *row = &search->next_rows[index];
    TRY(array_reserve(&row->tokens, length + 1));
    memcpy(row->tokens.items, parent->tokens.items, length * sizeof *row->tokens.items);
    row->tokens.items[length] = extension.token;
    row->tokens.count = length + 1;
    row->prompt = parent->prompt;
    row->score = search->settings->num_beams > 1 ? extension.score : 0;
    search->parents[index] = extension.row;
    search->tokens[index] = extension.token;
    return OK;
}

static Status emit_up_to(Search *search, size_t prompt, const int32_t *tokens, size_t count,
                         bool last) {
    size_t emitted = search->states[prompt].emitted;
    search->states[prompt].emitted = count;
    if (count == emitted && !last) return OK;
    return search->output.emit(search->output.context, prompt, tokens + emitted, count - emitted,
                               last);
}

// Whichever sequence wins starts with the tokens that all of a prompt's contenders share.
static Status emit_shared_start(Search *search, size_t first_row) {
    const Row *lead = &search->next_rows[first_row];
    const PromptState *state = &search->states[lead->prompt];
    size_t start = search->prompts[lead->prompt].length, shared = state->emitted;
    for (bool agreed = true; agreed && start + shared < lead->tokens.count; shared += agreed) {
        int32_t token = lead->tokens.items[start + shared];
        const TokenList *ended = &state->ended.best;
        agreed = ended->count == 0 || (shared < ended->count && ended->items[shared] == token);
        for (size_t row = first_row + 1; row < search->next_count; row++)
            agreed &= search->next_rows[row].tokens.items[start + shared] == token;
    }
    return emit_up_to(search, lead->prompt, lead->tokens.items + start, shared, false);
}

// Greedy search and sampling are the case of one beam with one candidate.
static Status extend_prompt(Search *search, size_t first_row, size_t end_row) {
    const GenerationSettings *settings = search->settings;
    size_t index = search->rows[first_row].prompt, beams = (size_t)settings->num_beams;
    const SearchPrompt *prompt = &search->prompts[index];
    Hypotheses *ended = &search->states[index].ended;
    size_t length = search->rows[first_row].tokens.count - prompt->length + 1;
    size_t most = prompt->max_length - prompt->length, first_next = search->next_count;
    for (size_t i = 0, count = rank_extensions(search, first_row, end_row); i < count; i++) {
        Extension extension = search->extensions[i];
        const int32_t *before = search->rows[extension.row].tokens.items + prompt->length;
        bool ends = length == most || token_set_has(&settings->eos_token_id, extension.token);
        if (ends && i < beams)
            TRY(hypotheses_offer(ended, settings, before, length - 1, extension));
        if (!ends && search->next_count - first_next < beams) TRY(add_row(search, extension));
    }
    if (search->next_count > first_next &&
        !hypotheses_are_final(ended, settings, search->next_rows[first_next].score, length, most))
        return emit_shared_start(search, first_next);
    search->next_count = first_next;
    if (ended->count == 0)
        return fail(ERR_INVALID, "no token can come next: the settings forbid every one, or the "
                                 "model's scores are not numbers");
    return emit_up_to(search, index, ended->best.items, ended->best.count, true);
}

static Status extend_rows(Search *search, Team *team) {
    team_for(team, search->row_count, offer_candidates, search);
    search->next_count = 0;
    for (size_t first = 0, end; first < search->row_count; first = end) {
        for (end = first; end < search->row_count; end++)
            if (search->rows[end].prompt != search->rows[first].prompt) break;
        TRY(extend_prompt(search, first, end));
    }
    Row *old_rows = search->rows;
    search->rows = search->next_rows;
    search->next_rows = old_rows;
    search->row_count = search->next_count;
    return OK;
}

static Status start_prompt(Search *search, size_t index) {
    const SearchPrompt *prompt = &search->prompts[index];
    PromptState *state = &search->states[index];
    Row *row = &search->rows[search->row_count++];
    row->prompt = index;
    TRY(array_reserve(&state->ended.best, RESERVED_TOKENS));
    row->tokens.count = prompt->length;
    copy_bytes(row->tokens.items, prompt->tokens, prompt->length * sizeof *prompt->tokens);
    size_t beams = (size_t)search->settings->num_beams;
    TRY_ALLOC(state->ended.scores = arena_new(&search->arena, float, beams));
    state->seed = (uint64_t)search->settings->seed;
    if (search->settings->do_sample && search->settings->seed == SETTING_UNSET &&
        getentropy(&state->seed, sizeof state->seed) != 0)
        return fail_errno("get", "a random seed");
    return OK;
}

static Status prepare(Search *search, size_t prompt_count) {
    Arena *arena = &search->arena;
    size_t beams = (size_t)search->settings->num_beams, rows = prompt_count * beams;
    search->per_row = beams > 1 ? beam_candidate_count(search->settings) : 1;
    TRY_ALLOC(search->states = arena_new(arena, PromptState, prompt_count));
    TRY_ALLOC(search->rows = arena_new(arena, Row, rows));
    TRY_ALLOC(search->next_rows = arena_new(arena, Row, rows));
    search->prompt_count = prompt_count;
    search->most_rows = rows;
    TRY_ALLOC(search->parents = arena_new(arena, int32_t, rows));
    TRY_ALLOC(search->tokens = arena_new(arena, int32_t, rows));
    TRY_ALLOC(search->offered = arena_new(arena, size_t, rows));
    TRY_ALLOC(search->candidates = arena_new(arena, Candidate, rows * search->per_row));
    TRY_ALLOC(search->extensions = arena_new(arena, Extension, beams * search->per_row));
    size_t room = 0;
    for (size_t i = 0; i < prompt_count; i++) {
        const SearchPrompt *prompt = &search->prompts[i];
        room = MAX(room, MIN(prompt->max_length, prompt->length + RESERVED_TOKENS));
    }
    for (size_t i = 0; i < rows; i++) {
        TRY(array_reserve(&search->rows[i].tokens, room));
        TRY(array_reserve(&search->next_rows[i].tokens, room));
    }
    for (size_t i = 0; i < prompt_count; i++) TRY(start_prompt(search, i));
    return OK;
}

// The model has `old_count` rows. Only one that is alone drafts: others share the weights' reading.
static Status advance(Search *search, StepModel model, size_t old_count) {
    const GenerationSettings *settings = search->settings;
    if (old_count > 1 || settings->num_beams > 1 || settings->draft_tokens == 0 || !model.revise)
        return model.advance(model.context, search->parents, search->tokens, search->row_count,
                             &search->logits);
    if (!search->drafter.settings)
        search->drafter = (Drafter){settings, model, search->prompts[search->rows->prompt].source,
                                    search->scratch};
    return drafter_advance(&search->drafter, history_of(search, search->rows), &search->logits);
}

static Status run(Search *search, StepModel model, Team *team) {
    TRY(model.start(model.context, &search->logits));
    size_t size = search->logits.vocabulary_size;
    TRY_ALLOC(search->scratch =
                  mem_alloc((size_t)team_size(team) * SCRATCH_PER_TOKEN * size, sizeof(float)));
    for (;;) {
        size_t old_count = search->row_count;
        TRY(extend_rows(search, team));
        if (search->row_count == 0) return OK;
        TRY(advance(search, model, old_count));
        TRY(check_vocabulary(search->logits, size));
    }
}

static void search_free(Search *search) {
    for (size_t i = 0; i < search->most_rows; i++) {
        mem_free(search->rows[i].tokens.items);
        mem_free(search->next_rows[i].tokens.items);
    }
    for (size_t i = 0; i < search->prompt_count; i++) mem_free(search->states[i].ended.best.items);
    drafter_free(&search->drafter);
    mem_free(search->scratch);
    arena_free(&search->arena);
}

Status search_run(const GenerationSettings *settings, StepModel model, const SearchPrompt *prompts,
                  size_t prompt_count, Team *team, SearchOutput output) {
    if (prompt_count == 0) return OK;
    SCOPED(search_free) Search state = {.settings = settings, .prompts = prompts, .output = output};
    TRY(prepare(&state, prompt_count));
    team_begin(team);
    Status status = run(&state, model, team);
    team_end(team);
    return status;
}
