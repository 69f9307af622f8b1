// The search on a made-up model. tests/python compares it with transformers on real ones.
#include <math.h>

#include "support/testing.h"

#include "base/map.h"
#include "search/draft_record.h"
#include "search/scores.h"
#include "search/search.h"

enum { VOCABULARY = 5, END = 0, MOST_ROWS = 1024, MOST_TOKENS = 48, MOST_PROMPTS = 3 };

typedef struct {
    int32_t ids[MOST_TOKENS];
    size_t count;
} Sequence;

// What a model may do with several tokens in one step.
typedef enum { FLAW_NONE, FLAW_FAILS, FLAW_LOOKS_AHEAD, FLAW_COUNT } Flaw;

// Its scores are a hash of the whole row, so a wrong parent shows.
typedef struct {
    Sequence rows[MOST_ROWS], results[MOST_PROMPTS];
    size_t row_count, finished;
    float scores[MOST_ROWS][VOCABULARY];

    Flaw flaw;
    size_t exact_steps;
} Fake;

static void score_row(const Sequence *row, float *scores) {
    uint64_t seed = hash_bytes(row->ids, row->count * sizeof *row->ids, 0);
    for (int token = 0; token < VOCABULARY; token++) scores[token] = 2 * random_float(&seed);
}

static Status fake_start(void *context, Logits *logits) {
    Fake *fake = context;
    for (size_t i = 0; i < fake->row_count; i++) score_row(&fake->rows[i], fake->scores[i]);
    *logits = (Logits){fake->scores[0], VOCABULARY, VOCABULARY};
    return OK;
}

static Status fake_advance(void *context, const int32_t *parents, const int32_t *tokens,
                           size_t count, Logits *logits) {
    static Sequence old[MOST_ROWS];
    Fake *fake = context;
    memcpy(old, fake->rows, fake->row_count * sizeof *old);
    for (size_t i = 0; i < count; i++) {
        fake->rows[i] = old[parents[i]];
        fake->rows[i].ids[fake->rows[i].count++] = tokens[i];
    }
    fake->row_count = count;
    return fake_start(fake, logits);
}

// Its drafts are wrong at every seventh place.
static Status fake_revise(void *context, const Revision *revision, Logits *logits) {
    Fake *fake = context;
    Sequence *row = fake->rows;
    assert_int_equal(fake->row_count, 1);
    assert_in_range(revision->dropped, 0, row->count - 1);
    row->count -= revision->dropped;
    for (size_t i = 0; i < revision->count; i++) {
        row->ids[row->count++] = revision->tokens[i];
        score_row(row, fake->scores[i]);
        if (revision->mode == DRAFTS_USED && row->count % 7 == 0) fake->scores[i][1] += 9;
        if (fake->flaw == FLAW_LOOKS_AHEAD && i + 1 < revision->count) fake->scores[i][2] += 9;
    }
    if (fake->flaw == FLAW_FAILS && revision->count > 1) return fail(ERR_INVALID, "one at a time");
    fake->exact_steps += revision->mode != DRAFTS_USED;
    *logits = (Logits){fake->scores[0], VOCABULARY, VOCABULARY};
    return OK;
}

static Status collect(void *context, size_t prompt, const int32_t *tokens, size_t count,
                      bool last) {
    Fake *fake = context;
    Sequence *result = &fake->results[prompt];
    for (size_t i = 0; i < count; i++) result->ids[result->count++] = tokens[i];
    fake->finished += last;
    return OK;
}

// Returns how many exact revisions it took.
static size_t generate_drafting(const GenerationSettings *settings, DraftRecord *record, Flaw flaw,
                                const Sequence *prompts, size_t count, Sequence *results) {
    static Fake fake;
    fake = (Fake){.row_count = count, .flaw = flaw};
    StepModel model = {fake_start, fake_advance, &fake, record ? fake_revise : nullptr,
                       record,     true};
    SearchPrompt starts[MOST_PROMPTS];
    for (size_t i = 0; i < count; i++) {
        fake.rows[i] = prompts[i];
        starts[i] = (SearchPrompt){prompts[i].ids, prompts[i].count,
                                   generation_max_length(settings, prompts[i].count, 0)};
    }
    assert_ok(search_run(settings, model, starts, count, nullptr, (SearchOutput){collect, &fake}));
    assert_int_equal(fake.finished, count);
    memcpy(results, fake.results, count * sizeof *results);
    return fake.exact_steps;
}

static void generate(const GenerationSettings *settings, const Sequence *prompts, size_t count,
                     Sequence *results) {
    generate_drafting(settings, nullptr, FLAW_NONE, prompts, count, results);
}

static GenerationSettings settings_from(const char *json) {
    GenerationSettings settings;
    assert_ok(generation_parse(json, &settings));
    return settings;
}

typedef struct {
    Sequence row;
    double score;
} Scored;

// The best of every continuation of up to four tokens, by mean log-probability.
static Scored best_ending(Sequence row, size_t prompt_length, double sum) {
    size_t length = row.count - prompt_length;
    if (length == 4 || (length > 0 && row.ids[row.count - 1] == END))
        return (Scored){row, sum / (double)length};
    float scores[VOCABULARY];
    score_row(&row, scores);
    double total = 0;
    for (int token = 0; token < VOCABULARY; token++) total += exp((double)scores[token]);
    Scored best = {.score = -INFINITY};
    row.count++;
    for (int token = 0; token < VOCABULARY; token++) {
        row.ids[row.count - 1] = token;
        Scored found = best_ending(row, prompt_length, sum + scores[token] - log(total));
        if (found.score > best.score) best = found;
    }
    return best;
}

TEST(enough_beams_find_the_best_sequence_of_all) {
    GenerationSettings settings =
        settings_from("{\"num_beams\": 625, \"max_new_tokens\": 4, \"eos_token_id\": 0}");
    for (int32_t first = 0; first < 20; first++) {
        Sequence prompt = {{first}, 1}, result, best = best_ending(prompt, 1, 0).row;
        generate(&settings, &prompt, 1, &result);
        assert_int_equal(result.count, best.count - 1);
        assert_memory_equal(result.ids, best.ids + 1, result.count * sizeof *result.ids);
    }
}

TEST(a_prompt_gets_the_same_tokens_alone_and_in_a_batch) {
    static const char *const CHOICES[][2] = {
        {"num_beams", "1"}, {"num_beams", "3"}, {"do_sample", "true"}};
    const Sequence prompts[MOST_PROMPTS] = {{{1}, 1}, {{2, 3, 4}, 3}, {{4, 4}, 2}};
    for (size_t choice = 0; choice < COUNT_OF(CHOICES); choice++) {
        GenerationSettings settings = settings_from(
            "{\"max_length\": 12, \"min_length\": 5, \"eos_token_id\": 0, \"repetition_penalty\": "
            "1.2, \"no_repeat_ngram_size\": 3, \"forced_eos_token_id\": 0}");
        assert_ok(generation_set(&settings, CHOICES[choice][0], CHOICES[choice][1]));
        assert_ok(generation_set(&settings, "seed", "7"));
        Sequence together[MOST_PROMPTS], alone;
        generate(&settings, prompts, MOST_PROMPTS, together);
        for (size_t i = 0; i < MOST_PROMPTS; i++) {
            generate(&settings, &prompts[i], 1, &alone);
            assert_memory_equal(&alone, &together[i], sizeof alone);
            assert_in_range(prompts[i].count + alone.count, 6, 12);
            assert_int_equal(alone.ids[alone.count - 1], END);
        }
    }
}

TEST(drafting_changes_no_token) {
    static const char *const CONFIGS[] = {
        "{\"max_length\": 40}",
        "{\"max_length\":40, \"min_length\":20, \"eos_token_id\":0, \"repetition_penalty\":1.3}",
        "{\"max_length\": 30, \"no_repeat_ngram_size\": 4, \"forced_eos_token_id\": 0}",
        "{\"max_length\": 40, \"do_sample\": true, \"temperature\": 0.5}"};
    const Sequence prompts[MOST_PROMPTS] = {
        {{1}, 1}, {{2, 3, 4, 1, 1, 2, 3, 3, 1}, 9}, {{4, 4}, 2}};
    for (size_t config = 0; config < COUNT_OF(CONFIGS); config++)
        for (size_t count = 1; count <= MOST_PROMPTS; count++) {
            GenerationSettings settings = settings_from(CONFIGS[config]);
            settings.seed = 3;
            Sequence plain[MOST_PROMPTS], drafted[MOST_PROMPTS];
            generate(&settings, prompts, count, plain);
            for (Flaw flaw = FLAW_NONE; flaw < FLAW_COUNT; flaw++) {
                DraftRecord record = {};
                for (settings.draft_tokens = 1; settings.draft_tokens < 12;
                     settings.draft_tokens++) {
                    generate_drafting(&settings, &record, flaw, prompts, count, drafted);
                    assert_memory_equal(plain, drafted, count * sizeof *plain);
                }
                if (count == 1)
                    assert_int_equal(record.checks, flaw ? CHECKS_REFUSED : CHECKS_EXACT);
            }
        }
}

TEST(right_guesses_spare_steps) {
    GenerationSettings settings = settings_from("{\"max_length\": 44, \"draft_tokens\": 6}");
    Sequence prompt = {{1, 2, 3}, 3}, result;
    DraftRecord record = {};
    assert_in_range(generate_drafting(&settings, &record, FLAW_NONE, &prompt, 1, &result), 6, 14);
    settings.draft_tokens = 0;
    assert_int_equal(generate_drafting(&settings, &record, FLAW_NONE, &prompt, 1, &result), 0);
}

TEST(an_echo_is_the_longest_and_then_the_latest) {
    const int32_t text[] = {1, 2, 7, 5, 2, 8, 1, 2}, source[] = {8, 1, 2, 9};
    TokenSpan none = {};
    assert_int_equal(find_echo((TokenSpan){text, 8}, none).token, 7);
    assert_int_equal(find_echo((TokenSpan){text + 1, 7}, none).token, 8);
    assert_int_equal(find_echo((TokenSpan){text, 4}, none).length, 0);
    Echo echo = find_echo((TokenSpan){text, 8}, (TokenSpan){source, 4});
    assert_int_equal(echo.length, 3);
    assert_int_equal(echo.token, 9);
}

static DraftRecord record_after(size_t tokens, double step_seconds, double draft_seconds,
                                bool hit) {
    DraftRecord record = {.drafts_made = true};
    for (size_t i = 0; i < tokens; i++) {
        record_step(&record, step_seconds);
        record_draft_step(&record, draft_seconds);
        record_guess(&record, FROM_DRAFTS, hit);
        record_token(&record);
    }
    return record;
}

TEST(guesses_are_made_only_where_they_pay) {
    DraftRecord good = record_after(50, 8e-3, 2e-3, true),
                slow = record_after(50, 8e-3, 9e-3, true);
    DraftRecord wrong = record_after(90, 8e-3, 2e-3, false),
                tiny = record_after(99, 1e-4, 2e-5, true);
    assert_int_equal(record_choose(&good, (Echo){}, 1), FROM_DRAFTS);
    assert_int_equal(record_choose(&good, (Echo){}, 0.2), NO_GUESS);
    assert_int_equal(record_choose(&slow, (Echo){}, 1), NO_GUESS);
    assert_int_equal(record_choose(&slow, (Echo){3}, 1), 3);
    assert_int_equal(record_choose(&wrong, (Echo){}, 1), NO_GUESS);
    assert_int_equal(record_choose(&tiny, (Echo){3}, 1), NO_GUESS);
    DraftRecord young = record_after(10, 8e-3, 2e-3, true);
    assert_true(record_wants_drafts(&good, 100));
    assert_false(record_wants_drafts(&good, 5));
    assert_false(record_wants_drafts(&young, 100));
    assert_false(record_wants_drafts(&tiny, 100));
}

TEST(sampling_filters_by_top_k_then_top_p) {
    const float scores[] = {logf(0.1F), logf(0.4F), -INFINITY, logf(0.3F), logf(0.2F)};
    Candidate kept[COUNT_OF(scores)];
    GenerationSettings settings = settings_from("{\"top_k\": 3, \"top_p\": 0.75}");
    assert_int_equal(sampling_distribution(&settings, scores, COUNT_OF(scores), kept), 2);
    assert_int_equal(kept[1].token, 3);
    assert_float_equal(kept[0].score, 4.0F / 7, 1e-6F);
    settings = settings_from("{\"top_k\": 0, \"temperature\": 0.5}");
    assert_int_equal(sampling_distribution(&settings, scores, COUNT_OF(scores), kept), 4);
    assert_float_equal(kept[0].score, 16.0F / 30, 1e-6F);
}

TEST(settings_are_obeyed_or_refused) {
    GenerationSettings settings = settings_from("{\"typical_p\": 0.9, \"num_beam_groups\": 1}");
    assert_fails(generation_check(&settings), ERR_UNSUPPORTED, "typical_p");
    assert_ok(generation_set(&settings, "typical_p", "null"));
    assert_ok(generation_check(&settings));
    assert_fails(generation_set(&settings, "num_beams", "0"), ERR_ARGUMENT, "from 1 to 1024");
    assert_fails(generation_set(&settings, "beams", "2"), ERR_ARGUMENT, "no generation setting");
    settings = settings_from("{\"new_trick\": 3, \"transformers_version\": \"5\"}");
    assert_fails(generation_check(&settings), ERR_UNSUPPORTED, "new_trick");
}

TEST(older_checkpoints_keep_settings_in_their_config) {
    SCOPED_ARENA Arena arena = {};
    cJSON *config;
    const char *gathered;
    assert_ok(json_parse(&arena,
                         span_of("{\"d_model\": 8, \"early_stopping\": \"never\", "
                                 "\"eos_token_id\": [3, 9]}"),
                         &config));
    assert_ok(generation_gather(&arena, config, &gathered));
    GenerationSettings settings = settings_from(gathered);
    assert_ok(generation_check(&settings));
    assert_int_equal(settings.early_stopping, EARLY_STOPPING_NEVER);
    assert_true(token_set_has(&settings.eos_token_id, 9));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(enough_beams_find_the_best_sequence_of_all),
        cmocka_unit_test(a_prompt_gets_the_same_tokens_alone_and_in_a_batch),
        cmocka_unit_test(drafting_changes_no_token),
        cmocka_unit_test(right_guesses_spare_steps),
        cmocka_unit_test(an_echo_is_the_longest_and_then_the_latest),
        cmocka_unit_test(guesses_are_made_only_where_they_pay),
        cmocka_unit_test(sampling_filters_by_top_k_then_top_p),
        cmocka_unit_test(settings_are_obeyed_or_refused),
        cmocka_unit_test(older_checkpoints_keep_settings_in_their_config),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
