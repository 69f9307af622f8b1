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
    const char *prefix; // such as "bert", which stored names may start with; may be NULL
    Buffer missing;
    size_t missing_count;
} Assembly;

// Ends an assembly, and tells how it went.
Status assembly_finish(Assembly *assembly);

// "MODULE.NAME", in the model's arena. When out of memory, the builder fails and it is "".
const char *submodule(Assembly *assembly, const char *module, const char *name);

// ---- Weights, by module and leaf: "pooler.dense" and "bias". A Shape's ANY_SIZE is not checked.

typedef IntList Shape;
#define ANY_SIZE DIM_UNKNOWN

// NULL when the checkpoint lacks it, which is no failure.
const Weight *find_weight(Assembly *assembly, const char *module, const char *leaf);
// An initializer that reads as float32. NULL when it is missing or has another shape.
Value *take_weight(Assembly *assembly, const char *module, const char *leaf, Shape shape);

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
// The same on a [vocabulary, width] table as it is stored, so that an embedding can share it.
Features project_on_table(Builder *builder, Features x, Value *table, Value *bias);
Features layer_norm(Assembly *assembly, Features x, const char *module, float epsilon);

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
// The [1, heads, sequence, sequence] scores of T5's distance buckets, in both directions, from a
// [buckets, heads] table.
Value *relative_position_bias(Builder *builder, Value *table, Value *ids, int buckets);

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
#define CHOICES_AXIS ((Axis){.name = "num_choices"})
#define FIXED_AXIS(width) ((Axis){.size = (width)})

// An int64 input and a float32 output, under the role's usual name.
Value *declare_input(Builder *builder, Role role, AxisList axes);
void declare_output(Builder *builder, Role role, Value *value, AxisList axes);
