#include "ops/cache.h"

enum { BATCH, HEADS, LENGTH, SIZE };
enum { SPARE_STEPS = 16 }; // a new store has room for this many more, and half as much again

// One plane of `capacity` rows for each head.
typedef struct {
    size_t used, capacity;
    alignas(CACHE_LINE) float planes[];
} Store;

typedef struct {
    Heads heads;
    Store *store;   // nullptr when the rows lie in a plain tensor
    Tensor backing; // held for as long as the table
    int32_t rows[];
} Table;

Heads cache_heads(const Tensor *cache) {
    return ((const Table *)cache->data)->heads;
}

const int32_t *cache_rows(const Tensor *cache, size_t sequence) {
    return ((const Table *)cache->data)->rows + sequence * (size_t)cache->dims[LENGTH];
}

static Status check_row_count(double rows) {
    if (rows <= INT32_MAX) return OK;
    return fail(ERR_UNSUPPORTED, "a key/value cache is past the limit of 2^31 rows");
}

static Status allocate_bytes(OpHost *host, size_t bytes, Tensor *block) {
    *block = (Tensor){TYPE_UINT8, 1, {(Dim)bytes}};
    return host->allocate(host, block);
}

// Gives a tensor that has its shape a table like `model`, whose rows are yet to be listed.
static Status start_table(OpHost *host, const Table *model, Tensor *cache) {
    size_t count = (size_t)(cache->dims[BATCH] * cache->dims[LENGTH]);
    Tensor block;
    TRY(allocate_bytes(host, sizeof(Table) + count * sizeof(int32_t), &block));
    *(Table *)block.data = *model;
    host->attach(host, &block, &model->backing);
    cache->data = block.data;
    cache->owner = block.owner;
    cache->is_cache = true;
    return OK;
}

static int32_t *rows_to_list(Tensor *cache, size_t sequence) {
    return (int32_t *)cache_rows(cache, sequence);
}

// A plain tensor is a store too: each sequence's planes follow those of the one before.
static Table table_of(const Tensor *tensor) {
    if (tensor->is_cache) return *(const Table *)tensor->data;
    size_t size = (size_t)tensor->dims[SIZE];
    return (Table){{tensor->data, 0, (size_t)tensor->dims[LENGTH] * size, size}, nullptr, *tensor};
}

static size_t row_of(const Tensor *tensor, size_t sequence, size_t position) {
    if (tensor->is_cache) return (size_t)cache_rows(tensor, sequence)[position];
    return sequence * dims_product(tensor->dims, HEADS, SIZE) + position;
}

// Copies every head's part of one row.
static void copy_row(const Tensor *shape, Heads from, size_t from_row, Heads to, size_t to_row) {
    const float *source = from.data + from_row * from.row_stride;
    float *target = to.data + to_row * to.row_stride;
    for (size_t head = 0; head < (size_t)shape->dims[HEADS]; head++)
        copy_bytes(target + head * to.head_stride, source + head * from.head_stride,
                   (size_t)shape->dims[SIZE] * sizeof(float));
}

static int32_t append_row(Tensor *cache, Heads from, size_t row) {
    Table *table = cache->data;
    copy_row(cache, from, row, table->heads, table->store->used);
    return (int32_t)table->store->used++;
}

// Beams share the start of their history, and the rows of one that differs first are all its own.
static size_t shared_with_previous(const Tensor *past, size_t sequence) {
    size_t shared = 0;
    while (sequence > 0 && shared < (size_t)past->dims[LENGTH] &&
           row_of(past, sequence, shared) == row_of(past, sequence - 1, shared))
        shared++;
    return shared;
}

static Status start_store(OpHost *host, size_t rows, Tensor *present) {
    size_t size = (size_t)present->dims[SIZE], planes;
    size_t capacity = rows + rows / 2 + SPARE_STEPS * (size_t)present->dims[BATCH];
    TRY(check_row_count((double)capacity));
    TRY(checked_byte_size(TYPE_FLOAT32, 3, (Dim[]){present->dims[HEADS], (Dim)capacity, (Dim)size},
                          &planes));
    Table table;
    TRY(allocate_bytes(host, sizeof(Store) + planes, &table.backing));
    table.store = table.backing.data;
    *table.store = (Store){.capacity = capacity};
    table.heads = (Heads){table.store->planes, 0, capacity * size, size};
    Status status = start_table(host, &table, present);
    host->release(host, &table.backing);
    return status;
}

// The rows of sequences that have ended stay behind.
static Status move_to_new_store(OpHost *host, const Tensor *past, Tensor *present) {
    size_t batch = (size_t)present->dims[BATCH], rows = batch * (size_t)present->dims[LENGTH];
    for (size_t sequence = 0; past && sequence < batch; sequence++)
        rows -= shared_with_previous(past, sequence);
    TRY(start_store(host, rows, present));
    for (size_t sequence = 0; past && sequence < batch; sequence++) {
        int32_t *listed = rows_to_list(present, sequence);
        size_t shared = shared_with_previous(past, sequence);
        if (shared) memcpy(listed, cache_rows(present, sequence - 1), shared * sizeof *listed);
        Heads from = table_of(past).heads;
        for (size_t position = shared; position < (size_t)past->dims[LENGTH]; position++)
            listed[position] = append_row(present, from, row_of(past, sequence, position));
    }
    return OK;
}

Status cache_extend(OpHost *host, const Tensor *past, Heads fresh, Tensor *present) {
    size_t batch = (size_t)present->dims[BATCH], kept = past ? (size_t)past->dims[LENGTH] : 0;
    size_t added = (size_t)present->dims[LENGTH] - kept;
    Table table = past ? table_of(past) : (Table){};
    if (table.store && table.store->used + batch * added <= table.store->capacity) {
        TRY(start_table(host, &table, present));
        for (size_t sequence = 0; sequence < batch; sequence++)
            memcpy(rows_to_list(present, sequence), cache_rows(past, sequence),
                   kept * sizeof(int32_t));
    } else {
        TRY(move_to_new_store(host, past, present));
    }
    for (size_t sequence = 0; sequence < batch; sequence++, fresh.data += fresh.sequence_stride)
        for (size_t row = 0; row < added; row++)
            rows_to_list(present, sequence)[kept + row] = append_row(present, fresh, row);
    return OK;
}

Status cache_select(OpHost *host, const Tensor *source, const int32_t *sequences, size_t count,
                    Tensor *selected) {
    TRY(check_row_count((double)dims_product(source->dims, BATCH, SIZE)));
    Table table = table_of(source);
    Tensor cache = *source;
    cache.dims[BATCH] = (Dim)count;
    TRY(start_table(host, &table, &cache));
    for (size_t i = 0; i < count; i++) {
        int32_t *listed = rows_to_list(&cache, i);
        for (size_t position = 0; position < (size_t)source->dims[LENGTH]; position++)
            listed[position] = (int32_t)row_of(source, (size_t)sequences[i], position);
    }
    *selected = cache;
    return OK;
}

void cache_shorten(Tensor *cache, size_t length) {
    cache->dims[LENGTH] = MIN(cache->dims[LENGTH], (Dim)length);
}

Status cache_make_plain(OpHost *host, Tensor *tensor) {
    if (!tensor->is_cache) return OK;
    Tensor plain = *tensor;
    plain.is_cache = false;
    TRY(host->allocate(host, &plain));
    Heads from = cache_heads(tensor), to = table_of(&plain).heads;
    for (size_t sequence = 0; sequence < (size_t)plain.dims[BATCH]; sequence++)
        for (size_t position = 0; position < (size_t)plain.dims[LENGTH]; position++)
            copy_row(&plain, from, row_of(tensor, sequence, position), to,
                     row_of(&plain, sequence, position));
    host->release(host, tensor);
    *tensor = plain;
    return OK;
}
