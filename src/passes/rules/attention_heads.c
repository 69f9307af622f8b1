// Attention takes over the Reshapes and Transposes that split and merge its heads, and then works
// on [batch, length, heads * size] as the projections give it.
#include "passes/rules/rules.h"

enum { X, TURNED, ATTENDED };
enum { QUERY, KEY, VALUE, OPERANDS };

static const int64_t HEADS_FIRST[] = {0, 2, 1, 3};

static const Pattern SPLIT[] = PATTERN(OP("Transpose", OP("Reshape", ANY(X))));
static const Pattern MERGED[] = PATTERN(
    OP("Reshape", NAMED(TURNED, OP("Transpose", NAMED(ATTENDED, OP("Attention", ANY(X)))))));

typedef struct {
    Node *attention;
    Value *inputs[ATTENTION_INPUTS];
    Dim heads[OPERANDS];
} Unsplit;

// Finds [batch, length, width] behind an operand. Its heads may be counted only by the query's.
static bool find_unsplit(Unsplit *found, int index, Dim query_heads) {
    Value *split = found->attention->inputs[index];
    Match match;
    if (!match_shared(SPLIT, split, &match) || !transposes_as(split->producer, 4, HEADS_FIRST))
        return false;
    Value *x = found->inputs[index] = match.values[X];
    Dim heads = fact_dim(split, 1), size = fact_dim(split, 3);
    if (dims_provably_equal(heads, fact_dim(found->attention->inputs[QUERY], 1)))
        heads = query_heads;
    found->heads[index] = heads;
    return fact_is_float(x, 3) && heads > 0 && size > 0 && fact_dim(x, 2) % size == 0 &&
           fact_dim(x, 2) / size == heads;
}

// The split keeps the width, and so the number of rows; it must also keep them in their sequences.
// PyTorch's newer exporter takes the sizes for the split from whichever input it likes. There the
// mask vouches for them: it has those sizes, and Attention refuses it unless they are right.
static bool keeps_sequences(const Unsplit *found, int index) {
    const Value *split = found->attention->inputs[index], *x = found->inputs[index];
    const Value *mask = found->inputs[ATTENTION_MASK], *key = found->attention->inputs[KEY];
    if (dims_provably_equal(fact_dim(x, 0), fact_dim(split, 0)) ||
        dims_provably_equal(fact_dim(x, 1), fact_dim(split, 2)))
        return true;
    return mask && mask->fact.rank == 4 && !found->inputs[ATTENTION_PAST_KEY] &&
           found->attention->opset == BUILDER_OPSET && same_leading_dims(split, key, 3) &&
           same_leading_dims(x, found->inputs[KEY], 2) &&
           same_leading_dims(x, found->inputs[QUERY], 2) &&
           dims_provably_equal(fact_dim(mask, 0), fact_dim(split, 0)) &&
           dims_provably_equal(fact_dim(mask, 3), fact_dim(split, 2));
}

// `width` is the size that the last axis of `merged` has in any run that succeeds.
static bool find_heads(Value *merged, Dim width, Unsplit *found) {
    Match match;
    if (!fact_is_float(merged, 3) || !match_shared(MERGED, merged, &match)) return false;
    Value *turned = match.values[TURNED], *attended = match.values[ATTENDED];
    Node *attention = found->attention = attended->producer;
    if (!is_plain_attention(attention) || attention->graph != merged->graph ||
        !value_sole_reader(attended) || !value_sole_reader(turned) ||
        !transposes_as(turned->producer, 4, HEADS_FIRST) || !same_leading_dims(turned, merged, 2))
        return false;
    Dim size = fact_dim(turned, 3), heads = fact_dim(turned, 2);
    if (size <= 0 || width <= 0 || width % size != 0 || !dims_may_be_equal(heads, width / size))
        return false;
    for (int i = 0; i < ATTENTION_INPUTS; i++) found->inputs[i] = node_input(attention, i);
    for (int i = 0; i < OPERANDS; i++)
        if (!find_unsplit(found, i, width / size)) return false;
    for (int i = 0; i < OPERANDS; i++)
        if (!keeps_sequences(found, i)) return false;
    return found->heads[KEY] == found->heads[VALUE];
}

// The new node takes the old one's place, which is before any reader of its cache.
static Status emit_unsplit(Sweep *sweep, const Unsplit *found, Value **result) {
    Node *old = found->attention;
    Builder b = builder_before(old);
    Node *node =
        emit_like(&b, old, (ValueList){found->inputs, (size_t)old->input_count}, old->output_count);
    TRY(b.status);
    TRY(node_set_attribute(node, INT_ATTR("q_num_heads", found->heads[QUERY])));
    TRY(node_set_attribute(node, INT_ATTR("kv_num_heads", found->heads[KEY])));
    TRY(infer_node(&sweep->symbols, node));
    for (int i = 1; i < old->output_count; i++)
        if (old->outputs[i]) TRY(value_replace(old->outputs[i], node->outputs[i]));
    *result = node->outputs[0];
    return OK;
}

Status merge_heads_at_reshape(Sweep *sweep, Node *node) {
    Value *merged = node_output(node, 0);
    Unsplit found;
    if (!fact_is_float(merged, 3) || !find_heads(merged, fact_dim(merged, 2), &found)) return OK;
    TRY(emit_unsplit(sweep, &found, &merged));
    return sweep_replace(sweep, node, nullptr, VALUES(merged));
}

// Where the Reshapes leave the number of heads open, the weights that follow settle it.
Status merge_heads_at_projection(Sweep *sweep, Node *node) {
    Value *merged = node_input(node, 0), *weight = node_input(node, 1);
    Unsplit found;
    if (!fact_is_float(weight, 2) || !merged || value_sole_reader(merged) != node ||
        merged->graph != node->graph || !find_heads(merged, fact_dim(weight, 0), &found))
        return OK;
    TRY(emit_unsplit(sweep, &found, &merged));
    Builder b = builder_before(node);
    Value *result = apply(&b, "MatMul", merged, weight);
    return sweep_replace(sweep, node, &b, VALUES(result));
}
