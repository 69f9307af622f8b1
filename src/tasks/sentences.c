// The two tasks of sentence-transformers: SentenceTransformer.encode and CrossEncoder.predict.
#include "kernels/kernels.h"
#include "tasks/batch.h"

typedef struct {
    const Bundle *bundle;
    Results *results;
} Reader;

static Status find_prompt(const Bundle *bundle, const char *name, const char **prompt) {
    const Description *about = &bundle->about;
    SCOPED_BUFFER Buffer names = {};
    for (size_t i = 0; i < about->prompt_count; i++) {
        *prompt = about->prompts[i].text;
        if (str_equal(about->prompts[i].name, name)) return OK;
        TRY(buffer_printf(&names, "%s%s", i ? ", " : "", about->prompts[i].name));
    }
    return fail(ERR_ARGUMENT, "%s has no prompt named '%s'; it has %s", bundle->name, name,
                names.size ? names.data : "none");
}

static Status run_sentences(Runner *runner, Texts texts, const char *prompt_name,
                            const char *prompt, const BatchJob *job, Results *results) {
    const Bundle *bundle = runner->bundle;
    if (prompt && prompt_name) return fail(ERR_ARGUMENT, "give a prompt or its name, not both");
    if (!prompt && !prompt_name) prompt_name = bundle->about.default_prompt;
    if (prompt_name) TRY(find_prompt(bundle, prompt_name, &prompt));
    EncodeJob encoding = {.lower_case = bundle->about.lower_case,
                          .prefix = span_of(prompt ? prompt : "")};
    if (encoding.prefix.size && bundle->about.pooling_skips_prompt)
        return fail(ERR_UNSUPPORTED, "%s leaves prompts out of its pooling, which sard cannot do",
                    bundle->name);
    TRY(find_max_length(runner, &encoding.options.max_length));
    SCOPED_ARENA Arena arena = {};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    return run_batches(runner, &sequences, job);
}

static Status read_vector(void *context, Sequence *sequence, const Rows *vector) {
    const Reader *reader = context;
    Results *results = reader->results;
    size_t limit = reader->bundle->about.truncate_dim;
    size_t width = limit ? MIN(limit, vector->width) : vector->width;
    if (!results->vectors) {
        results->width = width;
        TRY_ALLOC(results->vectors =
                      arena_alloc(&results->arena, results->count, width * sizeof(float)));
    }
    if (width != results->width)
        return fail(ERR_UNSUPPORTED, "%s gives vectors of different widths", reader->bundle->name);
    copy_bytes(results->vectors + sequence->text * width, vector->numbers[0],
               width * sizeof(float));
    return OK;
}

Status task_embed(Runner *runner, Texts texts, const char *prompt_name, const char *prompt,
                  Results *results) {
    Reader reader = {runner->bundle, results};
    BatchJob job = {.kind = ROW_PER_SEQUENCE, .read = read_vector, .context = &reader};
    TRY(bundle_embedder(runner->bundle, &job.model, &job.outputs[0]));
    return run_sentences(runner, texts, prompt_name, prompt, &job, results);
}

static Status read_relevance(void *context, Sequence *sequence, const Rows *logits) {
    const Reader *reader = context;
    if (logits->width != 1)
        return fail(ERR_UNSUPPORTED, "%s gives %zu scores for a pair, and reranking needs one",
                    reader->bundle->name, logits->width);
    Finding finding = {.score = logits->numbers[0][0]};
    if (reader->bundle->about.score_activation != SCORE_IDENTITY)
        kernels()->sigmoid(logits->numbers[0], &finding.score, 1);
    return results_add(reader->results, sequence->text, finding);
}

Status task_rerank(Runner *runner, Texts texts, Results *results) {
    Reader reader = {runner->bundle, results};
    BatchJob job = {.kind = ROW_PER_SEQUENCE, .read = read_relevance, .context = &reader};
    TRY(find_task_output(runner, TASK_TEXT_CLASSIFICATION, ROLE_LOGITS, &job.outputs[0]));
    if (runner->bundle->about.score_activation == SCORE_UNSUPPORTED)
        return fail(ERR_UNSUPPORTED, "%s scores through an activation that sard lacks",
                    runner->bundle->name);
    return run_sentences(runner, texts, nullptr, nullptr, &job, results);
}
