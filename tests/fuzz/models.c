// The targets that open a whole model, plan it and run it.
#include <sard.h>

#include "base/file.h"
#include "base/tensor.h"
#include "targets.h"

typedef struct {
    Arena arena;
    sard_model *model;
    sard_session *session;
} Opened;

static void opened_free(Opened *opened) {
    sard_session_free(opened->session);
    sard_model_free(opened->model);
    arena_free(&opened->arena);
}

static Status start_session(Opened *opened) {
    sard_session_options options = {sizeof options, .threads = 1};
    return (Status)sard_session_create(opened->model, &options, &opened->session);
}

static int touch_written(void *context, const void *data, size_t size) {
    (void)context;
    touch(data, size);
    return 0;
}

// Integers are 1, which is a token, a mask and a count; dynamic axes have the size `dynamic`.
static Status make_input(Arena *arena, const sard_port *port, Dim dynamic, sard_tensor *tensor) {
    enum { MAX_BYTES = 1 << 16 };
    DataType type = port->type ? (DataType)port->type : TYPE_FLOAT32;
    int rank = port->rank < 0 ? 2 : port->rank;
    Dim *shape = arena_new(arena, Dim, MAX_RANK);
    TRY_ALLOC(shape);
    for (int i = 0; i < rank; i++)
        shape[i] = port->rank < 0 || port->shape[i] < 0 ? dynamic : port->shape[i];
    size_t size;
    TRY(checked_byte_size(type, rank, shape, &size));
    if (size > MAX_BYTES) return fail(ERR_UNSUPPORTED, "the input is too large to fuzz");
    char *data = arena_alloc(arena, size, 1);
    TRY_ALLOC(data);
    for (size_t i = 0; type_size(type) && i < size / type_size(type); i++) {
        if (type == TYPE_STRING)
            ((Span *)data)[i] = span_of("a café is free");
        else if (type == TYPE_FLOAT32)
            ((float *)data)[i] = (float)(i % 7) - 2.5F;
        else
            data[i * type_size(type)] = 1;
    }
    *tensor = (sard_tensor){port->name, (sard_type)type, rank, shape, data};
    return OK;
}

static void touch_output(const sard_tensor *tensor) {
    size_t size;
    PROMISE(checked_byte_size((DataType)tensor->type, tensor->rank, tensor->shape, &size) == OK);
    touch(tensor->data, size);
    const Span *strings = tensor->data;
    for (size_t i = 0; tensor->type == SARD_STRING && i < size / sizeof(Span); i++)
        touch(strings[i].data, strings[i].size);
}

static Status run_graph(Opened *opened, Dim dynamic, bool no_rewrites) {
    sard_tensor inputs[16];
    size_t count = 0, output_count;
    const sard_port *port;
    for (size_t i = 0; count < COUNT_OF(inputs) && (port = sard_model_input(opened->model, i)); i++)
        if (!port->optional) TRY(make_input(&opened->arena, port, dynamic, &inputs[count++]));
    sard_run_options options = {sizeof options, .no_rewrites = no_rewrites};
    const sard_tensor *outputs;
    TRY((Status)sard_run(opened->session, inputs, count, &options, &outputs, &output_count));
    for (size_t i = 0; i < output_count; i++) touch_output(&outputs[i]);
    return OK;
}

static sard_status call_task(sard_session *session, const char *task, sard_results **results) {
    static const sard_text texts[] = {{"is free", 7}, {"the [MASK] <mask> is", 20}};
    static const sard_setting brief = {"max_new_tokens", "4"};
    sard_generate_options generation = {sizeof generation, &brief, 1};
    if (strstr(task, "generation")) return sard_generate(session, texts, 2, &generation, results);
    if (strstr(task, "token-")) return sard_tag(session, texts, 2, nullptr, results);
    if (strstr(task, "classification"))
        return sard_classify(session, texts, nullptr, 2, nullptr, results);
    if (strstr(task, "answer")) return sard_answer(session, texts, texts, 2, nullptr, results);
    if (strstr(task, "fill")) return sard_fill(session, texts + 1, 1, nullptr, results);
    return sard_embed(session, texts, 2, nullptr, results);
}

static Status run_task(Opened *opened) {
    const char *task = sard_model_task(opened->model);
    sard_results *results;
    TRY((Status)call_task(opened->session, task ? task : "", &results));
    const sard_item *item;
    for (size_t row = 0; sard_results_row(results, row); row++)
        for (size_t i = 0; (item = sard_results_item(results, row, i)); i++) {
            touch(item->label.data, item->label.size);
            touch(item->text.data, item->text.size);
        }
    sard_results_free(results);
    return OK;
}

static Status describe_and_write(Span input, sard_open_options options) {
    SCOPED(opened_free) Opened opened = {};
    options.purpose = SARD_FOR_READING;
    TRY((Status)sard_model_open_bytes(input.data, input.size, &options, &opened.model));
    sard_summary *summary;
    if (sard_model_summarize(opened.model, &summary) == SARD_OK) sard_summary_free(summary);
    TRY((Status)sard_model_save_stream(opened.model, touch_written, nullptr));
    sard_optimize_stream(opened.model, touch_written, nullptr, nullptr);
    sard_export_options oldest = {sizeof oldest, .opset = 12};
    return (Status)sard_export_stream(opened.model, touch_written, nullptr, &oldest);
}

// The input's size picks among the ways to use it, so that each try stays short.
Status fuzz_onnx(Span input) {
    SCOPED(opened_free) Opened opened = {};
    sard_open_options options = {sizeof options, .threads = 1};
    if (memmem(input.data, input.size, "location", 8)) {
        static const char zeros[256];
        const char *path = write_file(&opened.arena, "model/data", (Span){zeros, sizeof zeros});
        options.data_folder = path_folder(&opened.arena, path);
    }
    if (input.size % 4 == 0) describe_and_write(input, options);
    if (input.size % 8 == 1) options.precision = "int8";
    if (input.size % 8 == 5) options.precision = "int16";
    TRY((Status)sard_model_open_bytes(input.data, input.size, &options, &opened.model));
    TRY(start_session(&opened));
    if (sard_model_metadata(opened.model, 0)) run_task(&opened);
    run_graph(&opened, 2, true);
    TRY(run_graph(&opened, 2, false));
    run_graph(&opened, (Dim)(input.size % 3) * 3, false); // on packed weights
    return OK;
}

// The fixture that lends its weights and tokenizer, and then the JSON files of a checkpoint.
Status fuzz_config(Span input) {
    SCOPED(opened_free) Opened opened = {};
    const char *folder = write_folder(&opened.arena, &input);
    const char *fixture = arena_printf(&opened.arena, TESTS "/fixtures/%.*s", SPAN_ARGS(input));
    TRY_ALLOC(fixture);
    if (memchr(input.data, '.', input.size) || !path_is_folder(fixture))
        return fail(ERR_NOT_FOUND, "there is no such fixture");
    sard_open_options options = {sizeof options, .weights = fixture, .tokenizer = fixture};
    TRY((Status)sard_model_open(folder, &options, &opened.model));
    TRY(start_session(&opened));
    return run_task(&opened);
}
