// What every call shares: the GIL, signals, sessions, arguments and exceptions.
#include "native.h"

#include <time.h>

// Looking for signals takes the GIL, for which a busy Python thread makes us wait 5 ms.
static constexpr double SECONDS_BETWEEN_LOOKS = 0.1;

static unsigned long signal_thread;
static Call *innermost; // of that thread

PyObject *claim_signals(PyObject *module, PyObject *thread) {
    (void)module;
    unsigned long ident = PyLong_AsUnsignedLong(thread);
    if (PyErr_Occurred()) return nullptr;
    if (ident != signal_thread) innermost = nullptr;
    signal_thread = ident;
    Py_RETURN_NONE;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void call_enter_python(Call *call) {
    PyEval_RestoreThread(call->thread);
}

bool call_leave_python(Call *call) {
    call->raised = PyErr_Occurred() != nullptr;
    call->thread = PyEval_SaveThread();
    return !call->raised;
}

static bool is_interrupted(void *context) {
    Call *call = context;
    if (call->raised || seconds_now() < call->next_look) return call->raised;
    call_enter_python(call);
    PyErr_CheckSignals();
    call->next_look = seconds_now() + SECONDS_BETWEEN_LOOKS;
    return !call_leave_python(call);
}

static void watch(Call *call) {
    innermost = call;
    sard_set_interrupt(call ? is_interrupted : nullptr, call);
}

void call_start(Call *call) {
    if (!call->started) call->model->calls++;
    call->started = true;
    if (PyThread_get_thread_ident() == signal_thread) {
        call->next_look = seconds_now() + SECONDS_BETWEEN_LOOKS;
        call->outer = innermost;
        watch(call);
    }
    call->thread = PyEval_SaveThread();
}

static bool raise_status(const Call *call, sard_status status) {
    size_t index;
    bool blames_text = call->session && sard_session_failed_text(call->session, &index);
    OWNED *message = string_from_name(sard_last_error());
    OWNED *errors = message ? PyImport_ImportModule("sard.errors") : nullptr;
    OWNED *error = errors ? PyObject_CallMethod(errors, "from_status", "iOn", (int)status, message,
                                                blames_text ? (Py_ssize_t)index : -1)
                          : nullptr;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return false;
}

bool call_finish(Call *call, sard_status status) {
    PyEval_RestoreThread(call->thread);
    if (innermost == call) watch(call->outer);
    if (call->raised) return false;
    return status == SARD_OK || raise_status(call, status);
}

// The n-th caller at once gets an n-th of the threads, so that many do not swamp the machine.
static bool add_seat(Call *call) {
    Model *model = call->model;
    Seat *seats = PyMem_Realloc(model->seats, (model->seat_count + 1) * sizeof *seats);
    if (!seats) return PyErr_NoMemory(), false;
    model->seats = seats;
    sard_session_options options = {sizeof options, model->threads};
    if (model->seat_count > 0) {
        int share = sard_session_threads(seats[0].session) / (int)(model->seat_count + 1);
        options.threads = share > 1 ? share : 1;
    }
    Seat seat = {};
    sard_status status = sard_session_create(model->model, &options, &seat.session);
    if (status != SARD_OK) return raise_status(call, status);
    seats[model->seat_count++] = seat;
    return true;
}

bool call_take_session(Call *call) {
    Model *model = call->model;
    while (call->seat < model->seat_count && model->seats[call->seat].busy) call->seat++;
    if (call->seat == model->seat_count && !add_seat(call)) return false;
    model->seats[call->seat].busy = true;
    call->session = model->seats[call->seat].session;
    return true;
}

void call_free(Call *call) {
    if (call->session) call->model->seats[call->seat].busy = false;
    if (call->started) call->model->calls--;
    Py_XDECREF(call->kept);
}

// ---- Arguments

bool call_keep(Call *call, PyObject *owned) {
    if (owned && !call->kept && !(call->kept = PyList_New(0))) return Py_DECREF(owned), false;
    return list_append(call->kept, owned);
}

void *call_allocate(Call *call, size_t count, size_t size) {
    PyObject *bytes = PyByteArray_FromStringAndSize(nullptr, (Py_ssize_t)((count + 1) * size));
    if (!call_keep(call, bytes)) return nullptr;
    return memset(PyByteArray_AsString(bytes), 0, count * size);
}

static bool read_text(PyObject *string, Py_ssize_t index, sard_text *text) {
    Py_ssize_t size;
    char *data;
    if (PyUnicode_Check(string)) {
        text->data = PyUnicode_AsUTF8AndSize(string, &size);
    } else if (PyBytes_Check(string)) {
        text->data = PyBytes_AsStringAndSize(string, &data, &size) == 0 ? data : nullptr;
    } else {
        OWNED *type = PyType_GetName(Py_TYPE(string));
        if (type) PyErr_Format(PyExc_TypeError, "item %zd is a %U, not a str", index, type);
        return false;
    }
    if (text->data) text->size = (size_t)size;
    return text->data != nullptr;
}

bool call_texts(Call *call, PyObject *strings, const sard_text **texts, size_t *count) {
    *texts = nullptr, *count = 0;
    if (strings == Py_None) return true;
    // A tuple, since another thread could empty a list while the library reads its strings.
    PyObject *tuple = PySequence_Tuple(strings);
    if (!call_keep(call, tuple)) return false;
    Py_ssize_t size = PyTuple_Size(tuple);
    sard_text *read = call_allocate(call, (size_t)size, sizeof *read);
    if (!read) return false;
    for (Py_ssize_t i = 0; i < size; i++)
        if (!read_text(PyTuple_GetItem(tuple, i), i, &read[i])) return false;
    *texts = read, *count = (size_t)size;
    return true;
}

bool call_names(Call *call, PyObject *strings, const char *const **names, size_t *count) {
    const sard_text *texts;
    if (!call_texts(call, strings, &texts, count)) return false;
    const char **read = call_allocate(call, *count, sizeof *read);
    if (!read) return false;
    for (size_t i = 0; i < *count; i++) {
        read[i] = texts[i].data;
        if (strlen(read[i]) == texts[i].size) continue;
        PyErr_SetString(PyExc_ValueError, "a name holds a NUL");
        return false;
    }
    *names = read;
    return true;
}

bool call_settings(Call *call, PyObject *strings, const sard_setting **settings, size_t *count) {
    const char *const *words;
    if (!call_names(call, strings, &words, count)) return false;
    *count /= 2;
    sard_setting *read = call_allocate(call, *count, sizeof *read);
    if (!read) return false;
    for (size_t i = 0; i < *count; i++) read[i] = (sard_setting){words[2 * i], words[2 * i + 1]};
    *settings = read;
    return true;
}

// ---- Results

PyObject *string_from_text(sard_text text) {
    return PyUnicode_DecodeUTF8(text.data ? text.data : "", (Py_ssize_t)text.size, "replace");
}

PyObject *string_from_name(const char *name) {
    return name ? string_from_text((sard_text){name, strlen(name)}) : Py_NewRef(Py_None);
}

bool list_append(PyObject *list, PyObject *item) {
    OWNED *owned = item;
    return owned && PyList_Append(list, owned) == 0;
}

bool list_set(PyObject *list, size_t index, PyObject *item) {
    return item && PyList_SetItem(list, (Py_ssize_t)index, item) == 0;
}
