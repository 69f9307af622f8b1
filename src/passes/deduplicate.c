#include "passes/deduplicate.h"

#include "base/interrupt.h"
#include "graph/builder.h"
#include "graph/construct.h"

// A smaller tensor stays in its graph, where other tools' shape inference looks for axes and
// shapes, and is not worth an Identity or a Transpose.
enum { MIN_SHARED_BYTES = 1024, PREFIX_ELEMENTS = 256 };

typedef struct {
    uint64_t digest, prefix_digest;
    Value *value; // the one that is kept
    bool paired;  // with its transpose
} Distinct;

typedef struct {
    Arena arena;
    ARRAY(Value *) constants;
    ARRAY(Distinct *) matrices;
    Map by_digest, by_prefix; // to Distinct
    DuplicateCounts *counts;
} Finder;

static void finder_free(Finder *finder) {
    map_free(&finder->by_digest);
    map_free(&finder->by_prefix);
    arena_free(&finder->arena);
}

static Span key_of(const uint64_t *digest) {
    return (Span){(const char *)digest, sizeof *digest};
}

// Of the type, the shape and the first `limit` elements. Equal digests are confirmed by comparing.
static uint64_t digest_of(const Weight *weight, size_t limit) {
    uint64_t digest = hash_bytes(weight->dims, (size_t)weight->rank * sizeof(Dim), weight->type);
    Span chunk[2048];
    size_t bits = type_bits(weight->type), step = sizeof chunk * 8 / bits;
    for (size_t first = 0, total = MIN(weight_count(weight), limit); first < total; first += step) {
        size_t count = MIN(step, total - first);
        weight_read(weight, first, count, chunk);
        if (weight->type != TYPE_STRING)
            digest = hash_bytes(chunk, ceil_div(count * bits, 8), digest);
        for (size_t i = 0; weight->type == TYPE_STRING && i < count; i++)
            digest = hash_bytes(chunk[i].size ? chunk[i].data : "", chunk[i].size, digest);
    }
    return digest;
}

static bool is_small(const Value *value) {
    return weight_byte_size(value->weight) < MIN_SHARED_BYTES;
}

static Status collect(Graph *graph, void *context) {
    Finder *finder = context;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        Value *value = graph->initializers.items[i];
        if (!value_constant(value) || value_is_unused(value) || !value->weight->type) continue;
        if (value->output_listings && is_small(value)) continue;
        TRY(arena_push(&finder->arena, &finder->constants, value));
    }
    return OK;
}

static bool encloses(const Graph *outer, const Graph *inner) {
    while (inner != outer && inner->parent) inner = inner->parent->graph;
    return inner == outer;
}

// Moves the kept value outwards until `reader` can see it.
static Status share_with(Distinct *distinct, const Graph *reader) {
    Value *old = distinct->value;
    Graph *graph = old->graph;
    while (!encloses(graph, reader)) graph = graph->parent->graph;
    if (graph == old->graph) return OK;
    TRY(graph_new_value(graph, old->name, &distinct->value));
    distinct->value->stored = old->stored;
    TRY(graph_add_initializer(graph, distinct->value, old->weight));
    return value_replace(old, distinct->value);
}

// Every opset's Transpose takes these types.
static bool is_transposable(const Value *value) {
    DataType type = value->weight->type;
    return value->weight->rank == 2 && !is_small(value) && type != TYPE_BFLOAT16 &&
           (type_is_float(type) || type_is_integer(type)) && model_opset(value->graph->model, "");
}

static Status add_distinct(Finder *finder, Value *value, uint64_t digest) {
    Distinct *distinct = arena_new(&finder->arena, Distinct, 1);
    TRY_ALLOC(distinct);
    *distinct = (Distinct){.digest = digest, .value = value};
    TRY(map_put(&finder->by_digest, key_of(&distinct->digest), distinct));
    if (!is_transposable(value)) return OK;
    distinct->prefix_digest = digest_of(value->weight, PREFIX_ELEMENTS);
    TRY(map_put(&finder->by_prefix, key_of(&distinct->prefix_digest), distinct));
    return arena_push(&finder->arena, &finder->matrices, distinct);
}

static Status merge_if_equal(Finder *finder, Value *value) {
    uint64_t digest = digest_of(value->weight, SIZE_MAX);
    if (is_small(value)) digest ^= (uintptr_t)value->graph;
    Distinct *twin = map_get(&finder->by_digest, key_of(&digest));
    if (!twin || !weight_equal(twin->value->weight, value->weight))
        return add_distinct(finder, value, digest);
    weight_release_pages(twin->value->weight);
    finder->counts->merged++;
    TRY(share_with(twin, value->graph));
    return value_replace(value, twin->value);
}

// The first few elements rule out most matrices before a whole one is read across its rows.
static Distinct *find_transpose(const Finder *finder, const Distinct *matrix) {
    Weight view = weight_transposed(*matrix->value->weight);
    uint64_t digest = digest_of(&view, PREFIX_ELEMENTS);
    if (!map_get(&finder->by_prefix, key_of(&digest))) return nullptr;
    digest = digest_of(&view, SIZE_MAX);
    Distinct *twin = map_get(&finder->by_digest, key_of(&digest));
    if (!twin || twin == matrix || twin->paired) return nullptr;
    return weight_equal(twin->value->weight, &view) ? twin : nullptr;
}

static bool is_gathered(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next)
        if (use->index == 0 && node_is(use->node, "Gather")) return true;
    return false;
}

static Status spell_as_transpose(Value *dropped, Distinct *kept) {
    TRY(share_with(kept, dropped->graph));
    Graph *graph = kept->value->graph; // as far out as it can go, so that no loop repeats it
    Builder builder = {
        .graph = graph, .before = graph->first, .opset = model_opset(graph->model, "")};
    Value *transposed =
        emit(&builder, "Transpose", VALUES(kept->value), ATTRS(INTS_ATTR("perm", INTS(1, 0))));
    TRY(builder.status);
    return value_replace(dropped, transposed);
}

// An embedding table keeps its layout: products take either, but a lookup wants whole rows.
static Status merge_if_transposed(Finder *finder, Distinct *matrix) {
    Distinct *twin = matrix->paired ? nullptr : find_transpose(finder, matrix);
    weight_release_pages(matrix->value->weight);
    if (!twin) return OK;
    weight_release_pages(twin->value->weight);
    matrix->paired = twin->paired = true;
    finder->counts->transposed++;
    if (is_gathered(twin->value)) return spell_as_transpose(matrix->value, twin);
    return spell_as_transpose(twin->value, matrix);
}

Status deduplicate_weights(Model *model, DuplicateCounts *counts) {
    SCOPED(finder_free) Finder finder = {.counts = counts};
    TRY(graph_walk(model->graph, collect, &finder));
    for (size_t i = 0; i < finder.constants.count; i++) {
        TRY(interrupt_poll());
        TRY(merge_if_equal(&finder, finder.constants.items[i]));
        weight_release_pages(finder.constants.items[i]->weight);
    }
    for (size_t i = 0; i < finder.matrices.count; i++)
        TRY(merge_if_transposed(&finder, finder.matrices.items[i]));
    return OK;
}
