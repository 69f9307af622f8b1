#include "search/loop_graph.h"

#include "families/text_graph.h"
#include "graph/construct.h"

enum { MOST_INPUTS = 5 };

static Status refuse_interface(void) {
    return fail(ERR_INVALID, "the search lacks the inputs and outputs that sard gives one");
}

Status loop_graph_show_ids(Model *copy, const PlanOptions *options) {
    (void)options;
    for (Node *node = copy->graph->first; node; node = node->next)
        if (node_output(node, 0) && str_equal(node->outputs[0]->name, NEW_IDS_NAME))
            return graph_add_output(copy->graph, node->outputs[0], nullptr);
    return refuse_interface();
}

Status loop_graph_check_settings(const LoopGraph *graph, const char *built_config,
                                 const GenerationSettings *settings) {
    GenerationSettings built;
    TRY(generation_parse(built_config, &built));
    built.max_length = settings->max_length;
    built.max_new_tokens = settings->max_new_tokens;
    if (!graph->takes_text) {
        built.num_beams = settings->num_beams;
        built.decoder_start_token_id = settings->decoder_start_token_id;
    }
    const char *name = generation_difference(&built, settings);
    if (!name) return OK;
    return fail(ERR_UNSUPPORTED, "%s was fixed when the search was put in this file", name);
}

size_t loop_graph_new_tokens(const LoopGraph *graph, const GenerationSettings *settings,
                             TokenSpan prompt) {
    size_t length = graph->has_source ? 1 : prompt.count;
    return generation_max_length(settings, length, graph->position_limit) - length;
}

static Tensor scalar_over(int64_t *number) {
    return (Tensor){.type = TYPE_INT64, .data = number};
}

// A source is padded on the right, and a prompt on the left.
static Status lay_out(const LoopGraph *graph, const TokenSpan *prompts, size_t count, Arena *arena,
                      Tensor inputs[2]) {
    size_t width = 0;
    for (size_t i = 0; i < count; i++) width = MAX(width, prompts[i].count);
    int64_t *ids = arena_new(arena, int64_t, count *width);
    int64_t *mask = arena_new(arena, int64_t, count *width);
    TRY_ALLOC(ids && mask);
    for (size_t row = 0; row < count; row++) {
        size_t first = row * width + (graph->has_source ? 0 : width - prompts[row].count);
        for (size_t i = 0; i < prompts[row].count; i++) {
            ids[first + i] = prompts[row].ids[i];
            mask[first + i] = 1;
        }
    }
    inputs[0] = inputs[1] = (Tensor){TYPE_INT64, 2, {(Dim)count, (Dim)width}, ids};
    inputs[1].data = mask;
    return OK;
}

static bool has_rows(const Tensor *tensor, DataType type, int rank, size_t rows) {
    return tensor->type == type && tensor->rank == rank && tensor->dims[0] == (Dim)rows;
}

static LoopAnswer read_row(const Tensor *ids, size_t row, size_t start, const TokenSet *ends) {
    size_t width = (size_t)ids->dims[1];
    LoopAnswer answer = {(const int64_t *)ids->data + row * width + start};
    while (start + answer.count < width)
        if (token_set_has(ends, answer.ids[answer.count++])) break;
    return answer;
}

Status loop_graph_search(const LoopGraph *graph, const GenerationSettings *settings,
                         const TokenSpan *prompts, const Span *texts, size_t count,
                         LoopAnswer *answers) {
    const Graph *ports = plan_graph(graph->plan);
    if (ports->inputs.count != (graph->takes_text ? 2U : 4U + graph->has_source) ||
        ports->outputs.count != 1U + graph->takes_text)
        return refuse_interface();
    SCOPED_ARENA Arena arena = {};
    int64_t length = (int64_t)loop_graph_new_tokens(graph, settings, prompts[0]);
    int64_t beams = settings->num_beams, first_token = 0, start = 0;
    Tensor inputs[MOST_INPUTS] = {{TYPE_STRING, 1, {(Dim)count}, (void *)texts},
                                  scalar_over(&length),
                                  scalar_over(&beams),
                                  scalar_over(&length),
                                  scalar_over(&first_token)};
    if (!graph->takes_text) {
        TRY(lay_out(graph, prompts, count, &arena, inputs));
        if (graph->has_source) TRY(generation_start_token(settings, &first_token));
        start = graph->has_source ? 1 : inputs[0].dims[1];
        length += start;
    }
    const Tensor *outputs;
    TRY(executor_run(graph->executor, inputs, &outputs));
    const Tensor *ids = &outputs[graph->takes_text];
    if (!has_rows(ids, TYPE_INT64, 2, count) || ids->dims[1] < start ||
        (graph->takes_text && !has_rows(outputs, TYPE_STRING, 1, count)))
        return refuse_interface();
    // An edited graph may hand back its inputs, which are about to go.
    if (ids->data == inputs[0].data || ids->data == inputs[1].data) return refuse_interface();
    for (size_t row = 0; row < count; row++) {
        answers[row] = read_row(ids, row, (size_t)start, &settings->eos_token_id);
        if (graph->takes_text) answers[row].text = ((const Span *)outputs->data)[row];
    }
    return OK;
}
