// sard._native: sard.h for the package around it, in plain tuples. It keeps to Python's stable ABI.
// A function that returns false or nullptr has set an exception.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "sard.h"

#define SCOPED(release) __attribute__((cleanup(release)))
#define OWNED SCOPED(release_object) PyObject

static inline void release_object(PyObject **object) {
    Py_XDECREF(*object);
}

// The end of a deallocator. Each instance holds a reference to its type.
static inline void free_instance(PyObject *instance) {
    PyObject *type = (PyObject *)Py_TYPE(instance);
    PyObject_Free(instance);
    Py_DECREF(type);
}

typedef struct {
    sard_session *session;
    bool busy;
} Seat;

// The GIL guards all of it.
typedef struct {
    PyObject base;
    sard_model *model;
    Py_buffer bytes; // what the model was opened from, if not from a name
    int threads;
    Seat *seats; // a session for each caller that ran at once
    size_t seat_count, calls;
} Model;

// ---- call.c

// One call into the library. Set `model` and zero the rest.
typedef struct Call {
    Model *model;
    sard_session *session;
    size_t seat;
    PyObject *kept; // a list of what the library's arguments point into
    PyThreadState *thread;
    struct Call *outer; // a signal handler or a callback may call sard in its turn
    double next_look;
    bool started, raised;
} Call;

#define SCOPED_CALL SCOPED(call_free) Call
void call_free(Call *call);

// Takes the ident of Python's main thread, whose calls then look for signals.
PyObject *claim_signals(PyObject *module, PyObject *thread);

bool call_take_session(Call *call);
// Gives up the GIL.
void call_start(Call *call);
// Takes it back, and raises for the status or for what a callback raised.
bool call_finish(Call *call, sard_status status);
// Around a callback's Python code. The second returns whether the library may go on.
void call_enter_python(Call *call);
bool call_leave_python(Call *call);

// Zeroed memory and converted arguments, which last as long as the call. None gives nullptr.
void *call_allocate(Call *call, size_t count, size_t size);
bool call_keep(Call *call, PyObject *owned);
bool call_texts(Call *call, PyObject *strings, const sard_text **texts, size_t *count);
bool call_names(Call *call, PyObject *strings, const char *const **names, size_t *count);
// From a flat sequence in which names and values take turns.
bool call_settings(Call *call, PyObject *strings, const sard_setting **settings, size_t *count);

// Bytes that are not UTF-8, as in a damaged file's names, become U+FFFD.
PyObject *string_from_text(sard_text text);
// None for nullptr.
PyObject *string_from_name(const char *name);
// Both take over `item`, which may be nullptr.
bool list_append(PyObject *list, PyObject *item);
bool list_set(PyObject *list, size_t index, PyObject *item);

// ---- The methods of Model, and the two types

typedef PyObject *Method(Model *self, PyObject *arguments);

Method model_classify, model_embed, model_rerank, model_tag, model_answer, model_fill,
    model_generate, model_tokenize, model_decode;              // tasks.c
Method model_run;                                              // run.c
Method model_save, model_export, model_optimize, model_verify; // convert.c

extern PyType_Spec model_spec, memory_spec;
extern PyTypeObject *memory_type;
