#include <unistd.h>

#include "commands.h"
#include "output.h"
#include "process.h"

static ptrdiff_t read_standard_input(void *context, void *data, size_t size) {
    (void)context;
    size_t count = fread(data, 1, size, stdin);
    return ferror(stdin) ? -1 : (ptrdiff_t)count;
}

sard_open_options open_options(const Arguments *arguments, sard_purpose purpose, const char *task) {
    return (sard_open_options){.size = sizeof(sard_open_options),
                               .purpose = purpose,
                               .task = task,
                               .precision = arguments->precision,
                               .revision = arguments->revision,
                               .weights = arguments->weights,
                               .config = arguments->config,
                               .tokenizer = arguments->tokenizer,
                               .progress = {report_download},
                               .threads = (int)arguments->threads};
}

sard_model *open_model(const Arguments *arguments, sard_purpose purpose, const char *task) {
    sard_open_options options = open_options(arguments, purpose, task);
    sard_model *model;
    if (!is_standard_stream(arguments->model)) {
        check(sard_model_open(arguments->model, &options, &model));
    } else {
        if (isatty(STDIN_FILENO)) die(EXIT_WRONG_CALL, "a model cannot be read from a terminal");
        check(sard_model_open_stream(read_standard_input, nullptr, &options, &model));
    }
    hide_progress();
    return model;
}

sard_session *open_session(const Arguments *arguments, const sard_model *model) {
    sard_session_options options = {sizeof options, (int)arguments->threads, arguments->profile};
    sard_session *session;
    check(sard_session_create(model, &options, &session));
    return session;
}

void limit_operands(const Arguments *arguments, size_t limit) {
    if (arguments->operands.count <= limit) return;
    die(EXIT_WRONG_CALL, "unexpected argument '%s'; see sard %s --help",
        arguments->operands.items[limit], arguments->command);
}
