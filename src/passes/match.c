#include "passes/match.h"

#include <math.h>

// What is still to be matched. Handing the rest down lets a late failure undo an early choice.
typedef struct Goal {
    const Pattern *pattern;
    Value *value;
    const Node *reader;
    const struct Goal *rest;
} Goal;

typedef struct {
    Match *match;
    bool exclusive;
} Search;

bool value_scalar(const Value *value, const Node *reader, float *number) {
    const Weight *weight = value_constant(value);
    if (!weight || weight->type != TYPE_FLOAT32 || weight_count(weight) != 1) return false;
    bool fits = weight->rank == 0 || !reader;
    for (int i = 0; !fits && i < reader->input_count; i++)
        fits = reader->inputs[i] && !value_constant(reader->inputs[i]) &&
               reader->inputs[i]->fact.rank >= weight->rank;
    weight_read(weight, 0, 1, number);
    return fits;
}

bool transpose_order(const Node *node, int64_t order[MAX_RANK]) {
    // With a fact on its output, the shape rule has checked the permutation.
    if (!node_is(node, "Transpose") || !node_output(node, 0)) return false;
    int rank = node->outputs[0]->fact.rank;
    const Attribute *perm = node_attribute(node, "perm", ATTRIBUTE_INTS);
    if (rank == RANK_UNKNOWN || (perm && perm->count != (size_t)rank)) return false;
    for (int i = 0; i < rank; i++) {
        order[i] = perm ? perm->integers[i] : rank - 1 - i;
        if (order[i] < 0 || order[i] >= rank) return false;
    }
    return true;
}

bool transposes_as(const Node *node, int rank, const int64_t *order) {
    int64_t actual[MAX_RANK];
    return transpose_order(node, actual) && node->outputs[0]->fact.rank == rank &&
           memcmp(actual, order, (size_t)rank * sizeof *order) == 0;
}

static bool holds_node(const Match *match, const Node *node) {
    for (int i = 0; i < match->node_count; i++)
        if (match->nodes[i] == node) return true;
    return false;
}

static bool is_self_contained(const Match *match) {
    for (int i = 1; i < match->node_count; i++) {
        const Node *node = match->nodes[i];
        if (node->graph != match->nodes[0]->graph) return false;
        for (int j = 0; j < node->output_count; j++) {
            if (!node->outputs[j]) continue;
            if (node->outputs[j]->output_listings) return false;
            for (const Use *use = node->outputs[j]->uses; use; use = use->next)
                if (!holds_node(match, use->node)) return false;
        }
    }
    return true;
}

static bool solve(const Search *search, const Goal *goal);

static bool solve_operands(const Search *search, const Goal *goal, const Node *node, bool swap) {
    Goal operands[MAX_PATTERN_PARTS];
    const Goal *first = goal->rest;
    for (int i = MAX_PATTERN_PARTS - 1; i >= 0; i--) {
        if (!goal->pattern->parts[i]) continue;
        operands[i] =
            (Goal){goal->pattern->parts[i], node_input(node, swap ? i ^ 1 : i), node, first};
        first = &operands[i];
    }
    return solve(search, first);
}

static bool solve_node(const Search *search, const Goal *goal) {
    Match *match = search->match;
    Node *node = goal->value->producer;
    if (!node_is(node, goal->pattern->op_type) || node->outputs[0] != goal->value ||
        match->node_count == MAX_MATCH_NODES)
        return false;
    match->nodes[match->node_count++] = node;
    bool commutes = node_is(node, "Add") || node_is(node, "Mul");
    if (solve_operands(search, goal, node, false) ||
        (commutes && solve_operands(search, goal, node, true)))
        return true;
    match->node_count--;
    return false;
}

static bool solve_bound(const Search *search, const Goal *goal) {
    Value **slot = &search->match->values[goal->pattern->slot];
    if (*slot) return *slot == goal->value && solve(search, goal->rest);
    Goal part = {goal->pattern->parts[0], goal->value, goal->reader, goal->rest};
    *slot = goal->value;
    if (solve(search, part.pattern ? &part : goal->rest)) return true;
    *slot = nullptr;
    return false;
}

static bool solve(const Search *search, const Goal *goal) {
    if (!goal) return !search->exclusive || is_self_contained(search->match);
    if (!goal->value) return false;
    const Pattern *pattern = goal->pattern;
    float number, wanted = pattern->number;
    switch (pattern->kind) {
    case PATTERN_OP: return solve_node(search, goal);
    case PATTERN_ANY:
    case PATTERN_NAMED: return solve_bound(search, goal);
    case PATTERN_CONSTANT: return value_constant(goal->value) && solve_bound(search, goal);
    case PATTERN_SCALAR:
        return value_scalar(goal->value, goal->reader, &number) && solve_bound(search, goal);
    case PATTERN_NUMBER:
        return value_scalar(goal->value, goal->reader, &number) &&
               fabsf(number - wanted) <= (wanted == rintf(wanted) ? 0 : 1e-5F * fabsf(wanted)) &&
               solve(search, goal->rest);
    case PATTERN_EITHER:
        for (int i = 0; i < MAX_PATTERN_PARTS && pattern->parts[i]; i++)
            if (solve(search, &(Goal){pattern->parts[i], goal->value, goal->reader, goal->rest}))
                return true;
    }
    return false;
}

static bool search_from(const Pattern *pattern, Value *root, Match *match, bool exclusive) {
    memset((void *)match->values, 0, sizeof match->values);
    match->node_count = 0;
    return solve(&(Search){match, exclusive}, &(Goal){.pattern = pattern, .value = root});
}

bool match_pattern(const Pattern *pattern, Value *root, Match *match) {
    return search_from(pattern, root, match, true);
}

bool match_shared(const Pattern *pattern, Value *root, Match *match) {
    return search_from(pattern, root, match, false);
}
