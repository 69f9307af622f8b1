// Puts a model's message, and its external data, in a sink or in files.
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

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

static Status require_regular(const OutputFile *file, const char *purpose) {
    if (file->temporary_path) return OK;
    return fail(ERR_ARGUMENT, "%s is not a regular file, which is needed %s", file->path, purpose);
}

// The check gets a small message of its own, which names the data file by its temporary name.
static Status check_with_data(const Model *model, const char *path, const OutputFile *data,
                              const OnnxWriteOptions *options) {
    SCOPED_WRITER Writer writer = {.model = model, .location = path_name(data->temporary_path)};
    SCOPED_OUTPUT OutputFile file = {0};
    TRY(writer_encode(&writer));
    TRY(output_open(&file, path));
    TRY(write_message(&writer, &file));
    return options->check(options->check_context, file.temporary_path);
}

static Status move_aside(const char *path, const char *aside) {
    return rename(path, aside) == 0 || errno == ENOENT ? OK : fail_errno("replace", path);
}

// The old model goes first and the new one comes last, so that no model is ever found beside
// another's data. A failure brings the old pair back.
static Status swap_pair(OutputFile *file, OutputFile *data, const char *old_file,
                        const char *old_data) {
    TRY(move_aside(file->path, old_file));
    Status status = move_aside(data->path, old_data);
    if (status == OK) status = output_commit(data);
    if (status == OK && (status = output_commit(file)) != OK) unlink(data->path);
    if (status == OK) return OK;
    rename(old_data, data->path);
    rename(old_file, file->path);
    return status;
}

static Status commit_pair(OutputFile *file, OutputFile *data) {
    const char *old_file = arena_printf(&file->arena, "%s.old", file->temporary_path);
    const char *old_data = arena_printf(&file->arena, "%s.old", data->temporary_path);
    TRY_ALLOC(old_file && old_data);
    sigset_t all, before; // an interrupt waits until the names are settled
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    Status status = swap_pair(file, data, old_file, old_data);
    if (status == OK) {
        unlink(old_file);
        unlink(old_data);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

static Status save_with_data(const Model *model, OutputFile *file,
                             const OnnxWriteOptions *options) {
    TRY(require_regular(file, "for external data"));
    const char *data_path = arena_printf(&file->arena, "%s_data", file->path);
    TRY_ALLOC(data_path);
    SCOPED_WRITER Writer writer = {.model = model, .location = path_name(data_path)};
    SCOPED_OUTPUT OutputFile data = {0};
    TRY(writer_encode(&writer));
    TRY(write_message(&writer, file));
    TRY(output_open(&data, data_path));
    TRY(require_regular(&data, "for external data"));
    TRY(write_data(&writer, &data));
    if (options->check) TRY(check_with_data(model, file->path, &data, options));
    return commit_pair(file, &data);
}

Status onnx_write_file(const Model *model, const char *path, const OnnxWriteOptions *options) {
    const OnnxWriteOptions defaults = {0};
    if (!options) options = &defaults;
    SCOPED_WRITER Writer writer = {.model = model};
    SCOPED_OUTPUT OutputFile file = {0};
    TRY(writer_encode(&writer));
    TRY(output_open(&file, path));
    if (options->check) TRY(require_regular(&file, "to check what was written"));
    if (options->external_data || !fits_in_a_message(&writer))
        return save_with_data(model, &file, options);
    TRY(write_message(&writer, &file));
    if (options->check) TRY(options->check(options->check_context, file.temporary_path));
    return output_commit(&file);
}
