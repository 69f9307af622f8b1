// Entities, as transformers' token-classification pipeline finds them when given a stride.
#include <stdlib.h>

#include "kernels/kernels.h"
#include "tasks/batch.h"
#include "tasks/scores.h"

enum { MAX_DEFAULT_STRIDE = 128 };

// How a word that has several tokens gets its label. The first two label each token by itself.
typedef enum { NONE, SIMPLE, FIRST, AVERAGE, MAXIMUM } Strategy;
static const char *const strategy_names[] = {"none", "simple", "first", "average", "max"};

typedef struct {
    const Description *about;
    const Tokenizer *tokenizer;
    const Span *texts;
    Strategy strategy;
    size_t stride;
    Arena *arena; // for what the windows find, until they are merged
} Tagger;

// The tokens of one window that come from its text.
typedef struct {
    const Encoding *encoding;
    Span text;
    size_t begin, end;
    size_t label_count;
    float *scores; // a row for each token of the encoding
    Span *words;   // likewise
    Arena *arena;
} Window;

static void find_text_tokens(const Encoding *encoding, size_t *begin, size_t *end) {
    for (*begin = 0; *begin < encoding->count && encoding->sequence_ids[*begin] < 0;) ++*begin;
    for (*end = *begin; *end < encoding->count && encoding->sequence_ids[*end] >= 0;) ++*end;
}

static size_t count_characters(Span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += (text.data[i] & 0xc0) != 0x80;
    return count;
}

// The pipeline's own test, which looks at lengths and spaces and not at word ids.
static bool continues_word(const Tagger *tagger, const Window *window, size_t token) {
    const TokenizerInfo *info = tokenizer_info(tagger->tokenizer);
    const Encoding *encoding = window->encoding;
    if (encoding->ids[token] == info->unk_id) return false;
    TokenRange range = encoding->offsets[token];
    if (info->kind == TOKENIZER_WORDPIECE)
        return count_characters(window->words[token]) != range.end - range.start;
    size_t start = encoding->byte_offsets[token].start;
    return start > 0 && window->text.data[start - 1] != ' ' &&
           (start == window->text.size || window->text.data[start] != ' ');
}

static Status join_words(const Tagger *tagger, const Span *words, size_t count, Arena *arena,
                         Span *joined) {
    SCOPED_BUFFER Buffer text = {};
    TRY(tokenizer_join(tagger->tokenizer, words, count, &text));
    *joined = (Span){arena_span(arena, buffer_span(&text)), text.size};
    TRY_ALLOC(joined->data);
    return OK;
}

// Labels the tokens from `begin` to `end`, which are one word or one token.
static Status label_word(const Tagger *tagger, const Window *window, size_t begin, size_t end,
                         Finding *word) {
    size_t width = window->label_count, count = end - begin;
    float *scores = window->scores + begin * width;
    if (tagger->strategy == AVERAGE) {
        for (size_t i = width; i < count * width; i++) scores[i % width] += scores[i];
        for (size_t i = 0; i < width; i++) scores[i] /= (float)count;
    }
    Scored best = {scores[0], 0};
    for (size_t token = 0; token < (tagger->strategy == MAXIMUM ? count : 1); token++)
        for (size_t label = 0; label < width; label++)
            if (scores[token * width + label] > best.score)
                best = (Scored){scores[token * width + label], label};
    *word = (Finding){.score = best.score,
                      .text = window->words[begin],
                      .id = (int64_t)best.index,
                      .position = begin,
                      .start = window->encoding->offsets[begin].start,
                      .end = window->encoding->offsets[end - 1].end};
    TRY(label_name(tagger->about, best.index, tagger->arena, &word->label));
    if (tagger->strategy <= SIMPLE) return OK;
    return join_words(tagger, window->words + begin, count, window->arena, &word->text);
}

static bool has_prefix(Span label, char letter) {
    return label.size >= 2 && label.data[0] == letter && label.data[1] == '-';
}

static Span without_prefix(Span label) {
    bool prefixed = has_prefix(label, 'B') || has_prefix(label, 'I');
    return prefixed ? (Span){label.data + 2, label.size - 2} : label;
}

static bool continues_entity(const Finding *word) {
    return !has_prefix(word->label, 'B') &&
           span_equal(without_prefix(word->label), without_prefix(word[-1].label));
}

static Status add_group(const Tagger *tagger, const Window *window, const Finding *words,
                        size_t count, Findings *entities) {
    Finding group = words[0];
    const char *dash = memchr(group.label.data, '-', group.label.size);
    if (dash) group.label = span_of(dash + 1);
    if (span_is(group.label, "O")) return OK;
    Span *texts = arena_new(window->arena, Span, count);
    TRY_ALLOC(texts);
    double total = 0;
    for (size_t i = 0; i < count; i++) total += words[i].score, texts[i] = words[i].text;
    group.score = (float)(total / (double)count);
    group.end = words[count - 1].end;
    TRY(join_words(tagger, texts, count, tagger->arena, &group.text));
    return arena_push(tagger->arena, entities, group);
}

static Status find_entities(const Tagger *tagger, const Window *window, Findings *entities) {
    Finding *words = arena_new(window->arena, Finding, window->end - window->begin);
    TRY_ALLOC(words);
    size_t count = 0;
    for (size_t begin = window->begin, end; begin < window->end; begin = end) {
        end = begin + 1;
        while (tagger->strategy > SIMPLE && end < window->end &&
               continues_word(tagger, window, end))
            end++;
        TRY(label_word(tagger, window, begin, end, &words[count++]));
    }
    for (size_t begin = 0, end; begin < count; begin = end) {
        end = begin + 1;
        if (tagger->strategy != NONE) {
            while (end < count && continues_entity(&words[end])) end++;
            TRY(add_group(tagger, window, words + begin, end - begin, entities));
        } else if (!span_is(words[begin].label, "O")) {
            TRY(arena_push(tagger->arena, entities, words[begin]));
        }
    }
    return OK;
}

static Status read_window(void *context, Sequence *sequence, const Rows *logits) {
    const Tagger *tagger = context;
    const Encoding *encoding = &sequence->encoding;
    SCOPED_ARENA Arena arena = {};
    size_t width = logits->width;
    Window window = {encoding, tagger->texts[sequence->text], .label_count = width,
                     .arena = &arena};
    find_text_tokens(encoding, &window.begin, &window.end);
    TRY_ALLOC(window.scores = arena_new(&arena, float, encoding->count *width));
    TRY_ALLOC(window.words = arena_new(&arena, Span, encoding->count));
    for (size_t i = window.begin; i < window.end; i++) {
        kernels()->softmax(logits->numbers[0] + i * width, window.scores + i * width, width);
        TokenRange bytes = encoding->byte_offsets[i];
        window.words[i] = encoding->ids[i] == tokenizer_info(tagger->tokenizer)->unk_id
                              ? (Span){window.text.data + bytes.start, bytes.end - bytes.start}
                              : tokenizer_token(tagger->tokenizer, encoding->ids[i]);
    }
    return find_entities(tagger, &window, &sequence->findings);
}

// Lists the windows' findings with positions that count through the whole text. Ungrouped tokens
// that two windows share come from the one in which they lie further from the edge.
static Status collect_windows(const Tagger *tagger, const Sequence *first, Findings *all) {
    size_t skipped = 0;
    for (const Sequence *window = first; window; window = window->next) {
        size_t begin, end;
        find_text_tokens(&window->encoding, &begin, &end);
        size_t own_begin = window == first ? begin : begin + tagger->stride / 2;
        size_t own_end = window->next ? end - (tagger->stride + 1) / 2 : end;
        for (size_t i = 0; i < window->findings.count; i++) {
            Finding finding = window->findings.items[i];
            bool is_own = finding.position >= own_begin && finding.position < own_end;
            finding.position += skipped;
            if (is_own || tagger->strategy != NONE) TRY(arena_push(tagger->arena, all, finding));
        }
        skipped += end - begin - tagger->stride;
    }
    return OK;
}

static int leftmost_first(const void *left, const void *right) {
    const Finding *a = *(Finding *const *)left, *b = *(Finding *const *)right;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    return (a > b) - (a < b);
}

// Of entities that overlap, the longest stays, and of equally long ones the surest.
static Status drop_overlaps(Arena *arena, Findings *all) {
    Finding **sorted = arena_new(arena, Finding *, all->count);
    TRY_ALLOC(sorted);
    for (size_t i = 0; i < all->count; i++) sorted[i] = &all->items[i];
    qsort(sorted, all->count, sizeof *sorted, leftmost_first);
    Findings kept = {};
    for (size_t i = 0; i < all->count; i++) {
        Finding *next = sorted[i], *last = kept.count ? &kept.items[kept.count - 1] : nullptr;
        if (!last || next->start >= last->end) {
            TRY(arena_push(arena, &kept, *next));
            continue;
        }
        size_t length = next->end - next->start, last_length = last->end - last->start;
        if (length > last_length || (length == last_length && next->score > last->score))
            *last = *next;
    }
    *all = kept;
    return OK;
}

static Status parse_strategy(const char *name, Strategy *strategy) {
    for (*strategy = NONE; *strategy <= MAXIMUM; ++*strategy)
        if (str_equal(name, strategy_names[*strategy])) return OK;
    return fail(ERR_ARGUMENT,
                "unknown aggregation strategy '%s'; there are none, simple, first, average and max",
                name);
}

Status task_tag(Runner *runner, Texts texts, const char *strategy, size_t stride,
                Results *results) {
    SCOPED_ARENA Arena arena = {};
    Tagger tagger = {&runner->bundle->about, .texts = texts.first, .arena = &arena};
    TRY(parse_strategy(strategy ? strategy : "simple", &tagger.strategy));
    BatchJob job = {.kind = ROW_PER_TOKEN, .read = read_window, .context = &tagger};
    TRY(find_task_output(runner, TASK_TOKEN_CLASSIFICATION, ROLE_LOGITS, &job.outputs[0]));
    TRY(bundle_tokenizer(runner->bundle, &tagger.tokenizer));

    size_t limit;
    TRY(find_max_length(runner, &limit));
    if (limit && stride &&
        stride >= limit - MIN(limit, tokenizer_info(tagger.tokenizer)->special_count[0]))
        return fail(ERR_ARGUMENT, "a stride of %zu is too long for windows of %zu", stride, limit);
    tagger.stride = stride && limit ? stride : MIN(limit / 4, MAX_DEFAULT_STRIDE);
    EncodeJob encoding = {{.max_length = limit, .stride = tagger.stride, .offsets = true},
                          .windows = true};
    Sequences sequences;
    TRY(encode_texts(runner, texts, &encoding, &arena, &sequences, results));
    TRY(run_batches(runner, &sequences, &job));

    for (size_t text = 0; text < texts.count; text++) {
        Findings all = {};
        TRY(collect_windows(&tagger, sequences.first[text], &all));
        if (sequences.first[text]->next && tagger.strategy != NONE)
            TRY(drop_overlaps(&arena, &all));
        for (size_t i = 0; i < all.count; i++) TRY(results_add(results, text, all.items[i]));
    }
    return OK;
}
