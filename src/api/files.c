// NumPy's files, and files that appear whole or not at all.
#include "api/api.h"
#include "formats/npy.h"

struct sard_arrays {
    Arena arena;
    ARRAY(sard_tensor) tensors;
};

// One of the two is open, until the file is committed.
struct sard_file {
    OutputFile plain;
    NpyMatrix matrix;
    enum { FILE_CLOSED, FILE_PLAIN, FILE_MATRIX } state;
};

static Status read_arrays(const char *path, sard_arrays *arrays) {
    REQUIRE(path);
    NpyArrays loaded;
    TRY(npy_load(&arrays->arena, path, &loaded));
    for (size_t i = 0; i < loaded.count; i++)
        TRY(arena_push(&arrays->arena, &arrays->tensors,
                       publish_tensor(loaded.items[i].name, &loaded.items[i].tensor)));
    return OK;
}

sard_status sard_arrays_load(const char *path, sard_arrays **arrays) {
    *arrays = mem_zalloc(1, sizeof **arrays);
    Status status = *arrays ? read_arrays(path, *arrays) : ERR_MEMORY;
    if (status != OK) sard_arrays_free(*arrays), *arrays = nullptr;
    return publish(status);
}

const sard_tensor *sard_arrays_get(const sard_arrays *arrays, size_t index) {
    return index < arrays->tensors.count ? &arrays->tensors.items[index] : nullptr;
}

void sard_arrays_free(sard_arrays *arrays) {
    if (arrays) arena_free(&arrays->arena);
    mem_free(arrays);
}

static Status create_file(const char *path, const size_t *matrix_width, sard_file **file) {
    REQUIRE(file);
    *file = nullptr;
    REQUIRE(path);
    TRY_ALLOC(*file = mem_zalloc(1, sizeof **file));
    (*file)->state = matrix_width ? FILE_MATRIX : FILE_PLAIN;
    Status status = matrix_width ? npy_matrix_open(&(*file)->matrix, path, *matrix_width)
                                 : output_open(&(*file)->plain, path);
    if (status != OK) sard_file_free(*file), *file = nullptr;
    return status;
}

sard_status sard_file_create(const char *path, sard_file **file) {
    return publish(create_file(path, nullptr, file));
}

sard_status sard_file_create_matrix(const char *path, size_t width, sard_file **file) {
    return publish(create_file(path, &width, file));
}

static Status require_state(const sard_file *file, unsigned state) {
    REQUIRE(file);
    if (file->state == FILE_CLOSED)
        return fail(ERR_ARGUMENT, "the file has been committed, or a write to it has failed");
    if (file->state == state) return OK;
    return fail(ERR_ARGUMENT, "rows go to a matrix file, and nothing else does");
}

// A file with a hole in it must never be committed.
static sard_status close_on_failure(sard_file *file, Status status) {
    if (status != OK && file) file->state = FILE_CLOSED;
    return publish(status);
}

sard_status sard_file_write(sard_file *file, const void *data, size_t size) {
    Status status = require_state(file, FILE_PLAIN);
    if (status == OK) status = sink_write(output_sink(&file->plain), data, size);
    // Someone may be waiting at the other end of a pipe.
    if (status == OK && !file->plain.temporary.path) status = output_flush(&file->plain);
    return close_on_failure(file, status);
}

sard_status sard_file_write_tensor(sard_file *file, const sard_tensor *tensor) {
    Tensor accepted;
    Status status = require_state(file, FILE_PLAIN);
    if (status == OK) status = accept_tensor(tensor, &accepted);
    if (status == OK) status = npy_write(output_sink(&file->plain), &accepted);
    return close_on_failure(file, status);
}

sard_status sard_file_write_rows(sard_file *file, const float *rows, size_t count) {
    Status status = require_state(file, FILE_MATRIX);
    if (status == OK) status = npy_matrix_append(&file->matrix, rows, count);
    return close_on_failure(file, status);
}

sard_status sard_file_commit(sard_file *file) {
    Status status = require_state(file, file ? file->state : FILE_CLOSED);
    if (status != OK) return publish(status);
    bool is_matrix = file->state == FILE_MATRIX;
    file->state = FILE_CLOSED;
    return publish(is_matrix ? npy_matrix_commit(&file->matrix) : output_commit(&file->plain));
}

void sard_file_free(sard_file *file) {
    if (!file) return;
    output_close(&file->plain);
    npy_matrix_close(&file->matrix);
    mem_free(file);
}

void sard_discard_unfinished_files(void) {
    temporary_remove_all();
}
