#include <inttypes.h>

#include "commands.h"
#include "output.h"
#include "process.h"

enum { PREVIEW_BYTES = 60, LINE_WIDTH = 100, INDENT = 11 };

typedef const sard_port *PortList(const sard_model *model, size_t index);

static void print_name(FILE *stream, const char *name, bool json) {
    if (!name)
        fputs(json ? "null" : "?", stream);
    else
        (json ? print_json_string : print_safely)(stream, text_from(name));
}

// A fixed axis is its size, and a dynamic one its name.
static void print_axes(FILE *stream, const sard_port *port, bool json) {
    if (port->rank < 0) {
        print_name(stream, nullptr, json);
        return;
    }
    fputc('[', stream);
    for (int axis = 0; axis < port->rank; axis++) {
        if (axis > 0) fputs(", ", stream);
        if (port->shape[axis] >= 0)
            fprintf(stream, "%" PRId64, port->shape[axis]);
        else
            print_name(stream, port->axis_names[axis], json);
    }
    fputc(']', stream);
}

static void print_json_ports(FILE *stream, const char *key, const sard_model *model,
                             PortList *list) {
    fprintf(stream, ", \"%s\": [", key);
    const sard_port *port;
    for (size_t i = 0; (port = list(model, i)); i++) {
        fputs(i ? ", {\"name\": " : "{\"name\": ", stream);
        print_name(stream, port->name, true);
        fprintf(stream, ", \"type\": \"%s\", \"shape\": ", sard_type_name(port->type));
        print_axes(stream, port, true);
        fputs(port->optional ? ", \"optional\": true}" : "}", stream);
    }
    fputc(']', stream);
}

static void print_json_counts(FILE *stream, const char *key, const sard_count *counts,
                              size_t count) {
    fprintf(stream, ", \"%s\": {", key);
    for (size_t i = 0; i < count; i++) {
        if (i > 0) fputs(", ", stream);
        print_name(stream, counts[i].name, true);
        fprintf(stream, ": %" PRId64, counts[i].number);
    }
    fputc('}', stream);
}

static void print_as_json(FILE *stream, const sard_model *model, const sard_summary *summary) {
    fputs("{\"task\": ", stream);
    print_name(stream, sard_model_task(model), true);
    fputs(", \"producer\": ", stream);
    print_name(stream, summary->producer, true);
    fprintf(stream, ", \"ir_version\": %" PRId64, summary->ir_version);
    print_json_counts(stream, "opsets", summary->opsets, summary->opset_count);
    print_json_ports(stream, "inputs", model, sard_model_input);
    print_json_ports(stream, "outputs", model, sard_model_output);
    fprintf(stream, ", \"weights\": %zu, \"parameters\": %" PRIu64 ", \"weight_bytes\": %" PRIu64,
            summary->weight_count, summary->parameters, summary->weight_bytes);
    print_json_counts(stream, "operators", summary->operators, summary->operator_count);
    print_json_counts(stream, "fused", summary->fused, summary->fused_count);
    print_json_counts(stream, "unfused", summary->unfused, summary->unfused_count);
    fputs(", \"lacking\": ", stream);
    print_name(stream, summary->lacking, true);
    fputs(", \"needs\": ", stream);
    print_name(stream, summary->needs, true);
    fputs(", \"metadata\": {", stream);
    const sard_metadata *entry;
    for (size_t i = 0; (entry = sard_model_metadata(model, i)); i++) {
        if (i > 0) fputs(", ", stream);
        print_name(stream, entry->key, true);
        fputs(": ", stream);
        print_json_string(stream, entry->value);
    }
    fputs("}}\n", stream);
}

static void start_line(FILE *stream, const char *heading) {
    fprintf(stream, "%-*s", INDENT, heading);
}

static void print_line(FILE *stream, const char *heading, const char *text) {
    if (!text || !*text) return;
    start_line(stream, heading);
    print_name(stream, text, false);
    fputc('\n', stream);
}

static void print_ports(FILE *stream, const char *heading, const sard_model *model,
                        PortList *list) {
    const sard_port *port;
    for (size_t i = 0; (port = list(model, i)); i++) {
        start_line(stream, i ? "" : heading);
        print_name(stream, port->name, false);
        fprintf(stream, " %s ", sard_type_name(port->type));
        print_axes(stream, port, false);
        fputs(port->optional ? " (optional)\n" : "\n", stream);
    }
}

static void print_counts(FILE *stream, const char *heading, const sard_count *counts,
                         size_t count) {
    size_t column = LINE_WIDTH;
    for (size_t i = 0; i < count; i++) {
        const char *item =
            format_text("%s %" PRId64 "%s", *counts[i].name ? counts[i].name : "ai.onnx",
                        counts[i].number, i + 1 < count ? "," : "\n");
        if (column + strlen(item) >= LINE_WIDTH) {
            if (i > 0) fputc('\n', stream);
            start_line(stream, i ? "" : heading);
            column = INDENT;
        } else {
            fputc(' ', stream);
        }
        print_safely(stream, (sard_text){item, strlen(item) - 1});
        fputc(item[strlen(item) - 1], stream);
        column += strlen(item) + 1;
    }
}

static void print_readably(FILE *stream, const sard_model *model, const sard_summary *summary) {
    print_line(stream, "task", sard_model_task(model));
    print_line(stream, "producer", summary->producer);
    if (summary->ir_version)
        print_line(stream, "IR version", format_text("%" PRId64, summary->ir_version));
    print_counts(stream, "opsets", summary->opsets, summary->opset_count);
    print_ports(stream, "inputs", model, sard_model_input);
    print_ports(stream, "outputs", model, sard_model_output);
    print_line(stream, "weights",
               format_text("%zu tensors, %" PRIu64 " parameters, %s", summary->weight_count,
                           summary->parameters, format_bytes(summary->weight_bytes)));
    print_counts(stream, "operators", summary->operators, summary->operator_count);
    print_counts(stream, "fused", summary->fused, summary->fused_count);
    print_counts(stream, "unfused", summary->unfused, summary->unfused_count);
    if (summary->needs)
        print_line(stream, "needs", format_text("%s, in ONNX Runtime", summary->needs));
    print_line(stream, "cannot run", summary->lacking);
    const sard_metadata *entry;
    for (size_t i = 0; (entry = sard_model_metadata(model, i)); i++) {
        start_line(stream, i ? "" : "metadata");
        print_name(stream, entry->key, false);
        fputs(": ", stream);
        print_safely(stream, text_prefix(entry->value, PREVIEW_BYTES));
        if (entry->value.size > PREVIEW_BYTES)
            fprintf(stream, "... (%s)", format_bytes(entry->value.size));
        fputc('\n', stream);
    }
}

void inspect_command(const Arguments *arguments) {
    limit_operands(arguments, 0);
    sard_model *model = open_model(arguments, SARD_FOR_READING, arguments->task);
    sard_summary *summary;
    check(sard_model_summarize(model, &summary));
    Output output;
    output_start(&output, arguments->output);
    (arguments->json ? print_as_json : print_readably)(output.stream, model, summary);
    output_finish(&output);
    sard_summary_free(summary);
    sard_model_free(model);
}
