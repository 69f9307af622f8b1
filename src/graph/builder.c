#include "graph/builder.h"

#include "graph/construct.h"

// Records the status of a step, and tells whether it succeeded.
static bool succeeds(Builder *builder, Status status) {
    builder_fail(builder, status);
    return status == OK;
}

// Without a name, the value is called after the scope and `role`.
static Status new_value(const Builder *builder, const char *name, const char *role, Value **value) {
    Model *model = builder->graph->model;
    const char *scope = builder->scope ? builder->scope : "";
    const char *stem = name ? arena_string(&model->arena, name)
                            : arena_printf(&model->arena, "%s%s%s_%d", scope, *scope ? "/" : "",
                                           role, model->value_count);
    return graph_new_value(builder->graph, model_unique_name(model, stem), value);
}

static Status add_node(const Builder *builder, Node like, ValueList inputs,
                       AttributeList attributes, Node **added) {
    Model *model = builder->graph->model;
    TRY_ALLOC(like.op_type = arena_string(&model->arena, like.op_type));
    TRY_ALLOC(like.domain = arena_string(&model->arena, like.domain));
    if (!model_opset(model, like.domain)) TRY(model_set_opset(model, like.domain, like.opset));
    Node *node;
    TRY(graph_add_node(builder->graph, builder->before, &like, &node));
    for (size_t i = 0; i < inputs.count; i++) TRY(node_set_input(node, (int)i, inputs.items[i]));
    for (size_t i = 0; i < attributes.count; i++) {
        Attribute attribute = attributes.items[i];
        TRY(attribute_own(&model->arena, &attribute));
        node_add_attribute(node, attribute);
    }
    for (int i = 0; i < node->output_count; i++) {
        Value *output;
        TRY(new_value(builder, nullptr, node->op_type, &output));
        node_set_output(node, i, output);
        if (i == 0) node->name = output->name;
    }
    *added = node;
    return OK;
}

Node *emit_node(Builder *builder, const char *domain, const char *op_type, ValueList inputs,
                int output_count, AttributeList attributes) {
    if (builder->status != OK) return nullptr;
    int standard_opset = builder->opset ? builder->opset : BUILDER_OPSET;
    Node *node = nullptr, like = {.op_type = op_type,
                                  .domain = domain,
                                  .opset = domain[0] ? 1 : standard_opset,
                                  .input_count = (int)inputs.count,
                                  .output_count = output_count,
                                  .attribute_count = (int)attributes.count};
    builder_fail(builder, add_node(builder, like, inputs, attributes, &node));
    return node;
}

Value *emit(Builder *builder, const char *op_type, ValueList inputs, AttributeList attributes) {
    Node *node = emit_node(builder, "", op_type, inputs, 1, attributes);
    return node ? node->outputs[0] : nullptr;
}

Value *emit_weight(Builder *builder, const char *name, Weight weight) {
    Value *value = nullptr;
    bool made = builder->status == OK &&
                succeeds(builder, new_value(builder, name, "constant", &value)) &&
                succeeds(builder, value_make_constant(value, weight));
    return made ? value : nullptr;
}

static Status copy_elements(Arena *arena, const Tensor *tensor, void **data) {
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    TRY_ALLOC(*data = arena_copy(arena, tensor->data, bytes));
    Span *texts = *data;
    for (size_t i = 0; tensor->type == TYPE_STRING && i < bytes / sizeof *texts; i++)
        TRY_ALLOC(texts[i].data = arena_span(arena, texts[i]));
    return OK;
}

Value *emit_tensor(Builder *builder, const Tensor *tensor) {
    void *data = nullptr;
    if (builder->status != OK ||
        !succeeds(builder, copy_elements(&builder->graph->model->arena, tensor, &data)))
        return nullptr;
    return emit_weight(builder, nullptr,
                       weight_dense(tensor->type, tensor->rank, tensor->dims, data));
}

Value *emit_float(Builder *builder, float value) {
    return emit_tensor(builder, &(Tensor){.type = TYPE_FLOAT32, .data = &value});
}

Value *emit_int(Builder *builder, int64_t value) {
    return emit_tensor(builder, &(Tensor){.type = TYPE_INT64, .data = &value});
}

Value *emit_ints(Builder *builder, IntList values) {
    Tensor tensor = {
        .type = TYPE_INT64, .rank = 1, .dims = {(Dim)values.count}, .data = (void *)values.items};
    return emit_tensor(builder, &tensor);
}

static Status own_declaration(Arena *arena, const Declaration **declared) {
    if (!*declared) return OK;
    Declaration *copy = arena_copy(arena, *declared, sizeof *copy);
    TRY_ALLOC(copy);
    for (int i = 0; i < copy->rank; i++)
        if (copy->dim_names[i])
            TRY_ALLOC(copy->dim_names[i] = arena_string(arena, copy->dim_names[i]));
    *declared = copy;
    return OK;
}

// The top graph's names are its interface. Those of a nested graph only have to be unique.
static Status name_interface(Value *value, const char *name) {
    Model *model = value->graph->model;
    if (!name || str_equal(value->name, name)) return OK;
    if (value->graph != model->graph) TRY_ALLOC(name = model_unique_name(model, name));
    return value_rename(value, name);
}

static Status add_input(const Builder *builder, const char *name, const Declaration *declared,
                        Value **value) {
    TRY(own_declaration(&builder->graph->model->arena, &declared));
    TRY(new_value(builder, nullptr, "input", value));
    TRY(name_interface(*value, name));
    (*value)->declared = declared;
    return graph_add_input(builder->graph, *value);
}

Value *emit_input(Builder *builder, const char *name, const Declaration *declared) {
    Value *value = nullptr;
    if (builder->status != OK) return nullptr;
    return succeeds(builder, add_input(builder, name, declared, &value)) ? value : nullptr;
}

static Status add_output(const Builder *builder, Value *value, const char *name,
                         const Declaration *declared) {
    TRY(own_declaration(&builder->graph->model->arena, &declared));
    TRY(name_interface(value, name));
    return graph_add_output(builder->graph, value, declared);
}

void emit_output(Builder *builder, Value *value, const char *name, const Declaration *declared) {
    if (builder->status != OK) return;
    if (!value->producer || value->graph != builder->graph || value->output_listings)
        value = emit(builder, "Identity", VALUES(value), NO_ATTRS);
    if (value) builder_fail(builder, add_output(builder, value, name, declared));
}

static Status create_nested(Model *model, const char *name, Graph **graph) {
    TRY_ALLOC(name = arena_string(&model->arena, name ? name : "body"));
    return graph_create(model, name, graph);
}

Builder builder_nest(Builder *outer, const char *name) {
    Builder inner = {.scope = outer->scope, .opset = outer->opset};
    if (outer->status == OK) outer->status = create_nested(outer->graph->model, name, &inner.graph);
    inner.status = outer->status;
    return inner;
}
