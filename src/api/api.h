// What the files behind sard.h share. The public functions return a Status through `publish`, so
// that their bodies can be ordinary internal functions.
#pragma once

#include <stdatomic.h>

#include "base/sink.h"
#include "convert/narrow.h"
#include "families/generation.h"
#include "sard.h"
#include "tasks/runner.h"

struct sard_model {
    atomic_size_t holders; // the caller and each session
    sard_purpose purpose;
    Buffer bytes; // what was read from a stream
    Bundle *bundle;
    Precision precision;
    NarrowBundle running; // the bundle's view, with quantized graphs at PRECISION_INT8
    PlanCache *plans;
    Arena arena;
    ARRAY(sard_port) inputs;
    ARRAY(sard_port) outputs;
    ARRAY(sard_metadata) metadata;
};

struct sard_session {
    sard_model *model;
    Runner runner;
    Arena lent; // what the last call handed out
    struct LastRun {
        Executor *executor;
        const sard_tensor *outputs;
        size_t *places; // of each among the executor's; SIZE_MAX once it is taken
        size_t count;
    } last_run;
};

static inline sard_status publish(Status status) {
    return (sard_status)status;
}

// Refuses a nullptr argument by name.
#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument)) return fail(ERR_ARGUMENT, "%s is NULL", #argument);                       \
    } while (0)

// Copies a caller's options, which may be nullptr or come from an older or a newer sard.h, over a
// zeroed struct. A newer one may not set what this version does not know.
// A new member must lie past the old sizeof, never in its tail padding, which may hold anything.
Status copy_options(const void *given, void *options, size_t size);

// Refuses a model that was opened for its tokenizer alone.
Status require_graph(const sard_model *model);
// Refuses a model that was not opened to run.
Status require_running(const sard_model *model);

// Refuses a model that was opened with a narrow precision, for a call that writes a file.
Status require_stored_precision(const sard_model *model);

// Drops what the session's last call lent.
void session_start_call(sard_session *session);

typedef struct {
    sard_write_function write;
    void *context;
} CallerStream;

Sink caller_sink(CallerStream *stream);

// A public text and a Span have one layout, so arrays of them pass as they are.
static inline const Span *spans_of(const sard_text *texts) {
    return (const Span *)texts;
}

static inline sard_text text_of(Span span) {
    return (sard_text){span.data, span.size};
}

// Lends the tensor's shape and data.
static inline sard_tensor publish_tensor(const char *name, const Tensor *tensor) {
    return (sard_tensor){name, (sard_type)tensor->type, tensor->rank, tensor->dims, tensor->data};
}

// Checks a caller's tensor, and borrows its data.
Status accept_tensor(const sard_tensor *given, Tensor *tensor);

// Checks a caller's generation settings, and borrows them.
Status accept_settings(const sard_setting *given, size_t count, SettingList *settings);
