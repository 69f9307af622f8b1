#include "families/heads.h"

static const char TOKEN_CLASSIFIER[] = "classifier";
static const char ANSWER_SPANS[] = "qa_outputs";

// ---- Which head

static bool has_pooled_head(Assembly *assembly, const PooledHead *head) {
    return has_module(assembly, head->dense) && has_module(assembly, head->output);
}

static bool has_head(Assembly *assembly, const EncoderLayout *layout, Task task) {
    switch (task) {
    case TASK_TEXT_CLASSIFICATION: return has_pooled_head(assembly, layout->classifier);
    case TASK_MULTIPLE_CHOICE: return has_pooled_head(assembly, layout->multiple_choice);
    case TASK_TOKEN_CLASSIFICATION: return has_module(assembly, TOKEN_CLASSIFIER);
    case TASK_QUESTION_ANSWERING: return has_module(assembly, ANSWER_SPANS);
    case TASK_FILL_MASK: return has_module(assembly, layout->masked_lm->dense);
    default: return false;
    }
}

// These heads may have weights of the same names and shapes.
static bool is_classifier(Task task) {
    return task == TASK_TEXT_CLASSIFICATION || task == TASK_TOKEN_CLASSIFICATION ||
           task == TASK_MULTIPLE_CHOICE;
}

static Task own_task(Assembly *assembly, const EncoderLayout *layout, Task named) {
    if (has_head(assembly, layout, named) && named != TASK_FILL_MASK) return named;
    // A classifier without its dense layer is damaged, and must not pass for a tagger.
    if (is_classifier(named) && has_module(assembly, TOKEN_CLASSIFIER)) return named;
    // The config may be that of the model which this one was fine-tuned from.
    for (Task task = TASK_UNKNOWN; task < TASK_COUNT; task++)
        if (has_head(assembly, layout, task)) return task;
    // Bare encoders often keep the config of their masked language model.
    return named == TASK_UNKNOWN || named == TASK_FILL_MASK ? TASK_FEATURE_EXTRACTION : named;
}

Status choose_head(Assembly *assembly, const EncoderLayout *layout, const cJSON *config,
                   Task *task) {
    Task named = config_task(config);
    if (task_generates(*task))
        return fail(ERR_UNSUPPORTED, "this architecture cannot do %s", task_name(*task));
    if (*task == TASK_UNKNOWN)
        *task = own_task(assembly, layout, named);
    else if (*task != named && is_classifier(*task) && is_classifier(named) &&
             has_head(assembly, layout, *task) && has_head(assembly, layout, named))
        return fail(ERR_UNSUPPORTED, "its head was trained for %s, not for %s", task_name(named),
                    task_name(*task));
    return OK;
}

// ---- The heads

static Features pooled(Assembly *assembly, Features hidden, const char *dense,
                       Activation activation) {
    assembly->builder.scope = dense;
    Features first = first_token(&assembly->builder, hidden);
    return activate(&assembly->builder, linear(assembly, first, dense, hidden.width), activation);
}

static Features pooled_logits(Assembly *assembly, Features hidden, const PooledHead *head,
                              Dim count) {
    return linear(assembly, pooled(assembly, hidden, head->dense, head->activation), head->output,
                  count);
}

static void emit_features(Assembly *assembly, const EncoderBody *body) {
    Builder *builder = &assembly->builder;
    Axis width = FIXED_AXIS(body->hidden.width);
    declare_output(builder, ROLE_LAST_HIDDEN_STATE, body->hidden.value,
                   AXES(BATCH_AXIS, SEQUENCE_AXIS, width));
    if (!has_module(assembly, body->layout->pooler)) return;
    Features pooler = pooled(assembly, body->hidden, body->layout->pooler, ACTIVATION_TANH);
    declare_output(builder, ROLE_POOLER_OUTPUT, pooler.value, AXES(BATCH_AXIS, width));
}

static void emit_answer_spans(Assembly *assembly, const EncoderBody *body) {
    Builder *builder = &assembly->builder;
    Features both = linear(assembly, body->hidden, ANSWER_SPANS, 2);
    for (int i = 0; i < 2; i++) {
        Value *logits = emit(builder, "Gather", VALUES(both.value, emit_int(builder, i)),
                             ATTRS(INT_ATTR("axis", 2)));
        declare_output(builder, i ? ROLE_END_LOGITS : ROLE_START_LOGITS, logits,
                       AXES(BATCH_AXIS, SEQUENCE_AXIS));
    }
}

static void emit_masked_lm(Assembly *assembly, const EncoderBody *body) {
    Builder *builder = &assembly->builder;
    const MaskedLmHead *head = body->layout->masked_lm;
    Features x = linear(assembly, body->hidden, head->dense, body->hidden.width);
    x = activate(builder, x, head->always_gelu ? ACTIVATION_GELU : body->activation);
    x = layer_norm(assembly, x, head->norm, body->epsilon);

    builder->scope = head->decoder;
    Value *table = tied_table(assembly, head->decoder,
                              body->ties_embeddings ? body->word_table : nullptr, x.width);
    const char *holder =
        find_weight(assembly, head->decoder, "bias") ? head->decoder : head->bias_holder;
    Value *bias =
        take_weight(assembly, holder, "bias", INTS(table ? table->weight->dims[0] : ANY_SIZE));
    Features logits = project_on_table(builder, x, table, bias);
    declare_output(builder, ROLE_LOGITS, logits.value,
                   AXES(BATCH_AXIS, SEQUENCE_AXIS, FIXED_AXIS(logits.width)));
}

static void emit_choices(Assembly *assembly, const EncoderBody *body) {
    Builder *builder = &assembly->builder;
    Features scores = pooled_logits(assembly, body->hidden, body->layout->multiple_choice, 1);
    Value *shape = leading_sizes(builder, body->input_ids, 2);
    Value *logits = apply(builder, "Reshape", scores.value, shape);
    declare_output(builder, ROLE_LOGITS, logits, AXES(BATCH_AXIS, CHOICES_AXIS));
}

void emit_head(Assembly *assembly, const EncoderBody *body, Description *about) {
    Builder *builder = &assembly->builder;
    Features logits = {};
    switch (about->task) {
    case TASK_TEXT_CLASSIFICATION:
        logits = pooled_logits(assembly, body->hidden, body->layout->classifier, ANY_SIZE);
        declare_output(builder, ROLE_LOGITS, logits.value,
                       AXES(BATCH_AXIS, FIXED_AXIS(logits.width)));
        break;
    case TASK_TOKEN_CLASSIFICATION:
        logits = linear(assembly, body->hidden, TOKEN_CLASSIFIER, ANY_SIZE);
        declare_output(builder, ROLE_LOGITS, logits.value,
                       AXES(BATCH_AXIS, SEQUENCE_AXIS, FIXED_AXIS(logits.width)));
        break;
    case TASK_QUESTION_ANSWERING: emit_answer_spans(assembly, body); break;
    case TASK_FILL_MASK: emit_masked_lm(assembly, body); break;
    case TASK_MULTIPLE_CHOICE: emit_choices(assembly, body); break;
    default: emit_features(assembly, body); break;
    }
    about->label_count = (size_t)MAX(logits.width, 0);
}
