#include "support/jobs.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/map.h"
#include "support/wide_checkpoint.h"

#define MODELS FIXTURES "/models/"
#define FORMATS FIXTURES "/weight_formats/"
#define GENERATORS FIXTURES "/generators/"
// clang-format off
#define TEXT(literal) {literal, sizeof(literal) - 1}
// clang-format on

static const sard_text TEXTS[] = {TEXT("the dog"), TEXT("This caf\xc3\xa9 is so bad, 12 times")};
static const sard_text PAIRS[] = {TEXT("a quick brown fox jumps over it"), TEXT("it is")};
static const sard_verify_options ONE_THREAD = {sizeof ONE_THREAD, .threads = 1};

static void absorb(JobRun *run, const void *data, size_t size) {
    run->digest = hash_bytes(size ? data : "", size, run->digest);
}

static sard_status absorb_results(JobRun *run, sard_status status, sard_results **given) {
    sard_results *results = *given;
    if (status != SARD_OK) return status;
    size_t width, rows = 0;
    for (const sard_row *row; (row = sard_results_row(results, rows)); rows++) {
        if (row->ids) absorb(run, row->ids, row->token_count * sizeof *row->ids);
        for (size_t i = 0; i < row->item_count; i++) {
            const sard_item *item = sard_results_item(results, rows, i);
            absorb(run, &item->score, sizeof item->score);
            absorb(run, item->label.data, item->label.size);
            absorb(run, item->text.data, item->text.size);
        }
    }
    const float *vectors = sard_results_vectors(results, &width);
    absorb(run, vectors, rows * width * sizeof *vectors);
    sard_results_free(results);
    return SARD_OK;
}

// Calls a text task with the session first and the results last.
#define TASK(task, ...)                                                                            \
    sard_results *results;                                                                         \
    return absorb_results(run, task(run->session, __VA_ARGS__, &results), &results)

static sard_status classify(JobRun *run) {
    TASK(sard_classify, TEXTS, PAIRS, 2, nullptr);
}

// Enough texts that each of a session's threads takes batches of its own.
static sard_status classify_many(JobRun *run) {
    sard_text texts[96];
    for (size_t i = 0; i < COUNT_OF(texts); i++) texts[i] = (sard_text){TEXTS[1].data, 15 + i % 15};
    TASK(sard_classify, texts, nullptr, COUNT_OF(texts), nullptr);
}

static sard_status embed(JobRun *run) {
    TASK(sard_embed, TEXTS, 2, nullptr);
}

static sard_status rerank(JobRun *run) {
    TASK(sard_rerank, TEXTS, PAIRS, 2);
}

static sard_status tag(JobRun *run) {
    TASK(sard_tag, TEXTS, 2, nullptr);
}

static sard_status answer(JobRun *run) {
    TASK(sard_answer, TEXTS, PAIRS, 2, nullptr);
}

static sard_status fill(JobRun *run) {
    TASK(sard_fill, (&(sard_text)TEXT("the <mask> is <mask>")), 1, nullptr);
}

// Enough text that the session's threads share it.
static sard_status tokenize(JobRun *run) {
    char words[9000];
    for (size_t i = 0; i < sizeof words; i++) words[i] = "so bad, "[i % 8];
    sard_text texts[] = {{words, sizeof words}, TEXTS[1], {words + 3, sizeof words - 3}};
    TASK(sard_tokenize, texts, nullptr, 3, nullptr);
}

static sard_status generate(JobRun *run) {
    const char *beams = run->job->beams;
    sard_setting settings[] = {{"max_new_tokens", "5"},
                               {"min_length", "0"},
                               {"num_beams", beams ? beams : "1"},
                               {"do_sample", beams ? "false" : "true"},
                               {"seed", "7"}};
    sard_generate_options options = {sizeof options, settings, COUNT_OF(settings)};
    TASK(sard_generate, TEXTS, 2, &options);
}

static sard_status run_tensors(JobRun *run) {
    const int64_t shape[] = {2, 3}, ids[] = {2, 9, 3, 2, 3, 0}, mask[] = {1, 1, 1, 1, 1, 0};
    const sard_tensor inputs[] = {{"input_ids", SARD_INT64, 2, shape, ids},
                                  {"attention_mask", SARD_INT64, 2, shape, mask}};
    const sard_tensor *outputs;
    size_t count;
    sard_status status = sard_run(run->session, inputs, 2, nullptr, &outputs, &count);
    if (status == SARD_OK) absorb(run, outputs[0].data, 6 * sizeof(float));
    return status;
}

static sard_status summarize(JobRun *run) {
    sard_summary *summary;
    sard_status status = sard_model_summarize(run->model, &summary);
    if (status == SARD_OK) absorb(run, &summary->fused_count, sizeof summary->fused_count);
    sard_summary_free(summary);
    return status;
}

static sard_status absorb_report(JobRun *run, sard_status status, sard_report **report) {
    if (status == SARD_OK) absorb(run, (*report)->json, strlen((*report)->json));
    sard_report_free(*report);
    return status;
}

static sard_status verify(JobRun *run) {
    sard_report *report;
    const char *against = MODELS "bert-classifier";
    return absorb_report(run, sard_verify(run->model, against, &ONE_THREAD, &report), &report);
}

static sard_status export(JobRun *run) {
    const Job *job = run->job;
    sard_setting length = {"max_new_tokens", "3"};
    sard_export_options options = {sizeof options,
                                   .external_data = job->external_data,
                                   .check = &ONE_THREAD,
                                   .search = job->search,
                                   .text = job->text,
                                   .settings = &length,
                                   .setting_count = job->search};
    sard_report *report;
    return absorb_report(run, sard_export(run->model, run->output, &options, &report), &report);
}

static sard_status optimize(JobRun *run) {
    sard_optimize_options options = {sizeof options, &ONE_THREAD};
    sard_report *report;
    return absorb_report(run, sard_optimize(run->model, run->output, &options, &report), &report);
}

static sard_status quantize(JobRun *run) {
    sard_verify_options check = {sizeof check, .texts = TEXTS, .text_count = 2, .threads = 1};
    sard_export_options options = {sizeof options, .check = &check};
    sard_report *report;
    return absorb_report(run, sard_quantize(run->model, run->output, &options, &report), &report);
}

static sard_status save(JobRun *run) {
    return sard_model_save(run->model, run->output);
}

static sard_status reopen(JobRun *run) {
    void *data;
    size_t size;
    sard_model *model = nullptr;
    sard_status status = sard_model_save_bytes(run->model, &data, &size);
    if (status == SARD_OK) status = sard_model_open_bytes(data, size, nullptr, &model);
    if (status == SARD_OK) absorb(run, data, size);
    sard_model_free(model);
    sard_bytes_free(data);
    return status;
}

static sard_status load_arrays(JobRun *run) {
    sard_arrays *arrays;
    sard_status status = sard_arrays_load(MODELS "bert-classifier/expected.npz", &arrays);
    if (status == SARD_OK) absorb(run, sard_arrays_get(arrays, 1)->data, sizeof(float));
    sard_arrays_free(arrays);
    return status;
}

// Any file of lines will do.
static sard_status write_lengths(JobRun *run) {
    sard_reader *reader;
    sard_file *file = nullptr;
    const sard_batch *batch;
    sard_status status = sard_reader_open(FORMATS "safetensors/config.json", nullptr, 0, &reader);
    if (status == SARD_OK) status = sard_file_create_matrix(run->output, 1, &file);
    while (status == SARD_OK && (status = sard_reader_next(reader, &batch)) == SARD_OK &&
           batch->count)
        for (size_t i = 0; status == SARD_OK && i < batch->count; i++)
            status = sard_file_write_rows(file, &(float){(float)batch->texts[i].size}, 1);
    if (status == SARD_OK) status = sard_file_commit(file);
    sard_file_free(file);
    sard_reader_free(reader);
    return status;
}

const Job RUNNING_JOBS[] = {
    {"classify", MODELS "bert-classifier", classify},
    {"classify from a file", "bert.onnx", classify},
    {"classify in int16", "bert.onnx", classify, "int16"},
    {"classify in int8", "bert.onnx", classify, "int8"},
    {"classify from an int8 file", "int8.onnx", classify},
    {"read shards", FORMATS "safetensors", classify,
     .weights = FORMATS "pytorch-shards/pytorch_model.bin.index.json"},
    {"read old PyTorch", FORMATS "safetensors", classify,
     .weights = FORMATS "pytorch-legacy/pytorch_model.bin"},
    {"read Keras", FORMATS "safetensors", classify, .weights = FORMATS "keras/tf_model.h5"},
    {"reopen from bytes", "bert.onnx", reopen},
    {"load arrays", "bert.onnx", load_arrays},
    {"classify many", "bert.onnx", classify_many, .threads = 2},
    {"classify widely", "wide-bert", classify, .threads = 2},
    {"embed", MODELS "sentence-dense", embed},
    {"rerank", MODELS "bert-reranker", rerank},
    {"tag", MODELS "mpnet-tagger", tag},
    {"answer", MODELS "roberta-qa", answer},
    {"fill", MODELS "xlm-roberta-mlm", fill},
    {"tokenize", MODELS "roberta-base", tokenize, .threads = 2},
    {"run", MODELS "distilbert-qa", run_tensors},
    {"summarize", "bert.onnx", summarize},
    {"verify", "bert.onnx", verify},
    {"generate greedily", GENERATORS "gpt2-lm", generate, .beams = "1"},
    {"generate widely", "wide-gpt2", generate, .beams = "1", .threads = 2},
    {"generate in int16", GENERATORS "t5-lm", generate, "int16", .beams = "1"},
    {"generate in int8", GENERATORS "gpt2-lm", generate, "int8", .beams = "2"},
    {"sample", GENERATORS "gpt2-lm", generate},
    {"search beams", GENERATORS "bart-lm", generate, .beams = "3"},
    {"generate from a folder", "t5", generate, .beams = "2"},
    {"generate inside a graph", "story.onnx", generate, .beams = "1"},
};
const size_t RUNNING_JOB_COUNT = COUNT_OF(RUNNING_JOBS);

const Job WRITING_JOBS[] = {
    {"export", MODELS "bert-classifier", export, .output = "bert.onnx"},
    {"export with data", MODELS "bert-classifier", export, .output = "bert.onnx",
     .external_data = true},
    {"export a folder", MODELS "sentence-dense", export, .output = "sentences"},
    {"export an encoder and a decoder", GENERATORS "t5-lm", export, .output = "t5",
     .external_data = true},
    {"export a search", GENERATORS "gpt2-lm", export, .output = "story.onnx", .search = true,
     .text = true},
    {"optimize", "bert.onnx", optimize, .output = "small.onnx"},
    {"quantize", MODELS "bert-classifier", quantize, .output = "int8.onnx"},
    {"quantize a decoder", GENERATORS "gpt2-lm", quantize, .output = "gpt2.onnx"},
    {"save", "bert.onnx", save, .output = "copy.onnx"},
    {"write a matrix", "bert.onnx", write_lengths, .output = "lengths.onnx"},
};
const size_t WRITING_JOB_COUNT = COUNT_OF(WRITING_JOBS);

sard_status job_open(const Job *job, const char *models, sard_model **model) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", job->model[0] == '/' ? "" : models, job->model);
    sard_open_options options = {sizeof options, .precision = job->precision,
                                 .weights = job->weights, .threads = 1};
    return sard_model_open(path, &options, model);
}

const char *prepare_models(Arena *arena) {
    const char *folder = temporary_folder(arena);
    write_wide_checkpoint(MODELS "bert-classifier", path_join(arena, folder, "wide-bert"));
    write_wide_checkpoint(GENERATORS "gpt2-lm", path_join(arena, folder, "wide-gpt2"));
    for (const Job *job = WRITING_JOBS; job < WRITING_JOBS + WRITING_JOB_COUNT; job++) {
        JobRun run = {job, .output = path_join(arena, folder, job->output)};
        assert_ok(job_open(job, folder, &run.model));
        assert_ok(job->act(&run));
        sard_model_free(run.model);
    }
    return folder;
}

static thread_local struct {
    size_t root_length;
    bool hidden;
    uint64_t digest;
} walk;

static int absorb_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)place;
    const char *name = path + walk.root_length;
    bool is_hidden = strstr(name, "/.") != nullptr;
    if (is_hidden ? !walk.hidden : kind == FTW_D) return 0;
    SCOPED_ARENA Arena arena = {};
    Span contents = span_of("");
    if (kind != FTW_D && file_map(&arena, path, &contents) != OK) return -1;
    walk.digest += hash_bytes(contents.data, contents.size, hash_bytes(name, strlen(name), 0));
    return 0;
}

uint64_t folder_digest(const char *folder, bool hidden) {
    walk.root_length = strlen(folder);
    walk.hidden = hidden;
    walk.digest = 0;
    return nftw(folder, absorb_entry, 8, FTW_PHYS) == 0 ? walk.digest : UINT64_MAX;
}
