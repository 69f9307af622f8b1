#include "tasks/encode.h"

#include <stdatomic.h>
#include <utf8proc.h>

#include "base/interrupt.h"

// Less text than this is encoded sooner than the team wakes.
enum { TEAM_BYTES = 16 << 10, TEXTS_PER_TASK = 8 };

// One thread's state, on cache lines of its own.
typedef struct {
    Arena arena;
    Buffer prepared[2];
    char separation[CACHE_LINE];
} Worker;

typedef struct {
    Runner *runner;
    Texts texts;
    const EncodeJob *job;
    Sequences *sequences;
    Worker *workers;
    atomic_bool cancelled; // on the team, where only the calling thread can hear of it
} Work;

Status append_lower_case(Buffer *out, Span text) {
    enum { CAPITAL_DOTTED_I = 0x130 }; // the one letter that becomes two
    for (size_t at = 0; at < text.size;) {
        const uint8_t *bytes = (const uint8_t *)text.data + at;
        int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate(bytes, (ptrdiff_t)(text.size - at), &code);
        uint8_t lower[4];
        if (length < 1)
            buffer_append(out, bytes, 1);
        else if (code == CAPITAL_DOTTED_I)
            buffer_printf(out, "i\xcc\x87");
        else
            buffer_append(out, lower, (size_t)utf8proc_encode_char(utf8proc_tolower(code), lower));
        at += (size_t)MAX(length, 1);
    }
    return out->status;
}

static Status prepare_text(Span prefix, bool lower_case, Buffer *buffer, Span *text) {
    if (!prefix.size && !lower_case) return OK;
    buffer_clear(buffer);
    const Span parts[] = {prefix, *text};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        TRY(lower_case ? append_lower_case(buffer, parts[i])
                       : buffer_append(buffer, parts[i].data, parts[i].size));
    *text = buffer_span(buffer);
    return OK;
}

// Moves the arrays out of the encoder, which will reuse them.
static Status keep_encoding(Arena *arena, Encoding *kept) {
    size_t count = kept->count;
    TRY_ALLOC(kept->ids = arena_copy(arena, kept->ids, count * sizeof *kept->ids));
    TRY_ALLOC(kept->type_ids = arena_copy(arena, kept->type_ids, count));
    TRY_ALLOC(kept->sequence_ids = arena_copy(arena, kept->sequence_ids, count));
    if (!kept->offsets) return OK;
    size_t range_bytes = count * sizeof(TokenRange);
    TRY_ALLOC(kept->offsets = arena_copy(arena, kept->offsets, range_bytes));
    TRY_ALLOC(kept->byte_offsets = arena_copy(arena, kept->byte_offsets, range_bytes));
    TRY_ALLOC(kept->word_ids = arena_copy(arena, kept->word_ids, count * sizeof *kept->word_ids));
    return OK;
}

static Status encode_text(const Work *work, size_t index, int thread) {
    const EncodeJob *job = work->job;
    const Tokenizer *tokenizer = work->sequences->tokenizer;
    Worker *worker = &work->workers[thread];
    Encoder **encoder = &work->runner->encoders[thread];
    if (!*encoder) TRY(encoder_create(tokenizer, encoder));

    bool is_pair = work->texts.second != nullptr;
    Span first = work->texts.first[index], second = is_pair ? work->texts.second[index] : (Span){};
    TRY(prepare_text(job->prefix, job->lower_case, &worker->prepared[0], &first));
    TRY(prepare_text((Span){}, job->lower_case, &worker->prepared[1], &second));
    Encoding encoding;
    TRY(encoder_encode(*encoder, first, is_pair ? &second : nullptr, &job->options, &encoding));

    Sequence *windows = nullptr, **end = &windows;
    for (bool found = true; found;) {
        Sequence *sequence = arena_new(&worker->arena, Sequence, 1);
        TRY_ALLOC(sequence);
        *sequence = (Sequence){.encoding = encoding, .text = index, .next = *end};
        TRY(keep_encoding(&worker->arena, &sequence->encoding));
        *end = sequence;
        // A tokenizer that cuts on the left gives its windows from right to left.
        if (!tokenizer_info(tokenizer)->truncates_left) end = &sequence->next;
        if (!job->windows) break;
        TRY(encoder_next_window(*encoder, &encoding, &found));
    }
    work->sequences->first[index] = windows;
    return OK;
}

static void encode_range(void *context, size_t begin, size_t end, int thread) {
    Work *work = context;
    if (work->cancelled || interrupt_poll() != OK) {
        work->cancelled = true;
        return;
    }
    for (size_t i = begin; i < end; i++)
        if (encode_text(work, i, thread) != OK) return;
}

static bool is_worth_the_team(Texts texts) {
    size_t bytes = 0;
    for (size_t i = 0; i < texts.count && bytes < TEAM_BYTES; i++)
        bytes += texts.first[i].size + (texts.second ? texts.second[i].size : 0);
    return bytes >= TEAM_BYTES && texts.count > 1;
}

static void free_worker(void *pointer) {
    Worker *worker = pointer;
    arena_free(&worker->arena);
    buffer_free(&worker->prepared[0]);
    buffer_free(&worker->prepared[1]);
}

static Status start_workers(Work *work, Arena *arena) {
    Runner *runner = work->runner;
    size_t threads = (size_t)team_size(runner->team);
    if (!runner->encoders) TRY_ALLOC(runner->encoders = mem_zalloc(threads, sizeof(Encoder *)));
    TRY_ALLOC(work->workers = arena_new(arena, Worker, threads));
    for (size_t i = 0; i < threads; i++) TRY(arena_defer(arena, free_worker, &work->workers[i]));
    return OK;
}

Status encode_texts(Runner *runner, Texts texts, const EncodeJob *job, Arena *arena,
                    Sequences *sequences, Results *results) {
    TRY(bundle_tokenizer(runner->bundle, &sequences->tokenizer));
    TRY_ALLOC(sequences->first = arena_new(arena, Sequence *, texts.count));
    TRY_ALLOC(results->rows = arena_new(&results->arena, ResultRow, texts.count));
    sequences->text_count = results->count = texts.count;

    Work work = {runner, texts, job, sequences};
    TRY(start_workers(&work, arena));
    if (is_worth_the_team(texts)) {
        size_t grain = MIN(TEXTS_PER_TASK, ceil_div(texts.count, (size_t)team_size(runner->team)));
        team_for_ranges(runner->team, texts.count, grain, encode_range, &work);
        if (work.cancelled) return ERR_CANCELLED;
    }
    for (size_t i = 0; i < texts.count; i++) {
        // What failed on the team fails again here, where the caller can read the message.
        if (!sequences->first[i]) TRY(runner_blame(runner, i, encode_text(&work, i, 0)));
        for (const Sequence *window = sequences->first[i]; window; window = window->next) {
            results->rows[i].truncated = !job->windows && window->encoding.truncated;
            results->rows[i].token_count += window->encoding.count;
        }
    }
    return OK;
}

Status task_tokenize(Runner *runner, Texts texts, const EncodeOptions *options, Results *results) {
    Sequences sequences;
    EncodeJob job = {.options = *options};
    TRY(encode_texts(runner, texts, &job, &results->arena, &sequences, results));
    for (size_t i = 0; i < texts.count; i++)
        results->rows[i].encoding = &sequences.first[i]->encoding;
    return OK;
}
