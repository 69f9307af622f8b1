// Keras's HDF5 files. The library only says where each dataset lies; the bytes stay in our mapping.
#include <hdf5.h>
#include <pthread.h>

#include "formats/bytes.h"
#include "formats/library.h"
#include "formats/weights/reader.h"

// clang-format off
#define HDF5_FUNCTIONS(X)                                                                          \
    X(H5open) X(H5Eget_auto2) X(H5Eset_auto2) X(H5Fopen) X(H5Lvisit) X(H5Oopen) X(H5Iget_type)     \
    X(H5Idec_ref) X(H5Aexists_by_name) X(H5Dget_offset) X(H5Dget_space) X(H5Dget_type)             \
    X(H5Sget_simple_extent_ndims) X(H5Sget_simple_extent_dims) X(H5Tget_class) X(H5Tget_size)      \
    X(H5Tget_order) X(H5Tget_sign) X(H5Tget_ebias)
// clang-format on

// Each series has its own interface, so the library must be of the headers' series.
#if H5_VERSION_GE(2, 0, 0)
#define SERIES "320"
#elif H5_VERSION_GE(1, 14, 0)
#define SERIES "310"
#elif H5_VERSION_GE(1, 12, 0)
#define SERIES "200"
#else
#define SERIES "103"
#endif

static struct { HDF5_FUNCTIONS(LIBRARY_MEMBER) } hdf5;

static Status start_hdf5(void) {
    return hdf5.H5open() < 0 ? fail(ERR_IO, "the HDF5 library failed to start") : OK;
}

static Library library = {
    .title = "HDF5",
    .files = (const char *const[]){"libhdf5_serial.so." SERIES, "libhdf5.so." SERIES, NULL},
    .names = (const char *const[]){HDF5_FUNCTIONS(LIBRARY_NAME) NULL},
    .functions = &hdf5,
    .start = start_hdf5,
};

typedef struct {
    Span contents;
    WeightList *list;
    Status status;
} Walk;

static void release(const hid_t *id) {
    if (*id >= 0) hdf5.H5Idec_ref(*id);
}

static Status damaged(void) {
    return fail(ERR_INVALID, "the HDF5 file is damaged or cut short");
}

// ---- Names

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
    SCOPED_BUFFER Buffer name = {0};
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
static Status skip_scopes(hid_t root, const char **path) {
    SCOPED_BUFFER Buffer group = {0};
    TRY(buffer_append(&group, *path, strcspn(*path, "/")));
    bool in_layer = hdf5.H5Aexists_by_name(root, group.data, "weight_names", H5P_DEFAULT) > 0 ||
                    hdf5.H5Aexists_by_name(root, group.data, "weight_names0", H5P_DEFAULT) > 0;
    if (in_layer) *path = without_first_part(*path);
    if (in_layer || strstr(*path, "model.")) *path = without_first_part(*path);
    return OK;
}

// ---- Datasets

static DataType element_type(hid_t type) {
    enum { FLOAT16_BIAS = 15 };
    size_t size = hdf5.H5Tget_size(type);
    H5T_class_t class = hdf5.H5Tget_class(type);
    if (hdf5.H5Tget_order(type) != H5T_ORDER_LE) return TYPE_UNDEFINED;
    if (class == H5T_FLOAT && size == 2)
        return hdf5.H5Tget_ebias(type) == FLOAT16_BIAS ? TYPE_FLOAT16 : TYPE_BFLOAT16;
    if (size != 4 && size != 8) return TYPE_UNDEFINED;
    if (class == H5T_FLOAT) return size == 4 ? TYPE_FLOAT32 : TYPE_FLOAT64;
    if (class != H5T_INTEGER || hdf5.H5Tget_sign(type) != H5T_SGN_2) return TYPE_UNDEFINED;
    return size == 4 ? TYPE_INT32 : TYPE_INT64;
}

static Status read_dataset(hid_t dataset, Span contents, Weight *weight) {
    // This comes first, since measuring a virtual dataset would open the files that it names.
    haddr_t offset = hdf5.H5Dget_offset(dataset);
    if (offset == HADDR_UNDEF)
        return fail(ERR_UNSUPPORTED, "it is compressed, chunked or kept in another file; Keras "
                                     "writes each weight in one piece");
    SCOPED(release) hid_t space = hdf5.H5Dget_space(dataset);
    SCOPED(release) hid_t stored_type = hdf5.H5Dget_type(dataset);
    int rank = hdf5.H5Sget_simple_extent_ndims(space);
    if (rank > MAX_RANK) return fail(ERR_UNSUPPORTED, "it has more than %d axes", MAX_RANK);
    hsize_t extents[MAX_RANK];
    if (rank < 0 || hdf5.H5Sget_simple_extent_dims(space, extents, NULL) != rank) return damaged();
    DataType type = element_type(stored_type);
    if (type == TYPE_UNDEFINED) return fail(ERR_UNSUPPORTED, "its type is not supported");

    Dim dims[MAX_RANK];
    for (int i = 0; i < rank; i++) dims[i] = (Dim)MIN(extents[i], INT64_MAX);
    size_t size;
    Span data;
    TRY(checked_byte_size(type, rank, dims, &size));
    TRY(take_bytes(&contents, offset, &data));
    TRY(take_bytes(&contents, size, &data));
    *weight = weight_dense(type, rank, dims, data.data);
    weight->mapped = true;
    return OK;
}

static Status read_link(Walk *walk, hid_t root, const char *path, H5L_type_t type) {
    // Also bounds how deep the library recurses.
    if (strlen(path) > MAX_WEIGHT_NAME_SIZE)
        return fail(ERR_UNSUPPORTED, "a name is longer than %d bytes", MAX_WEIGHT_NAME_SIZE);
    if (type != H5L_TYPE_HARD)
        return fail(ERR_UNSUPPORTED, "%s is a link, and links are not followed", path);
    SCOPED(release) hid_t object = hdf5.H5Oopen(root, path, H5P_DEFAULT);
    if (object < 0) return damaged();
    if (hdf5.H5Iget_type(object) != H5I_DATASET) return OK;
    Weight weight;
    TRY_IN(read_dataset(object, walk->contents, &weight), "%s", path);
    TRY(skip_scopes(root, &path));
    return add_variable(walk->list, path, weight);
}

static herr_t on_link(hid_t root, const char *path, const H5L_info_t *link, void *context) {
    Walk *walk = context;
    walk->status = read_link(walk, root, path, link->type);
    return walk->status != OK;
}

static Status walk_file(const char *path, Walk *walk) {
    enum { READ_ONLY = 0 }; // H5F_ACC_RDONLY hides calls that would need the library linked
    SCOPED(release) hid_t file = hdf5.H5Fopen(path, READ_ONLY, H5P_DEFAULT);
    if (file < 0 || hdf5.H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, on_link, walk) < 0)
        return damaged();
    return walk->status;
}

Status keras_read(const char *path, Span contents, WeightList *list) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // most builds are not thread-safe
    TRY(library_load(&library));
    pthread_mutex_lock(&mutex);
    H5E_auto2_t print_errors = NULL;
    void *stream = NULL;
    hdf5.H5Eget_auto2(H5E_DEFAULT, &print_errors, &stream);
    hdf5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    Status status = walk_file(path, &(Walk){contents, list, OK});
    // A damaged file can leave objects open, of which the library would print a list at exit.
    if (status == OK) hdf5.H5Eset_auto2(H5E_DEFAULT, print_errors, stream);
    pthread_mutex_unlock(&mutex);
    return status;
}
