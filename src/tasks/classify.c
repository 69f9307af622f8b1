// Labels for a text or a pair, as transformers' text-classification pipeline gives them.
#include "kernels/kernels.h"
#include "tasks/batch.h"
#include "tasks/scores.h"

typedef struct {
    const Description *about;
    size_t top;
    Results *results;
} Classifier;

static Status read_labels(void *context, Sequence *sequence, const Rows *logits) {
    const Classifier *classifier = context;
    ProblemType problem = classifier->about->problem_type;
    SCOPED_ARENA Arena arena = {0};
    float *scores = arena_new(&arena, float, logits->width);
    TRY_ALLOC(scores);
    if (problem == PROBLEM_REGRESSION)
        copy_bytes(scores, logits->numbers[0], logits->width * sizeof *scores);
    else if (problem == PROBLEM_MULTI_LABEL || logits->width == 1)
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

Status task_classify(Runner *runner, Texts texts, size_t top, Results *results) {
    Classifier classifier = {&runner->bundle->about, MAX(top, 1), results};
    BatchJob job = {.kind = ROW_PER_SEQUENCE, .read = read_labels, .context = &classifier};
    TRY(find_task_output(runner, TASK_TEXT_CLASSIFICATION, ROLE_LOGITS, &job.outputs[0]));
    EncodeJob encoding = {0};
    TRY(find_max_length(runner, &encoding.options.max_length));
    SCOPED_ARENA Arena arena = {0};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    return run_batches(runner, &sequences, &job);
}
