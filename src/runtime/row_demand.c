#include "runtime/row_demand.h"

#include "kernels/kernels.h"
#include "ops/operator.h"
#include "runtime/tune.h"

enum { QUERY, KEY, VALUE, MASK };

bool row_demand_covers(const RowDemand *analysis, const Value *value) {
    return value && value->fact.rank == 3 && type_size(value->fact.type) > 0 &&
           dims_provably_equal(value->fact.dims[0], analysis->batch) &&
           dims_provably_equal(value->fact.dims[1], analysis->length);
}

static bool is_same_for_all_rows(const Value *value) {
    const Tensor *fact = &value->fact;
    for (int i = 0; i < fact->rank - 1; i++)
        if (fact->dims[i] != 1) return false;
    return fact->rank != RANK_UNKNOWN && fact->rank <= 3;
}

static bool has_one_result(const Node *node) {
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i] && !value_is_unused(node->outputs[i])) return false;
    return node_output(node, 0) != nullptr;
}

static bool works_on_last_axis(const Node *node) {
    if (!node_is(node, "LayerNormalization") && !node_is(node, "RMSNormalization")) return false;
    int64_t axis = node_int(node, "axis", -1);
    return axis == -1 || axis == 2;
}

static bool rotates_whole_rows(const Node *node) {
    Dim width = node_is_machine(node, "Rotate") ? node->inputs[0]->fact.dims[2] : 0;
    return width > 0 && width % node_int(node, "block", 1) == 0;
}

static bool is_row_wise(const RowDemand *analysis, const Node *node) {
    if (linear_shared_inputs(node) || rotates_whole_rows(node))
        return row_demand_covers(analysis, node->inputs[0]);
    const Operator *op = operator_find(node);
    if (!(op && (op->flags & OP_ELEMENTWISE)) && !works_on_last_axis(node)) return false;
    bool has_rows = false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (row_demand_covers(analysis, input))
            has_rows = true;
        else if (input && !is_same_for_all_rows(input))
            return false;
    }
    return has_rows;
}

// Anything beyond heads, scale and mask, such as causality or a cache, ties rows to positions.
static bool is_plain_attention(const Node *node) {
    if (!node_is(node, "Attention") || !has_one_result(node)) return false;
    for (int i = MASK + 1; i < node->input_count; i++)
        if (node->inputs[i]) return false;
    for (int i = 0; i < node->attribute_count; i++) {
        const char *name = node->attributes[i].name;
        bool not_causal = str_equal(name, "is_causal") && node_int(node, name, 1) == 0;
        if (!not_causal && !str_equal(name, "scale") && !str_ends_with(name, "_num_heads"))
            return false;
    }
    return node->inputs[QUERY]->fact.type == TYPE_FLOAT32;
}

static bool is_self_attention(const RowDemand *analysis, const Node *node) {
    return is_plain_attention(node) && node_input(node, MASK) == analysis->mask &&
           row_demand_covers(analysis, node->inputs[QUERY]) &&
           row_demand_covers(analysis, node->inputs[KEY]) &&
           row_demand_covers(analysis, node->inputs[VALUE]);
}

bool reads_first_rows(const Node *node) {
    const Weight *index = node_is(node, "Gather") ? value_constant(node->inputs[1]) : nullptr;
    if (!index || node_int(node, "axis", 0) != 1 || weight_count(index) != 1 ||
        !type_is_integer(index->type))
        return false;
    int64_t position = 0;
    weight_read(index, 0, 1, &position);
    return position == 0;
}

Rows row_demand_of(const RowDemand *analysis, const Node *node) {
    const Value *result = node_output(node, 0);
    if (!has_one_result(node) || result->id >= analysis->value_count ||
        analysis->feeds_mask[result->id] || !row_demand_covers(analysis, result) ||
        !(is_row_wise(analysis, node) || is_self_attention(analysis, node)))
        return ROWS_ALL;
    return MAX(analysis->demand[result->id], ROWS_FIRST);
}

static bool find_anchor(const Graph *graph, RowDemand *analysis) {
    for (const Node *node = graph->first; node; node = node->next) {
        if (!is_plain_attention(node)) continue;
        const Tensor *query = &node->inputs[QUERY]->fact;
        *analysis = (RowDemand){query->dims[0], query->dims[1], node_input(node, MASK)};
        if (is_self_attention(analysis, node)) return true;
    }
    return false;
}

static Status mark_feeding_mask(Value *value, void *analysis) {
    ((RowDemand *)analysis)->feeds_mask[value->id] = true;
    return OK;
}

// The rows are chosen from the mask, so nothing that it is made from can wait for them.
static Status find_mask_sources(const Graph *graph, RowDemand *analysis) {
    if (!analysis->mask) return OK;
    analysis->feeds_mask[analysis->mask->id] = true;
    for (const Node *node = graph->last; node; node = node->previous)
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && analysis->feeds_mask[node->outputs[i]->id])
                TRY(node_visit_reads(node, mark_feeding_mask, analysis));
    return OK;
}

typedef struct {
    RowDemand *analysis;
    Rows rows;
} Request;

static Status request_rows(Value *value, void *context) {
    const Request *request = context;
    Rows *demand = &request->analysis->demand[value->id];
    *demand = MAX(*demand, request->rows);
    return OK;
}

static Status propagate(RowDemand *analysis, const Node *node, Rows everything) {
    Rows rows =
        reads_first_rows(node) ? ROWS_FIRST : MIN(row_demand_of(analysis, node), everything);
    if (rows == ROWS_FIRST && node_is(node, "Attention")) {
        TRY(request_rows(node->inputs[KEY], &(Request){analysis, ROWS_KEPT}));
        TRY(request_rows(node->inputs[VALUE], &(Request){analysis, ROWS_KEPT}));
    }
    return node_visit_reads(node, request_rows, &(Request){analysis, rows});
}

Status row_demand_analyse(Graph *graph, bool real_tokens_only, Arena *arena, RowDemand *analysis) {
    if (!find_anchor(graph, analysis)) {
        *analysis = (RowDemand){};
        return OK;
    }
    analysis->value_count = graph->model->value_count;
    TRY_ALLOC(analysis->demand = arena_new(arena, Rows, (size_t)analysis->value_count));
    TRY_ALLOC(analysis->feeds_mask = arena_new(arena, bool, (size_t)analysis->value_count));
    TRY(find_mask_sources(graph, analysis));
    Rows everything = real_tokens_only ? ROWS_KEPT : ROWS_ALL;
    for (size_t i = 0; i < graph->outputs.count; i++)
        TRY(request_rows(graph->outputs.items[i].value, &(Request){analysis, everything}));
    for (const Node *node = graph->last; node; node = node->previous)
        TRY(propagate(analysis, node, everything));
    return OK;
}
