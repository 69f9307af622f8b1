// Keras's weight files, and the way from its names to PyTorch's.
#include "formats/weights/hdf5.h"
#include "formats/weights/reader.h"

static Span after_last(Span text, const char *separator) {
    size_t size = strlen(separator);
    for (const char *found; (found = memmem(text.data, text.size, separator, size));)
        text = (Span){found + size, text.size - (size_t)(found + size - text.data)};
    return text;
}

// "bert/layer_._0/mlm___cls/kernel:0" becomes "bert.layer.0.cls.kernel".
static Status dotted_name(const char *variable, Buffer *name) {
    while (*variable && *variable != ':') {
        Span whole = {variable, strcspn(variable, "/:")}, part = after_last(whole, "___");
        if (name->size) buffer_append(name, ".", 1);
        for (const char *dot; (dot = memmem(part.data, part.size, "_._", 3));) {
            buffer_printf(name, "%.*s.", (int)(dot - part.data), part.data);
            part = (Span){dot + 3, part.size - (size_t)(dot + 3 - part.data)};
        }
        buffer_append(name, part.data, part.size);
        variable += whole.size + (variable[whole.size] == '/');
    }
    return name->status;
}

static Status add_variable(WeightList *list, const char *variable, Weight weight) {
    SCOPED_BUFFER Buffer name = {};
    TRY(dotted_name(variable, &name));
    Span last = after_last(buffer_span(&name), ".");
    if (span_is(last, "bias") && weight.rank == 2 && weight.dims[0] == 1) { // GPT-2's Conv1D
        weight.rank = 1;
        weight.dims[0] = weight.dims[1];
        weight.strides[0] = 1;
    }
    bool kernel = span_is(last, "kernel") && weight.rank == 2, beta = span_is(last, "beta");
    if (kernel || beta || span_is(last, "gamma") || span_is(last, "embeddings")) {
        name.size -= last.size;
        TRY(buffer_printf(&name, beta ? "bias" : "weight"));
    }
    return weight_list_add(list, buffer_span(&name), kernel ? weight_transposed(weight) : weight);
}

static const char *without_first_part(const char *path) {
    return strchr(path, '/') ? strchr(path, '/') + 1 : path;
}

// A whole file puts each variable under its layer's group, which lists it, and then the model's
// scope. A shard has neither, but keeps the scope of BART's "model.shared".
static Status add_dataset(void *list, const Hdf5Dataset *dataset) {
    bool in_layer = dataset->marked;
    const char *variable = in_layer ? without_first_part(dataset->path) : dataset->path;
    if (in_layer || strstr(variable, "model.")) variable = without_first_part(variable);
    Weight weight = dataset->weight;
    weight.mapped = true;
    return add_variable(list, variable, weight);
}

Status keras_read(Span contents, WeightList *list) {
    return hdf5_visit(contents, (Hdf5Visitor){"weight_names", add_dataset, list});
}
