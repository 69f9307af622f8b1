#include "graph/construct.h"

Status model_create(Model **model) {
    SCOPED_MODEL Model *created = mem_zalloc(1, sizeof *created);
    TRY_ALLOC(created);
    TRY(graph_create(created, "main", &created->graph));
    *model = created;
    created = nullptr;
    return OK;
}

void model_free(Model *model) {
    if (!model) return;
    map_free(&model->names);
    arena_free(&model->arena);
    mem_free(model);
}

int model_opset(const Model *model, const char *domain) {
    return opset_version(&model->opsets, domain);
}

Status model_set_opset(Model *model, const char *domain, int version) {
    bool found = false;
    for (size_t i = 0; i < model->opsets.count; i++) {
        if (!str_equal(model->opsets.items[i].domain, domain)) continue;
        model->opsets.items[i].version = version;
        found = true;
    }
    if (found) return OK;
    OpsetImport import = {.domain = arena_string(&model->arena, domain), .version = version};
    TRY_ALLOC(import.domain);
    return arena_push(&model->arena, &model->opsets, import);
}

static Metadata *find_metadata(const Model *model, const char *key) {
    for (size_t i = 0; i < model->metadata.count; i++)
        if (str_equal(model->metadata.items[i].key, key)) return &model->metadata.items[i];
    return nullptr;
}

const Span *model_metadata(const Model *model, const char *key) {
    const Metadata *entry = find_metadata(model, key);
    return entry ? &entry->value : nullptr;
}

Status model_set_metadata(Model *model, const char *key, Span value) {
    TRY_ALLOC(value.data = arena_span(&model->arena, value));
    Metadata *entry = find_metadata(model, key);
    if (entry) {
        entry->value = value;
        return OK;
    }
    TRY_ALLOC(key = arena_string(&model->arena, key));
    return arena_push(&model->arena, &model->metadata, (Metadata){.key = key, .value = value});
}
