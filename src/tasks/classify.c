// Labels for a text or a pair, as transformers' text-classification pipeline gives them.
#include "kernels/kernels.h"
#include "tasks/batch.h"
#include "tasks/scores.h"

typedef enum { SOFTMAX, SIGMOID, NO_FUNCTION, USUAL_FUNCTION } ScoreFunction;

typedef struct {
    const Description *about;
    size_t top;
    Results *results;
    ScoreFunction function;
} Classifier;

static Status parse_function(const char *name, ScoreFunction *function) {
    static const char *const names[] = {"softmax", "sigmoid", "none"};
    for (*function = SOFTMAX; *function < USUAL_FUNCTION; ++*function)
        if (name && str_equal(name, names[*function])) return OK;
    if (!name) return OK;
    return fail(ERR_ARGUMENT, "unknown function '%s'; there are softmax, sigmoid and none", name);
}

static ScoreFunction usual_function(ProblemType problem, size_t label_count) {
    if (problem == PROBLEM_REGRESSION) return NO_FUNCTION;
    return problem == PROBLEM_MULTI_LABEL || label_count == 1 ? SIGMOID : SOFTMAX;
}

static Status read_labels(void *context, Sequence *sequence, const Rows *logits) {
    const Classifier *classifier = context;
    ScoreFunction function = classifier->function;
    if (function == USUAL_FUNCTION)
        function = usual_function(classifier->about->problem_type, logits->width);
    SCOPED_ARENA Arena arena = {};
    float *scores = arena_new(&arena, float, logits->width);
    TRY_ALLOC(scores);
    if (function == NO_FUNCTION)
        copy_bytes(scores, logits->numbers[0], logits->width * sizeof *scores);
    else if (function == SIGMOID)
        kernels()->sigmoid(logits->numbers[0], scores, logits->width);
    else
        kernels()->softmax(logits->numbers[0], scores, logits->width);

    Ranking best;
    TRY(rank_scores(scores, logits->width, classifier->top, &arena, &best));
    for (size_t i = 0; i < best.count; i++) {
        Finding finding = {.score = best.items[i].score, .id = (int64_t)best.items[i].index};
        TRY(label_name(classifier->about, best.items[i].index, &arena, &finding.label));
        TRY(results_add(classifier->results, sequence->text, finding));
    }
    return OK;
}

Status task_classify(Runner *runner, Texts texts, ClassifySettings settings, Results *results) {
    Classifier classifier = {&runner->bundle->about, MAX(settings.top, 1), results};
    TRY(parse_function(settings.function, &classifier.function));
    BatchJob job = {.kind = ROW_PER_SEQUENCE, .read = read_labels, .context = &classifier};
    TRY(find_task_output(runner, TASK_TEXT_CLASSIFICATION, ROLE_LOGITS, &job.outputs[0]));
    EncodeJob encoding = {};
    size_t *limit = &encoding.options.max_length;
    TRY(find_max_length(runner, limit));
    if (settings.max_length && (!*limit || settings.max_length < *limit))
        *limit = settings.max_length;
    SCOPED_ARENA Arena arena = {};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    return run_batches(runner, &sequences, &job);
}
