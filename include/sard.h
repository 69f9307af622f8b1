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

// Long calls on this thread ask `asked` often, and fail with SARD_ERROR_CANCELLED once it returns
// true. Handles stay usable, and no half-written file is left. It runs on this thread alone, must
// be quick, and must not call the library. NULL removes it.
void sard_set_interrupt(bool (*asked)(void *context), void *context);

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
    const char *precision; // "float32", "int16" or "int8"; see docs/quantization.md
    const char *revision;  // a branch, tag or commit of a hub model
    const char *weights, *config, *tokenizer; // take these parts from elsewhere
    const char *data_folder; // where a model from bytes or a stream has its external data
    sard_progress progress;  // of downloads
    int threads;             // for quantizing the weights, at the precision "int8"; 0 for all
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
// Frees the bytes from sard_model_save_bytes or sard_model_describe.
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

typedef enum {
    SARD_TOPIC_FILE = 0,      // the names and comments in an ONNX file's header
    SARD_TOPIC_TASK = 1,      // labels, limits, the tensors' roles and generation settings
    SARD_TOPIC_TOKENIZER = 2, // sizes, special tokens and padding; loads the tokenizer
} sard_topic;

// A JSON object, whose members docs/c-api.md lists. Free it with sard_bytes_free.
sard_status sard_model_describe(const sard_model *model, sard_topic topic, char **json);

typedef struct {
    const char *domain; // "" for the standard one
    const char *name;
    int since; // the first opset of that domain at which sard runs it
} sard_operator;

// Fills in one of the operators that sard runs. False past the last.
bool sard_supported_operator(size_t index, sard_operator *op);

typedef struct {
    const char *name;
    int64_t number;
} sard_count;

// A model in figures. Operators are counted at every depth, the commonest first.
typedef struct {
    int64_t ir_version;
    const char *producer;
    const sard_count *opsets; // versions by domain
    size_t opset_count;
    size_t weight_count;
    uint64_t parameters, weight_bytes;
    const sard_count *operators; // as written
    size_t operator_count;
    const sard_count *fused; // what runs in place of several nodes
    size_t fused_count;
    const sard_count *unfused; // what runs as it was written
    size_t unfused_count;
    const char *lacking; // why sard cannot run the model; NULL when it can
    const char *needs;   // the package that ONNX Runtime needs to run it; NULL for none
} sard_summary;

sard_status sard_model_summarize(const sard_model *model, sard_summary **summary);
void sard_summary_free(sard_summary *summary);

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
// Hands over the elements of an output of the last run, which is then no longer lent. Only a small
// one is copied, or one that shares memory with an input, a weight or another output. The elements
// may be changed, and outlive the session. Strings are refused.
sard_status sard_take_output(sard_session *session, size_t index, void **data, size_t *size);
void sard_output_free(void *data);

typedef struct {
    const char *name;
    size_t calls;
    double seconds;
} sard_operator_time;

// The totals of a session that profiles, the longest first, valid until its next call.
sard_status sard_session_profile(sard_session *session, const sard_operator_time **times,
                                 size_t *count);

// ---- Text tasks, with the results of transformers' pipelines and sentence-transformers
//
// Each takes any number of texts, batches them by length, and gives one row per text, in order.
// `pairs` is NULL, or holds a second text for each.

typedef struct sard_results sard_results;

// One label, entity, answer or candidate. Its texts end in a NUL.
typedef struct {
    float score;
    sard_text label;   // classify and tag: the label; fill: the token, decoded
    sard_text text;    // tag: the words; answer: the answer; fill: the completed sequence
    int64_t id;        // classify and tag: the label's number; fill: the token's
    size_t position;   // tag: the index of the first token; fill: which mask, from 0
    size_t start, end; // tag and answer: where in the text, in characters
} sard_item;

typedef struct {
    size_t item_count;
    bool truncated; // the model did not see the whole text
    size_t token_count;
    const int32_t *ids;      // tokenize and generate only
    const uint32_t *offsets; // tokenize only: a start and an end per token, in characters
    const uint8_t *type_ids; // tokenize only
} sard_row;

// These two give NULL past the end.
const sard_row *sard_results_row(const sard_results *results, size_t row);
const sard_item *sard_results_item(const sard_results *results, size_t row, size_t index);
// The embeddings, one row of `*width` numbers per text.
const float *sard_results_vectors(const sard_results *results, size_t *width);
void sard_results_free(sard_results *results);

// Whether one text caused the failure of the session's last task, and which.
bool sard_session_failed_text(const sard_session *session, size_t *index);

typedef struct {
    size_t size;
    size_t top;           // how many labels, the best first; 0 for one
    size_t max_length;    // in tokens, where that is below the model's limit
    const char *function; // "softmax", "sigmoid" or "none", in place of the model's own
} sard_classify_options;

sard_status sard_classify(sard_session *session, const sard_text *texts, const sard_text *pairs,
                          size_t count, const sard_classify_options *options,
                          sard_results **results);

typedef struct {
    size_t size;
    const char *prompt_name; // one of the model's prompts; with neither, its default applies
    const char *prompt;      // text to put before each text
} sard_embed_options;

sard_status sard_embed(sard_session *session, const sard_text *texts, size_t count,
                       const sard_embed_options *options, sard_results **results);

// Each row has one item, whose score rises with the document's relevance.
sard_status sard_rerank(sard_session *session, const sard_text *queries, const sard_text *documents,
                        size_t count, sard_results **results);

typedef struct {
    size_t size;
    const char *aggregation_strategy; // "simple" (the default), "first", "average", "max", "none"
    size_t stride; // tokens that windows share; 0 for a quarter of a window, at most 128
} sard_tag_options;

sard_status sard_tag(sard_session *session, const sard_text *texts, size_t count,
                     const sard_tag_options *options, sard_results **results);

typedef struct {
    size_t size;
    size_t top;               // how many answers, the best first; 0 for one
    size_t max_length;        // tokens in a window; 0 for 384, or the model's limit if that is less
    size_t stride;            // tokens that windows share; 0 for half a window, at most 128
    size_t max_answer_length; // in tokens; 0 for 15
    bool allow_no_answer;     // let the empty answer compete, for models trained on SQuAD 2
} sard_answer_options;

sard_status sard_answer(sard_session *session, const sard_text *questions,
                        const sard_text *contexts, size_t count, const sard_answer_options *options,
                        sard_results **results);

typedef struct {
    size_t size;
    size_t top; // candidates per mask, the best first; 0 for five
} sard_fill_options;

sard_status sard_fill(sard_session *session, const sard_text *texts, size_t count,
                      const sard_fill_options *options, sard_results **results);

// A setting of transformers' GenerationConfig, with its value as JSON spells it:
// {"num_beams", "4"}. "null" restores transformers' default. There is also "seed".
typedef struct {
    const char *name, *value;
} sard_setting;

// Gets the continuation of text `index` piece by piece, each valid UTF-8; `last` marks its final
// one. Returns false to stop the call, which then fails with SARD_ERROR_CANCELLED.
typedef bool (*sard_piece_function)(void *context, size_t index, sard_text piece, bool last);

typedef struct {
    size_t size;
    const sard_setting *settings; // applied over the model's own
    size_t setting_count;
    sard_piece_function stream; // may be NULL
    void *context;
    bool no_clean_up; // keep the spaces before punctuation that the tokenizer would remove
} sard_generate_options;

// Each row has the new ids, the end token included, and one item with their text.
sard_status sard_generate(sard_session *session, const sard_text *prompts, size_t count,
                          const sard_generate_options *options, sard_results **results);

typedef struct {
    size_t size;
    size_t max_length; // 0 cuts nothing
    bool no_special_tokens;
    bool no_offsets; // faster
} sard_tokenize_options;

sard_status sard_tokenize(sard_session *session, const sard_text *texts, const sard_text *pairs,
                          size_t count, const sard_tokenize_options *options,
                          sard_results **results);

// A token as the vocabulary spells it. `data` is NULL for an unknown id, or with no tokenizer.
sard_text sard_model_token(const sard_model *model, int64_t id);
// The other way round; -1 when there is none.
int64_t sard_model_token_id(const sard_model *model, sard_text token);
// The text lasts until the session's next call.
sard_status sard_decode(sard_session *session, const int32_t *ids, size_t count,
                        bool skip_special_tokens, sard_text *text);

// ---- Exporting, checking and shrinking

// What one of these calls did. A report may come with SARD_ERROR_MISMATCH too, so always free it.
typedef struct {
    const char *text; // lines for people
    const char *json; // one line
} sard_report;

void sard_report_free(sard_report *report);

typedef struct {
    size_t size;
    // A number passes within atol + rtol * |expected|. Unless given, rtol is 1e-3, and atol is 1e-5
    // times the output's largest magnitude (at least 1).
    bool has_rtol, has_atol;
    double rtol, atol;
    const sard_text *texts, *pairs; // to check on, in place of made-up inputs
    size_t text_count;
    int threads;
    // The error budget of a model in narrow numbers, in place of the tolerance: the relative L2
    // error of an output (0.03), or how often a model that generates picks the same token (0.95).
    // Zero is what the file was quantized to, or that default.
    double max_error, min_agreement;
} sard_verify_options;

// `against` is another model's name, or an .npz file of inputs and expected outputs. NULL compares
// the nodes as written with the fused path. `report` may be NULL, here and below.
sard_status sard_verify(const sard_model *model, const char *against,
                        const sard_verify_options *options, sard_report **report);

typedef struct {
    size_t size;
    int opset; // 12 to 23; 0 for 17, or for the opset that an ONNX model already has
    bool external_data;
    const char *const *inputs; // the ones to keep, in order; none keeps all
    size_t input_count;
    const char *const *renames; // each "OLD=NEW", for an input, an output or an axis
    size_t rename_count;
    const sard_verify_options *check;
    // Put the whole search, or the tokenizer, inside the graph; see docs/one-file.md.
    bool search, text;
    const sard_setting *settings; // of the search, over the checkpoint's
    size_t setting_count;
} sard_export_options;

// Writes one self-contained file if `path` ends in ".onnx", and otherwise a folder that Optimum
// loads. It is checked before it takes its name.
sard_status sard_export(const sard_model *model, const char *path,
                        const sard_export_options *options, sard_report **report);
// The same file, unchecked, since a stream cannot be read back.
sard_status sard_export_stream(const sard_model *model, sard_write_function write, void *context,
                               const sard_export_options *options);

typedef struct {
    size_t size;
    const sard_verify_options *check;
} sard_optimize_options;

// Writes the model with duplicate and dead weights removed and constants folded, once it has
// passed its check. A NULL `path` is NAME-optimized.onnx, beside the original.
sard_status sard_optimize(const sard_model *model, const char *path,
                          const sard_optimize_options *options, sard_report **report);
sard_status sard_optimize_stream(const sard_model *model, sard_write_function write, void *context,
                                 const sard_optimize_options *options);

// sard_export with int8 weights. Layers that would break the check's error budget stay in float32,
// and the report lists them. A NULL `path` is NAME-quantized.onnx, beside the original.
sard_status sard_quantize(const sard_model *model, const char *path,
                          const sard_export_options *options, sard_report **report);

// ---- Files of texts and tensors

// Streams texts from a file or a pipe, in bounded memory.
typedef struct sard_reader sard_reader;

typedef struct {
    size_t count;                     // 0 at the end
    const sard_text *texts, *pairs;   // `pairs` is NULL unless two columns were named
    const size_t *lines;              // where each text starts, from 1
    uint64_t bytes_read, bytes_total; // the total is 0 for a pipe
} sard_batch;

// "-" is standard input. With no column each line is a text; with one or two, the file is CSV,
// TSV or JSON Lines.
sard_status sard_reader_open(const char *path, const char *const *columns, size_t column_count,
                             sard_reader **reader);
// As many texts as suit one call of a task, or fewer rather than wait for a slow writer. They
// last until the next call. The texts before a bad row come first, and then its error.
sard_status sard_reader_next(sard_reader *reader, const sard_batch **batch);
void sard_reader_free(sard_reader *reader);

// The arrays of an .npz file by name, or the one of an .npy file, whose name is "".
typedef struct sard_arrays sard_arrays;

sard_status sard_arrays_load(const char *path, sard_arrays **arrays);
// NULL past the end.
const sard_tensor *sard_arrays_get(const sard_arrays *arrays, size_t index);
void sard_arrays_free(sard_arrays *arrays);

// A file that appears whole when committed, or not at all. Missing folders are created.
typedef struct sard_file sard_file;

sard_status sard_file_create(const char *path, sard_file **file);
sard_status sard_file_write(sard_file *file, const void *data, size_t size);
// Writes a tensor in the .npy format.
sard_status sard_file_write_tensor(sard_file *file, const sard_tensor *tensor);
// A file that holds one float32 matrix in the .npy format, and takes nothing but its rows.
sard_status sard_file_create_matrix(const char *path, size_t width, sard_file **file);
sard_status sard_file_write_rows(sard_file *file, const float *rows, size_t count);
sard_status sard_file_commit(sard_file *file);
// Discards what was not committed.
void sard_file_free(sard_file *file);

// Removes every unfinished file of this process, an export's too. For a signal handler that then
// ends the process, and safe to call from one.
void sard_discard_unfinished_files(void);

#if defined(__GNUC__)
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
