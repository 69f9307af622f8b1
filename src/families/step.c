// One graph serves the first step and the later ones, so the weights are stored once.
#include "families/generator.h"

#define SOURCE_AXIS ((Axis){.name = "encoder_sequence_length"})
#define PAST_AXIS ((Axis){.name = "past_sequence_length"})
#define TOTAL_AXIS ((Axis){.name = "past_sequence_length + sequence_length"})

// The caches of a step: [SELF] and, after an encoder, [SOURCE].
enum { SELF, SOURCE, CACHE_KINDS };

typedef struct {
    Assembly *assembly;
    const Stack *decoder;
    int kinds;
    KeysAndValues *caches[CACHE_KINDS];
    // Optimum guesses the heads and their size for the first step's pasts. Where it would guess
    // wrong, as for Flan-T5, the inputs leave those axes open.
    bool takes_any_first_past;
} Step;

// The tensors of the caches in Optimum's order: by layer, then by kind, then key before value.
static size_t slot_count(const Step *step) {
    return step->decoder->layers * (size_t)step->kinds * 2;
}

static int slot_kind(const Step *step, size_t slot) {
    return (int)(slot / 2) % step->kinds;
}

static Value **slot_value(const Step *step, size_t slot) {
    KeysAndValues *entry = &step->caches[slot_kind(step, slot)][slot / 2 / (size_t)step->kinds];
    return slot % 2 ? &entry->value : &entry->key;
}

static const char *slot_name(const Step *step, size_t slot, const char *prefix) {
    const char *kind = step->kinds == 1 ? "" : slot_kind(step, slot) ? "encoder." : "decoder.";
    return assembly_name(step->assembly, "%s.%zu.%s%s", prefix, slot / 2 / (size_t)step->kinds,
                         kind, slot % 2 ? "value" : "key");
}

#define CACHE_AXES(step, slot, length)                                                             \
    AXES(BATCH_AXIS, FIXED_AXIS((Dim)(step)->decoder->heads),                                      \
         slot_kind(step, slot) == SOURCE ? SOURCE_AXIS : (length),                                 \
         FIXED_AXIS((Dim)(step)->decoder->head_size))

static void declare_pasts(Step *step) {
    Builder *builder = &step->assembly->builder;
    for (int kind = 0; kind < step->kinds; kind++)
        step->caches[kind] = stack_new_cache(builder, step->decoder);
    for (size_t slot = 0; builder->status == OK && slot < slot_count(step); slot++) {
        Axis length = slot_kind(step, slot) == SOURCE ? SOURCE_AXIS : PAST_AXIS;
        AxisList open = AXES(BATCH_AXIS, {.name = "num_heads"}, length, {.name = "head_size"});
        *slot_value(step, slot) = declare_typed_input(
            builder, slot_name(step, slot, "past_key_values"), TYPE_FLOAT32,
            step->takes_any_first_past ? open : CACHE_AXES(step, slot, PAST_AXIS));
    }
}

static void declare_results(const Step *step, Features logits, Axis length) {
    Builder *builder = &step->assembly->builder;
    declare_output(builder, ROLE_LOGITS, logits.value,
                   AXES(BATCH_AXIS, length, FIXED_AXIS(logits.width)));
    for (size_t slot = 0; builder->status == OK && slot < slot_count(step); slot++)
        declare_named_output(builder, slot_name(step, slot, "present"), *slot_value(step, slot),
                             CACHE_AXES(step, slot, TOTAL_AXIS));
}

static void emit_decoder_alone(Assembly *assembly, const Generator *generator, bool has_cache) {
    Builder *builder = &assembly->builder;
    Step step = {assembly, &generator->decoder, has_cache};
    DecoderInputs inputs = {
        declare_input(builder, ROLE_INPUT_IDS, AXES(BATCH_AXIS, SEQUENCE_AXIS))};
    declare_pasts(&step);
    inputs.cache = step.caches[SELF];
    inputs.mask = declare_input(builder, ROLE_ATTENTION_MASK,
                                AXES(BATCH_AXIS, has_cache ? TOTAL_AXIS : SEQUENCE_AXIS));
    if (has_cache)
        inputs.positions = declare_typed_input(builder, "position_ids", TYPE_INT64,
                                               AXES(BATCH_AXIS, SEQUENCE_AXIS));
    Features hidden = stack_decode(assembly, &generator->decoder, inputs);
    declare_results(&step, generator_logits(assembly, generator, hidden), SEQUENCE_AXIS);
}

static void give_caches(const Step *step, Builder *branch, bool empties_self) {
    for (size_t slot = 0; branch->status == OK && slot < slot_count(step); slot++) {
        Value *value = *slot_value(step, slot);
        if (empties_self && slot_kind(step, slot) == SELF)
            value = slice_axis(
                branch, step->takes_any_first_past ? step->caches[SOURCE]->key : value, 2, 0, 0);
        emit_output(branch, value, nullptr, &(Declaration){TYPE_FLOAT32, true, RANK_UNKNOWN});
    }
}

// The first step ignores the pasts that it is given, and reads the source: `given` is its states,
// or its ids for the encoder.
static void choose_caches(Step *step, const Generator *generator, Value *given, Value *source_mask,
                          bool encodes) {
    Builder *builder = &step->assembly->builder, outer;
    Value *later = declare_typed_input(builder, "use_cache_branch", TYPE_BOOL, AXES(FIXED_AXIS(1)));
    Builder later_steps = builder_nest(builder, "later_steps");
    give_caches(step, &later_steps, false);
    builder_fail(builder, later_steps.status);

    Builder first_step = builder_nest(builder, "first_step");
    if (builder->status != OK) return;
    outer = *builder;
    *builder = first_step;
    Features source = {given, (Dim)step->decoder->width};
    if (encodes) source = stack_encode(step->assembly, &generator->encoder, given, source_mask);
    step->caches[SOURCE] = stack_project_source(step->assembly, step->decoder, source);
    give_caches(step, builder, true);
    builder_fail(&outer, builder->status);
    *builder = outer;

    Node *choice = emit_node(builder, "", "If", VALUES(later), (int)slot_count(step),
                             ATTRS(GRAPH_ATTR("then_branch", later_steps.graph),
                                   GRAPH_ATTR("else_branch", first_step.graph)));
    for (size_t slot = 0; choice && slot < slot_count(step); slot++)
        *slot_value(step, slot) = choice->outputs[slot];
}

static void emit_decoder_after_encoder(Assembly *assembly, const Generator *generator,
                                       bool encodes) {
    Builder *builder = &assembly->builder;
    Step step = {assembly, &generator->decoder, CACHE_KINDS};
    const Stack *decoder = step.decoder;
    step.takes_any_first_past = !encodes && (decoder->heads != generator->encoder.heads ||
                                             decoder->head_size != decoder->width / decoder->heads);
    AxisList source_axes = AXES(BATCH_AXIS, SOURCE_AXIS), axes = AXES(BATCH_AXIS, TARGET_AXIS);
    DecoderInputs inputs = {};
    Value *given;
    if (encodes) {
        given = declare_input(builder, ROLE_INPUT_IDS, source_axes);
        inputs.source_mask = declare_input(builder, ROLE_ATTENTION_MASK, source_axes);
        inputs.ids = declare_typed_input(builder, "decoder_input_ids", TYPE_INT64, axes);
    } else {
        Axis width = FIXED_AXIS((Dim)generator->decoder.width);
        inputs.source_mask =
            declare_typed_input(builder, "encoder_attention_mask", TYPE_INT64, source_axes);
        inputs.ids = declare_input(builder, ROLE_INPUT_IDS, axes);
        given = declare_typed_input(builder, "encoder_hidden_states", TYPE_FLOAT32,
                                    AXES(BATCH_AXIS, SOURCE_AXIS, width));
    }
    declare_pasts(&step);
    choose_caches(&step, generator, given, inputs.source_mask, encodes);
    if (builder->status != OK) return;
    inputs.cache = step.caches[SELF];
    inputs.source = step.caches[SOURCE];
    Features hidden = stack_decode(assembly, &generator->decoder, inputs);
    declare_results(&step, generator_logits(assembly, generator, hidden), TARGET_AXIS);
}

void emit_step_graph(Assembly *assembly, const Generator *generator, GraphForm form) {
    if (generator->encoder.layers)
        emit_decoder_after_encoder(assembly, generator, form != FORM_DECODER);
    else
        emit_decoder_alone(assembly, generator, form != FORM_NO_CACHE);
}
