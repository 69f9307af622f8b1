#include "base/file.h"
#include "graph/check.h"
#include "graph/onnx.h"
#include "graph/onnx/read.h"

enum { MAX_MESSAGES = 1 << 22 };

Status reader_count(Reader *reader) {
    if (++reader->message_count <= MAX_MESSAGES) return OK;
    return fail(ERR_UNSUPPORTED, "the model has more than %d nodes, attributes and tensors",
                MAX_MESSAGES);
}

Status reader_scan(Reader *reader, Span bytes, const Schema *schema, Message *message) {
    TRY(reader_count(reader));
    return message_scan(bytes, schema, message);
}

Status read_domain(Arena *arena, Span bytes, const char **domain) {
    return wire_text(arena, span_is(bytes, STANDARD_DOMAIN_ALIAS) ? (Span){} : bytes, domain);
}

static Status read_opsets(Reader *reader, Repeated items, OpsetImports *imports) {
    while (repeated_next(&items)) {
        if (imports->count == MAX_OPSET_IMPORTS)
            return fail(ERR_UNSUPPORTED, "more than %d opsets are imported", MAX_OPSET_IMPORTS);
        Message message;
        OpsetImport import = {.source = items.bytes};
        TRY(reader_scan(reader, items.bytes, &OPSET_SCHEMA, &message));
        TRY(read_domain(reader->arena, message.fields[PB_OPSET_DOMAIN].bytes, &import.domain));
        uint64_t version = message.fields[PB_OPSET_VERSION].integer;
        if (version > INT32_MAX)
            return fail(ERR_INVALID, "the opset of the domain '%s' is out of range", import.domain);
        import.version = (int)version;
        TRY(arena_push(reader->arena, imports, import));
    }
    return OK;
}

static Status read_metadata(Reader *reader, Repeated items) {
    while (repeated_next(&items)) {
        Message message;
        TRY(reader_scan(reader, items.bytes, &ENTRY_SCHEMA, &message));
        Metadata entry = {.value = message.fields[PB_ENTRY_VALUE].bytes, .source = items.bytes};
        if (!entry.value.data) entry.value = span_of("");
        TRY(wire_text(reader->arena, message.fields[PB_ENTRY_KEY].bytes, &entry.key));
        TRY(arena_push(reader->arena, &reader->model->metadata, entry));
    }
    return OK;
}

static Status read_optional_text(Reader *reader, const FieldSummary *field, const char **text) {
    return field->bytes.size ? wire_text(reader->arena, field->bytes, text) : OK;
}

static Status read_function(Reader *reader, Span bytes) {
    Message message;
    Function function = {.source = bytes};
    TRY(reader_scan(reader, bytes, &FUNCTION_SCHEMA, &message));
    TRY(wire_text(reader->arena, message.fields[PB_FUNCTION_NAME].bytes, &function.name));
    TRY(read_domain(reader->arena, message.fields[PB_FUNCTION_DOMAIN].bytes, &function.domain));
    TRY(read_optional_text(reader, &message.fields[PB_FUNCTION_OVERLOAD], &function.overload));
    TRY(read_opsets(reader, repeated(&message, PB_FUNCTION_OPSET), &function.opsets));
    reader->opsets = &function.opsets;
    Status status = read_function_body(reader, &message, &function);
    reader->opsets = &reader->model->opsets;
    TRY_IN(status, "function '%s'", function.name);
    map_free(&reader->model->names); // a function's names are its own
    return arena_push(reader->arena, &reader->model->functions, function);
}

static bool has_at(Span bytes, size_t offset, const char *text) {
    size_t length = strlen(text);
    return bytes.size >= offset + length && memcmp(bytes.data + offset, text, length) == 0;
}

// What bytes that are no model appear to be, or nullptr.
static const char *mistaken_format(Span bytes) {
    if (bytes.size == 0) return "it is empty";
    if (has_at(bytes, 0, "version https://git-lfs"))
        return "it is a Git LFS pointer; fetch the real file with 'git lfs pull'";
    if (has_at(bytes, 8, "{") && bytes.data[7] == 0) return "it is a safetensors file";
    if (has_at(bytes, 0, "PK\3\4")) return "it is a zip archive, such as a PyTorch checkpoint";
    if (has_at(bytes, 0, "\x89HDF")) return "it is an HDF5 file";
    if (has_at(bytes, 0, "GGUF")) return "it is a GGUF file";
    if (has_at(bytes, 4, "ORTM")) return "it is in ONNX Runtime's own format";
    if (has_at(bytes, 0, "<")) return "it looks like a web page";
    return nullptr;
}

static Status scan_model(Span bytes, Message *message) {
    bool whole = message_scan(bytes, &MODEL_SCHEMA, message) == OK;
    if (whole && message->fields[PB_MODEL_GRAPH].count) {
        if (message->fields[PB_MODEL_OPSET].count) return OK;
        return fail(ERR_INVALID, "the ONNX model imports no opset: it may be truncated");
    }
    const char *mistake = mistaken_format(bytes);
    if (mistake) return fail(ERR_INVALID, "not an ONNX model: %s", mistake);
    // Models start with their IR version.
    if (has_at(bytes, 0, "\x08"))
        return fail(ERR_INVALID, "the ONNX model is truncated or damaged (%zu bytes)", bytes.size);
    return fail(ERR_INVALID, "not an ONNX model");
}

static void reader_free(Reader *reader) {
    external_free(&reader->external);
}

// `path` is nullptr for bytes that are the caller's.
static Status read_model(Model *model, Span bytes, const char *folder, const char *path) {
    SCOPED(reader_free)
    Reader reader = {.model = model,
                     .arena = &model->arena,
                     .mapped = path != nullptr,
                     .external = {.arena = &model->arena, .folder = folder, .model_path = path},
                     .opsets = &model->opsets};
    Message message;
    TRY(scan_model(bytes, &message));
    const FieldSummary *fields = message.fields;
    model->source = bytes;
    model->as_read = true;
    model->ir_version = (int64_t)fields[PB_MODEL_IR_VERSION].integer;
    model->has_training_info = fields[PB_MODEL_TRAINING].count > 0;
    TRY(read_optional_text(&reader, &fields[PB_MODEL_PRODUCER_NAME], &model->producer_name));
    TRY(read_optional_text(&reader, &fields[PB_MODEL_PRODUCER_VERSION], &model->producer_version));
    TRY(read_opsets(&reader, repeated(&message, PB_MODEL_OPSET), &model->opsets));
    TRY(read_metadata(&reader, repeated(&message, PB_MODEL_METADATA)));
    for (Repeated item = repeated(&message, PB_MODEL_FUNCTION); repeated_next(&item);)
        TRY(read_function(&reader, item.bytes));
    TRY(read_top_graph(&reader, fields[PB_MODEL_GRAPH].bytes));
    model->external_size = reader.external.size;
    return check_model(model);
}

Status onnx_read_file(const char *path, Model **model) {
    SCOPED_MODEL Model *read = nullptr;
    TRY(model_create(&read));
    Span bytes;
    TRY(file_map(&read->arena, path, &bytes));
    const char *folder = path_folder(&read->arena, path);
    TRY_ALLOC(folder);
    TRY_ALLOC(read->path = arena_string(&read->arena, path));
    TRY_IN(read_model(read, bytes, folder, path), "%s", path);
    *model = read;
    read = nullptr;
    return OK;
}

Status onnx_read_bytes(Span bytes, const char *folder, Model **model) {
    SCOPED_MODEL Model *read = nullptr;
    TRY(model_create(&read));
    TRY(read_model(read, bytes, folder, nullptr));
    *model = read;
    read = nullptr;
    return OK;
}
