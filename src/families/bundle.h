// A model as users name it: a graph, and all that the text tasks need to know about it.
#pragma once

#include "base/progress.h"
#include "families/description.h"
#include "graph/graph.h"
#include "text/tokenizer.h"

// Immutable, and shared between threads.
typedef struct {
    // From a checkpoint it holds the large operators and is not lowered: save it with
    // export_bundle.
    const Model *model;
    const Model *encoder; // where a folder keeps it apart from its decoder; otherwise nullptr
    bool from_checkpoint;
    const char *name; // as opened, for messages
    Description about;
    struct BundleParts *parts;
} Bundle;

// Zeroed opens the model as it is.
typedef struct {
    // Picks a checkpoint's head. An ONNX graph that was made for another task is refused.
    Task task;
    const char *revision;
    Progress progress; // must last as long as the bundle, which fetches its tokenizer on first use
    // Parts from elsewhere: each a file, a folder or a hub name.
    const char *weights, *config, *tokenizer;
    // Fetches and reads no checkpoint, so that `model` may be nullptr.
    bool tokenizer_only;
} BundleOptions;

// `name` is a hub name, a checkpoint folder, an exported folder, an ONNX file, or a file of weights
// with its config.json beside it or in `options`. `options` may be nullptr.
Status bundle_open(const char *name, const BundleOptions *options, Bundle **bundle);
// From the bytes of an ONNX file, which must outlive the bundle. `folder` holds its external data,
// and may be nullptr.
Status bundle_open_bytes(Span bytes, const char *folder, const BundleOptions *options,
                         Bundle **bundle);
void bundle_free(Bundle *bundle);

static inline void bundle_release(Bundle **bundle) {
    bundle_free(*bundle);
}
#define SCOPED_BUNDLE SCOPED(bundle_release)

// Loaded on first use. ERR_NOT_FOUND when the model has none.
Status bundle_tokenizer(const Bundle *bundle, const Tokenizer **tokenizer);
// A lack of memory or a cancellation proves nothing, and is left for bundle_tokenizer to report.
bool bundle_has_tokenizer(const Bundle *bundle);

// The most tokens that a text may have, special ones included; 0 for no limit.
size_t bundle_max_length(const Bundle *bundle, const Tokenizer *tokenizer);

// A graph with the model's inputs whose output `*output` is one vector a text. That is the model
// itself if it pools. Otherwise it is a copy, made on first use and owned by the bundle, with the
// sentence-transformers modules beside the model appended, or else with mean pooling.
Status bundle_embedder(const Bundle *bundle, const Model **model, const char **output);

// Another graph of a checkpoint that generates, as `about` asks for by its form and its generation
// config. Start `about` as a copy of the bundle's. The model borrows from the bundle.
Status bundle_build_form(const Bundle *bundle, Description *about, Model **model);

// For whatever writes the model as one file, which would lose an encoder that is kept apart.
Status bundle_require_one_graph(const Bundle *bundle);

// Call this when a run on the caller's tensors has failed. If the ids were too long for the
// position table, or a search was given no beams, it replaces the message with one that says so.
void bundle_explain_failure(const Bundle *bundle, const Tensor *inputs);
