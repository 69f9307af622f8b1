// The parts that families are assembled from. They emit nodes over views of a checkpoint's weights.
//
// A failure sticks in the builder. A missing weight is noted and assembly goes on, so that
// assembly_finish can list them all.
#pragma once

#include "base/buffer.h"
#include "families/task.h"
#include "formats/checkpoint.h"
#include "passes/spelling.h"

typedef struct {
    Builder builder;
    const Checkpoint *checkpoint;
    const char *prefix; // such as "bert", which stored names may start with; may be nullptr
    Buffer missing;
    size_t missing_count;
} Assembly;

// Ends an assembly, and tells how it went.
Status assembly_finish(Assembly *assembly);

// A formatted name in the model's arena. When out of memory, the builder fails and it is "".
#define assembly_name(assembly, ...)                                                               \
    name_or_empty(assembly, arena_printf(&(assembly)->builder.graph->model->arena, __VA_ARGS__))
const char *name_or_empty(Assembly *assembly, const char *name);

static inline const char *submodule(Assembly *assembly, const char *module, const char *name) {
    return assembly_name(assembly, "%s.%s", module, name);
}

// ---- Weights, by module and leaf: "pooler.dense" and "bias". A Shape's ANY_SIZE is not checked.

typedef IntList Shape;
#define ANY_SIZE DIM_UNKNOWN

// nullptr when the checkpoint lacks it, which is no failure.
const Weight *find_weight(Assembly *assembly, const char *module, const char *leaf);

static inline bool has_module(Assembly *assembly, const char *module) {
    return module && find_weight(assembly, module, "weight");
}

// An initializer that reads as float32. nullptr when it is missing or has another shape.
Value *take_weight(Assembly *assembly, const char *module, const char *leaf, Shape shape);

// The [vocabulary, width] table of a module that may be tied to `shared`, which may be nullptr. Two
// stored copies that differ stay untied.
Value *tied_table(Assembly *assembly, const char *module, Value *shared, Dim width);

// ---- Blocks

// A value, and the size of its last axis.
typedef struct {
    Value *value;
    Dim width;
} Features;

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_RELU,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
} Activation;

// Takes config.json's names, such as "gelu_new", and PyTorch's, such as "torch.nn.Tanh".
Status activation_from_name(const char *name, Activation *activation);

Features activate(Builder *builder, Features x, Activation activation);
Features add_features(Builder *builder, Features x, Value *addend);

// PyTorch's Linear, without and with its bias. `width` may be ANY_SIZE.
Features project(Assembly *assembly, Features x, const char *module, Dim width);
Features linear(Assembly *assembly, Features x, const char *module, Dim width);
// GPT-2's Conv1D, which is stored transposed: one of `parts` of that width, side by side.
Features conv1d(Assembly *assembly, Features x, const char *module, Dim width, int part, int parts);
// A Linear on a [vocabulary, width] table as it is stored, so that an embedding can share it.
Features project_on_table(Builder *builder, Features x, Value *table, Value *bias);
Features layer_norm(Assembly *assembly, Features x, const char *module, float epsilon);
Features rms_norm(Assembly *assembly, Features x, const char *module, float epsilon);

// The sizes of the first `count` axes.
Value *leading_sizes(Builder *builder, Value *x, int count);

// [batch, width] from [batch, sequence, width].
Features first_token(Builder *builder, Features x);
// 0, 1, 2, ... along the second axis of `ids`.
Value *count_positions(Builder *builder, Value *ids);
// Counts the tokens that are not padding from pad_id + 1. Padding gets pad_id.
Value *count_positions_from_pad(Builder *builder, Value *ids, int64_t pad_id);
// An int64 tensor of the shape of `like`, full of one number.
Value *fill_like(Builder *builder, Value *like, int64_t number);

// Bool [batch, 1, 1, sequence], from an attention mask.
Value *key_mask(Builder *builder, Value *attention_mask);

// T5's grouping of the distances between tokens. From `max_distance` on they share one bucket.
typedef struct {
    size_t count, max_distance;
    bool both_ways; // otherwise later keys count as no distance at all
} DistanceBuckets;

// The [1, heads, queries, keys] scores for two lists of positions, from a [buckets, heads] table.
Value *relative_position_bias(Builder *builder, Value *table, Value *queries, Value *keys,
                              DistanceBuckets buckets);

// ---- The graph's interface

// An axis has a name or a size.
typedef struct {
    const char *name;
    Dim size;
} Axis;

typedef struct {
    const Axis *items;
    size_t count;
} AxisList;

#define AXES(...) LIST_OF(AxisList, Axis, __VA_ARGS__)
#define BATCH_AXIS ((Axis){.name = "batch_size"})
#define SEQUENCE_AXIS ((Axis){.name = "sequence_length"})
#define TARGET_AXIS ((Axis){.name = "decoder_sequence_length"})
#define CHOICES_AXIS ((Axis){.name = "num_choices"})
#define FIXED_AXIS(width) ((Axis){.size = (width)})

// An int64 input and a float32 output, under the role's usual name.
Value *declare_input(Builder *builder, Role role, AxisList axes);
void declare_output(Builder *builder, Role role, Value *value, AxisList axes);
// The same for tensors that have no role.
Value *declare_typed_input(Builder *builder, const char *name, DataType type, AxisList axes);
void declare_named_output(Builder *builder, const char *name, Value *value, AxisList axes);
