// Puts a model's message, and its external data, in a sink or in files.
#include <inttypes.h>

#include "base/file.h"
#include "graph/onnx.h"
#include "graph/onnx/write.h"

static bool fits_in_a_message(const Writer *writer) {
    return writer->encoder.size <= INT32_MAX;
}

static Status stream_message(const Writer *writer, Sink sink) {
    if (fits_in_a_message(writer)) return wire_encoder_stream(&writer->encoder, sink);
    return fail(ERR_UNSUPPORTED, "the model takes %" PRIu64 " bytes, and ONNX allows 2 GB %s",
                writer->encoder.size,
                writer->location ? "beside the external data"
                                 : "in one piece: save it to a path, which writes external data");
}

Status onnx_write(const Model *model, Sink sink) {
    SCOPED_WRITER Writer writer = {.model = model};
    TRY(writer_encode(&writer));
    return stream_message(&writer, sink);
}

Status onnx_size(const Model *model, uint64_t *size) {
    SCOPED_WRITER Writer writer = {.model = model};
    TRY(writer_encode(&writer));
    *size = writer.encoder.size;
    return OK;
}

static Status write_message(const Writer *writer, OutputFile *file) {
    TRY(stream_message(writer, output_sink(file)));
    return output_flush(file);
}

static Status write_data(const Writer *writer, OutputFile *file) {
    static const char zeros[4096];
    size_t written = 0;
    for (size_t i = 0; i < writer->external.count; i++) {
        const ExternalWeight *item = &writer->external.items[i];
        TRY(sink_write(output_sink(file), zeros, item->offset - written));
        TRY(weight_stream(item->weight, output_sink(file)));
        written = item->offset + weight_byte_size(item->weight);
    }
    return output_flush(file);
}

// The check gets a small message of its own, which names the data file by its temporary name.
static Status check_with_data(const Model *model, const char *path, const OutputFile *data,
                              const OnnxWriteOptions *options) {
    SCOPED_WRITER Writer writer = {.model = model, .location = path_name(data->temporary.path)};
    SCOPED_OUTPUT OutputFile file = {};
    TRY(writer_encode(&writer));
    TRY(output_open(&file, path));
    TRY(write_message(&writer, &file));
    return options->check(options->check_context, file.temporary.path);
}

static Status write_with_data(const Model *model, OutputFile *file, OutputSet *set,
                              const OnnxWriteOptions *options) {
    TRY(output_require_regular(file, "for external data"));
    const char *data_path = arena_printf(&file->arena, "%s_data", file->path);
    TRY_ALLOC(data_path);
    SCOPED_WRITER Writer writer = {.model = model, .location = path_name(data_path)};
    TRY(writer_encode(&writer));
    TRY(write_message(&writer, file));
    OutputFile *data;
    TRY(output_set_add(set, data_path, &data));
    TRY(output_require_regular(data, "for external data"));
    TRY(write_data(&writer, data));
    return options->check ? check_with_data(model, file->path, data, options) : OK;
}

static Status write_into(OutputSet *set, const Model *model, const char *path,
                         const OnnxWriteOptions *options) {
    SCOPED_WRITER Writer writer = {.model = model};
    TRY(writer_encode(&writer));
    OutputFile *file;
    TRY(output_set_add(set, path, &file));
    if (options->check) TRY(output_require_regular(file, "to check what was written"));
    if (options->external_data || !fits_in_a_message(&writer))
        return write_with_data(model, file, set, options);
    TRY(write_message(&writer, file));
    return options->check ? options->check(options->check_context, file->temporary.path) : OK;
}

Status onnx_write_file(const Model *model, const char *path, const OnnxWriteOptions *options) {
    const OnnxWriteOptions defaults = {};
    if (!options) options = &defaults;
    if (options->set) return write_into(options->set, model, path, options);
    SCOPED_OUTPUT_SET OutputSet set = {};
    TRY(write_into(&set, model, path, options));
    return output_set_commit(&set);
}
