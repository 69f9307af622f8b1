#include "native.h"

static PyObject *supported_operators(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    OWNED *operators = PyList_New(0);
    if (!operators) return nullptr;
    sard_operator op;
    for (size_t i = 0; sard_supported_operator(i, &op); i++)
        if (!list_append(operators, Py_BuildValue("ssi", op.domain, op.name, op.since)))
            return nullptr;
    return Py_NewRef(operators);
}

static PyMethodDef functions[] = {
    {"claim_signals", claim_signals, METH_O, nullptr},
    {"supported_operators", supported_operators, METH_NOARGS, nullptr},
    {},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sard._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void); // NOLINT(bugprone-reserved-identifier): Python's name for it

PyMODINIT_FUNC PyInit__native(void) {
    OWNED *module = PyModule_Create(&definition);
    OWNED *model_type = module ? PyType_FromSpec(&model_spec) : nullptr;
    if (!model_type || !(memory_type = (PyTypeObject *)PyType_FromSpec(&memory_spec)) ||
        PyModule_AddObjectRef(module, "Model", model_type) != 0 ||
        PyModule_AddStringConstant(module, "version", sard_version()) != 0)
        return nullptr;
    return Py_NewRef(module);
}
