// The type Model: opening, describing and freeing.
#include "native.h"

#include <stdio.h>
#include <unistd.h>

// A line that rewrites itself, for a person at a terminal.
static void show_download(void *context, const char *what, uint64_t done, uint64_t total) {
    static thread_local uint64_t shown;
    (void)context;
    uint64_t megabytes = done / 1000000;
    if (done == total) {
        if (shown) fputs("\r\033[K", stderr);
        shown = 0;
    } else if (megabytes != shown) {
        shown = megabytes;
        fputs("\r\033[Ksard: ", stderr);
        for (; *what; what++) fputc((unsigned char)*what < ' ' ? '?' : *what, stderr);
        fprintf(stderr, ", %llu MB", (unsigned long long)megabytes);
        if (total) fprintf(stderr, " of %llu", (unsigned long long)total / 1000000);
    }
}

// A PyArg converter, from bytes or None.
static int optional_path(PyObject *given, const char **path) {
    return given == Py_None || PyBytes_AsStringAndSize(given, (char **)path, nullptr) == 0;
}

static PyObject *model_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    OWNED *object = PyType_GenericAlloc(type, 0);
    Model *self = (Model *)object;
    const char *name = nullptr;
    sard_open_options options = {sizeof options};
    if (!self || !PyArg_ParseTuple(arguments, "O&z*iizzzO&O&O&O&", optional_path, &name,
                                   &self->bytes, &options.purpose, &options.threads, &options.task,
                                   &options.precision, &options.revision, optional_path,
                                   &options.weights, optional_path, &options.config, optional_path,
                                   &options.tokenizer, optional_path, &options.data_folder))
        return nullptr;
    self->threads = options.threads;
    if (isatty(STDERR_FILENO)) options.progress.report = show_download;
    SCOPED_CALL call = {self};
    call_start(&call);
    sard_status status = name ? sard_model_open(name, &options, &self->model)
                              : sard_model_open_bytes(self->bytes.buf, (size_t)self->bytes.len,
                                                      &options, &self->model);
    return call_finish(&call, status) ? Py_NewRef(object) : nullptr;
}

static void model_free(Model *self) {
    // Only after a fork, whose child lacks the threads that were in the middle of those calls.
    if (self->calls) return;
    for (size_t i = 0; i < self->seat_count; i++) sard_session_free(self->seats[i].session);
    PyMem_Free(self->seats);
    sard_model_free(self->model);
    PyBuffer_Release(&self->bytes);
    free_instance(&self->base);
}

static PyObject *model_is_busy(Model *self, PyObject *unused) {
    (void)unused;
    return PyBool_FromLong(self->calls > 0);
}

static PyObject *model_threads(Model *self, PyObject *unused) {
    (void)unused;
    SCOPED_CALL call = {self};
    if (!self->seat_count && !call_take_session(&call)) return nullptr;
    return PyLong_FromLong(sard_session_threads(self->seats[0].session));
}

static PyObject *axes_of(const sard_port *port) {
    if (port->rank < 0) Py_RETURN_NONE;
    OWNED *axes = PyList_New(port->rank);
    if (!axes) return nullptr;
    for (int i = 0; i < port->rank; i++)
        if (!list_set(axes, (size_t)i,
                      port->shape[i] >= 0 ? PyLong_FromLongLong(port->shape[i])
                                          : string_from_name(port->axis_names[i])))
            return nullptr;
    return Py_NewRef(axes);
}

static PyObject *model_ports(Model *self, PyObject *arguments) {
    int outputs;
    if (!PyArg_ParseTuple(arguments, "p", &outputs)) return nullptr;
    OWNED *ports = PyList_New(0);
    if (!ports) return nullptr;
    const sard_port *port;
    for (size_t i = 0; (port = (outputs ? sard_model_output : sard_model_input)(self->model, i));
         i++)
        if (!list_append(ports, Py_BuildValue("NsNN", string_from_name(port->name),
                                              sard_type_name(port->type), axes_of(port),
                                              PyBool_FromLong(port->optional))))
            return nullptr;
    return Py_NewRef(ports);
}

static PyObject *model_metadata(Model *self, PyObject *unused) {
    (void)unused;
    OWNED *entries = PyList_New(0);
    if (!entries) return nullptr;
    const sard_metadata *entry;
    for (size_t i = 0; (entry = sard_model_metadata(self->model, i)); i++)
        if (!list_append(entries, Py_BuildValue("NN", string_from_name(entry->key),
                                                string_from_text(entry->value))))
            return nullptr;
    return Py_NewRef(entries);
}

static PyObject *model_task(Model *self, PyObject *unused) {
    (void)unused;
    return string_from_name(sard_model_task(self->model));
}

static PyObject *model_describe(Model *self, PyObject *arguments) {
    sard_topic topic;
    if (!PyArg_ParseTuple(arguments, "i", &topic)) return nullptr;
    SCOPED_CALL call = {self};
    char *json;
    call_start(&call);
    sard_status status = sard_model_describe(self->model, topic, &json);
    PyObject *text = call_finish(&call, status) ? string_from_name(json) : nullptr;
    sard_bytes_free(json);
    return text;
}

static PyObject *counts_of(const sard_count *counts, size_t count) {
    OWNED *numbers = PyDict_New();
    if (!numbers) return nullptr;
    for (size_t i = 0; i < count; i++) {
        OWNED *name = string_from_name(counts[i].name);
        OWNED *number = PyLong_FromLongLong(counts[i].number);
        if (!name || !number || PyDict_SetItem(numbers, name, number) != 0) return nullptr;
    }
    return Py_NewRef(numbers);
}

static void free_summary(sard_summary **summary) {
    sard_summary_free(*summary);
}

static PyObject *model_summarize(Model *self, PyObject *unused) {
    (void)unused;
    SCOPED_CALL call = {self};
    SCOPED(free_summary) sard_summary *summary = nullptr;
    call_start(&call);
    if (!call_finish(&call, sard_model_summarize(self->model, &summary))) return nullptr;
    // clang-format off
    return Py_BuildValue("{sN sL sN sn sK sK sN sN sN sN sN}",
        "producer", string_from_name(summary->producer),
        "ir_version", (long long)summary->ir_version,
        "opsets", counts_of(summary->opsets, summary->opset_count),
        "weights", (Py_ssize_t)summary->weight_count,
        "parameters", (unsigned long long)summary->parameters,
        "weight_bytes", (unsigned long long)summary->weight_bytes,
        "operators", counts_of(summary->operators, summary->operator_count),
        "fused", counts_of(summary->fused, summary->fused_count),
        "unfused", counts_of(summary->unfused, summary->unfused_count),
        "lacking", string_from_name(summary->lacking),
        "needs", string_from_name(summary->needs));
    // clang-format on
}

// These two keep the GIL, so the package has the tokenizer loaded first.
static PyObject *model_token(Model *self, PyObject *arguments) {
    long long id;
    if (!PyArg_ParseTuple(arguments, "L", &id)) return nullptr;
    sard_text token = sard_model_token(self->model, id);
    return token.data ? string_from_text(token) : Py_NewRef(Py_None);
}

static PyObject *model_token_id(Model *self, PyObject *arguments) {
    sard_text token;
    if (!PyArg_ParseTuple(arguments, "s#", &token.data, &token.size)) return nullptr;
    return PyLong_FromLongLong(sard_model_token_id(self->model, token));
}

#define METHOD(name, flags) {#name, (PyCFunction)model_##name, flags, nullptr}

static PyMethodDef methods[] = {
    METHOD(is_busy, METH_NOARGS),   METHOD(threads, METH_NOARGS),   METHOD(ports, METH_VARARGS),
    METHOD(metadata, METH_NOARGS),  METHOD(task, METH_NOARGS),      METHOD(describe, METH_VARARGS),
    METHOD(summarize, METH_NOARGS), METHOD(token, METH_VARARGS),    METHOD(token_id, METH_VARARGS),
    METHOD(run, METH_VARARGS),      METHOD(classify, METH_VARARGS), METHOD(embed, METH_VARARGS),
    METHOD(rerank, METH_VARARGS),   METHOD(tag, METH_VARARGS),      METHOD(answer, METH_VARARGS),
    METHOD(fill, METH_VARARGS),     METHOD(generate, METH_VARARGS), METHOD(tokenize, METH_VARARGS),
    METHOD(decode, METH_VARARGS),   METHOD(save, METH_VARARGS),     METHOD(export, METH_VARARGS),
    METHOD(optimize, METH_VARARGS), METHOD(verify, METH_VARARGS),   {},
};

PyType_Spec model_spec = {
    "sard._native.Model",
    sizeof(Model),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots =
        (PyType_Slot[]){
            {Py_tp_new, model_new}, {Py_tp_dealloc, model_free}, {Py_tp_methods, methods}, {}},
};
