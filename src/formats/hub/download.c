#include "formats/hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "formats/hub/etag.h"

// The ".incomplete" file.
typedef struct {
    const Download *download;
    const char *path;
    int descriptor;
    uint64_t size;
} Partial;

static Status shorten(Partial *partial, uint64_t size) {
    if (ftruncate(partial->descriptor, (off_t)size) != 0) return fail_errno("write", partial->path);
    partial->size = size;
    return OK;
}

static Status write_partial(void *context, uint64_t position, const void *data, size_t size) {
    Partial *partial = context;
    const Download *download = partial->download;
    if (position > partial->size) return fail(ERR_NETWORK, "the hub sent another range than asked");
    if (position < partial->size) TRY(shorten(partial, position));
    if (size > download->size - position)
        return fail(ERR_NETWORK, "the hub sent more than the %" PRIu64 " bytes that it announced",
                    download->size);
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(partial->descriptor, (const char *)data + done, size - done,
                                 (off_t)(position + done));
        if (written < 0 && errno != EINTR) return fail_errno("write", partial->path);
        done += (size_t)MAX(written, 0);
    }
    partial->size += size;
    progress_report(download->progress, download->name, partial->size,
                    download->size == SIZE_UNKNOWN ? 0 : download->size);
    return OK;
}

static Status fetch_rest(Http *http, Partial *partial, bool *intact) {
    const Download *download = partial->download;
    if (partial->size < download->size) {
        HttpReply reply;
        TRY(http_get(http, download->url, partial->size, (HttpBody){write_partial, partial},
                     &reply));
        // 416 says that nothing lies past what is here, which the checks below will judge.
        if (reply.code != 200 && reply.code != 206 && reply.code != 416)
            return fail(ERR_NETWORK, "the download was answered with HTTP %ld", reply.code);
    }
    *intact = download->size == SIZE_UNKNOWN || partial->size == download->size;
    if (!*intact) return OK;
    return etag_check(download->etag, partial->descriptor, partial->size, partial->path, intact);
}

static Status fetch(Http *http, const Download *download) {
    SCOPED_ARENA Arena arena = {};
    const char *path = arena_printf(&arena, "%s.incomplete", download->blob_path);
    TRY_ALLOC(path);
    SCOPED_DESCRIPTOR int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    off_t size = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    if (size < 0) return fail_errno("write", path);

    Partial partial = {download, path, descriptor, (uint64_t)size};
    bool intact;
    TRY(fetch_rest(http, &partial, &intact));
    if (!intact) { // the fault may lie in what an earlier run left
        TRY(shorten(&partial, 0));
        TRY(fetch_rest(http, &partial, &intact));
    }
    if (!intact) {
        unlink(path);
        return fail(ERR_NETWORK, "what arrived lacks the size or hash that the hub announced");
    }
    return rename(path, download->blob_path) == 0 ? OK : fail_errno("write", download->blob_path);
}

Status download_blob(Http *http, const Download *download) {
    const char *path = download->lock_path;
    SCOPED_DESCRIPTOR int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (lock < 0) return fail_errno("create", path);
    // Where the file system has no locks, the hash still guards the blob.
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) TRY(interrupt_sleep(0.02));
    return path_exists(download->blob_path) ? OK : fetch(http, download);
}
