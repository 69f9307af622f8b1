#include <inttypes.h>
#include <stdlib.h>

#include "commands.h"
#include "output.h"
#include "process.h"
#include "tensors.h"

enum { PREVIEW_ELEMENTS = 16 };

// Percent signs keep a name inside the folder, and different names apart.
static const char *tensor_path(const char *folder, const char *name) {
    char *escaped = allocate(3 * strlen(name) + 1, 1), *end = escaped;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool is_plain = *at >= ' ' && *at != 0x7f && !strchr("/\\%", *at);
        end += snprintf(end, 4, is_plain ? "%c" : "%%%02X", *at);
    }
    return format_text("%s%s%s.npy", folder, ends_with(folder, "/") ? "" : "/", escaped);
}

// No file takes its name until all are written.
static void write_tensors(const char *destination, const sard_tensor *tensors, size_t count,
                          const char **paths) {
    bool is_file = ends_with(destination, ".npy");
    if (is_file && count != 1)
        die(EXIT_WRONG_CALL, "an .npy file holds one of the %zu outputs; pick it with --outputs",
            count);
    sard_file **files = allocate(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        paths[i] = is_file ? destination : tensor_path(destination, tensors[i].name);
        check(sard_file_create(paths[i], &files[i]));
        check(sard_file_write_tensor(files[i], &tensors[i]));
    }
    for (size_t i = 0; i < count; i++) {
        check(sard_file_commit(files[i]));
        sard_file_free(files[i]);
    }
}

static void print_shape(FILE *stream, const sard_tensor *tensor) {
    fputc('[', stream);
    for (int axis = 0; axis < tensor->rank; axis++)
        fprintf(stream, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    fputc(']', stream);
}

static void print_as_json(FILE *stream, const sard_tensor *tensor, const char *path) {
    fputs("{\"name\": ", stream);
    print_json_string(stream, text_from(tensor->name));
    fprintf(stream, ", \"type\": \"%s\", \"shape\": ", sard_type_name(tensor->type));
    print_shape(stream, tensor);
    if (path) {
        fputs(", \"path\": ", stream);
        print_json_string(stream, text_from(path));
    } else {
        fputs(", \"values\": [", stream);
        for (size_t i = 0, count = element_count(tensor); i < count; i++) {
            if (i > 0) fputs(", ", stream);
            print_element(stream, tensor, i, true);
        }
        fputc(']', stream);
    }
    fputs("}\n", stream);
}

static void print_readably(FILE *stream, const sard_tensor *tensor, const char *path) {
    print_safely(stream, text_from(tensor->name));
    fprintf(stream, " %s ", sard_type_name(tensor->type));
    print_shape(stream, tensor);
    size_t count = path ? 0 : element_count(tensor);
    if (path) fputs(" in ", stream), print_safely(stream, text_from(path));
    for (size_t i = 0; i < count && i < PREVIEW_ELEMENTS; i++) {
        fputc(' ', stream);
        print_element(stream, tensor, i, false);
    }
    fputs(count > PREVIEW_ELEMENTS ? " ...\n" : "\n", stream);
}

void run_command(const Arguments *arguments) {
    if (arguments->output && (!*arguments->output || ends_with(arguments->output, ".npz")))
        die(EXIT_WRONG_CALL, "run writes to a folder, or to one .npy file");
    sard_model *model = open_model(arguments, SARD_FOR_RUNNING, arguments->task);
    sard_session *session = open_session(arguments, model);
    Tensors inputs = read_tensors(model, arguments->operands);
    sard_run_options options = {sizeof options, arguments->outputs.items, arguments->outputs.count,
                                arguments->no_rewrites};
    const sard_tensor *outputs;
    size_t count;
    check(sard_run(session, inputs.items, inputs.count, &options, &outputs, &count));

    const char **paths = allocate(count, sizeof *paths);
    if (!is_standard_stream(arguments->output))
        write_tensors(arguments->output, outputs, count, paths);
    Output output;
    output_start(&output, nullptr);
    for (size_t i = 0; i < count; i++)
        (arguments->json ? print_as_json : print_readably)(output.stream, &outputs[i], paths[i]);
    output_finish(&output);

    free(inputs.items);
    sard_session_free(session);
    sard_model_free(model);
}
