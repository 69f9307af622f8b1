// Finds the tokens that a text begins with, in one step for each byte: a double-array trie.
#pragma once

#include "text/vocabulary.h"

typedef struct {
    uint32_t children; // the child for a byte is at this index plus the byte
    uint32_t parent;   // 0 while the place is free
    int32_t id;        // of the token that ends here, or NO_TOKEN
} TrieNode;

typedef ARRAY(TrieNode) Trie;

enum { TRIE_ROOT = 1 };

// Of two equal tokens, the later is found. The trie starts zeroed; free its items with mem_free.
Status trie_build(const Vocabulary *vocabulary, Trie *trie);

// Moves *node to its child, if it has one for that byte.
static inline bool trie_step(const TrieNode *nodes, uint32_t *node, char byte) {
    uint32_t parent = *node;
    *node = nodes[parent].children + (uint8_t)byte;
    return nodes[*node].parent == parent;
}
