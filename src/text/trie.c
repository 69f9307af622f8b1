#include "text/trie.h"

enum {
    BYTE_VALUES = 256,
    FEW_KEYS = 24,      // up to here, insertion beats counting
    SEARCH_REACH = 512, // how far from the end siblings look for places
    MOST_NODES = 1 << 28,
};

typedef struct {
    uint32_t at; // the next byte, in the vocabulary's text
    uint16_t left;
    uint16_t label; // that byte plus one, or 0 at the token's end
    int32_t id;
} Key;

// The keys that pass through a node whose children are not placed yet.
typedef struct {
    uint32_t node, first_key, key_count;
} Branch;

typedef struct {
    const char *text;
    Trie *trie;
    Key *keys, *spare_keys;
    ARRAY(Branch) pending;
    size_t first_free, end; // all places before the first are taken, and none from the second on
} Builder;

static void builder_free(Builder *builder) {
    mem_free(builder->keys);
    mem_free(builder->pending.items);
}

// Both sorts are stable, so equal tokens stay in the order of their ids.
static void sort_by_label(Key *keys, size_t count, Key *spare) {
    if (count <= FEW_KEYS) {
        for (size_t i = 1; i < count; i++) {
            Key key = keys[i];
            size_t at = i;
            for (; at > 0 && keys[at - 1].label > key.label; at--) keys[at] = keys[at - 1];
            keys[at] = key;
        }
        return;
    }
    uint32_t starts[BYTE_VALUES + 2] = {};
    for (size_t i = 0; i < count; i++) starts[keys[i].label + 1]++;
    for (size_t i = 1; i < COUNT_OF(starts); i++) starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) spare[starts[keys[i].label]++] = keys[i];
    memcpy(keys, spare, count * sizeof *keys);
}

// Keeps free places past the end, so that neither placing nor stepping checks bounds.
static Status extend(Builder *builder) {
    Trie *trie = builder->trie;
    size_t needed = builder->end + 2 * (size_t)BYTE_VALUES;
    if (needed <= trie->count) return OK;
    if (needed > MOST_NODES) return fail(ERR_UNSUPPORTED, "the vocabulary is too large");
    needed += BYTE_VALUES;
    TRY(array_reserve(trie, needed));
    while (trie->count < needed) trie->items[trie->count++] = (TrieNode){.id = NO_TOKEN};
    return OK;
}

// An index from which each of the ascending bytes leads to a free place.
static size_t find_places(Builder *builder, const uint8_t *bytes, size_t count) {
    const TrieNode *nodes = builder->trie->items;
    while (nodes[builder->first_free].parent) builder->first_free++;
    size_t place = builder->first_free;
    if (count > 1 && builder->end > place + SEARCH_REACH) place = builder->end - SEARCH_REACH;
    for (;; place++) {
        size_t children = place - bytes[0], fitting = 0;
        while (fitting < count && !nodes[children + bytes[fitting]].parent) fitting++;
        if (fitting == count) return children;
    }
}

static Status place_children(Builder *builder, Branch branch) {
    TRY(extend(builder));
    TrieNode *nodes = builder->trie->items;
    Key *keys = builder->keys + branch.first_key;
    for (Key *key = keys; key < keys + branch.key_count; key++)
        key->label = key->left ? (key->left--, (uint8_t)builder->text[key->at++] + 1) : 0;
    sort_by_label(keys, branch.key_count, builder->spare_keys);

    uint8_t bytes[BYTE_VALUES];
    uint32_t starts[BYTE_VALUES + 1];
    size_t count = 0;
    for (uint32_t i = 0; i < branch.key_count; i++) {
        if (!keys[i].label) {
            nodes[branch.node].id = keys[i].id;
        } else if (!count || keys[i].label != bytes[count - 1] + 1) {
            starts[count] = i;
            bytes[count++] = (uint8_t)(keys[i].label - 1);
        }
    }
    if (!count) return OK;
    starts[count] = branch.key_count;

    uint32_t children = nodes[branch.node].children = (uint32_t)find_places(builder, bytes, count);
    builder->end = MAX(builder->end, children + bytes[count - 1] + 1U);
    for (size_t i = 0; i < count; i++) {
        Branch child = {children + bytes[i], branch.first_key + starts[i],
                        starts[i + 1] - starts[i]};
        nodes[child.node].parent = branch.node;
        TRY(array_push(&builder->pending, child));
    }
    return OK;
}

Status trie_build(const Vocabulary *vocabulary, Trie *trie) {
    // No child lies among the first places, so that a leaf can point there.
    SCOPED(builder_free)
    Builder builder = {buffer_text(&vocabulary->text), trie, .first_free = BYTE_VALUES,
                       .end = BYTE_VALUES};
    TRY_ALLOC(builder.keys = mem_alloc(2 * vocabulary->tokens.count, sizeof(Key)));
    builder.spare_keys = builder.keys + vocabulary->tokens.count;
    uint32_t count = 0;
    for (size_t id = 0; id < vocabulary->tokens.count; id++) {
        TokenRange range = vocabulary->tokens.items[id];
        if (range.start < range.end)
            builder.keys[count++] =
                (Key){range.start, (uint16_t)(range.end - range.start), .id = (int32_t)id};
    }
    TRY(place_children(&builder, (Branch){TRIE_ROOT, 0, count}));
    while (builder.pending.count)
        TRY(place_children(&builder, builder.pending.items[--builder.pending.count]));
    return OK;
}
