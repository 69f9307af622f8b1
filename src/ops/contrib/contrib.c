#include "ops/contrib/contrib.h"

void lazy_tables_start(void *params) {
    ((LazyTables *)params)->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void lazy_tables_free(void *params) {
    arena_free(&((LazyTables *)params)->arena);
}

Status lazy_tables_get(const OpCall *call, TableReader *read, const void **tables) {
    LazyTables *lazy = (LazyTables *)call->params;
    pthread_mutex_lock(&lazy->lock);
    Status status = lazy->tables ? OK : read(call->node, &lazy->arena, &lazy->tables);
    if (status != OK) arena_free(&lazy->arena), lazy->tables = nullptr;
    *tables = lazy->tables;
    pthread_mutex_unlock(&lazy->lock);
    return status;
}

Status store_string(const OpCall *call, size_t index, const Buffer *text) {
    TRY(text->status);
    Span kept = up_to_nul(buffer_span(text));
    char *copy = call->host->text(call->host, MAX(kept.size, 1));
    TRY_ALLOC(copy);
    copy_bytes(copy, kept.data, kept.size);
    ((Span *)call->outputs[0].data)[index] = (Span){copy, kept.size};
    return OK;
}
