#include "formats/hub/etag.h"

#include <inttypes.h>
#include <nettle/nettle-meta.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "formats/library.h"

static struct {
    const struct nettle_hash *sha1, *sha256;
} nettle;

static Library library = {
    .title = "nettle",
    .files = (const char *const[]){"libnettle.so.8", nullptr},
    .names = (const char *const[]){"nettle_sha1", "nettle_sha256", nullptr},
    .functions = &nettle,
};

enum { CHUNK_SIZE = 256 << 10 };

Status etag_check(const char *etag, int descriptor, uint64_t size, const char *path,
                  bool *matches) {
    bool from_git = is_hex(etag, SHA1_DIGITS);
    *matches = !from_git && !is_hex(etag, SHA256_DIGITS);
    if (*matches) return OK;
    TRY(library_load(&library));
    const struct nettle_hash *hash = from_git ? nettle.sha1 : nettle.sha256;
    SCOPED_ARENA Arena arena = {};
    void *state = arena_alloc(&arena, hash->context_size, 1);
    uint8_t *chunk = arena_alloc(&arena, CHUNK_SIZE, 1);
    TRY_ALLOC(state && chunk);

    hash->init(state);
    if (from_git) // git's header ends with its NUL
        hash->update(state, (size_t)snprintf((char *)chunk, CHUNK_SIZE, "blob %" PRIu64, size) + 1,
                     chunk);
    for (uint64_t done = 0; done < size;) {
        TRY(interrupt_poll());
        ssize_t count = pread(descriptor, chunk, MIN(CHUNK_SIZE, size - done), (off_t)done);
        if (count < 0) return fail_errno("read", path);
        if (count == 0) return OK;
        hash->update(state, (size_t)count, chunk);
        done += (uint64_t)count;
    }
    hash->digest(state, hash->digest_size, chunk);
    char digits[SHA256_DIGITS + 1] = "";
    for (size_t i = 0; i < hash->digest_size; i++) snprintf(digits + 2 * i, 3, "%02x", chunk[i]);
    *matches = str_equal(digits, etag);
    return OK;
}
