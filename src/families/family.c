#include "families/family.h"

static const Family *const families[] = {
#define FAMILY(name) &name##_family,
#include "families/list.inc"
#undef FAMILY
};

static const Family *family_of(const cJSON *config) {
    const char *model_type = cJSON_GetStringValue(json_get(config, "model_type"));
    for (size_t i = 0; model_type && i < COUNT_OF(families); i++)
        if (str_equal(model_type, families[i]->model_type)) return families[i];
    return nullptr;
}

Status family_find(const cJSON *config, const Family **family) {
    if ((*family = family_of(config))) return OK;
    SCOPED_BUFFER Buffer known = {};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        TRY(buffer_printf(&known, "%s%s", i ? ", " : "", families[i]->model_type));
    const char *model_type = cJSON_GetStringValue(json_get(config, "model_type"));
    if (!model_type)
        return fail(ERR_INVALID, "the config has no \"model_type\"; add one of %s",
                    buffer_text(&known));
    return fail(ERR_UNSUPPORTED, "the architecture \"%s\" is not supported; sard has %s",
                model_type, buffer_text(&known));
}

Status family_build(const Family *family, const cJSON *config, const Checkpoint *checkpoint,
                    Description *about, Model *model) {
    model->graph->name = family->model_type;
    Assembly assembly = {{.graph = model->graph}, checkpoint, family->prefix};
    family->build(&assembly, config, about);
    Status status = assembly_finish(&assembly);
    if (status != OK && assembly.missing_count) error_prefix("%s", task_name(about->task));
    TRY(status);
    describe_tensors(model->graph, about);
    return describe_from_config(&model->arena, config, about);
}

size_t config_position_limit(const cJSON *config) {
    size_t rows = 0;
    if (config_count(config, "max_position_embeddings", &rows) != OK) return 0;
    if (family_of(config) == &gpt2_family && config_count(config, "n_positions", &rows) != OK)
        return 0;
    const Family *family = family_of(config);
    size_t first = family && family->first_position ? (size_t)family->first_position(config) : 0;
    return rows > first ? rows - first : 0;
}
