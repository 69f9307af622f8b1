// Each node that need not compute all rows is rebuilt on packed values, with an UnpackRows after
// it for its old readers. The next packed node looks through that, which leaves it dead.
#include "graph/builder.h"
#include "ops/operator.h"
#include "runtime/row_demand.h"
#include "runtime/tune.h"

typedef struct {
    RowDemand analysis;
    Builder builder;
    Value *row_sets[ROWS_ALL]; // made on first need
    Arena arena;
} Packer;

static Value *emit_machine(Builder *builder, const char *op_type, ValueList inputs,
                           AttributeList attributes) {
    Node *node = emit_node(builder, MACHINE_DOMAIN, op_type, inputs, 1, attributes);
    return node ? node->outputs[0] : nullptr;
}

// The first value to be packed is itself whole, and tells the batch size and the length.
static void select_rows(Packer *packer, Value *padded) {
    Node *select = emit_node(&packer->builder, MACHINE_DOMAIN, "SelectRows",
                             VALUES(padded, packer->analysis.mask), 2, NO_ATTRS);
    if (!select) return;
    packer->row_sets[ROWS_KEPT] = select->outputs[0];
    packer->row_sets[ROWS_FIRST] = select->outputs[1];
}

static Value *packed(Packer *packer, Value *value, Rows rows) {
    if (!packer->row_sets[rows]) select_rows(packer, value);
    Value *wanted = packer->row_sets[rows], *present = nullptr;
    if (node_is_machine(value->producer, "UnpackRows")) {
        present = value->producer->inputs[1];
        value = value->producer->inputs[0];
        if (present == wanted) return value;
    }
    for (const Use *use = value->uses; use; use = use->next)
        if (node_is_machine(use->node, "PackRows") && use->node->inputs[1] == wanted)
            return use->node->outputs[0];
    return emit_machine(&packer->builder, "PackRows", VALUES(value, wanted, present), NO_ATTRS);
}

static Value *rebuild_attention(Packer *packer, const Node *node, Rows rows) {
    Value *query = packed(packer, node->inputs[0], rows);
    Value *key = packed(packer, node->inputs[1], ROWS_KEPT);
    Value *value = packed(packer, node->inputs[2], ROWS_KEPT);
    return emit_machine(&packer->builder, "PackedAttention",
                        VALUES(query, key, value, packer->analysis.mask, packer->row_sets[rows],
                               packer->row_sets[ROWS_KEPT]),
                        (AttributeList){node->attributes, (size_t)node->attribute_count});
}

static Value *rebuild_row_wise(Packer *packer, const Node *node, Rows rows) {
    Value **inputs = arena_new(&packer->arena, Value *, (size_t)node->input_count);
    if (!inputs) {
        builder_fail(&packer->builder, ERR_MEMORY);
        return nullptr;
    }
    for (int i = 0; i < node->input_count; i++) {
        Value *input = node->inputs[i];
        bool has_rows = row_demand_covers(&packer->analysis, input);
        inputs[i] = has_rows ? packed(packer, input, rows) : input;
    }
    Node *copy = emit_node(&packer->builder, node->domain, node->op_type,
                           (ValueList){inputs, (size_t)node->input_count}, 1,
                           (AttributeList){node->attributes, (size_t)node->attribute_count});
    if (!copy) return nullptr;
    copy->opset = node->opset;
    return copy->outputs[0];
}

static Status rebuild(Packer *packer, Node *node, Rows rows) {
    Value *result = node_is(node, "Attention") ? rebuild_attention(packer, node, rows)
                                               : rebuild_row_wise(packer, node, rows);
    Value *unpacked = emit_machine(&packer->builder, "UnpackRows",
                                   VALUES(result, packer->row_sets[rows]), NO_ATTRS);
    TRY(packer->builder.status);
    unpacked->fact = node->outputs[0]->fact;
    TRY(value_replace(node->outputs[0], unpacked));
    node_remove(node);
    return OK;
}

// A reader of first rows gets [batch, 1, width], which spares filling the rest.
static Status shorten_input(Packer *packer, Node *node) {
    Value *first = packed(packer, node->inputs[0], ROWS_FIRST);
    Value *short_input =
        emit_machine(&packer->builder, "UnpackRows", VALUES(first, packer->row_sets[ROWS_FIRST]),
                     ATTRS(INT_ATTR("max_length", 1)));
    TRY(packer->builder.status);
    return node_set_input(node, 0, short_input);
}

static void packer_free(Packer *packer) {
    arena_free(&packer->arena);
}

Status skip_unread_rows(Model *model, bool real_tokens_only) {
    SCOPED(packer_free) Packer packer = {};
    TRY(row_demand_analyse(model->graph, real_tokens_only, &packer.arena, &packer.analysis));
    if (!packer.analysis.demand) return OK;
    for (Node *node = model->graph->first, *next; node; node = next) {
        next = node->next;
        packer.builder = builder_before(node);
        packer.builder.scope = node->name;
        Rows rows = row_demand_of(&packer.analysis, node);
        if (rows != ROWS_ALL)
            TRY(rebuild(&packer, node, rows));
        else if (reads_first_rows(node) && node_is_machine(node->inputs[0]->producer, "UnpackRows"))
            TRY(shorten_input(&packer, node));
    }
    return graph_sort(model->graph); // the mask may have come after the first packed node
}
