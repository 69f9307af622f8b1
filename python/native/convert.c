// Saving, exporting, shrinking and checking. A target is a path in bytes, a function that takes
// bytes, or None. A check that misses returns its report too, with the library's message.
#include "native.h"

typedef struct {
    Call call;
    PyObject *target;
    const char *path;
    sard_verify_options check;
    sard_report *report;
} Job;

#define SCOPED_JOB SCOPED(job_free) Job

static void job_free(Job *job) {
    sard_report_free(job->report);
    call_free(&job->call);
}

static bool read_check(Job *job, PyObject *given) {
    sard_verify_options *check = &job->check;
    PyObject *rtol, *atol, *texts, *pairs;
    *check = (sard_verify_options){sizeof *check, .threads = job->call.model->threads};
    if (!PyArg_ParseTuple(given, "OOOOdd", &rtol, &atol, &texts, &pairs, &check->max_error,
                          &check->min_agreement))
        return false;
    if ((check->has_rtol = rtol != Py_None)) check->rtol = PyFloat_AsDouble(rtol);
    if ((check->has_atol = atol != Py_None)) check->atol = PyFloat_AsDouble(atol);
    size_t pair_count;
    return !PyErr_Occurred() && call_texts(&job->call, pairs, &check->pairs, &pair_count) &&
           call_texts(&job->call, texts, &check->texts, &check->text_count);
}

static bool job_start(Job *job, PyObject *check) {
    if (check && !read_check(job, check)) return false;
    if (PyBytes_Check(job->target) &&
        PyBytes_AsStringAndSize(job->target, (char **)&job->path, nullptr) != 0)
        return false;
    call_start(&job->call);
    return true;
}

static bool is_stream(const Job *job) {
    return !job->path && job->target != Py_None;
}

static int write_stream(void *context, const void *data, size_t size) {
    Job *job = context;
    if (job->call.raised) return -1;
    call_enter_python(&job->call);
    Py_XDECREF(PyObject_CallFunction(job->target, "y#", size ? data : "", (Py_ssize_t)size));
    return call_leave_python(&job->call) ? 0 : -1;
}

static PyObject *job_finish(Job *job, sard_status status) {
    bool missed = status == SARD_ERROR_MISMATCH && job->report;
    if (!call_finish(&job->call, missed ? SARD_OK : status)) return nullptr;
    if (!job->report) Py_RETURN_NONE;
    return Py_BuildValue("NNN", string_from_name(job->report->text),
                         string_from_name(job->report->json),
                         string_from_name(missed ? sard_last_error() : nullptr));
}

PyObject *model_save(Model *self, PyObject *arguments) {
    SCOPED_JOB job = {{self}};
    if (!PyArg_ParseTuple(arguments, "O", &job.target) || !job_start(&job, nullptr)) return nullptr;
    return job_finish(&job, is_stream(&job)
                                ? sard_model_save_stream(self->model, write_stream, &job)
                                : sard_model_save(self->model, job.path));
}

PyObject *model_export(Model *self, PyObject *arguments) {
    SCOPED_JOB job = {{self}};
    sard_export_options options = {sizeof options, .check = &job.check};
    PyObject *check, *inputs, *renames, *settings;
    int quantizes, external_data, search, text;
    if (!PyArg_ParseTuple(arguments, "OpOipOOppO", &job.target, &quantizes, &check, &options.opset,
                          &external_data, &inputs, &renames, &search, &text, &settings) ||
        !call_names(&job.call, inputs, &options.inputs, &options.input_count) ||
        !call_names(&job.call, renames, &options.renames, &options.rename_count) ||
        !call_settings(&job.call, settings, &options.settings, &options.setting_count) ||
        !job_start(&job, check))
        return nullptr;
    options.external_data = external_data, options.search = search, options.text = text;
    if (is_stream(&job))
        return job_finish(&job, sard_export_stream(self->model, write_stream, &job, &options));
    return job_finish(&job, (quantizes ? sard_quantize : sard_export)(self->model, job.path,
                                                                      &options, &job.report));
}

PyObject *model_optimize(Model *self, PyObject *arguments) {
    SCOPED_JOB job = {{self}};
    sard_optimize_options options = {sizeof options, &job.check};
    PyObject *check;
    if (!PyArg_ParseTuple(arguments, "OO", &job.target, &check) || !job_start(&job, check))
        return nullptr;
    return job_finish(&job, is_stream(&job)
                                ? sard_optimize_stream(self->model, write_stream, &job, &options)
                                : sard_optimize(self->model, job.path, &options, &job.report));
}

PyObject *model_verify(Model *self, PyObject *arguments) {
    SCOPED_JOB job = {{self}};
    PyObject *check;
    if (!PyArg_ParseTuple(arguments, "OO", &job.target, &check) || !job_start(&job, check))
        return nullptr;
    return job_finish(&job, sard_verify(self->model, job.path, &job.check, &job.report));
}
