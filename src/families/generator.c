#include "families/generator.h"

#include <math.h>

static const char HEAD[] = "lm_head";

// Of a list of end tokens, a classifier looks for the first.
static Status read_token_id(const cJSON *config, const char *key, int64_t *id) {
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(config, key);
    if (cJSON_IsNull(member)) *id = -1;
    if (!cJSON_IsArray(member)) return json_int(config, key, id);
    *id = cJSON_IsNumber(member->child) ? member->child->valueint : -1;
    return OK;
}

Status generator_read_config(const cJSON *config, Generator *generator) {
    if (cJSON_GetArraySize(json_get(config, "pruned_heads")))
        return fail(ERR_UNSUPPORTED, "\"pruned_heads\" is not supported");
    if (generator->encoder.layers) TRY(stack_check(&generator->encoder));
    TRY(stack_check(&generator->decoder));
    TRY(read_token_id(config, "pad_token_id", &generator->pad_id));
    TRY(read_token_id(config, "eos_token_id", &generator->end_id));
    TRY(read_token_id(config, "decoder_start_token_id", &generator->start_id));
    generator->ties_head = true;
    return json_bool(config, "tie_word_embeddings", &generator->ties_head);
}

// ---- Word tables

void generator_take_tables(Assembly *assembly, Generator *generator, bool with_head) {
    const char *holders[] = {generator->shared_words, generator->encoder_words,
                             generator->decoder_words, generator->ties_head ? HEAD : nullptr};
    const char *holder = generator->shared_words;
    for (size_t i = COUNT_OF(holders); i-- > 0;)
        if (has_module(assembly, holders[i])) holder = holders[i];
    Dim width = (Dim)generator->decoder.width;
    Value *shared = take_weight(assembly, holder, "weight", INTS(ANY_SIZE, width));
    generator->encoder.word_table = generator->decoder.word_table = shared;
    if (generator->encoder.layers && shared) {
        generator->encoder.word_table =
            tied_table(assembly, generator->encoder_words, shared, width);
        generator->decoder.word_table =
            tied_table(assembly, generator->decoder_words, shared, width);
    }
    if (with_head)
        generator->head_table =
            tied_table(assembly, HEAD, generator->ties_head ? shared : nullptr, width);
}

static Value *take_logits_bias(Assembly *assembly, const Generator *generator) {
    const char *name = generator->logits_bias;
    const Weight *stored = name ? checkpoint_find(assembly->checkpoint, name) : nullptr;
    if (!stored || !generator->head_table) return nullptr;
    Dim count = generator->head_table->weight->dims[0];
    if (!type_is_float(stored->type) || weight_count(stored) != (size_t)count ||
        !weight_is_dense(stored)) {
        builder_fail(&assembly->builder,
                     fail(ERR_INVALID, "the weight %s needs one float for each token", name));
        return nullptr;
    }
    Weight vector = weight_as_float32(weight_dense(stored->type, 1, &count, stored->data));
    return emit_weight(&assembly->builder, name, vector);
}

Features generator_logits(Assembly *assembly, const Generator *generator, Features hidden) {
    Builder *builder = &assembly->builder;
    builder->scope = HEAD;
    if (generator->scales_output)
        hidden.value =
            apply_number(builder, "Mul", hidden.value, (float)(1 / sqrt((double)hidden.width)));
    Value *bias = take_logits_bias(assembly, generator);
    return project_on_table(builder, hidden, generator->head_table, bias);
}

// ---- The heads that write no text

static Features read_through(Assembly *assembly, const Generator *generator, Features source,
                             Value *source_mask, Value *ids) {
    DecoderInputs inputs = {.ids = ids, .source_mask = source_mask};
    inputs.source = stack_project_source(assembly, &generator->decoder, source);
    return stack_decode(assembly, &generator->decoder, inputs);
}

static void declare_states(Builder *builder, Features states, Axis length) {
    declare_output(builder, ROLE_LAST_HIDDEN_STATE, states.value,
                   AXES(BATCH_AXIS, length, FIXED_AXIS(states.width)));
}

static bool has_decoder(Assembly *assembly, const Stack *decoder) {
    return has_module(assembly,
                      assembly_name(assembly, "%s.0.%s", decoder->list, decoder->self.query));
}

static Value *shift_right(Builder *builder, Value *ids, int64_t first) {
    Value *starts = fill_like(builder, slice_axis(builder, ids, 1, 0, 1), first);
    return join(builder, VALUES(starts, slice_axis(builder, ids, 1, 0, -1)), 1);
}

static void emit_features(Assembly *assembly, const Generator *generator, Value *ids, Value *mask,
                          GraphForm form) {
    Builder *builder = &assembly->builder;
    if (!generator->encoder.layers) {
        Features states = stack_decode(assembly, &generator->decoder, (DecoderInputs){ids, mask});
        declare_states(builder, states, SEQUENCE_AXIS);
        return;
    }
    Features source = stack_encode(assembly, &generator->encoder, ids, mask);
    if (form == FORM_EMBEDDER && generator->embeds_with_decoder)
        source = read_through(assembly, generator, source, mask,
                              shift_right(builder, ids, generator->start_id));
    if (form != FORM_WHOLE || !has_decoder(assembly, &generator->decoder)) {
        declare_states(builder, source, SEQUENCE_AXIS);
        return;
    }
    Value *targets = declare_typed_input(builder, "decoder_input_ids", TYPE_INT64,
                                         AXES(BATCH_AXIS, TARGET_AXIS));
    declare_states(builder, read_through(assembly, generator, source, mask, targets), TARGET_AXIS);
    declare_named_output(builder, "encoder_last_hidden_state", source.value,
                         AXES(BATCH_AXIS, SEQUENCE_AXIS, FIXED_AXIS(source.width)));
}

// [batch, width], from the last position of each sequence that `wanted` and the mask both mark.
static Features last_marked(Builder *builder, Features x, Value *wanted, Value *mask) {
    Value *marks = apply(builder, "And", wanted, cast_to(builder, mask, TYPE_BOOL));
    Value *last = emit(builder, "ArgMax", VALUES(cast_to(builder, marks, TYPE_INT32)),
                       ATTRS(INT_ATTR("axis", 1), INT_ATTR("select_last_index", 1)));
    x.value = emit(builder, "GatherND", VALUES(x.value, last), ATTRS(INT_ATTR("batch_dims", 1)));
    return x;
}

static Features classify(Assembly *assembly, const Generator *generator, Value *ids, Value *mask) {
    Builder *builder = &assembly->builder;
    if (!generator->encoder.layers) {
        Features x = stack_decode(assembly, &generator->decoder, (DecoderInputs){ids, mask});
        Value *is_pad = apply(builder, "Equal", ids, emit_int(builder, generator->pad_id));
        x = last_marked(builder, x, apply(builder, "Not", is_pad, nullptr), mask);
        return project(assembly, x, generator->classifier, ANY_SIZE);
    }
    if (generator->start_id < 0 || generator->end_id < 0)
        builder_fail(builder, fail(ERR_INVALID, "a classifier's config needs "
                                                "\"decoder_start_token_id\" and \"eos_token_id\""));
    Features x = stack_encode(assembly, &generator->encoder, ids, mask);
    x = read_through(assembly, generator, x, mask, shift_right(builder, ids, generator->start_id));
    Value *is_end = apply(builder, "Equal", ids, emit_int(builder, generator->end_id));
    x = linear(assembly, last_marked(builder, x, is_end, mask), generator->classifier_dense,
               x.width);
    return linear(assembly, activate(builder, x, ACTIVATION_TANH), generator->classifier, ANY_SIZE);
}

// ---- Which graph

static Status settle_task(Assembly *assembly, const Generator *generator, const cJSON *config,
                          Task *task) {
    Task writing = generator->encoder.layers ? TASK_TEXT2TEXT_GENERATION : TASK_TEXT_GENERATION;
    Task named = config_task(config);
    if (*task == TASK_UNKNOWN && has_module(assembly, generator->classifier))
        *task = TASK_TEXT_CLASSIFICATION;
    // With a tied head, even a bare checkpoint can write.
    if (*task == TASK_UNKNOWN && (named == TASK_UNKNOWN || task_generates(named)))
        *task = has_decoder(assembly, &generator->decoder) ? writing : TASK_FEATURE_EXTRACTION;
    if (*task == TASK_UNKNOWN) *task = named;
    if (task_generates(*task)) *task = writing;
    if (*task == writing || *task == TASK_FEATURE_EXTRACTION || *task == TASK_TEXT_CLASSIFICATION)
        return OK;
    return fail(ERR_UNSUPPORTED,
                "this architecture has no head for %s in sard; it has %s, %s and %s",
                task_name(*task), task_name(writing), task_name(TASK_TEXT_CLASSIFICATION),
                task_name(TASK_FEATURE_EXTRACTION));
}

static void emit_writer(Assembly *assembly, const Generator *generator, const Description *about) {
    if (about->form != FORM_SEARCH) {
        emit_step_graph(assembly, generator, about->form);
        return;
    }
    GenerationSettings settings;
    builder_fail(&assembly->builder,
                 generation_choose(about->generation_config, (SettingList){}, &settings));
    emit_search_graph(assembly, generator, &settings);
}

void build_generator(Assembly *assembly, Generator *generator, const cJSON *config,
                     Description *about) {
    Builder *builder = &assembly->builder;
    if (builder->status == OK)
        builder_fail(builder, settle_task(assembly, generator, config, &about->task));
    if (builder->status != OK) return;
    about->position_limit = stack_position_limit(assembly, &generator->decoder);
    bool writes = task_generates(about->task) && about->form != FORM_ENCODER;
    generator_take_tables(assembly, generator, writes);
    if (writes) {
        emit_writer(assembly, generator, about);
        return;
    }
    Value *ids = declare_input(builder, ROLE_INPUT_IDS, AXES(BATCH_AXIS, SEQUENCE_AXIS));
    Value *mask = declare_input(builder, ROLE_ATTENTION_MASK, AXES(BATCH_AXIS, SEQUENCE_AXIS));
    if (about->task != TASK_TEXT_CLASSIFICATION) {
        emit_features(assembly, generator, ids, mask, about->form);
        return;
    }
    Features logits = classify(assembly, generator, ids, mask);
    declare_output(builder, ROLE_LOGITS, logits.value, AXES(BATCH_AXIS, FIXED_AXIS(logits.width)));
    about->label_count = (size_t)MAX(logits.width, 0);
}
