#include "text_tasks.h"

#include <inttypes.h>

#include "output.h"
#include "process.h"

static sard_status classify(sard_session *session, const Arguments *arguments, sard_batch batch,
                            sard_results **results) {
    sard_classify_options options = {sizeof options, arguments->top};
    return sard_classify(session, batch.texts, batch.pairs, batch.count, &options, results);
}

static sard_status embed(sard_session *session, const Arguments *arguments, sard_batch batch,
                         sard_results **results) {
    sard_embed_options options = {sizeof options, arguments->prompt, arguments->prompt_text};
    return sard_embed(session, batch.texts, batch.count, &options, results);
}

static sard_status rerank(sard_session *session, const Arguments *arguments, sard_batch batch,
                          sard_results **results) {
    (void)arguments;
    return sard_rerank(session, batch.texts, batch.pairs, batch.count, results);
}

static sard_status tag(sard_session *session, const Arguments *arguments, sard_batch batch,
                       sard_results **results) {
    sard_tag_options options = {sizeof options, arguments->aggregation_strategy, arguments->stride};
    return sard_tag(session, batch.texts, batch.count, &options, results);
}

static sard_status answer(sard_session *session, const Arguments *arguments, sard_batch batch,
                          sard_results **results) {
    sard_answer_options options = {.size = sizeof options,
                                   .top = arguments->top,
                                   .max_length = arguments->max_length,
                                   .stride = arguments->stride,
                                   .max_answer_length = arguments->max_answer_length,
                                   .allow_no_answer = arguments->allow_no_answer};
    return sard_answer(session, batch.texts, batch.pairs, batch.count, &options, results);
}

static sard_status fill(sard_session *session, const Arguments *arguments, sard_batch batch,
                        sard_results **results) {
    sard_fill_options options = {sizeof options, arguments->top};
    return sard_fill(session, batch.texts, batch.count, &options, results);
}

static sard_status generate(sard_session *session, const Arguments *arguments, sard_batch batch,
                            sard_results **results) {
    sard_generate_options options = {sizeof options, arguments->settings.items,
                                     arguments->settings.count, arguments->stream,
                                     arguments->stream_context};
    return sard_generate(session, batch.texts, batch.count, &options, results);
}

static sard_status tokenize(sard_session *session, const Arguments *arguments, sard_batch batch,
                            sard_results **results) {
    bool prints_offsets = arguments->json && strcmp(arguments->command, "tokenize") == 0;
    sard_tokenize_options options = {sizeof options, arguments->max_length,
                                     arguments->no_special_tokens, !prints_offsets};
    return sard_tokenize(session, batch.texts, batch.pairs, batch.count, &options, results);
}

typedef void PrintItem(const Printer *printer, const sard_item *item);

// Prints the items from `begin` to `end`: in JSON as a list or as the one item, and otherwise
// between tabs.
static void print_items(const Printer *printer, size_t row, size_t begin, size_t end, bool is_list,
                        PrintItem *print_item) {
    bool json = printer->arguments->json;
    if (json && is_list) fputc('[', printer->stream);
    for (size_t i = begin; i < end; i++) {
        if (i > begin) fputs(json ? ", " : "\t", printer->stream);
        print_item(printer, sard_results_item(printer->results, row, i));
    }
    if (json && is_list) fputc(']', printer->stream);
}

static size_t item_count(const Printer *printer, size_t row) {
    return sard_results_row(printer->results, row)->item_count;
}

// Starts an item with a text under a key, and its score. Returns whether JSON must follow.
static bool start_item(const Printer *printer, const char *key, sard_text text, float score) {
    FILE *stream = printer->stream;
    if (!printer->arguments->json) {
        print_safely(stream, text);
        fprintf(stream, " %.4f", (double)score);
        return false;
    }
    fprintf(stream, "{\"%s\": ", key);
    print_json_string(stream, text);
    fputs(", \"score\": ", stream);
    print_float(stream, score, true);
    return true;
}

static void print_label(const Printer *printer, const sard_item *item) {
    if (start_item(printer, "label", item->label, item->score)) fputc('}', printer->stream);
}

static void print_labels(const Printer *printer, size_t row) {
    print_items(printer, row, 0, item_count(printer, row), printer->arguments->top, print_label);
}

static void print_entity(const Printer *printer, const sard_item *item) {
    FILE *stream = printer->stream;
    const char *strategy = printer->arguments->aggregation_strategy;
    bool is_token = strategy && strcmp(strategy, "none") == 0;
    if (!printer->arguments->json) print_safely(stream, item->text), fputs(": ", stream);
    if (!start_item(printer, is_token ? "entity" : "entity_group", item->label, item->score))
        return;
    if (is_token) fprintf(stream, ", \"index\": %zu", item->position);
    fputs(", \"word\": ", stream);
    print_json_string(stream, item->text);
    fprintf(stream, ", \"start\": %zu, \"end\": %zu}", item->start, item->end);
}

static void print_entities(const Printer *printer, size_t row) {
    print_items(printer, row, 0, item_count(printer, row), true, print_entity);
}

static void print_answer(const Printer *printer, const sard_item *item) {
    if (start_item(printer, "answer", item->text, item->score))
        fprintf(printer->stream, ", \"start\": %zu, \"end\": %zu}", item->start, item->end);
}

static void print_answers(const Printer *printer, size_t row) {
    print_items(printer, row, 0, item_count(printer, row), printer->arguments->top, print_answer);
}

static void print_candidate(const Printer *printer, const sard_item *item) {
    if (!start_item(printer, "token_str", item->label, item->score)) return;
    fprintf(printer->stream, ", \"token\": %" PRId64 ", \"sequence\": ", item->id);
    print_json_string(printer->stream, item->text);
    fputc('}', printer->stream);
}

// Like the pipeline, a text with several masks gets a list for each.
static void print_candidates(const Printer *printer, size_t row) {
    size_t count = item_count(printer, row);
    size_t masks = sard_results_item(printer->results, row, count - 1)->position + 1;
    size_t each = count / masks;
    bool json = printer->arguments->json;
    if (json && masks > 1) fputc('[', printer->stream);
    for (size_t mask = 0; mask < masks; mask++) {
        if (mask > 0) fputs(json ? ", " : "\t|\t", printer->stream);
        print_items(printer, row, mask * each, (mask + 1) * each, true, print_candidate);
    }
    if (json && masks > 1) fputc(']', printer->stream);
}

static void print_vector(const Printer *printer, size_t row) {
    size_t width;
    const float *vectors = sard_results_vectors(printer->results, &width);
    bool json = printer->arguments->json;
    if (json) fputc('[', printer->stream);
    for (size_t i = 0; i < width; i++) {
        if (i > 0) fputs(json ? ", " : " ", printer->stream);
        print_float(printer->stream, vectors[row * width + i], json);
    }
    if (json) fputc(']', printer->stream);
}

// Token ids come by the million, and fprintf would take longer than the tokenizer.
static void print_ids(FILE *stream, const sard_row *tokens, const char *separator) {
    flockfile(stream);
    for (size_t i = 0; i < tokens->token_count; i++) {
        for (const char *at = separator; i > 0 && *at; at++) putc_unlocked(*at, stream);
        char digits[10];
        size_t count = 0;
        for (uint32_t rest = (uint32_t)tokens->ids[i]; rest > 0 || count == 0; rest /= 10)
            digits[count++] = (char)('0' + rest % 10);
        while (count > 0) putc_unlocked(digits[--count], stream);
    }
    funlockfile(stream);
}

static void print_tokens(const Printer *printer, size_t row) {
    FILE *stream = printer->stream;
    const sard_row *tokens = sard_results_row(printer->results, row);
    if (!printer->arguments->json) {
        print_ids(stream, tokens, " ");
        return;
    }
    fputs("{\"ids\": [", stream);
    print_ids(stream, tokens, ", ");
    fputs("], \"tokens\": [", stream);
    for (size_t i = 0; i < tokens->token_count; i++) {
        if (i > 0) fputs(", ", stream);
        print_json_string(stream, sard_model_token(printer->model, tokens->ids[i]));
    }
    fputs("], \"offsets\": [", stream);
    for (size_t i = 0; i < tokens->token_count; i++)
        fprintf(stream, "%s[%" PRIu32 ", %" PRIu32 "]", i ? ", " : "", tokens->offsets[2 * i],
                tokens->offsets[2 * i + 1]);
    fputs("]}", stream);
}

static void print_continuation(const Printer *printer, size_t row) {
    FILE *stream = printer->stream;
    sard_text text = sard_results_item(printer->results, row, 0)->text;
    if (!printer->arguments->json) {
        if (!printer->arguments->stream) print_safely(stream, text);
        return;
    }
    fputs("{\"text\": ", stream);
    print_json_string(stream, text);
    fputs(", \"ids\": [", stream);
    print_ids(stream, sard_results_row(printer->results, row), ", ");
    fputs("]}", stream);
}

static const TextTask tasks[] = {
    {"classify", "text-classification", true, nullptr, classify, print_labels},
    {"embed", "feature-extraction", false, nullptr, embed, print_vector},
    {"rerank", "text-classification", true, "--query", rerank, nullptr},
    {"tag", "token-classification", false, nullptr, tag, print_entities},
    {"answer", "question-answering", true, "--question", answer, print_answers},
    {"fill", "fill-mask", false, nullptr, fill, print_candidates},
    {"generate", "text-generation", false, nullptr, generate, print_continuation},
    {"generate", "text2text-generation", false, nullptr, generate, print_continuation},
    {"tokenize", nullptr, true, nullptr, tokenize, print_tokens},
};

const TextTask *find_text_task(const char *name) {
    for (const TextTask *task = tasks; name && task < tasks + COUNT_OF(tasks); task++)
        if (strcmp(task->name, name) == 0 || (task->head && strcmp(task->head, name) == 0))
            return task;
    return nullptr;
}

void check_pairing(const TextTask *task, const Arguments *arguments) {
    bool has_pairs = arguments->query || arguments->question || arguments->pairs.count ||
                     arguments->columns.count > 1;
    if (has_pairs && !task->takes_pairs)
        die(EXIT_WRONG_CALL, "%s takes single texts, not pairs", task->name);
    if (!has_pairs && task->pair_flag)
        die(EXIT_WRONG_CALL, "%s needs %s, or --column twice", task->name, task->pair_flag);
}

sard_purpose task_purpose(const TextTask *task) {
    return task->head ? SARD_FOR_RUNNING : SARD_FOR_TOKENIZING;
}

sard_results *call_task(const TextTask *task, sard_session *session, const Arguments *arguments,
                        sard_batch batch) {
    sard_results *results;
    sard_status status = task->call(session, arguments, batch, &results);
    size_t index;
    if (status != SARD_OK && sard_session_failed_text(session, &index))
        die(EXIT_FAILED, "%s %zu: %s", batch.lines ? "line" : "text",
            batch.lines ? batch.lines[index] : index + 1, sard_last_error());
    check(status);
    return results;
}
