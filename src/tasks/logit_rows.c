// A language model's last product costs a quarter of all its work, and a few of its rows are read.
// Picking those rows before that product, and not after it, spares nearly all of that.
#include "tasks/logit_rows.h"

#include "families/task.h"
#include "graph/builder.h"

enum { MAX_HEAD_STEPS = 8 };

// The nodes between the hidden states and the logits, the last first. Each treats rows apart.
typedef struct {
    const Node *steps[MAX_HEAD_STEPS];
    int row_inputs[MAX_HEAD_STEPS]; // which input of each brings the rows
    int count;
} Head;

// Exporters reach a tied weight through a node or two, and a quantized one is scaled on the
// way. Returns the weight's rank, or -1.
static int constant_rank(const Value *value) {
    for (int step = 0; value && step < MAX_HEAD_STEPS; step++) {
        if (value_constant(value)) return value->weight->rank;
        const Node *node = value->producer;
        const Weight *factor = node_is(node, "Mul") ? value_constant(node_input(node, 1)) : nullptr;
        bool scales_matrix =
            factor && node_input(node, 0) && node_is(node->inputs[0]->producer, "Cast");
        bool keeps_rank = node_is(node, "Identity") || node_is(node, "Transpose") ||
                          node_is(node, "Cast") || node_is(node, "DequantizeLinear");
        if (scales_matrix) {
            const Weight *integers = value_constant(node_input(node->inputs[0]->producer, 0));
            return integers ? MAX(integers->rank, factor->rank) : -1;
        }
        value = node && keeps_rank ? node_input(node, 0) : nullptr;
    }
    return -1;
}

static bool is_projection(const Node *node) {
    if (node_is(node, "MatMul")) return constant_rank(node_input(node, 1)) == 2;
    return node_is(node, "Gemm") && node_int(node, "transA", 0) == 0 &&
           constant_rank(node_input(node, 1)) == 2 &&
           (!node_input(node, 2) || constant_rank(node_input(node, 2)) == 1);
}

// The input that brings the rows to a node that may follow the projection, or -1.
static int row_input(const Node *node) {
    if (node_is(node, "Identity") || node_is(node, "Cast")) return 0;
    // A Gemm takes a matrix, so its rows are folded back into sequences after it.
    const Value *data = node_input(node, 0);
    if (node_is(node, "Reshape") && data && node_is(data->producer, "Gemm")) return 0;
    for (int bias = 0; bias < 2 && node_is(node, "Add"); bias++)
        if (constant_rank(node_input(node, bias)) == 1) return 1 - bias;
    return -1;
}

// The head stays empty if it has some other form; then rows are picked from the logits.
static Value *find_head(Value *logits, Head *head) {
    Value *rows = logits;
    for (head->count = 0; rows->producer && head->count < MAX_HEAD_STEPS; head->count++) {
        const Node *node = rows->producer;
        bool is_last = is_projection(node);
        int input = is_last ? 0 : row_input(node);
        if (input < 0) break;
        head->steps[head->count] = node;
        head->row_inputs[head->count] = input;
        if (!(rows = node_input(node, input))) break;
        if (is_last) return head->count++, rows;
    }
    head->count = 0;
    return logits;
}

static Value *repeat_step(Builder *builder, const Node *step, int row_index, Value *rows) {
    if (node_is(step, "Reshape")) return rows;
    Value *inputs[] = {node_input(step, 0), node_input(step, 1), node_input(step, 2)};
    inputs[row_index] = rows;
    builder->opset = step->opset;
    return emit(builder, step->op_type,
                (ValueList){inputs, MIN((size_t)step->input_count, COUNT_OF(inputs))},
                (AttributeList){step->attributes, (size_t)step->attribute_count});
}

Status narrow_logits(Model *model, const PlanOptions *options) {
    Graph *graph = model->graph;
    const char *name = options->output_count ? options->outputs[0] : role_name(ROLE_LOGITS);
    int position = graph_find_output(graph, name);
    Value *logits = graph->outputs.items[position].value;
    Head head;
    Value *rows = find_head(logits, &head);

    SCOPED(mem_release) bool *keep = mem_alloc(graph->outputs.count, sizeof(bool));
    TRY_ALLOC(keep);
    for (size_t i = 0; i < graph->outputs.count; i++) keep[i] = i != (size_t)position;
    graph_keep_outputs(graph, keep);
    TRY(value_rename(logits, "sard.all_logits"));

    Builder builder = {.graph = graph, .scope = "logit_rows"};
    Declaration list = {.type = TYPE_INT64, .is_tensor = true, .rank = 1, .dims = {DIM_UNKNOWN}};
    Value *positions = emit_input(&builder, LOGIT_ROWS_INPUT, &list);
    rows = emit(&builder, "Flatten", VALUES(rows), ATTRS(INT_ATTR("axis", -1)));
    rows = emit(&builder, "Gather", VALUES(rows, positions), NO_ATTRS);
    for (int i = head.count - 1; i >= 0; i--)
        rows = repeat_step(&builder, head.steps[i], head.row_inputs[i], rows);
    emit_output(&builder, rows, name, nullptr);
    return builder.status;
}
