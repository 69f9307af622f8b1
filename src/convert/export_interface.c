#include "convert/export_interface.h"

#include "families/blocks.h"
#include "search/step_ports.h"

// ---- Inputs

// Takes a name from before the renaming, or from after it.
static int find_input(Graph *graph, const char *name, const ExportOptions *options) {
    int found = graph_find_input(graph, name);
    for (size_t i = 0; found < 0 && i < options->rename_count; i++) {
        const char *rename = options->renames[i], *equals = strchr(rename, '=');
        if (!equals || !str_equal(equals + 1, name)) continue;
        for (size_t at = 0; at < graph->inputs.count; at++)
            if (span_is((Span){rename, (size_t)(equals - rename)}, graph->inputs.items[at]->name))
                found = (int)at;
    }
    return found;
}

static Status refuse_input(const Graph *graph, const char *name) {
    SCOPED_BUFFER Buffer names = {};
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(buffer_printf(&names, "%s%s", i ? ", " : "", graph->inputs.items[i]->name));
    return fail(ERR_ARGUMENT, "the model has no input \"%s\"; it has %s", name,
                buffer_text(&names));
}

static Status drop_input(Model *model, Value *input, Description *about) {
    Role role = description_role(about, input->name);
    const char *ids = about->tensors[ROLE_INPUT_IDS];
    if (!ids || (role != ROLE_ATTENTION_MASK && role != ROLE_TOKEN_TYPE_IDS))
        return fail(ERR_ARGUMENT,
                    "the input \"%s\" cannot be left out; only a mask and type ids can",
                    input->name);
    Graph *graph = model->graph;
    if (step_graph_has_port(graph, PORT_PAST) && !step_graph_has_source(graph))
        return fail(ERR_ARGUMENT, "a decoder with a cache needs its input \"%s\"", input->name);
    Builder builder = {graph, graph->first, role_name(role), model_opset(model, "")};
    Value *filled = fill_like(&builder, graph->inputs.items[graph_find_input(graph, ids)],
                              role == ROLE_ATTENTION_MASK);
    if (input->declared && input->declared->type != TYPE_INT64)
        filled = cast_to(&builder, filled, input->declared->type);
    TRY(builder.status);
    about->tensors[role] = nullptr;
    return value_replace(input, filled);
}

bool selects_a_cache(const ExportOptions *options) {
    for (size_t i = 0; i < options->input_count; i++)
        if (str_starts_with(options->inputs[i], "past_key_values.")) return true;
    return options->input_count == 0;
}

Status select_inputs(Model *model, const ExportOptions *options, Description *about) {
    Graph *graph = model->graph;
    if (!options->input_count) return OK;
    Value **kept = arena_new(&model->arena, Value *, graph->inputs.count);
    bool *is_kept = arena_new(&model->arena, bool, graph->inputs.count);
    TRY_ALLOC(kept && is_kept);
    size_t count = 0;
    for (size_t i = 0; i < options->input_count; i++) {
        int at = find_input(graph, options->inputs[i], options);
        if (at < 0) return refuse_input(graph, options->inputs[i]);
        if (is_kept[at])
            return fail(ERR_ARGUMENT, "the input \"%s\" is named twice", options->inputs[i]);
        is_kept[at] = true;
        kept[count++] = graph->inputs.items[at];
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!is_kept[i]) TRY(drop_input(model, graph->inputs.items[i], about));
    copy_bytes(graph->inputs.items, kept, count * sizeof *kept);
    graph->inputs.count = count;
    return OK;
}

// ---- Names

typedef struct {
    Arena *arena;
    const char *old_name, *new_name;
    bool found, taken;
} Renaming;

static Status rename_axes(Renaming *renaming, const Declaration **declared) {
    for (int axis = 0; *declared && axis < (*declared)->rank; axis++) {
        const char *name = (*declared)->dim_names[axis];
        if (name && str_equal(name, renaming->new_name)) renaming->taken = true;
        if (!name || !str_equal(name, renaming->old_name)) continue;
        Declaration *copy = arena_copy(renaming->arena, *declared, sizeof *copy);
        TRY_ALLOC(copy);
        copy->dim_names[axis] = renaming->new_name;
        copy->source = (Span){}; // or the writer would copy the old name from the file
        *declared = copy;
        renaming->found = true;
    }
    return OK;
}

static Status rename_graph_axes(Graph *graph, void *renaming) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        TRY(rename_axes(renaming, &graph->inputs.items[i]->declared));
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(rename_axes(renaming, &graph->outputs.items[i].declared));
    for (size_t i = 0; i < graph->value_infos.count; i++)
        TRY(rename_axes(renaming, &graph->value_infos.items[i].declared));
    return OK;
}

static Value *find_port(const Graph *graph, const char *name) {
    int input = graph_find_input(graph, name), output = graph_find_output(graph, name);
    if (input >= 0) return graph->inputs.items[input];
    return output >= 0 ? graph->outputs.items[output].value : nullptr;
}

static Status apply_rename(Model *model, const char *rename, Description *about) {
    const char *equals = strchr(rename, '=');
    if (!equals || equals == rename || !equals[1])
        return fail(ERR_ARGUMENT, "a renaming has the form OLD=NEW, not \"%s\"", rename);
    Renaming renaming = {&model->arena,
                         arena_span(&model->arena, (Span){rename, (size_t)(equals - rename)}),
                         arena_string(&model->arena, equals + 1)};
    TRY_ALLOC(renaming.old_name && renaming.new_name);
    TRY(graph_walk(model->graph, rename_graph_axes, &renaming));
    Value *port = find_port(model->graph, renaming.old_name);
    if (!port && !renaming.found)
        return fail(ERR_ARGUMENT, "the model has no input, output or axis \"%s\" to rename",
                    renaming.old_name);
    if (str_equal(renaming.old_name, renaming.new_name)) return OK;
    if (port ? find_port(model->graph, renaming.new_name) != nullptr : renaming.taken)
        return fail(ERR_ARGUMENT, "the name \"%s\" is taken", renaming.new_name);
    if (!port) return OK;
    if (task_generates(about->task) && about->tensors[ROLE_LOGITS])
        return fail(ERR_ARGUMENT,
                    "generation finds \"%s\" by its name, so only axes can be renamed here",
                    renaming.old_name);
    Role role = description_role(about, renaming.old_name);
    if (role != ROLE_COUNT) about->tensors[role] = renaming.new_name;
    return value_rename(port, renaming.new_name);
}

Status apply_renames(Model *model, const ExportOptions *options, Description *about) {
    for (size_t i = 0; i < options->rename_count; i++)
        TRY(apply_rename(model, options->renames[i], about));
    return OK;
}
