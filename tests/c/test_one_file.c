// Files that hold a search or a tokenizer, through sard.h. Each export runs its file as its check.
#include "base/file.h"
#include "sard.h"
#include "support/testing.h"

#define GPT2 FIXTURES "/generators/gpt2-lm"
#define BART FIXTURES "/generators/bart-lm"

static const sard_text prompts[] = {{"Paris is", 8}, {"", 0}, {"a <mask> \xC3\xA9", 11}};
static const sard_setting settings[] = {
    {"num_beams", "3"}, {"no_repeat_ngram_size", "2"}, {"early_stopping", "never"}};

static void export_to(const char *path, const char *name, const char *task,
                      sard_export_options options) {
    sard_model *model;
    assert_ok(sard_model_open(name, &(sard_open_options){sizeof(sard_open_options), .task = task},
                              &model));
    options.size = sizeof options;
    assert_ok(sard_export(model, path, &options, nullptr));
    sard_model_free(model);
}

static sard_results *generate_with(const char *name, size_t setting_count) {
    sard_model *model;
    sard_session *session;
    sard_results *results;
    sard_generate_options options = {sizeof options, settings, setting_count};
    assert_ok(sard_model_open(name, nullptr, &model));
    assert_ok(sard_session_create(model, nullptr, &session));
    assert_ok(sard_generate(session, prompts, COUNT_OF(prompts), &options, &results));
    sard_session_free(session);
    sard_model_free(model);
    return results;
}

TEST(a_file_writes_what_its_checkpoint_does) {
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "m.onnx");
    for (int variant = 0; variant < 4; variant++) {
        const char *name = variant < 2 ? GPT2 : BART;
        export_to(path, name, nullptr,
                  (sard_export_options){.search = true,
                                        .text = variant % 2,
                                        .settings = settings,
                                        .setting_count = COUNT_OF(settings)});
        sard_results *actual = generate_with(path, 0);
        sard_results *expected = generate_with(name, COUNT_OF(settings));
        for (size_t i = 0; i < COUNT_OF(prompts); i++) {
            sard_text got = sard_results_item(actual, i, 0)->text;
            sard_text wanted = sard_results_item(expected, i, 0)->text;
            assert_true(span_equal((Span){got.data, got.size}, (Span){wanted.data, wanted.size}));
        }
        sard_results_free(actual);
        sard_results_free(expected);
    }
}

TEST(the_other_text_graphs_pass_their_checks) {
    SCOPED_ARENA Arena arena = {};
    const char *path = path_join(&arena, temporary_folder(&arena), "m.onnx");
    export_to(path, GPT2, "tokenizer", (sard_export_options){});
    export_to(path, BART, "detokenizer", (sard_export_options){});
    export_to(path, FIXTURES "/models/roberta-classifier", nullptr,
              (sard_export_options){.text = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_writes_what_its_checkpoint_does),
        cmocka_unit_test(the_other_text_graphs_pass_their_checks),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
