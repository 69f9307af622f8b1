#include "search/step_ports.h"

#include "runtime/tune.h"

static const char PAST_PREFIX[] = "past_key_values.";

bool step_graph_has_source(const Graph *decoder) {
    return graph_find_input(decoder, "decoder_input_ids") >= 0 ||
           graph_find_input(decoder, "encoder_hidden_states") >= 0 ||
           graph_find_input(decoder, "encoder_attention_mask") >= 0;
}

static PortKind kind_of(const Graph *decoder, const char *name) {
    static const struct {
        const char *name;
        PortKind kind, kind_with_encoder_inside;
    } NAMES[] = {
        {"input_ids", PORT_TOKENS, PORT_SOURCE_TOKENS},
        {"attention_mask", PORT_MASK, PORT_SOURCE_MASK},
        {"decoder_input_ids", PORT_TOKENS, PORT_TOKENS},
        {"decoder_attention_mask", PORT_MASK, PORT_MASK},
        {"position_ids", PORT_POSITIONS, PORT_POSITIONS},
        {"cache_position", PORT_CACHE_POSITIONS, PORT_CACHE_POSITIONS},
        {"use_cache_branch", PORT_USES_CACHE, PORT_USES_CACHE},
        {"encoder_attention_mask", PORT_SOURCE_MASK, PORT_SOURCE_MASK},
        {"encoder_hidden_states", PORT_SOURCE_STATES, PORT_OTHER},
    };
    if (str_starts_with(name, PAST_PREFIX))
        return strstr(name, ".encoder.") ? PORT_SOURCE_PAST : PORT_PAST;
    bool encoder_inside = graph_find_input(decoder, "decoder_input_ids") >= 0;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (str_equal(name, NAMES[i].name))
            return encoder_inside ? NAMES[i].kind_with_encoder_inside : NAMES[i].kind;
    return PORT_OTHER;
}

bool step_graph_has_port(const Graph *decoder, PortKind kind) {
    for (size_t i = 0; i < decoder->inputs.count; i++)
        if (kind_of(decoder, decoder->inputs.items[i]->name) == kind) return true;
    return false;
}

bool step_graph_can_pad(const Graph *decoder) {
    if (step_graph_has_source(decoder)) return step_graph_has_port(decoder, PORT_SOURCE_MASK);
    return step_graph_has_port(decoder, PORT_MASK) && step_graph_has_port(decoder, PORT_POSITIONS);
}

typedef struct {
    size_t floats, bytes;
    bool quantizes_batch;
} Census;

static Status count_weights(Graph *graph, void *context) {
    Census *census = context;
    for (const Node *node = graph->first; node; node = node->next) {
        census->quantizes_batch |= node_is(node, "DynamicQuantizeLinear");
        int first = linear_shared_inputs(node);
        const Weight *weight = first ? value_constant(node->inputs[first]) : nullptr;
        if (weight)
            *(type_is_float(weight->type) ? &census->floats : &census->bytes) +=
                weight_count(weight) * (size_t)node->output_count;
    }
    return OK;
}

StepTraits step_graph_traits(const Graph *decoder) {
    Census census = {};
    (void)graph_walk((Graph *)decoder, count_weights, &census);
    return (StepTraits){census.quantizes_batch, census.floats > census.bytes};
}

static bool declares_a_cache(const Declaration *declared) {
    return declared && declared->type == TYPE_FLOAT32 && declared->rank == 4 &&
           declared->dims[1] >= 0 && declared->dims[3] >= 0;
}

static Status describe_past(const Graph *decoder, const Value *past, Arena *arena, Port *port) {
    const char *name = arena_printf(arena, "present.%s", past->name + strlen(PAST_PREFIX));
    TRY_ALLOC(name);
    port->present = graph_find_output(decoder, name);
    if (port->present < 0) return fail(ERR_UNSUPPORTED, "the model has no output \"%s\"", name);
    const Declaration *declared = past->declared;
    if (!declares_a_cache(declared)) declared = decoder->outputs.items[port->present].declared;
    if (!declares_a_cache(declared))
        return fail(ERR_UNSUPPORTED,
                    "\"%s\" must be float32 [batch, heads, length, size], with "
                    "fixed heads and size",
                    past->name);
    port->heads = declared->dims[1];
    port->head_size = declared->dims[3];
    return OK;
}

Status step_graph_ports(const Graph *decoder, const char *logit_rows, Arena *arena, Port **ports) {
    TRY_ALLOC(*ports = arena_new(arena, Port, decoder->inputs.count));
    for (size_t i = 0; i < decoder->inputs.count; i++) {
        const Value *input = decoder->inputs.items[i];
        Port *port = &(*ports)[i];
        bool picks_rows = logit_rows && str_equal(input->name, logit_rows);
        port->kind = picks_rows ? PORT_LOGIT_ROWS : kind_of(decoder, input->name);
        if (port->kind == PORT_PAST || port->kind == PORT_SOURCE_PAST)
            TRY(describe_past(decoder, input, arena, port));
        if (port->kind == PORT_OTHER && !input->weight)
            return fail(ERR_UNSUPPORTED, "generation cannot supply the input \"%s\"", input->name);
    }
    return OK;
}
