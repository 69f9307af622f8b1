#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "commands.h"
#include "output.h"
#include "process.h"
#include "tensors.h"
#include "text_tasks.h"
#include "texts.h"

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 100000, WARM_UPS = 3, WARM_UP_TEXTS = 16 };
static constexpr double DEFAULT_SECONDS = 2;

// A task on texts or, if `task` is nullptr, the graph on tensors.
typedef struct {
    const Arguments *arguments;
    const TextTask *task;
    sard_batch texts;
    Tensors tensors;
    const char *instruction_set;
} Workload;

typedef struct {
    double *seconds; // per round
    size_t count;
    double total;
} Timings;

static bool wants_round(const Arguments *arguments, const Timings *timings, double budget) {
    if (arguments->rounds) return timings->count < arguments->rounds;
    return timings->count < MIN_ROUNDS || (timings->total < budget && timings->count < MAX_ROUNDS);
}

static void end_round(Timings *timings, double start) {
    double seconds = seconds_now() - start;
    timings->seconds = grow(timings->seconds, timings->count, sizeof *timings->seconds);
    timings->seconds[timings->count++] = seconds;
    timings->total += seconds;
}

static int rising(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// Prints the best and the median round in milliseconds, over `divisor`, and frees the timings.
static void print_timings(FILE *stream, Timings *timings, size_t divisor, bool json) {
    if (!timings->seconds) return;
    qsort(timings->seconds, timings->count, sizeof *timings->seconds, rising);
    double scale = 1e3 / (double)divisor;
    fprintf(stream,
            json ? "\"best_ms\": %.6g, \"median_ms\": %.6g, \"rounds\": %zu"
                 : "best %.4g ms, median %.4g ms of %zu rounds\n",
            timings->seconds[0] * scale, timings->seconds[timings->count / 2] * scale,
            timings->count);
    free(timings->seconds);
}

// Does the work once, on no more than `limit` texts, and returns how many tokens they had.
static size_t work(const Workload *workload, sard_session *session, size_t limit) {
    const Arguments *arguments = workload->arguments;
    if (!workload->task) {
        sard_run_options options = {sizeof options, .no_rewrites = arguments->no_rewrites};
        const sard_tensor *outputs;
        size_t count;
        check(sard_run(session, workload->tensors.items, workload->tensors.count, &options,
                       &outputs, &count));
        return 0;
    }
    sard_batch all = workload->texts;
    size_t count = all.count < limit ? all.count : limit, tokens = 0;
    size_t step = arguments->one_at_a_time ? 1 : count;
    for (size_t first = 0; first < count; first += step) {
        sard_batch batch = {step, all.texts + first, all.pairs ? all.pairs + first : nullptr};
        sard_results *results = call_task(workload->task, session, arguments, batch);
        for (size_t row = 0; row < step; row++)
            tokens += sard_results_row(results, row)->token_count;
        sard_results_free(results);
    }
    return tokens;
}

typedef struct {
    sard_operator_time *items;
    size_t count;
} Profile;

static Profile copy_profile(sard_session *session) {
    const sard_operator_time *times;
    Profile profile;
    check(sard_session_profile(session, &times, &profile.count));
    profile.items = allocate(profile.count, sizeof *times);
    for (size_t i = 0; i < profile.count; i++) profile.items[i] = times[i];
    return profile;
}

static int slowest_first(const void *left, const void *right) {
    const sard_operator_time *a = left, *b = right;
    return rising(&b->seconds, &a->seconds);
}

// Per round, without what the warm-up took.
static void print_profile(FILE *stream, Profile profile, Profile warm_up, const Timings *timings,
                          bool json) {
    for (size_t i = 0; i < profile.count; i++) {
        for (size_t j = 0; j < warm_up.count; j++) {
            if (strcmp(profile.items[i].name, warm_up.items[j].name) != 0) continue;
            profile.items[i].calls -= warm_up.items[j].calls;
            profile.items[i].seconds -= warm_up.items[j].seconds;
        }
    }
    qsort(profile.items, profile.count, sizeof *profile.items, slowest_first);
    fputs(json ? ", \"profile\": [" : "\noperator                  calls   ms a round   share\n",
          stream);
    for (size_t i = 0; i < profile.count; i++) {
        sard_operator_time time = profile.items[i];
        if (json && i > 0) fputs(", ", stream);
        fprintf(stream,
                json ? "{\"operator\": \"%s\", \"calls\": %zu, \"ms\": %.6g, \"percent\": %.4g}"
                     : "%-24s %6zu %12.3f %6.1f%%\n",
                time.name, time.calls / timings->count, 1e3 * time.seconds / (double)timings->count,
                100 * time.seconds / timings->total);
    }
    if (json) fputc(']', stream);
}

static void print_setting(FILE *stream, const Workload *workload, size_t tokens, int threads) {
    const Arguments *arguments = workload->arguments;
    const char *name = workload->task ? workload->task->name : "run";
    size_t texts = workload->texts.count;
    if (arguments->json)
        fprintf(stream,
                "{\"task\": \"%s\", \"texts\": %zu, \"tokens\": %zu, \"one_at_a_time\": %s, "
                "\"threads\": %d, \"instruction_set\": \"%s\", ",
                name, texts, tokens, arguments->one_at_a_time ? "true" : "false", threads,
                workload->instruction_set);
    else if (workload->task)
        fprintf(stream, "%s: %zu x %.1f tokens, %s; %d threads, %s\nper text: ", name, texts,
                (double)tokens / (double)texts,
                arguments->one_at_a_time ? "one at a time" : "in batches", threads,
                workload->instruction_set);
    else
        fprintf(stream, "%s: %d threads, %s\nper run: ", name, threads, workload->instruction_set);
}

static void time_work(FILE *stream, const Workload *workload, const sard_model *model) {
    const Arguments *arguments = workload->arguments;
    sard_session *session = open_session(arguments, model);
    for (int i = 0; i < WARM_UPS; i++) work(workload, session, WARM_UP_TEXTS);
    Profile warm_up = arguments->profile ? copy_profile(session) : (Profile){};
    Timings timings = {};
    size_t tokens;
    do {
        double start = seconds_now();
        tokens = work(workload, session, SIZE_MAX);
        end_round(&timings, start);
    } while (wants_round(arguments, &timings, DEFAULT_SECONDS));

    print_setting(stream, workload, tokens, sard_session_threads(session));
    print_timings(stream, &timings, workload->task ? workload->texts.count : 1, arguments->json);
    if (arguments->profile)
        print_profile(stream, copy_profile(session), warm_up, &timings, arguments->json);
    if (arguments->json) fputs("}\n", stream);
    sard_session_free(session);
}

// The caller frees the data.
static sard_text read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0)
        die(EXIT_FAILED, "cannot read %s: %s", path, strerror(errno));
    size_t size = (size_t)status.st_size;
    char *data = malloc(size + 1);
    if (!data) die(EXIT_FAILED, "out of memory");
    if (fread(data, 1, size, file) != size) die(EXIT_FAILED, "cannot read all of %s", path);
    fclose(file);
    return (sard_text){data, size};
}

typedef enum { FROM_PATH, FROM_BYTES, FROM_READING, FROM_CHECKPOINT, ORIGIN_COUNT } Origin;
static const char *const origin_names[] = {"path", "bytes", "read_then_bytes", "checkpoint"};

static void time_first_answer(const Workload *workload, Origin origin, sard_text bytes,
                              Timings *timings) {
    const Arguments *arguments = workload->arguments;
    const TextTask *task = workload->task;
    sard_open_options options =
        open_options(arguments, task ? task_purpose(task) : SARD_FOR_RUNNING,
                     task ? task->head : arguments->task);
    bool is_named = origin == FROM_PATH || origin == FROM_CHECKPOINT;
    if (!is_named) {
        const char *slash = strrchr(arguments->model, '/');
        options.data_folder =
            slash ? format_text("%.*s", (int)(slash + 1 - arguments->model), arguments->model)
                  : ".";
    }
    double start = seconds_now();
    if (origin == FROM_READING) bytes = read_file(arguments->model);
    sard_model *model;
    const char *name = origin == FROM_PATH ? arguments->model : arguments->checkpoint;
    check(is_named ? sard_model_open(name, &options, &model)
                   : sard_model_open_bytes(bytes.data, bytes.size, &options, &model));
    sard_session *session = open_session(arguments, model);
    work(workload, session, 1);
    end_round(timings, start);
    sard_session_free(session);
    sard_model_free(model);
    if (origin == FROM_READING) free((char *)bytes.data);
}

static void time_loading(FILE *stream, const Workload *workload) {
    const Arguments *arguments = workload->arguments;
    bool json = arguments->json;
    sard_text bytes = read_file(arguments->model);
    fputs(json ? "{" : "open plus first answer\n", stream);
    for (Origin origin = 0; origin < (arguments->checkpoint ? ORIGIN_COUNT : FROM_CHECKPOINT);
         origin++) {
        Timings timings = {};
        do time_first_answer(workload, origin, bytes, &timings);
        while (wants_round(arguments, &timings, DEFAULT_SECONDS / ORIGIN_COUNT));
        if (json && origin > 0) fputs(", ", stream);
        fprintf(stream, json ? "\"%s\": {" : "  %-16s ", origin_names[origin]);
        print_timings(stream, &timings, 1, json);
        if (json) fputc('}', stream);
    }
    if (json) fputs("}\n", stream);
    free((char *)bytes.data);
}

static void check_flags(const Arguments *arguments, bool has_texts) {
    if (has_texts &&
        (arguments->tensors.count || arguments->shapes.count || arguments->no_rewrites))
        die(EXIT_WRONG_CALL, "--tensor, --shape and --no-rewrites are for a graph, not for texts");
    if (!has_texts && (arguments->one_at_a_time || arguments->pairs.count || arguments->query ||
                       arguments->question))
        die(EXIT_WRONG_CALL, "give the texts to time, as arguments or with --input");
    if (arguments->load && (arguments->profile || !ends_with(arguments->model, ".onnx")))
        die(EXIT_WRONG_CALL, "--load takes an .onnx file and no --profile; add its --checkpoint");
    if (arguments->checkpoint && !arguments->load)
        die(EXIT_WRONG_CALL, "--checkpoint goes with --load");
}

void bench_command(const Arguments *arguments) {
    bool has_texts = arguments->operands.count || arguments->input || arguments->columns.count;
    check_flags(arguments, has_texts);
    Workload workload = {arguments};
    check(sard_instruction_set(&workload.instruction_set));
    const TextTask *named = find_text_task(arguments->query ? "rerank" : arguments->task);
    sard_model *model = open_model(arguments, named ? task_purpose(named) : SARD_FOR_RUNNING,
                                   named ? named->head : arguments->task);
    if (has_texts) {
        workload.task = named ? named : find_text_task(sard_model_task(model));
        if (!workload.task) die(EXIT_WRONG_CALL, "say with --task which command to time");
        check_pairing(workload.task, arguments);
        workload.texts = read_all_texts(arguments, arguments->operands);
    } else {
        workload.tensors = read_tensors(model, arguments->tensors);
        make_up_tensors(model, arguments->shapes, &workload.tensors);
    }

    Output output;
    output_start(&output, arguments->output);
    if (arguments->load)
        time_loading(output.stream, &workload);
    else
        time_work(output.stream, &workload, model);
    output_finish(&output);
    free(workload.tensors.items);
    sard_model_free(model);
}
