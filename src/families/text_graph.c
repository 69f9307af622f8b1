// Graphs that take strings or give them.
#include "families/text_graph.h"

#include "families/search_scores.h"
#include "ops/contrib/contrib.h"

bool model_needs_extensions(const Model *model) {
    return model_opset(model, CONTRIB_DOMAIN) != 0;
}

TokenRows token_rows_of(const Tokenizer *tokenizer, size_t max_length) {
    const TokenizerInfo *info = tokenizer_info(tokenizer);
    if (info->pad_id == NO_TOKEN) return (TokenRows){max_length, MAX(info->eos_id, 0), true, -1};
    return (TokenRows){max_length, info->pad_id, info->pads_left, -1};
}

static Value *declare_texts(Builder *builder) {
    return declare_typed_input(builder, "text", TYPE_STRING, AXES(BATCH_AXIS));
}

static void declare_decoded(Builder *builder, const Tokenizer *tokenizer, Value *ids) {
    Declaration declared = {TYPE_STRING, true, 1, {DIM_UNKNOWN}, {BATCH_AXIS.name}};
    emit_output(builder, emit_detokenizer(builder, tokenizer, ids), "output_text", &declared);
}

Status build_text_part(Model *model, const Tokenizer *tokenizer, size_t max_length,
                       Description *about) {
    Builder builder = {model->graph};
    model->graph->name = task_name(about->task);
    if (about->task == TASK_DETOKENIZER) {
        Value *ids =
            declare_typed_input(&builder, "ids", TYPE_INT64, AXES(BATCH_AXIS, SEQUENCE_AXIS));
        declare_decoded(&builder, tokenizer, ids);
        return builder.status;
    }
    about->takes_text = true;
    Tokenized rows = emit_tokenizer(&builder, tokenizer, declare_texts(&builder),
                                    token_rows_of(tokenizer, max_length));
    Declaration declared = {
        TYPE_INT64, true, 2, {DIM_UNKNOWN, DIM_UNKNOWN}, {BATCH_AXIS.name, SEQUENCE_AXIS.name}};
    emit_output(&builder, rows.ids, role_name(ROLE_INPUT_IDS), &declared);
    emit_output(&builder, rows.mask, role_name(ROLE_ATTENTION_MASK), &declared);
    return builder.status;
}

// ---- Around a model

// The graph's first `count` inputs give way to these values.
static Status replace_inputs(Graph *graph, Value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) TRY(value_replace(graph->inputs.items[i], values[i]));
    graph->inputs.count -= count;
    memmove((void *)graph->inputs.items, (void *)(graph->inputs.items + count),
            graph->inputs.count * sizeof(Value *));
    return OK;
}

static bool is_token_matrix(const Value *input, const char *name) {
    return name && str_equal(input->name, name) && input->declared && input->declared->rank == 2 &&
           input->declared->type == TYPE_INT64;
}

static Status add_to_model(Builder *builder, const Tokenizer *tokenizer, size_t max_length,
                           const Description *about) {
    Graph *graph = builder->graph;
    size_t count = graph->inputs.count;
    Tokenized rows = emit_tokenizer(builder, tokenizer, declare_texts(builder),
                                    token_rows_of(tokenizer, max_length));
    TRY(builder->status);
    if (count != 2 || !is_token_matrix(graph->inputs.items[0], about->tensors[ROLE_INPUT_IDS]) ||
        !is_token_matrix(graph->inputs.items[1], about->tensors[ROLE_ATTENTION_MASK]))
        return fail(ERR_UNSUPPORTED, "text can replace only the inputs input_ids and "
                                     "attention_mask, as int64 [batch, sequence]");
    if (tokenizer_info(tokenizer)->pad_id == NO_TOKEN)
        return fail(ERR_UNSUPPORTED, "the tokenizer has no padding token for a batch of texts");
    return replace_inputs(graph, (Value *[]){rows.ids, rows.mask}, 2);
}

// The padding after a row's end token need not be a special token, so it becomes no token at all.
static Value *without_padding(Builder *builder, Value *ids, const TokenSet *ends) {
    Value *is_end = cast_to(builder, emit_is_among(builder, ids, ends), TYPE_INT64);
    Value *so_far = apply(builder, "CumSum", is_end, emit_int(builder, 1));
    Value *has_ended = apply(builder, "Greater", so_far, is_end);
    return choose(builder, has_ended, emit_int(builder, NO_TOKEN), ids);
}

// As in generate, a source is cut to the position table and a prompt is not.
static Status add_to_search(Builder *builder, const Tokenizer *tokenizer,
                            const Description *about) {
    Graph *graph = builder->graph;
    bool has_source = about->task == TASK_TEXT2TEXT_GENERATION;
    size_t count = graph->inputs.count;
    if (count != 4U + has_source || graph->outputs.count != 1)
        return fail(ERR_INVALID, "the search lacks the inputs and outputs that sard gives one");
    GenerationSettings settings;
    TRY(generation_parse(about->generation_config, &settings));
    int64_t start = 0;
    if (has_source) TRY(generation_start_token(&settings, &start));

    TokenRows layout = {0, 0, true, settings.bos_token_id};
    if (has_source) layout = token_rows_of(tokenizer, about->position_limit);
    layout.pads_left = !has_source;
    Tokenized rows = emit_tokenizer(builder, tokenizer, declare_texts(builder), layout);
    Value *new_count = declare_typed_input(builder, "num_tokens", TYPE_INT64, (AxisList){});
    Value *width = has_source ? emit_int(builder, 1) : size_of(builder, rows.ids, 1);
    Value *given[5] = {rows.ids, rows.mask, emit_int(builder, settings.num_beams)};
    given[3] = apply(builder, "Add", width, new_count);
    given[4] = emit_int(builder, start);
    TRY(builder->status);
    TRY(replace_inputs(graph, given, count));

    *builder = (Builder){graph, .scope = "detokenizer"};
    Value *sequences = graph->outputs.items[0].value;
    graph_keep_outputs(graph, (const bool[]){false});
    Value *from = insert_axes(builder, width, INTS(0)), *to = emit_ints(builder, INTS(INT64_MAX));
    Value *ids =
        emit(builder, "Slice", VALUES(sequences, from, to, emit_ints(builder, INTS(1))), NO_ATTRS);
    declare_decoded(builder, tokenizer, without_padding(builder, ids, &settings.eos_token_id));
    TRY(builder->status);
    return value_rename(ids, NEW_IDS_NAME);
}

Status add_text_ends(Model *model, const Tokenizer *tokenizer, size_t max_length,
                     Description *about) {
    if (about->takes_text || about->task == TASK_DETOKENIZER) return OK;
    if (task_generates(about->task) && about->form != FORM_SEARCH)
        return fail(ERR_ARGUMENT, "a model that generates takes text only with its search inside: "
                                  "add --search");
    if (about->lower_case || about->default_prompt)
        return fail(ERR_UNSUPPORTED, "the model changes texts before its tokenizer sees them");
    Builder builder = {model->graph, model->graph->first};
    TRY(about->form == FORM_SEARCH ? add_to_search(&builder, tokenizer, about)
                                   : add_to_model(&builder, tokenizer, max_length, about));
    about->takes_text = true;
    about->tensors[ROLE_INPUT_IDS] = about->tensors[ROLE_ATTENTION_MASK] = nullptr;
    return OK;
}
