// Tensors in and tensors out, each as a name, an ONNX type, a shape and its elements.
#include "native.h"

// An output's elements, which NumPy reads in place.
typedef struct {
    PyObject base;
    void *data;
    size_t size;
} Memory;

PyTypeObject *memory_type;

static int memory_lend(Memory *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, &self->base, self->data, (Py_ssize_t)self->size, 0, flags);
}

static void memory_free(Memory *self) {
    sard_output_free(self->data);
    free_instance(&self->base);
}

PyType_Spec memory_spec = {
    "sard._native.Memory",
    sizeof(Memory),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_bf_getbuffer, memory_lend}, {Py_tp_dealloc, memory_free}, {0}},
};

typedef struct {
    Py_buffer *items;
    size_t count;
} Views;

static void release_views(Views *views) {
    for (size_t i = 0; i < views->count; i++) PyBuffer_Release(&views->items[i]);
}

static bool read_input(Call *call, PyObject *given, Py_buffer *view, sard_tensor *tensor) {
    PyObject *sizes, *elements;
    if (!PyArg_ParseTuple(given, "siO!O", &tensor->name, &tensor->type, &PyTuple_Type, &sizes,
                          &elements))
        return false;
    tensor->rank = (int)PyTuple_Size(sizes);
    int64_t *shape = call_allocate(call, (size_t)tensor->rank, sizeof *shape);
    if (!shape) return false;
    tensor->shape = shape;
    for (int axis = 0; axis < tensor->rank; axis++)
        if ((shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(sizes, axis))) == -1) return false;
    if (tensor->type != SARD_STRING) {
        if (PyObject_GetBuffer(elements, view, PyBUF_SIMPLE) != 0) return false;
        tensor->data = view->buf;
        return true;
    }
    const sard_text *texts;
    size_t count;
    if (!call_texts(call, elements, &texts, &count)) return false;
    tensor->data = texts;
    return true;
}

static PyObject *strings_of(const sard_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    OWNED *strings = PyList_New((Py_ssize_t)count);
    if (!strings) return nullptr;
    const sard_text *texts = tensor->data;
    for (size_t i = 0; i < count; i++)
        if (!list_set(strings, i, string_from_text(texts[i]))) return nullptr;
    return Py_NewRef(strings);
}

static PyObject *take_numbers(sard_session *session, size_t index) {
    Memory *memory = (Memory *)PyType_GenericAlloc(memory_type, 0);
    if (!memory) return nullptr;
    if (sard_take_output(session, index, &memory->data, &memory->size) == SARD_OK)
        return &memory->base;
    Py_DECREF(&memory->base);
    return PyErr_NoMemory();
}

static PyObject *read_output(sard_session *session, const sard_tensor *tensor, size_t index) {
    OWNED *shape = PyList_New(tensor->rank);
    if (!shape) return nullptr;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!list_set(shape, (size_t)axis, PyLong_FromLongLong(tensor->shape[axis])))
            return nullptr;
    PyObject *elements =
        tensor->type == SARD_STRING ? strings_of(tensor) : take_numbers(session, index);
    return elements ? Py_BuildValue("iON", tensor->type, shape, elements) : nullptr;
}

PyObject *model_run(Model *self, PyObject *arguments) {
    PyObject *given, *wanted;
    int rewrites;
    sard_run_options options = {sizeof options};
    SCOPED_CALL call = {self};
    if (!PyArg_ParseTuple(arguments, "O!Op", &PyList_Type, &given, &wanted, &rewrites) ||
        !call_names(&call, wanted, &options.outputs, &options.output_count))
        return nullptr;
    options.no_rewrites = !rewrites;

    size_t count = (size_t)PyList_Size(given);
    sard_tensor *inputs = call_allocate(&call, count, sizeof *inputs);
    SCOPED(release_views) Views views = {call_allocate(&call, count, sizeof(Py_buffer))};
    if (!inputs || !views.items) return nullptr;
    views.count = count;
    for (size_t i = 0; i < count; i++)
        if (!read_input(&call, PyList_GetItem(given, (Py_ssize_t)i), &views.items[i], &inputs[i]))
            return nullptr;

    if (!call_take_session(&call)) return nullptr;
    const sard_tensor *outputs;
    call_start(&call);
    sard_status status = sard_run(call.session, inputs, count, &options, &outputs, &count);
    if (!call_finish(&call, status)) return nullptr;
    OWNED *results = PyList_New((Py_ssize_t)count);
    if (!results) return nullptr;
    for (size_t i = 0; i < count; i++)
        if (!list_set(results, i, read_output(call.session, &outputs[i], i))) return nullptr;
    return Py_NewRef(results);
}
