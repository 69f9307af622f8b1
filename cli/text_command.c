// Streams texts through a task: classify, embed, rerank, tag, answer, fill, generate or
// tokenize.
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "commands.h"
#include "output.h"
#include "process.h"
#include "text_tasks.h"
#include "texts.h"

enum { PREVIEW_BYTES = 72 };

// All that rerank keeps of a document.
typedef struct {
    size_t index;
    float score;
    uint8_t preview_size;
    bool is_longer;
    char preview[PREVIEW_BYTES];
} Ranked;

typedef struct {
    const Arguments *arguments;
    const TextTask *task;
    sard_model *model;
    sard_session *session;
    Output output;
    sard_file *matrix;
    Ranked *ranked;
    size_t text_count, cut_count;
} Stream;

static void keep_scores(Stream *stream, sard_batch batch, const sard_results *results) {
    for (size_t i = 0; i < batch.count; i++) {
        size_t index = stream->text_count + i;
        sard_text preview = text_prefix(batch.pairs[i], PREVIEW_BYTES);
        stream->ranked = grow(stream->ranked, index, sizeof(Ranked));
        stream->ranked[index] = (Ranked){index, sard_results_item(results, i, 0)->score,
                                         (uint8_t)preview.size, preview.size < batch.pairs[i].size};
        memcpy(stream->ranked[index].preview, preview.data, preview.size);
    }
}

static int best_first(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    float first = isnan(a->score) ? -INFINITY : a->score;
    float second = isnan(b->score) ? -INFINITY : b->score;
    if (first != second) return first > second ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void print_ranking(Stream *stream) {
    enum { LINES_PER_WRITE = 4096 };
    size_t count = stream->text_count, top = stream->arguments->top;
    FILE *out = stream->output.stream;
    qsort(stream->ranked, count, sizeof(Ranked), best_first);
    for (size_t i = 0; i < (top && top < count ? top : count); i++) {
        const Ranked *document = &stream->ranked[i];
        if (stream->arguments->json) {
            fprintf(out, "{\"index\": %zu, \"score\": ", document->index);
            print_float(out, document->score, true);
            fputs("}\n", out);
        } else {
            fprintf(out, "%zu\t%.4f\t", document->index, (double)document->score);
            print_safely(out, (sard_text){document->preview, document->preview_size});
            fputs(document->is_longer ? "...\n" : "\n", out);
        }
        if ((i + 1) % LINES_PER_WRITE == 0) output_send(&stream->output);
    }
}

static void write_vectors(Stream *stream, const sard_results *results, size_t count) {
    size_t width;
    const float *vectors = sard_results_vectors(results, &width);
    if (!stream->matrix)
        check(sard_file_create_matrix(stream->arguments->output, width, &stream->matrix));
    check(sard_file_write_rows(stream->matrix, vectors, count));
}

// One text shows the width, so that a bad path fails at once and no texts give an empty matrix.
static void start_matrix(Stream *stream) {
    sard_batch probe = {1, &(sard_text){"a", 1}};
    sard_results *results = call_task(stream->task, stream->session, stream->arguments, probe);
    write_vectors(stream, results, 0);
    sard_results_free(results);
}

static void answer_batch(Stream *stream, sard_batch batch) {
    sard_results *results = call_task(stream->task, stream->session, stream->arguments, batch);
    if (stream->matrix) {
        write_vectors(stream, results, batch.count);
    } else if (stream->task->print) {
        Printer printer = {stream->output.stream, stream->arguments, stream->model, results};
        for (size_t row = 0; row < batch.count; row++) {
            stream->task->print(&printer, row);
            fputc('\n', printer.stream);
        }
        output_send(&stream->output);
    } else {
        keep_scores(stream, batch, results);
    }
    for (size_t row = 0; row < batch.count; row++)
        stream->cut_count += sard_results_row(results, row)->truncated;
    stream->text_count += batch.count;
    sard_results_free(results);
}

static void show_texts_done(const Stream *stream, uint64_t bytes_read, uint64_t bytes_total) {
    char what[32];
    snprintf(what, sizeof what, "%zu texts", stream->text_count);
    show_progress(what, bytes_read, bytes_total);
}

static void answer_all(Stream *stream, TextSource *source) {
    // Someone who types the texts would type into the bar.
    bool shows_progress = source->reader && (stream->arguments->input || !isatty(STDIN_FILENO));
    uint64_t bytes_done = 0;
    for (sard_batch batch; (batch = next_texts(source)).count; bytes_done = batch.bytes_read) {
        if (shows_progress) show_texts_done(stream, bytes_done, batch.bytes_total);
        answer_batch(stream, batch);
    }
    hide_progress();
}

static bool print_piece(void *output, size_t index, sard_text piece, bool last) {
    (void)index, (void)last;
    print_with_newlines(((Output *)output)->stream, piece);
    output_send(output);
    return true;
}

void text_command(const Arguments *given) {
    Arguments own = *given, *arguments = &own;
    Stream stream = {arguments, find_text_task(arguments->command)};
    // A lone prompt's text is printed as it comes, and need not keep to one line.
    if (own.operands.count == 1 && !own.json) own.stream = print_piece;
    own.stream_context = &stream.output;
    check_pairing(stream.task, arguments);
    bool writes_matrix = arguments->output && ends_with(arguments->output, ".npy");
    if (writes_matrix && (strcmp(stream.task->name, "embed") != 0 || arguments->json))
        die(EXIT_WRONG_CALL, "an .npy file takes the vectors of embed, without --json");

    TextSource source = open_texts(arguments, arguments->operands);
    stream.model = open_model(arguments, task_purpose(stream.task), stream.task->head);
    stream.session = open_session(arguments, stream.model);
    output_start(&stream.output, writes_matrix ? nullptr : arguments->output);
    if (writes_matrix) start_matrix(&stream);
    answer_all(&stream, &source);
    if (stream.ranked) print_ranking(&stream);
    if (stream.matrix) check(sard_file_commit(stream.matrix));
    output_finish(&stream.output);
    if (stream.cut_count)
        note("cut %zu of %zu texts that were too long", stream.cut_count, stream.text_count);

    free(stream.ranked);
    sard_file_free(stream.matrix);
    sard_session_free(stream.session);
    sard_model_free(stream.model);
    close_texts(&source);
}
