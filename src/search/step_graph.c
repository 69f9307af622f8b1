#include "search/step_graph.h"

#include "ops/cache.h"
#include "search/step_ports.h"

// Integers are made as int32, which the executor widens where a graph wants int64.
typedef struct {
    const StepGraphs *graphs;
    const Graph *graph; // the decoder's
    OpHost *host;
    Arena arena;
    Port *ports;
    bool has_cache;
    int logits_output;

    const TokenSpan *prompts;
    const SearchPrompt *starts;
    size_t prompt_count;

    Tensor *inputs;        // each with a hold
    const Tensor *outputs; // nullptr after a step that failed
    // Each of these has a line for each row. Sequences are padded on the left.
    Tensor sequences, row_prompts;
    size_t first_width, cached; // columns at the start, and columns that the cache covers
    bool scores_all;            // whether each new token gets logits, or only a row's last
} Stepper;

static size_t row_count(const Stepper *stepper) {
    return (size_t)stepper->sequences.dims[0];
}

static int32_t *line_of(const Tensor *matrix, size_t row) {
    return (int32_t *)matrix->data + row * (size_t)matrix->dims[1];
}

static Status renew(Stepper *stepper, Tensor *tensor, Tensor shape) {
    stepper->host->release(stepper->host, tensor);
    *tensor = shape;
    return stepper->host->allocate(stepper->host, tensor);
}

static Status renew_matrix(Stepper *stepper, Tensor *tensor, size_t rows, size_t columns) {
    return renew(stepper, tensor, (Tensor){TYPE_INT32, 2, {(Dim)rows, (Dim)columns}});
}

static void replace(Stepper *stepper, Tensor *tensor, Tensor replacement) {
    stepper->host->release(stepper->host, tensor);
    *tensor = replacement;
}

// ---- The source

static Status feed_source(Stepper *stepper, bool as_mask, Tensor *matrix) {
    size_t width = 0;
    for (size_t i = 0; i < stepper->prompt_count; i++)
        width = MAX(width, stepper->prompts[i].count);
    TRY(renew_matrix(stepper, matrix, stepper->prompt_count, width));
    for (size_t i = 0; i < stepper->prompt_count; i++) {
        TokenSpan prompt = stepper->prompts[i];
        for (size_t at = 0; at < width; at++)
            line_of(matrix, i)[at] = at >= prompt.count ? 0 : as_mask ? 1 : prompt.ids[at];
    }
    return OK;
}

static Status run_encoder(Stepper *stepper, Tensor *inputs, Tensor *states) {
    const Graph *encoder = plan_graph(stepper->graphs->encoder_plan);
    for (size_t i = 0; i < encoder->inputs.count; i++) {
        const char *name = encoder->inputs.items[i]->name;
        bool is_mask = str_equal(name, "attention_mask");
        if (is_mask || str_equal(name, "input_ids")) TRY(feed_source(stepper, is_mask, &inputs[i]));
    }
    const Tensor *outputs;
    TRY(executor_run(stepper->graphs->encoder, inputs, &outputs));
    *states = outputs[0];
    stepper->host->retain(stepper->host, states);
    return OK;
}

static Status encode_source(Stepper *stepper, Tensor *states) {
    if (!stepper->graphs->encoder || plan_graph(stepper->graphs->encoder_plan)->outputs.count == 0)
        return fail(ERR_INVALID, "this decoder needs its encoder: give the folder that holds both");
    size_t count = plan_graph(stepper->graphs->encoder_plan)->inputs.count;
    Tensor *inputs = arena_new(&stepper->arena, Tensor, count);
    TRY_ALLOC(inputs);
    Status status = run_encoder(stepper, inputs, states);
    for (size_t i = 0; i < count; i++) stepper->host->release(stepper->host, &inputs[i]);
    return status;
}

// ---- Following the rows

// Makes line i of a plain tensor a copy of its old line parents[i], with room for `extra` columns.
static Status follow_lines(Stepper *stepper, Tensor *tensor, const int32_t *parents, size_t count,
                           size_t extra) {
    if (tensor->rank < 2 || (size_t)tensor->dims[0] != row_count(stepper))
        return fail(ERR_INVALID, "the model gave shape %s for %zu rows", shape_text(tensor).text,
                    row_count(stepper));
    Tensor next = *tensor;
    next.dims[0] = (Dim)count;
    next.dims[1] += (Dim)extra;
    TRY(stepper->host->allocate(stepper->host, &next));
    size_t old_bytes = dims_product(tensor->dims, 1, tensor->rank) * type_size(tensor->type);
    size_t new_bytes = dims_product(next.dims, 1, next.rank) * type_size(next.type);
    for (size_t i = 0; i < count; i++)
        copy_bytes((char *)next.data + i * new_bytes,
                   (const char *)tensor->data + (size_t)parents[i] * old_bytes, old_bytes);
    replace(stepper, tensor, next);
    return OK;
}

static Status follow_cache(Stepper *stepper, const Tensor *source, const int32_t *parents,
                           size_t count, Tensor *past) {
    if (source->type != TYPE_FLOAT32 || source->rank != 4 ||
        (size_t)source->dims[0] != row_count(stepper))
        return fail(ERR_INVALID, "the model gave a cache of shape %s for %zu rows",
                    shape_text(source).text, row_count(stepper));
    Tensor selected;
    TRY(cache_select(stepper->host, source, parents, count, &selected));
    replace(stepper, past, selected);
    return OK;
}

static bool keeps_prompts_in_place(const Stepper *stepper, const int32_t *parents, size_t count) {
    const int32_t *prompts = stepper->row_prompts.data;
    for (size_t i = 0; count == row_count(stepper) && i < count; i++)
        if (prompts[parents[i]] != prompts[i]) return false;
    return count == row_count(stepper);
}

static Status follow_inputs(Stepper *stepper, const int32_t *parents, size_t count) {
    bool in_place = keeps_prompts_in_place(stepper, parents, count), first = stepper->cached == 0;
    for (size_t i = 0; i < stepper->graph->inputs.count; i++) {
        Port port = stepper->ports[i];
        Tensor *input = &stepper->inputs[i];
        // Optimum's graphs give the source's keys and values on the first step only.
        if (port.kind == PORT_PAST || (port.kind == PORT_SOURCE_PAST && first))
            TRY(follow_cache(stepper, &stepper->outputs[port.present], parents, count, input));
        else if (port.kind == PORT_SOURCE_PAST && !in_place)
            TRY(follow_cache(stepper, input, parents, count, input));
        else if (port.kind >= PORT_SOURCE_TOKENS && port.kind <= PORT_SOURCE_STATES && !in_place)
            TRY(follow_lines(stepper, input, parents, count, 0));
    }
    return in_place ? OK : follow_lines(stepper, &stepper->row_prompts, parents, count, 0);
}

// ---- One step

static int32_t entry_for(const Stepper *stepper, PortKind kind, size_t row, size_t column) {
    const SearchPrompt *start = &stepper->starts[*line_of(&stepper->row_prompts, row)];
    size_t padding = stepper->first_width - start->length;
    if (kind == PORT_TOKENS) return line_of(&stepper->sequences, row)[column];
    if (kind == PORT_MASK) return column >= padding;
    return column < padding ? 0 : (int32_t)(column - padding);
}

static Status feed_step(Stepper *stepper, PortKind kind, Tensor *input) {
    size_t rows = row_count(stepper), width = (size_t)stepper->sequences.dims[1];
    size_t from = kind == PORT_MASK ? 0 : stepper->cached, columns = width - from;
    if (kind == PORT_USES_CACHE) {
        TRY(renew(stepper, input, (Tensor){TYPE_BOOL, 1, {1}}));
        *(uint8_t *)input->data = stepper->cached > 0;
    } else if (kind == PORT_CACHE_POSITIONS || kind == PORT_LOGIT_ROWS) {
        bool picks_last = kind == PORT_LOGIT_ROWS && !stepper->scores_all;
        size_t count = picks_last ? rows : columns, first = kind == PORT_LOGIT_ROWS ? 0 : from;
        TRY(renew(stepper, input, (Tensor){TYPE_INT32, 1, {(Dim)count}}));
        for (size_t i = 0; i < count; i++)
            ((int32_t *)input->data)[i] = (int32_t)(picks_last ? (i + 1) * columns - 1 : first + i);
    } else {
        TRY(renew_matrix(stepper, input, rows, columns));
        for (size_t row = 0; row < rows; row++)
            for (size_t i = 0; i < columns; i++)
                line_of(input, row)[i] = entry_for(stepper, kind, row, from + i);
    }
    return OK;
}

static bool has_wanted_rows(const Stepper *stepper, const Tensor *scores) {
    if (!stepper->scores_all) return (size_t)scores->dims[0] == row_count(stepper);
    size_t fresh = (size_t)stepper->sequences.dims[1] - stepper->cached;
    return dims_product(scores->dims, 0, scores->rank - 1) == fresh;
}

static Status run_step(Stepper *stepper, Logits *logits) {
    stepper->outputs = nullptr;
    for (size_t i = 0; i < stepper->graph->inputs.count; i++)
        if (stepper->ports[i].kind < PORT_PAST)
            TRY(feed_step(stepper, stepper->ports[i].kind, &stepper->inputs[i]));
    const Tensor *outputs;
    TRY(executor_run(stepper->graphs->decoder, stepper->inputs, &outputs));
    const Tensor *scores = &outputs[stepper->logits_output];
    if (scores->type != TYPE_FLOAT32 || scores->rank < 2 || scores->rank > 3 ||
        !has_wanted_rows(stepper, scores) || tensor_count(scores) == 0)
        return fail(ERR_UNSUPPORTED,
                    "the logits must be float32 with a row for each sequence, not "
                    "%s %s",
                    type_name(scores->type), shape_text(scores).text);
    size_t size = (size_t)scores->dims[scores->rank - 1];
    size_t stride = stepper->scores_all ? size : dims_product(scores->dims, 1, scores->rank);
    stepper->outputs = outputs;
    *logits = (Logits){(const float *)scores->data + stride - size, size, stride};
    return OK;
}

static Status advance(void *context, const int32_t *parents, const int32_t *tokens, size_t count,
                      Logits *logits) {
    Stepper *stepper = context;
    size_t width = (size_t)stepper->sequences.dims[1];
    TRY(follow_inputs(stepper, parents, count));
    TRY(follow_lines(stepper, &stepper->sequences, parents, count, 1));
    for (size_t i = 0; i < count; i++) line_of(&stepper->sequences, i)[width] = tokens[i];
    if (stepper->has_cache) stepper->cached = width;
    return run_step(stepper, logits);
}

static Status revise(void *context, const Revision *revision, Logits *logits) {
    static const int32_t ONLY_ROW[] = {0};
    Stepper *stepper = context;
    size_t kept = (size_t)stepper->sequences.dims[1] - revision->dropped;
    if (stepper->outputs) TRY(follow_inputs(stepper, ONLY_ROW, 1));
    stepper->sequences.dims[1] = (Dim)kept;
    TRY(follow_lines(stepper, &stepper->sequences, ONLY_ROW, 1, revision->count));
    memcpy(line_of(&stepper->sequences, 0) + kept, revision->tokens,
           revision->count * sizeof *revision->tokens);
    for (size_t i = 0; i < stepper->graph->inputs.count; i++)
        if (stepper->ports[i].kind == PORT_PAST) cache_shorten(&stepper->inputs[i], kept);
    stepper->cached = kept;
    stepper->scores_all = true;
    stepper->host->draft_mode = revision->mode;
    Status status = run_step(stepper, logits);
    stepper->host->draft_mode = DRAFTS_UNUSED;
    return status;
}

static Status start_input(Stepper *stepper, size_t index) {
    PortKind kind = stepper->ports[index].kind;
    Tensor *input = &stepper->inputs[index];
    if (kind == PORT_SOURCE_STATES) return encode_source(stepper, input);
    if (kind == PORT_SOURCE_TOKENS || kind == PORT_SOURCE_MASK)
        return feed_source(stepper, kind == PORT_SOURCE_MASK, input);
    if (kind != PORT_PAST && kind != PORT_SOURCE_PAST) return OK;
    Port port = stepper->ports[index];
    Dim rows = (Dim)stepper->prompt_count;
    return renew(stepper, input, (Tensor){TYPE_FLOAT32, 4, {rows, port.heads, 0, port.head_size}});
}

static Status start(void *context, Logits *logits) {
    Stepper *stepper = context;
    size_t rows = stepper->prompt_count, width = 0;
    for (size_t i = 0; i < rows; i++) width = MAX(width, stepper->starts[i].length);
    stepper->first_width = width;
    TRY(renew_matrix(stepper, &stepper->sequences, rows, width));
    TRY(renew_matrix(stepper, &stepper->row_prompts, rows, 1));
    for (size_t i = 0; i < rows; i++) {
        const SearchPrompt *prompt = &stepper->starts[i];
        int32_t *line = line_of(&stepper->sequences, i);
        memset(line, 0, width * sizeof *line);
        memcpy(line + width - prompt->length, prompt->tokens, prompt->length * sizeof *line);
        *line_of(&stepper->row_prompts, i) = (int32_t)i;
    }
    for (size_t i = 0; i < stepper->graph->inputs.count; i++) TRY(start_input(stepper, i));
    return run_step(stepper, logits);
}

// ---- The whole search

static size_t start_length(const StepGraphs *graphs, TokenSpan prompt) {
    return step_graph_has_source(plan_graph(graphs->decoder_plan)) ? 1 : prompt.count;
}

static Status check_prompt(const StepGraphs *graphs, const GenerationSettings *settings,
                           TokenSpan prompt) {
    if (prompt.count == 0) return fail(ERR_INVALID, "the prompt has no tokens");
    return generation_check_room(settings, start_length(graphs, prompt), graphs->position_limit);
}

static Status list_starts(Stepper *stepper, const GenerationSettings *settings) {
    SearchPrompt *starts = arena_new(&stepper->arena, SearchPrompt, stepper->prompt_count);
    int32_t *first = arena_new(&stepper->arena, int32_t, 1);
    TRY_ALLOC(starts && first);
    bool has_source = step_graph_has_source(stepper->graph);
    int64_t start_token = 0;
    if (has_source) TRY(generation_start_token(settings, &start_token));
    *first = (int32_t)start_token;
    for (size_t i = 0; i < stepper->prompt_count; i++) {
        TokenSpan prompt = stepper->prompts[i];
        TRY(check_prompt(stepper->graphs, settings, prompt));
        size_t length = start_length(stepper->graphs, prompt);
        starts[i] =
            (SearchPrompt){has_source ? first : prompt.ids, length,
                           generation_max_length(settings, length, stepper->graphs->position_limit),
                           has_source ? prompt : (TokenSpan){}};
    }
    stepper->starts = starts;
    return OK;
}

static void stepper_free(Stepper *stepper) {
    for (size_t i = 0; stepper->inputs && i < stepper->graph->inputs.count; i++)
        stepper->host->release(stepper->host, &stepper->inputs[i]);
    stepper->host->release(stepper->host, &stepper->sequences);
    stepper->host->release(stepper->host, &stepper->row_prompts);
    executor_drop_outputs(stepper->graphs->decoder); // the cache, and holds on the encoder's blocks
    if (stepper->graphs->encoder) executor_drop_outputs(stepper->graphs->encoder);
    arena_free(&stepper->arena);
}

Status step_graphs_drive(const StepGraphs *graphs, const GenerationSettings *settings,
                         const TokenSpan *prompts, size_t count, StepDriver driver) {
    const Graph *graph = plan_graph(graphs->decoder_plan);
    SCOPED(stepper_free)
    Stepper stepper = {
        .graphs = graphs,
        .graph = graph,
        .host = executor_host(graphs->decoder),
        .has_cache = step_graph_has_port(graph, PORT_PAST),
        .logits_output = graph_find_output(graph, "logits"),
        .prompts = prompts,
        .prompt_count = count,
    };
    if (stepper.logits_output < 0)
        return fail(ERR_UNSUPPORTED, "the model has no output \"logits\"");
    TRY(step_graph_ports(graph, graphs->logit_rows, &stepper.arena, &stepper.ports));
    TRY_ALLOC(stepper.inputs = arena_new(&stepper.arena, Tensor, graph->inputs.count));
    TRY(list_starts(&stepper, settings));
    StepModel model = {start, advance, &stepper, .record = graphs->record};
    StepTraits traits = step_graph_traits(graph);
    if (graphs->record && stepper.has_cache && !traits.mixes_rows) model.revise = revise;
    model.has_float_weights = traits.has_float_weights;
    return driver.drive(driver.context, model, stepper.starts);
}

typedef struct {
    const GenerationSettings *settings;
    size_t count;
    Team *team;
    SearchOutput output;
} SearchCall;

static Status drive_search(void *context, StepModel model, const SearchPrompt *starts) {
    const SearchCall *call = context;
    return search_run(call->settings, model, starts, call->count, call->team, call->output);
}

Status step_graphs_search(const StepGraphs *graphs, const GenerationSettings *settings,
                          const TokenSpan *prompts, size_t count, SearchOutput output) {
    SearchCall call = {settings, count, graphs->team, output};
    return step_graphs_drive(graphs, settings, prompts, count, (StepDriver){drive_search, &call});
}
