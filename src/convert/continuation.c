#include "convert/continuation.h"

#include "search/step_ports.h"

enum { MAX_PROMPT_TOKENS = 512 };

bool can_continue_texts(const Bundle *bundle) {
    return task_generates(bundle->about.task) && bundle_has_tokenizer(bundle) &&
           (bundle->encoder || !step_graph_has_port(bundle->model->graph, PORT_SOURCE_STATES));
}

Status continuer_start(Continuer *continuer, const Bundle *bundle, Precision precision,
                       int threads) {
    continuer->bundle = *bundle;
    continuer->runner = (Runner){&continuer->bundle, .precision = precision};
    TRY(plan_cache_create(&continuer->runner.plans));
    return team_create(threads, &continuer->runner.team);
}

void continuer_stop(Continuer *continuer) {
    runner_free(&continuer->runner);
    plan_cache_free(continuer->runner.plans);
    continuer->runner = (Runner){};
}

void continuer_free(Continuer *continuer) {
    continuer_stop(continuer);
    arena_free(&continuer->results.arena);
}

static Status cut_texts(Runner *runner, Texts *texts, size_t tokens, Results *encoded) {
    EncodeOptions options = {.no_special_tokens = true, .offsets = true};
    TRY(task_tokenize(runner, *texts, &options, encoded));
    Span *cut = arena_copy(&encoded->arena, texts->first, texts->count * sizeof *cut);
    TRY_ALLOC(cut);
    for (size_t i = 0; i < texts->count; i++) {
        const Encoding *encoding = encoded->rows[i].encoding;
        if (encoding->count > tokens) cut[i].size = encoding->byte_offsets[tokens - 1].end;
    }
    texts->first = cut;
    return OK;
}

static Status cut_and_continue(Continuer *continuer, Texts texts, bool keeps_beams,
                               Results *encoded) {
    size_t limit = continuer->bundle.about.position_limit;
    size_t longest = limit ? MIN(limit / 2 + 1, MAX_PROMPT_TOKENS) : MAX_PROMPT_TOKENS;
    TRY(cut_texts(&continuer->runner, &texts, longest, encoded));
    const char *count = arena_printf(&encoded->arena, "%zu", continuer->new_tokens);
    TRY_ALLOC(count);
    SettingChoice choices[] = {
        {"max_new_tokens", count}, {"do_sample", "false"}, {"num_beams", "1"}};
    SettingList settings = {choices, COUNT_OF(choices) - keeps_beams};
    return task_generate(&continuer->runner, texts, settings, (TextStream){}, &continuer->results);
}

Status continue_texts(Continuer *continuer, Texts texts, size_t new_tokens, bool keeps_beams) {
    if (texts.second) return fail(ERR_ARGUMENT, "a model that generates takes no pairs of texts");
    size_t limit = continuer->bundle.about.position_limit;
    continuer->new_tokens = limit ? MIN(new_tokens, limit / 4 + 1) : new_tokens;
    arena_free(&continuer->results.arena);
    Results encoded = continuer->results = (Results){};
    Status status = cut_and_continue(continuer, texts, keeps_beams, &encoded);
    arena_free(&encoded.arena);
    return status;
}
