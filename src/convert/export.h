// Writes a bundle as an ONNX file or folder, and checks it before it takes its name.
#pragma once

#include "base/sink.h"
#include "convert/verify.h"
#include "families/generation.h"

// Changes each finished graph before it is written. Zeroed changes nothing.
typedef struct {
    Status (*apply)(void *context, Model *model);
    void *context;
} ExportEdit;

// Zeroed gives the defaults.
typedef struct {
    int opset; // 12 to 23; 0 for 17, or for the opset that an ONNX model already has
    bool external_data;
    // The inputs to keep, in order, by their names before renaming; none keeps all. A mask that is
    // left out becomes all ones, and type ids become zeros.
    const char *const *inputs;
    size_t input_count;
    const char *const *renames; // each "OLD=NEW", for an input, an output or an axis
    size_t rename_count;
    bool search, text;    // whether the graph holds the whole search, and the tokenizer
    SettingList settings; // of the search, over the checkpoint's
    VerifyOptions check;
    ExportEdit edit;
} ExportOptions;

// Zeroed is empty. The texts live in the check's arena.
typedef struct {
    const char *path;         // of the ONNX file
    const char *encoder_path; // nullptr unless a folder keeps the encoder apart
    uint64_t bytes;           // of both, with their external data
    bool external_data, has_tokenizer, needs_extensions;
    int opset;
    Task task;
    VerifyReport check;
} ExportReport;

void export_report_free(ExportReport *report);
#define SCOPED_EXPORT_REPORT SCOPED(export_report_free)

// Appends the report, the check's included, as lines for people or as one line of JSON.
Status export_report_write(const ExportReport *report, bool json, Buffer *out);

// A `path` that ends in ".onnx" is one self-contained file. Any other is a folder that Optimum and
// sentence-transformers load. After a failure nothing new is left there. `options` may be nullptr.
Status export_bundle(const Bundle *bundle, const char *path, const ExportOptions *options,
                     ExportReport *report);

// The model that export_bundle writes, unchecked, for a caller that writes it elsewhere. It borrows
// from the bundle.
Status export_model(const Bundle *bundle, const ExportOptions *options, Model **model);
