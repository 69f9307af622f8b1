// Candidates for mask tokens, as transformers' fill-mask pipeline gives them.
#include "kernels/kernels.h"
#include "tasks/batch.h"
#include "tasks/logit_rows.h"
#include "tasks/scores.h"

enum { DEFAULT_CANDIDATES = 5 };

typedef struct {
    const Tokenizer *tokenizer;
    size_t top;
    Results *results;
} Filler;

// The text with one mask filled. Where there are others, they and the special tokens stay visible.
static Status decode_filled(const Filler *filler, const Encoding *encoding, size_t mask,
                            int32_t token, bool is_only_mask, Buffer *out) {
    SCOPED(mem_release) int32_t *ids = mem_alloc(encoding->count, sizeof *ids);
    TRY_ALLOC(ids);
    size_t count = 0;
    for (size_t i = 0; i < encoding->count; i++) {
        ids[count] = i == mask ? token : encoding->ids[i];
        count += ids[count] != tokenizer_info(filler->tokenizer)->pad_id;
    }
    return tokenizer_decode(filler->tokenizer, ids, count, is_only_mask ? DECODE_SKIP_SPECIAL : 0,
                            out);
}

static Status read_masks(void *context, Sequence *sequence, const Rows *logits) {
    const Filler *filler = context;
    const Encoding *encoding = &sequence->encoding;
    SCOPED(mem_release) float *scores = mem_alloc(logits->width, sizeof *scores);
    TRY_ALLOC(scores);
    for (size_t mask = 0, at = 0; mask < logits->count; mask++, at++) {
        while (encoding->ids[at] != tokenizer_info(filler->tokenizer)->mask_id) at++;
        kernels()->softmax(logits->numbers[0] + mask * logits->width, scores, logits->width);
        SCOPED_ARENA Arena arena = {};
        Ranking best;
        TRY(rank_scores(scores, logits->width, filler->top, &arena, &best));
        for (size_t i = 0; i < best.count; i++) {
            int32_t token = (int32_t)best.items[i].index;
            SCOPED_BUFFER Buffer word = {};
            SCOPED_BUFFER Buffer text = {};
            TRY(tokenizer_decode(filler->tokenizer, &token, 1, 0, &word));
            TRY(decode_filled(filler, encoding, at, token, logits->count == 1, &text));
            Finding finding = {best.items[i].score, buffer_span(&word), buffer_span(&text),
                               .id = token, .position = mask};
            TRY(results_add(filler->results, sequence->text, finding));
        }
    }
    return OK;
}

static Status require_mask(const Tokenizer *tokenizer, const Encoding *encoding) {
    int32_t mask_id = tokenizer_info(tokenizer)->mask_id;
    if (count_token(encoding, mask_id) > 0) return OK;
    Span mask = tokenizer_token(tokenizer, mask_id);
    if (!encoding->truncated) return fail(ERR_INVALID, "the text has no %.*s", SPAN_ARGS(mask));
    return fail(ERR_INVALID, "the text has no %.*s in the %zu tokens that the model takes",
                SPAN_ARGS(mask), encoding->count);
}

Status task_fill(Runner *runner, Texts texts, size_t top, Results *results) {
    Filler filler = {.top = top ? top : DEFAULT_CANDIDATES, .results = results};
    BatchJob job = {
        .edit = narrow_logits, .kind = ROW_PER_MASK, .read = read_masks, .context = &filler};
    TRY(find_task_output(runner, TASK_FILL_MASK, ROLE_LOGITS, &job.outputs[0]));
    TRY(bundle_tokenizer(runner->bundle, &filler.tokenizer));
    if (tokenizer_info(filler.tokenizer)->mask_id == NO_TOKEN)
        return fail(ERR_UNSUPPORTED, "the tokenizer of %s has no mask token", runner->bundle->name);

    EncodeJob encoding = {};
    TRY(find_max_length(runner, &encoding.options.max_length));
    SCOPED_ARENA Arena arena = {};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    for (size_t i = 0; i < texts.count; i++)
        TRY(runner_blame(runner, i, require_mask(filler.tokenizer, &sequences.first[i]->encoding)));
    return run_batches(runner, &sequences, &job);
}
