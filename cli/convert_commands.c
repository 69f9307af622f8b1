// export, verify, optimize and quantize.
#include <unistd.h>

#include "commands.h"
#include "output.h"
#include "process.h"
#include "texts.h"

static bool sets_check(const Arguments *arguments) {
    return arguments->rtol.given || arguments->atol.given || arguments->input ||
           arguments->columns.count || arguments->max_error.given || arguments->min_agreement.given;
}

// The library takes zero for its default.
static double budget_share(Number number) {
    if (number.given && number.value == 0) die(EXIT_WRONG_CALL, "an error budget must be above 0");
    return number.value;
}

static sard_verify_options check_options(const Arguments *arguments) {
    sard_verify_options options = {.size = sizeof options,
                                   .has_rtol = arguments->rtol.given,
                                   .has_atol = arguments->atol.given,
                                   .rtol = arguments->rtol.value,
                                   .atol = arguments->atol.value,
                                   .threads = (int)arguments->threads,
                                   .max_error = budget_share(arguments->max_error),
                                   .min_agreement = budget_share(arguments->min_agreement)};
    if (!arguments->input && !arguments->columns.count) return options;
    sard_batch batch = read_all_texts(arguments, (Strings){});
    options.texts = batch.texts;
    options.pairs = batch.pairs;
    options.text_count = batch.count;
    return options;
}

// A check that misses has a report too, which comes before the error.
static void finish(const Arguments *arguments, sard_status status, sard_report *report,
                   sard_model *model) {
    if (report) {
        Output output;
        output_start(&output, nullptr);
        print_lines(output.stream, arguments->json ? report->json : report->text, arguments->json);
        output_finish(&output);
    }
    check(status);
    sard_report_free(report);
    sard_model_free(model);
}

// OUTPUT or -o, and nullptr when there is neither.
static const char *find_destination(const Arguments *arguments) {
    limit_operands(arguments, arguments->output ? 0 : 1);
    const char *path = arguments->operands.count ? arguments->operands.items[0] : arguments->output;
    if (!path && is_standard_stream(arguments->model))
        die(EXIT_WRONG_CALL, "a model from standard input needs an OUTPUT");
    if (!path || !is_standard_stream(path)) return path;
    if (isatty(STDOUT_FILENO)) die(EXIT_WRONG_CALL, "a model cannot be written to a terminal");
    if (arguments->json) die(EXIT_WRONG_CALL, "a model on standard output comes with no report");
    return path;
}

static bool is_onnx_file(const char *path) {
    return is_standard_stream(path) || ends_with(path, ".onnx");
}

static bool is_plain_copy(const Arguments *arguments, const char *destination) {
    return is_onnx_file(arguments->model) && is_onnx_file(destination) && !arguments->opset &&
           !arguments->external_data && !arguments->inputs.count && !arguments->renames.count &&
           !arguments->task && !arguments->tokenizer && !arguments->config && !arguments->json &&
           !arguments->search && !arguments->text && !arguments->settings.count &&
           !sets_check(arguments);
}

// `path` may be nullptr when it quantizes.
static void write_model(const Arguments *arguments, const char *path, bool quantizes) {
    if (path && is_standard_stream(path) && (quantizes || sets_check(arguments)))
        die(EXIT_WRONG_CALL, "a model on standard output cannot be read back and checked");
    sard_verify_options checking = check_options(arguments);
    sard_export_options options = {.size = sizeof options,
                                   .opset = (int)arguments->opset,
                                   .external_data = arguments->external_data,
                                   .inputs = arguments->inputs.items,
                                   .input_count = arguments->inputs.count,
                                   .renames = arguments->renames.items,
                                   .rename_count = arguments->renames.count,
                                   .check = &checking,
                                   .search = arguments->search,
                                   .text = arguments->text,
                                   .settings = arguments->settings.items,
                                   .setting_count = arguments->settings.count};
    sard_model *model = open_model(arguments, SARD_FOR_READING, arguments->task);
    sard_report *report = nullptr;
    sard_status status;
    if (quantizes)
        status = sard_quantize(model, path, &options, &report);
    else if (is_plain_copy(arguments, path))
        status = is_standard_stream(path)
                     ? sard_model_save_stream(model, write_standard_output, nullptr)
                     : sard_model_save(model, path);
    else if (is_standard_stream(path))
        status = sard_export_stream(model, write_standard_output, nullptr, &options);
    else
        status = sard_export(model, path, &options, &report);
    finish(arguments, status, report, model);
}

void export_command(const Arguments *arguments) {
    const char *path = find_destination(arguments);
    if (!path) die(EXIT_WRONG_CALL, "export needs an OUTPUT; see sard export --help");
    write_model(arguments, path, arguments->quantize);
}

void quantize_command(const Arguments *arguments) {
    write_model(arguments, find_destination(arguments), true);
}

void verify_command(const Arguments *arguments) {
    limit_operands(arguments, 0);
    sard_verify_options options = check_options(arguments);
    sard_model *model = open_model(arguments, SARD_FOR_RUNNING, arguments->task);
    sard_report *report;
    sard_status status = sard_verify(model, arguments->against, &options, &report);
    finish(arguments, status, report, model);
}

void optimize_command(const Arguments *arguments) {
    const char *path = find_destination(arguments);
    sard_verify_options checking = check_options(arguments);
    sard_optimize_options options = {sizeof options, &checking};
    sard_model *model = open_model(arguments, SARD_FOR_READING, nullptr);
    sard_report *report = nullptr;
    sard_status status = path && is_standard_stream(path)
                             ? sard_optimize_stream(model, write_standard_output, nullptr, &options)
                             : sard_optimize(model, path, &options, &report);
    finish(arguments, status, report, model);
}
