// The text tasks. Each returns what it found, and how many texts it had to cut.
#include "native.h"

typedef struct {
    Call call;
    const sard_text *texts, *pairs;
    size_t count;
    sard_results *results;
} Task;

#define SCOPED_TASK SCOPED(task_free) Task

static void task_free(Task *task) {
    sard_results_free(task->results);
    call_free(&task->call);
}

static bool task_start(Task *task, PyObject *texts, PyObject *pairs) {
    size_t pair_count;
    if (!call_texts(&task->call, texts, &task->texts, &task->count) ||
        !call_texts(&task->call, pairs, &task->pairs, &pair_count))
        return false;
    if (task->pairs && pair_count != task->count) {
        PyErr_Format(PyExc_ValueError, "there are %zu first texts, but %zu second ones",
                     task->count, pair_count);
        return false;
    }
    if (!call_take_session(&task->call)) return false;
    call_start(&task->call);
    return true;
}

// Takes over `found`, which may be nullptr.
static PyObject *with_cut_count(const Task *task, PyObject *found) {
    Py_ssize_t cut = 0;
    for (size_t i = 0; i < task->count; i++) cut += sard_results_row(task->results, i)->truncated;
    return Py_BuildValue("Nn", found, cut);
}

typedef PyObject *RowReader(const sard_results *results, size_t row);

static PyObject *task_finish(Task *task, sard_status status, RowReader *read) {
    if (!call_finish(&task->call, status)) return nullptr;
    OWNED *rows = PyList_New((Py_ssize_t)task->count);
    if (!rows) return nullptr;
    for (size_t i = 0; i < task->count; i++)
        if (!list_set(rows, i, read(task->results, i))) return nullptr;
    return with_cut_count(task, Py_NewRef(rows));
}

static PyObject *read_items(const sard_results *results, size_t row) {
    size_t count = sard_results_row(results, row)->item_count;
    OWNED *items = PyList_New((Py_ssize_t)count);
    if (!items) return nullptr;
    for (size_t i = 0; i < count; i++) {
        const sard_item *item = sard_results_item(results, row, i);
        PyObject *tuple = Py_BuildValue("dNNLnnn", (double)item->score,
                                        string_from_text(item->label), string_from_text(item->text),
                                        (long long)item->id, (Py_ssize_t)item->position,
                                        (Py_ssize_t)item->start, (Py_ssize_t)item->end);
        if (!list_set(items, i, tuple)) return nullptr;
    }
    return Py_NewRef(items);
}

PyObject *model_classify(Model *self, PyObject *arguments) {
    PyObject *texts, *pairs;
    sard_classify_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "OOnnz", &texts, &pairs, &options.top, &options.max_length,
                          &options.function) ||
        !task_start(&task, texts, pairs))
        return nullptr;
    sard_status status = sard_classify(task.call.session, task.texts, task.pairs, task.count,
                                       &options, &task.results);
    return task_finish(&task, status, read_items);
}

PyObject *model_embed(Model *self, PyObject *arguments) {
    PyObject *texts;
    sard_embed_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "Ozz", &texts, &options.prompt_name, &options.prompt) ||
        !task_start(&task, texts, Py_None))
        return nullptr;
    sard_status status =
        sard_embed(task.call.session, task.texts, task.count, &options, &task.results);
    if (!call_finish(&task.call, status)) return nullptr;
    size_t width;
    const float *vectors = sard_results_vectors(task.results, &width);
    Py_ssize_t size = (Py_ssize_t)(task.count * width * sizeof *vectors);
    return with_cut_count(&task, PyByteArray_FromStringAndSize((const char *)vectors, size));
}

PyObject *model_rerank(Model *self, PyObject *arguments) {
    PyObject *queries, *documents;
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "OO", &queries, &documents) ||
        !task_start(&task, queries, documents))
        return nullptr;
    sard_status status =
        sard_rerank(task.call.session, task.texts, task.pairs, task.count, &task.results);
    return task_finish(&task, status, read_items);
}

PyObject *model_tag(Model *self, PyObject *arguments) {
    PyObject *texts;
    sard_tag_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "Osn", &texts, &options.aggregation_strategy,
                          &options.stride) ||
        !task_start(&task, texts, Py_None))
        return nullptr;
    sard_status status =
        sard_tag(task.call.session, task.texts, task.count, &options, &task.results);
    return task_finish(&task, status, read_items);
}

PyObject *model_answer(Model *self, PyObject *arguments) {
    PyObject *questions, *contexts;
    int allow_no_answer;
    sard_answer_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "OOnnnnp", &questions, &contexts, &options.top,
                          &options.max_length, &options.stride, &options.max_answer_length,
                          &allow_no_answer) ||
        !task_start(&task, questions, contexts))
        return nullptr;
    options.allow_no_answer = allow_no_answer;
    sard_status status =
        sard_answer(task.call.session, task.texts, task.pairs, task.count, &options, &task.results);
    return task_finish(&task, status, read_items);
}

PyObject *model_fill(Model *self, PyObject *arguments) {
    PyObject *texts;
    sard_fill_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "On", &texts, &options.top) ||
        !task_start(&task, texts, Py_None))
        return nullptr;
    sard_status status =
        sard_fill(task.call.session, task.texts, task.count, &options, &task.results);
    return task_finish(&task, status, read_items);
}

// ---- Tokens

// Making an int costs more than finding the token, so each id's is made once.
static PyObject *int_from_id(int32_t id) {
    enum { KEPT_IDS = 1 << 18 };
    static PyObject *kept[KEPT_IDS];
    if (id < 0 || id >= KEPT_IDS) return PyLong_FromLong(id);
    if (!kept[id]) kept[id] = PyLong_FromLong(id);
    return Py_XNewRef(kept[id]);
}

static PyObject *read_ids(const sard_results *results, size_t index) {
    const sard_row *row = sard_results_row(results, index);
    OWNED *ids = PyList_New((Py_ssize_t)row->token_count);
    if (!ids) return nullptr;
    for (size_t i = 0; i < row->token_count; i++)
        if (!list_set(ids, i, int_from_id(row->ids[i]))) return nullptr;
    return Py_NewRef(ids);
}

static PyObject *read_offsets(const sard_row *row) {
    if (!row->offsets) Py_RETURN_NONE;
    OWNED *offsets = PyList_New((Py_ssize_t)row->token_count);
    if (!offsets) return nullptr;
    for (size_t i = 0; i < row->token_count; i++)
        if (!list_set(offsets, i,
                      Py_BuildValue("II", row->offsets[2 * i], row->offsets[2 * i + 1])))
            return nullptr;
    return Py_NewRef(offsets);
}

static PyObject *read_encoding(const sard_results *results, size_t index) {
    const sard_row *row = sard_results_row(results, index);
    const char *type_ids = row->token_count ? (const char *)row->type_ids : "";
    return Py_BuildValue("Ny#N", read_ids(results, index), type_ids, (Py_ssize_t)row->token_count,
                         read_offsets(row));
}

PyObject *model_tokenize(Model *self, PyObject *arguments) {
    PyObject *texts, *pairs;
    int special_tokens, offsets;
    sard_tokenize_options options = {sizeof options};
    SCOPED_TASK task = {{self}};
    if (!PyArg_ParseTuple(arguments, "OOnpp", &texts, &pairs, &options.max_length, &special_tokens,
                          &offsets) ||
        !task_start(&task, texts, pairs))
        return nullptr;
    options.no_special_tokens = !special_tokens;
    options.no_offsets = !offsets;
    sard_status status = sard_tokenize(task.call.session, task.texts, task.pairs, task.count,
                                       &options, &task.results);
    return task_finish(&task, status, read_encoding);
}

PyObject *model_decode(Model *self, PyObject *arguments) {
    SCOPED(PyBuffer_Release) Py_buffer ids = {};
    int skip_special_tokens;
    SCOPED_CALL call = {self};
    if (!PyArg_ParseTuple(arguments, "y*p", &ids, &skip_special_tokens) ||
        !call_take_session(&call))
        return nullptr;
    sard_text text;
    call_start(&call);
    sard_status status = sard_decode(call.session, ids.buf, (size_t)ids.len / sizeof(int32_t),
                                     skip_special_tokens, &text);
    return call_finish(&call, status) ? string_from_text(text) : nullptr;
}

// ---- Generation

typedef struct {
    Call *call;
    PyObject *function;
} Listener;

static bool pass_piece(void *context, size_t index, sard_text piece, bool last) {
    const Listener *listener = context;
    if (listener->call->raised) return false;
    call_enter_python(listener->call);
    Py_XDECREF(PyObject_CallFunction(listener->function, "nNO", (Py_ssize_t)index,
                                     string_from_text(piece), last ? Py_True : Py_False));
    return call_leave_python(listener->call);
}

static PyObject *read_continuation(const sard_results *results, size_t row) {
    return Py_BuildValue("NN", string_from_text(sard_results_item(results, row, 0)->text),
                         read_ids(results, row));
}

PyObject *model_generate(Model *self, PyObject *arguments) {
    PyObject *prompts, *settings;
    int cleans_up;
    SCOPED_TASK task = {{self}};
    Listener listener = {&task.call};
    sard_generate_options options = {sizeof options, .context = &listener};
    if (!PyArg_ParseTuple(arguments, "OOOp", &prompts, &settings, &listener.function, &cleans_up) ||
        !call_settings(&task.call, settings, &options.settings, &options.setting_count) ||
        !task_start(&task, prompts, Py_None))
        return nullptr;
    options.no_clean_up = !cleans_up;
    options.stream = listener.function == Py_None ? nullptr : pass_piece;
    sard_status status =
        sard_generate(task.call.session, task.texts, task.count, &options, &task.results);
    return task_finish(&task, status, read_continuation);
}
