// A depth-first sort on a stack of its own, since a chain may be millions of nodes long.
#include "graph/graph.h"

typedef enum { UNSEEN, WAITING, PLACED } Mark;

typedef struct {
    Node *node;
    bool expanded; // the producers that it waits for are above it on the stack
} Step;

typedef struct {
    const Graph *graph;
    uint8_t *marks; // by value id: the Mark of its producer
    ARRAY(Step) stack;
    ARRAY(Node *) order;
} Sorter;

static void sorter_free(Sorter *sorter) {
    mem_free(sorter->marks);
    mem_free(sorter->stack.items);
    mem_free((void *)sorter->order.items);
}

static void set_mark(Sorter *sorter, const Node *node, Mark mark) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) sorter->marks[node->outputs[i]->id] = (uint8_t)mark;
}

static bool is_placed(const Sorter *sorter, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) return sorter->marks[node->outputs[i]->id] == PLACED;
    return false;
}

static Status wait_for(Value *value, void *context) {
    Sorter *sorter = context;
    if (!value->producer || value->producer->graph != sorter->graph) return OK;
    if (sorter->marks[value->id] == PLACED) return OK;
    if (sorter->marks[value->id] == WAITING)
        return fail(ERR_INVALID, "the value '%s' depends on itself", value->name);
    return array_push(&sorter->stack, (Step){value->producer, false});
}

static Status place(Sorter *sorter, Node *root) {
    TRY(array_push(&sorter->stack, (Step){root, false}));
    while (sorter->stack.count) {
        Step step = sorter->stack.items[--sorter->stack.count];
        if (step.expanded) {
            set_mark(sorter, step.node, PLACED);
            TRY(array_push(&sorter->order, step.node));
        } else if (!is_placed(sorter, step.node)) {
            set_mark(sorter, step.node, WAITING);
            TRY(array_push(&sorter->stack, (Step){step.node, true}));
            TRY(node_visit_reads(step.node, wait_for, sorter));
        }
    }
    return OK;
}

Status graph_sort(Graph *graph) {
    SCOPED(sorter_free) Sorter sorter = {.graph = graph};
    TRY_ALLOC(sorter.marks = mem_zalloc((size_t)graph->model->value_count, 1));
    for (Node *node = graph->first; node; node = node->next) TRY(place(&sorter, node));
    graph->first = graph->last = nullptr;
    for (size_t i = 0; i < sorter.order.count; i++) {
        Node *node = sorter.order.items[i];
        node->previous = graph->last;
        node->next = nullptr;
        *(graph->last ? &graph->last->next : &graph->first) = node;
        graph->last = node;
    }
    return OK;
}
