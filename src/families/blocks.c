#include "families/blocks.h"

enum { MAX_MISSING_LISTED = 6 };

Status assembly_finish(Assembly *assembly) {
    SCOPED_BUFFER Buffer missing = assembly->missing;
    assembly->missing = (Buffer){};
    TRY(assembly->builder.status);
    if (!assembly->missing_count) return OK;
    if (assembly->missing_count > MAX_MISSING_LISTED)
        buffer_printf(&missing, " and %zu more", assembly->missing_count - MAX_MISSING_LISTED);
    TRY(missing.status);
    return fail(ERR_INVALID, "missing weights: %s", buffer_text(&missing));
}

const char *name_or_empty(Assembly *assembly, const char *name) {
    if (!name) builder_fail(&assembly->builder, ERR_MEMORY);
    return name ? name : "";
}

// ---- Weights

const Weight *find_weight(Assembly *assembly, const char *module, const char *leaf) {
    const char *name = submodule(assembly, module, leaf);
    const Weight *weight = nullptr;
    if (assembly->prefix)
        weight = checkpoint_find(assembly->checkpoint, submodule(assembly, assembly->prefix, name));
    return weight ? weight : checkpoint_find(assembly->checkpoint, name);
}

static Status check_weight(const Weight *weight, const char *name, Shape shape) {
    if (!type_is_float(weight->type))
        return fail(ERR_UNSUPPORTED, "the weight %s is %s, and only float weights can be read",
                    name, type_name(weight->type));
    bool fits = weight->rank == (int)shape.count && weight_count(weight) > 0;
    for (size_t i = 0; fits && i < shape.count; i++)
        fits = dims_may_be_equal(weight->dims[i], shape.items[i]);
    if (fits) return OK;
    return fail(ERR_INVALID, "the weight %s has the shape %s, but the config calls for %s", name,
                dims_text(weight->rank, weight->dims).text,
                dims_text((int)shape.count, shape.items).text);
}

static const Weight *require_weight(Assembly *assembly, const char *module, const char *leaf,
                                    Shape shape) {
    Builder *builder = &assembly->builder;
    const char *name = submodule(assembly, module, leaf);
    const Weight *weight = find_weight(assembly, module, leaf);
    if (builder->status != OK) return nullptr;
    if (!weight) {
        if (assembly->missing_count++ < MAX_MISSING_LISTED)
            buffer_printf(&assembly->missing, "%s%s", assembly->missing.size ? ", " : "", name);
        return nullptr;
    }
    builder_fail(builder, check_weight(weight, name, shape));
    return builder->status == OK ? weight : nullptr;
}

static Value *take_view(Assembly *assembly, const char *module, const char *leaf, Shape shape,
                        bool transposed) {
    const Weight *weight = require_weight(assembly, module, leaf, shape);
    if (!weight) return nullptr;
    Weight view = weight_as_float32(*weight);
    return emit_weight(&assembly->builder, submodule(assembly, module, leaf),
                       transposed ? weight_transposed(view) : view);
}

// Columns `first` to `first + count` of a matrix or a vector.
static Value *take_columns(Assembly *assembly, const char *module, const char *leaf, Shape shape,
                           Dim first, Dim count) {
    const Weight *weight = require_weight(assembly, module, leaf, shape);
    if (!weight) return nullptr;
    return emit_weight(&assembly->builder, submodule(assembly, module, leaf),
                       weight_slice(weight_as_float32(*weight), weight->rank - 1, first, count));
}

Value *take_weight(Assembly *assembly, const char *module, const char *leaf, Shape shape) {
    return take_view(assembly, module, leaf, shape, false);
}

Value *tied_table(Assembly *assembly, const char *module, Value *shared, Dim width) {
    const Weight *own = find_weight(assembly, module, "weight");
    Weight widened = own && type_is_float(own->type) ? weight_as_float32(*own) : (Weight){};
    if (shared && (!own || weight_equal(&widened, shared->weight))) return shared;
    return take_weight(assembly, module, "weight", INTS(ANY_SIZE, width));
}

// ---- Blocks

Status activation_from_name(const char *name, Activation *activation) {
    static const struct {
        const char *name, *torch_ending;
        Activation activation;
    } known[] = {
        {"gelu", ".GELU", ACTIVATION_GELU},
        {"gelu_python", nullptr, ACTIVATION_GELU},
        {"gelu_new", nullptr, ACTIVATION_GELU_TANH},
        {"gelu_fast", nullptr, ACTIVATION_GELU_TANH},
        {"gelu_accurate", nullptr, ACTIVATION_GELU_TANH},
        {"gelu_pytorch_tanh", nullptr, ACTIVATION_GELU_TANH},
        {"relu", ".ReLU", ACTIVATION_RELU},
        {"silu", ".SiLU", ACTIVATION_SILU},
        {"swish", nullptr, ACTIVATION_SILU},
        {"sigmoid", ".Sigmoid", ACTIVATION_SIGMOID},
        {"tanh", ".Tanh", ACTIVATION_TANH},
        {"linear", ".Identity", ACTIVATION_NONE},
    };
    bool from_torch = str_starts_with(name, "torch.");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *ending = known[i].torch_ending;
        if (from_torch ? ending && str_ends_with(name, ending) : str_equal(name, known[i].name))
            return *activation = known[i].activation, OK;
    }
    return fail(ERR_UNSUPPORTED, "the activation \"%s\" is not supported", name);
}

static Value *emit_activation(Builder *builder, Value *x, Activation activation) {
    switch (activation) {
    case ACTIVATION_NONE: break;
    case ACTIVATION_GELU: return apply(builder, "Gelu", x, nullptr);
    case ACTIVATION_GELU_TANH:
        return emit(builder, "Gelu", VALUES(x), ATTRS(STRING_ATTR("approximate", "tanh")));
    case ACTIVATION_RELU: return apply(builder, "Relu", x, nullptr);
    case ACTIVATION_SILU: return apply(builder, "Mul", x, apply(builder, "Sigmoid", x, nullptr));
    case ACTIVATION_SIGMOID: return apply(builder, "Sigmoid", x, nullptr);
    case ACTIVATION_TANH: return apply(builder, "Tanh", x, nullptr);
    }
    return x;
}

Features activate(Builder *builder, Features x, Activation activation) {
    return (Features){emit_activation(builder, x.value, activation), x.width};
}

Features add_features(Builder *builder, Features x, Value *addend) {
    return (Features){apply(builder, "Add", x.value, addend), x.width};
}

Features project(Assembly *assembly, Features x, const char *module, Dim width) {
    assembly->builder.scope = module;
    Value *matrix = take_view(assembly, module, "weight", INTS(width, x.width), true);
    return (Features){emit(&assembly->builder, "MatMul", VALUES(x.value, matrix), NO_ATTRS),
                      matrix ? matrix->weight->dims[1] : width};
}

Features linear(Assembly *assembly, Features x, const char *module, Dim width) {
    Features product = project(assembly, x, module, width);
    Value *bias = take_weight(assembly, module, "bias", INTS(product.width));
    return add_features(&assembly->builder, product, bias);
}

Features conv1d(Assembly *assembly, Features x, const char *module, Dim width, int part,
                int parts) {
    Builder *builder = &assembly->builder;
    builder->scope = module;
    Dim first = part * width, total = parts * width;
    Value *matrix = take_columns(assembly, module, "weight", INTS(x.width, total), first, width);
    Value *bias = take_columns(assembly, module, "bias", INTS(total), first, width);
    return add_features(builder, (Features){apply(builder, "MatMul", x.value, matrix), width},
                        bias);
}

Features project_on_table(Builder *builder, Features x, Value *table, Value *bias) {
    Dim count = table ? table->weight->dims[0] : ANY_SIZE;
    Value *rows = emit(builder, "Flatten", VALUES(x.value), ATTRS(INT_ATTR("axis", 2)));
    Value *product = emit(builder, "Gemm", VALUES(rows, table, bias), ATTRS(INT_ATTR("transB", 1)));
    Value *leading = leading_sizes(builder, x.value, 2);
    Value *shape = emit(builder, "Concat", VALUES(leading, emit_ints(builder, INTS(count))),
                        ATTRS(INT_ATTR("axis", 0)));
    return (Features){apply(builder, "Reshape", product, shape), count};
}

Features layer_norm(Assembly *assembly, Features x, const char *module, float epsilon) {
    assembly->builder.scope = module;
    Value *scale = take_weight(assembly, module, "weight", INTS(x.width));
    Value *bias = take_weight(assembly, module, "bias", INTS(x.width));
    return (Features){emit(&assembly->builder, "LayerNormalization", VALUES(x.value, scale, bias),
                           ATTRS(INT_ATTR("axis", -1), FLOAT_ATTR("epsilon", epsilon))),
                      x.width};
}

Features rms_norm(Assembly *assembly, Features x, const char *module, float epsilon) {
    assembly->builder.scope = module;
    Value *scale = take_weight(assembly, module, "weight", INTS(x.width));
    return (Features){emit(&assembly->builder, "RMSNormalization", VALUES(x.value, scale),
                           ATTRS(INT_ATTR("axis", -1), FLOAT_ATTR("epsilon", epsilon))),
                      x.width};
}

Features first_token(Builder *builder, Features x) {
    Value *first = emit_int(builder, 0);
    return (Features){emit(builder, "Gather", VALUES(x.value, first), ATTRS(INT_ATTR("axis", 1))),
                      x.width};
}

Value *leading_sizes(Builder *builder, Value *x, int count) {
    Value *shape = apply(builder, "Shape", x, nullptr);
    Value *start = emit_ints(builder, INTS(0));
    return emit(builder, "Slice", VALUES(shape, start, emit_ints(builder, INTS(count))), NO_ATTRS);
}

Value *count_positions(Builder *builder, Value *ids) {
    return count_to(builder, size_of(builder, ids, 1));
}

Value *count_positions_from_pad(Builder *builder, Value *ids, int64_t pad_id) {
    Value *pad = emit_int(builder, pad_id);
    Value *is_pad = apply(builder, "Equal", ids, pad);
    Value *real = cast_to(builder, apply(builder, "Not", is_pad, nullptr), TYPE_INT64);
    Value *counts = apply(builder, "CumSum", real, emit_int(builder, 1));
    Value *kept = apply(builder, "Mul", counts, real);
    return apply(builder, "Add", kept, pad);
}

Value *fill_like(Builder *builder, Value *like, int64_t number) {
    const int64_t *stored = arena_copy(&builder->graph->model->arena, &number, sizeof number);
    if (!stored) builder_fail(builder, ERR_MEMORY);
    Weight filling = weight_dense(TYPE_INT64, 1, (Dim[]){1}, stored);
    Value *shape = apply(builder, "Shape", like, nullptr);
    return emit(builder, "ConstantOfShape", VALUES(shape), ATTRS(TENSOR_ATTR("value", &filling)));
}

Value *key_mask(Builder *builder, Value *attention_mask) {
    return insert_axes(builder, cast_to(builder, attention_mask, TYPE_BOOL), INTS(1, 2));
}

// ---- The graph's interface

static Declaration declaration_of(DataType type, AxisList axes) {
    Declaration declared = {.type = type, .is_tensor = true, .rank = (int)axes.count};
    for (size_t i = 0; i < axes.count; i++) {
        declared.dim_names[i] = axes.items[i].name;
        declared.dims[i] = axes.items[i].name ? DIM_UNKNOWN : axes.items[i].size;
    }
    return declared;
}

Value *declare_typed_input(Builder *builder, const char *name, DataType type, AxisList axes) {
    Declaration declared = declaration_of(type, axes);
    return emit_input(builder, name, &declared);
}

void declare_named_output(Builder *builder, const char *name, Value *value, AxisList axes) {
    Declaration declared = declaration_of(TYPE_FLOAT32, axes);
    emit_output(builder, value, name, &declared);
}

Value *declare_input(Builder *builder, Role role, AxisList axes) {
    return declare_typed_input(builder, role_name(role), TYPE_INT64, axes);
}

void declare_output(Builder *builder, Role role, Value *value, AxisList axes) {
    declare_named_output(builder, role_name(role), value, axes);
}
