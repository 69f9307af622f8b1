// sard: export, check and run ONNX models, text in and text out. See docs/c-api.md.
//
// Errors     A call that can fail returns a sard_status, and sard_last_error() says why. The
//            library never aborts, exits or prints.
// Ownership  A `thing **` parameter hands the caller something to free or close; it is NULL after
//            a failure, and freeing NULL does nothing. Whatever is `const` is only lent.
// Threads    A model never changes, and any number of threads may share one. Every other handle
//            serves one thread at a time.
// Growth     An options struct starts with its own size, and zero is the default of every other
//            member: `sard_run_options options = {sizeof options};`. NULL stands for all defaults.
//            Structs that the library hands out one at a time may gain members at their end.
#ifndef SARD_H
#define SARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#pragma GCC visibility push(default)
#endif

// ---- Basics

typedef enum {
    SARD_OK = 0,
    SARD_ERROR_MEMORY = 1,
    SARD_ERROR_IO = 2,
    SARD_ERROR_NOT_FOUND = 3,
    SARD_ERROR_NETWORK = 4,
    SARD_ERROR_INVALID = 5,     // malformed data: a file, a tensor, a text
    SARD_ERROR_UNSUPPORTED = 6, // well formed, but beyond sard or past a stated limit
    SARD_ERROR_ARGUMENT = 7,    // a wrong call
    SARD_ERROR_MISMATCH = 8,    // a check found different results
    SARD_ERROR_CANCELLED = 9,
} sard_status;

// One line about this thread's last failure, valid until its next call into the library.
const char *sard_last_error(void);
const char *sard_version(void);
// The instruction set that the kernels use. Fails if SARD_ISA names one that cannot be used.
sard_status sard_instruction_set(const char **name);

// UTF-8 that need not end in a NUL.
typedef struct {
    const char *data;
    size_t size;
} sard_text;

// Told how far a long job has come; `total` is 0 when unknown. Zeroed reports nothing.
typedef struct {
    void (*report)(void *context, const char *what, uint64_t done, uint64_t total);
    void *context;
} sard_progress;

// Returns how many bytes it read, 0 at the end, or -1 with errno set.
typedef ptrdiff_t (*sard_read_function)(void *context, void *data, size_t size);
// Writes all the bytes and returns 0, or returns -1 with errno set.
typedef int (*sard_write_function)(void *context, const void *data, size_t size);

// ---- Tensors

// The numbers are those of ONNX, whose other types pass through as their number.
typedef enum {
    SARD_UNDEFINED = 0,
    SARD_FLOAT32 = 1,
    SARD_UINT8 = 2,
    SARD_INT8 = 3,
    SARD_UINT16 = 4,
    SARD_INT16 = 5,
    SARD_INT32 = 6,
    SARD_INT64 = 7,
    SARD_STRING = 8, // elements are sard_text
    SARD_BOOL = 9,
    SARD_FLOAT16 = 10,
    SARD_FLOAT64 = 11,
    SARD_UINT32 = 12,
    SARD_UINT64 = 13,
    SARD_BFLOAT16 = 16,
} sard_type;

const char *sard_type_name(sard_type type);
// Bytes per element; 0 for a type that is unknown or narrower than a byte.
size_t sard_type_size(sard_type type);

// Row-major, dense and aligned for its type.
typedef struct {
    const char *name;
    sard_type type;
    int rank;
    const int64_t *shape;
    const void *data;
} sard_tensor;

// ---- Models

typedef struct sard_model sard_model;

typedef enum {
    SARD_FOR_RUNNING = 0,    // refuses a model that sard cannot run, and lists all that it lacks
    SARD_FOR_READING = 1,    // any valid model, to describe or save it
    SARD_FOR_TOKENIZING = 2, // the tokenizer alone: no weight is fetched or read
} sard_purpose;

typedef struct {
    size_t size;
    sard_purpose purpose;
    const char *task;      // the head to build from a checkpoint, under any of its usual names
    const char *precision; // "float32"
    const char *revision;  // a branch, tag or commit of a hub model
    const char *weights, *config, *tokenizer; // take these parts from elsewhere
    const char *data_folder; // where a model from bytes or a stream has its external data
    sard_progress progress;  // of downloads
} sard_open_options;

// `name` is a hub name, a checkpoint folder, an exported folder or an .onnx file.
sard_status sard_model_open(const char *name, const sard_open_options *options, sard_model **model);
// Copies nothing, so the bytes must stay as they are until the model is freed.
sard_status sard_model_open_bytes(const void *data, size_t size, const sard_open_options *options,
                                  sard_model **model);
sard_status sard_model_open_stream(sard_read_function read, void *context,
                                   const sard_open_options *options, sard_model **model);
// Its sessions may outlive this call: the model goes with the last of them.
void sard_model_free(sard_model *model);

// The three write the same bytes. A file appears whole or not at all.
sard_status sard_model_save(const sard_model *model, const char *path);
sard_status sard_model_save_bytes(const sard_model *model, void **data, size_t *size);
sard_status sard_model_save_stream(const sard_model *model, sard_write_function write,
                                   void *context);
// Frees the bytes from sard_model_save_bytes.
void sard_bytes_free(void *data);

// What a model declares about one of its inputs or outputs.
typedef struct {
    const char *name;
    sard_type type;                // SARD_UNDEFINED when not declared, or not a tensor
    int rank;                      // -1 when not declared
    const int64_t *shape;          // -1 for a dynamic axis
    const char *const *axis_names; // NULL for an axis that has none
    bool optional;                 // an input with a default
} sard_port;

typedef struct {
    const char *key;
    sard_text value;
} sard_metadata;

// Each list is in the model's order, and gives NULL past its end.
const sard_port *sard_model_input(const sard_model *model, size_t index);
const sard_port *sard_model_output(const sard_model *model, size_t index);
const sard_metadata *sard_model_metadata(const sard_model *model, size_t index);
// Optimum's name for what the model does, such as "text-classification"; NULL when unknown.
const char *sard_model_task(const sard_model *model);

typedef struct {
    const char *domain; // "" for the standard one
    const char *name;
    int since; // the first opset of that domain at which sard runs it
} sard_operator;

// Fills in one of the operators that sard runs. False past the last.
bool sard_supported_operator(size_t index, sard_operator *op);

// ---- Sessions

// The threads and buffers for running one model.
typedef struct sard_session sard_session;

typedef struct {
    size_t size;
    int threads;  // 0 for as many as affinity and the cgroup's quota allow
    bool profile; // time each operator
} sard_session_options;

sard_status sard_session_create(const sard_model *model, const sard_session_options *options,
                                sard_session **session);
void sard_session_free(sard_session *session);
int sard_session_threads(const sard_session *session);

typedef struct {
    size_t size;
    const char *const *outputs; // the ones to compute, in the order wanted; none means all
    size_t output_count;
    bool no_rewrites; // run the nodes one by one, as written
} sard_run_options;

// Inputs are matched by name, and int32 is accepted for int64. The outputs may point into the
// inputs, and last until the session's next call.
sard_status sard_run(sard_session *session, const sard_tensor *inputs, size_t input_count,
                     const sard_run_options *options, const sard_tensor **outputs,
                     size_t *output_count);

typedef struct {
    const char *name;
    size_t calls;
    double seconds;
} sard_operator_time;

// The totals of a session that profiles, the longest first, valid until its next call.
sard_status sard_session_profile(sard_session *session, const sard_operator_time **times,
                                 size_t *count);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
