// Opening, describing and saving models.
#include <errno.h>

#include "api/api.h"
#include "base/file.h"
#include "convert/budget.h"
#include "convert/export.h"
#include "graph/onnx.h"
#include "kernels/kernels.h"

// Where a model comes from: a name, a stream, or else the bytes.
typedef struct {
    const char *name;
    sard_read_function read;
    void *context;
    Span bytes;
} Origin;

Status require_graph(const sard_model *model) {
    REQUIRE(model);
    if (model->purpose != SARD_FOR_TOKENIZING) return OK;
    return fail(ERR_ARGUMENT, "the model was opened for its tokenizer alone");
}

Status require_running(const sard_model *model) {
    TRY(require_graph(model));
    if (model->purpose == SARD_FOR_RUNNING) return OK;
    return fail(ERR_ARGUMENT, "the model was opened for reading, not for running");
}

Status require_stored_precision(const sard_model *model) {
    TRY(require_graph(model));
    if (!precision_is_narrow(model->precision)) return OK;
    return fail(ERR_ARGUMENT, "a precision says how a model runs; for a file in int8, quantize it");
}

static Status read_stream(const Origin *origin, Buffer *bytes) {
    enum { CHUNK = 1 << 20 };
    for (;;) {
        TRY(buffer_reserve(bytes, CHUNK));
        errno = EIO; // for a function that fails and sets none
        ptrdiff_t count = origin->read(origin->context, bytes->data + bytes->size, CHUNK);
        if (count == 0) return OK;
        if (count < 0 || count > CHUNK) return fail_errno("read", "the stream");
        bytes->size += (size_t)count;
        if (bytes->size > INT32_MAX)
            return fail(ERR_INVALID, "the stream runs past 2 GB, which no ONNX file does");
    }
}

static Status describe_port(Arena *arena, const Value *value, const Declaration *declared,
                            sard_port *port) {
    *port = (sard_port){.name = value->name, .rank = RANK_UNKNOWN};
    if (!declared) return OK;
    int64_t *shape = arena_new(arena, int64_t, MAX_RANK);
    TRY_ALLOC(shape);
    for (int axis = 0; axis < declared->rank; axis++) shape[axis] = MAX(declared->dims[axis], -1);
    *port = (sard_port){value->name, (sard_type)declared->type, declared->rank, shape,
                        declared->dim_names};
    return OK;
}

static Status describe_model(sard_model *model) {
    const Model *source = model->bundle->model;
    Arena *arena = &model->arena;
    sard_port port;
    for (size_t i = 0; i < source->graph->inputs.count; i++) {
        const Value *input = source->graph->inputs.items[i];
        TRY(describe_port(arena, input, input->declared, &port));
        port.optional = input->weight != nullptr;
        TRY(arena_push(arena, &model->inputs, port));
    }
    for (size_t i = 0; i < source->graph->outputs.count; i++) {
        GraphOutput output = source->graph->outputs.items[i];
        TRY(describe_port(arena, output.value, output.declared, &port));
        TRY(arena_push(arena, &model->outputs, port));
    }
    for (size_t i = 0; i < source->metadata.count; i++) {
        Metadata entry = source->metadata.items[i];
        TRY(arena_push(arena, &model->metadata, (sard_metadata){entry.key, text_of(entry.value)}));
    }
    return OK;
}

static Status load_model(Origin origin, const sard_open_options *options, sard_model *model) {
    BundleOptions parts = {.revision = options->revision,
                           .progress = {options->progress.report, options->progress.context},
                           .weights = options->weights,
                           .config = options->config,
                           .tokenizer = options->tokenizer,
                           .tokenizer_only = options->purpose == SARD_FOR_TOKENIZING};
    if (options->task) TRY(task_from_name(options->task, &parts.task));
    if (origin.read) {
        TRY(read_stream(&origin, &model->bytes));
        origin.bytes = buffer_span(&model->bytes);
    }
    if (origin.name)
        TRY(bundle_open(origin.name, &parts, &model->bundle));
    else
        TRY(bundle_open_bytes(origin.bytes, options->data_folder, &parts, &model->bundle));

    model->running.view = *model->bundle;
    const Tokenizer *tokenizer;
    if (parts.tokenizer_only) return bundle_tokenizer(model->bundle, &tokenizer);
    if (options->purpose == SARD_FOR_RUNNING)
        TRY_IN(plan_check_support(model->bundle->model), "%s", model->bundle->name);
    if (model->precision == PRECISION_INT8)
        TRY(narrow_bundle_for_running(model->bundle, options->threads, &model->running));
    TRY(plan_cache_create(&model->plans));
    return describe_model(model);
}

static Status parse_precision(const char *name, Precision *precision) {
    static const char *const names[] = {
        [PRECISION_FLOAT32] = "float32", [PRECISION_INT16] = "int16", [PRECISION_INT8] = "int8"};
    *precision = PRECISION_AS_WRITTEN;
    if (!name) return OK;
    for (*precision = PRECISION_FLOAT32; *precision < COUNT_OF(names); ++*precision)
        if (str_equal(name, names[*precision])) return OK;
    return fail(ERR_ARGUMENT,
                "the precision '%s' is not available; sard has float32, int16 and int8", name);
}

static Status open_model(Origin origin, const sard_open_options *given, sard_model **model) {
    REQUIRE(model);
    *model = nullptr;
    if (!origin.name && !origin.read && !origin.bytes.data)
        return fail(ERR_ARGUMENT, "the model's name, bytes or read function is NULL");
    sard_open_options options;
    TRY(copy_options(given, &options, sizeof options));
    if ((unsigned)options.purpose > SARD_FOR_TOKENIZING)
        return fail(ERR_ARGUMENT, "unknown purpose %d", (int)options.purpose);
    Precision precision;
    TRY(parse_precision(options.precision, &precision));
    if (options.data_folder && origin.name)
        return fail(ERR_ARGUMENT, "data_folder is for a model from bytes or a stream");
    TRY(kernels_check());

    sard_model *opened = mem_zalloc(1, sizeof *opened);
    TRY_ALLOC(opened);
    opened->holders = 1;
    opened->purpose = options.purpose;
    opened->precision = precision;
    Status status = load_model(origin, &options, opened);
    if (status == OK)
        *model = opened;
    else
        sard_model_free(opened);
    return status;
}

sard_status sard_model_open(const char *name, const sard_open_options *options,
                            sard_model **model) {
    return publish(open_model((Origin){.name = name}, options, model));
}

sard_status sard_model_open_bytes(const void *data, size_t size, const sard_open_options *options,
                                  sard_model **model) {
    return publish(open_model((Origin){.bytes = {data, size}}, options, model));
}

sard_status sard_model_open_stream(sard_read_function read, void *context,
                                   const sard_open_options *options, sard_model **model) {
    return publish(open_model((Origin){.read = read, .context = context}, options, model));
}

void sard_model_free(sard_model *model) {
    if (!model || --model->holders > 0) return;
    plan_cache_free(model->plans);
    narrow_bundle_free(&model->running);
    bundle_free(model->bundle);
    buffer_free(&model->bytes);
    arena_free(&model->arena);
    mem_free(model);
}

// To the path if there is one, and otherwise to the sink.
static Status save_model(const sard_model *model, const char *path, Sink sink) {
    TRY(require_stored_precision(model));
    if (!path && !sink.write) return fail(ERR_ARGUMENT, "the path or write function is NULL");
    TRY(bundle_require_one_graph(model->bundle));
    SCOPED_MODEL Model *exported = nullptr;
    if (model->bundle->from_checkpoint)
        TRY(export_model(model->bundle, &(ExportOptions){}, &exported));
    const Model *saved = exported ? exported : model->bundle->model;
    return path ? onnx_write_file(saved, path, nullptr) : onnx_write(saved, sink);
}

sard_status sard_model_save(const sard_model *model, const char *path) {
    return publish(save_model(model, path, (Sink){}));
}

sard_status sard_model_save_bytes(const sard_model *model, void **data, size_t *size) {
    Buffer bytes = {};
    Status status = save_model(model, nullptr, buffer_sink(&bytes));
    if (status != OK) buffer_free(&bytes);
    *data = bytes.data;
    *size = bytes.size;
    return publish(status);
}

sard_status sard_model_save_stream(const sard_model *model, sard_write_function write,
                                   void *context) {
    CallerStream stream = {write, context};
    return publish(save_model(model, nullptr, write ? caller_sink(&stream) : (Sink){}));
}

void sard_bytes_free(void *data) {
    mem_free(data);
}

const sard_port *sard_model_input(const sard_model *model, size_t index) {
    return index < model->inputs.count ? &model->inputs.items[index] : nullptr;
}

const sard_port *sard_model_output(const sard_model *model, size_t index) {
    return index < model->outputs.count ? &model->outputs.items[index] : nullptr;
}

const sard_metadata *sard_model_metadata(const sard_model *model, size_t index) {
    return index < model->metadata.count ? &model->metadata.items[index] : nullptr;
}

const char *sard_model_task(const sard_model *model) {
    Task task = model->bundle->about.task;
    return task == TASK_UNKNOWN ? nullptr : task_name(task);
}

sard_text sard_model_token(const sard_model *model, int64_t id) {
    const Tokenizer *tokenizer;
    if (bundle_tokenizer(model->bundle, &tokenizer) != OK) return (sard_text){};
    return text_of(tokenizer_token(tokenizer, id));
}
