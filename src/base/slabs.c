#include "base/slabs.h"

#include "base/file.h"
#include "base/memory.h"

// Pieces outside these bounds are allocated alone: a tiny model should not pay for a huge page,
// and a large piece has huge pages of its own.
enum { SLAB_BYTES = 64 << 20, SMALLEST_PIECE = 64 << 10, LARGEST_PIECE = SLAB_BYTES / 4 };

typedef struct {
    alignas(CACHE_LINE) size_t bytes;
} Header;

static bool is_alone(size_t bytes) {
    return bytes < SMALLEST_PIECE || bytes > LARGEST_PIECE;
}

static Header *cut(Slabs *slabs, size_t bytes) {
    if (bytes > slabs->left) {
        char *slab = mem_alloc_aligned(SLAB_BYTES);
        if (!slab || arena_defer(&slabs->owner, mem_free, slab) != OK) return nullptr;
        slabs->next = slab;
        slabs->left = SLAB_BYTES;
    }
    Header *header = (Header *)slabs->next;
    slabs->next += bytes;
    slabs->left -= bytes;
    return header;
}

void *slabs_take(Slabs *slabs, size_t bytes) {
    Header *header;
    if (is_alone(bytes)) {
        header = mem_alloc_aligned(sizeof *header + MIN(bytes, PTRDIFF_MAX));
    } else {
        pthread_mutex_lock(&slabs->lock);
        header = cut(slabs, sizeof *header + round_up(bytes, CACHE_LINE));
        pthread_mutex_unlock(&slabs->lock);
    }
    if (!header) return nullptr;
    header->bytes = bytes;
    return header + 1;
}

void slabs_give_back(void *piece) {
    if (!piece) return;
    Header *header = (Header *)piece - 1;
    if (is_alone(header->bytes))
        mem_free(header);
    else
        file_release_pages(piece, header->bytes);
}

void slabs_free(Slabs *slabs) {
    arena_free(&slabs->owner);
    pthread_mutex_destroy(&slabs->lock);
}
