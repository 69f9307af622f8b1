// Fetching one file into the cache's store of blobs.
#pragma once

#include "base/progress.h"
#include "formats/hub/http.h"

typedef struct {
    const char *url;
    const char *name; // for progress reports
    const char *etag;
    uint64_t size; // or SIZE_UNKNOWN
    const char *blob_path, *lock_path;
    Progress progress;
} Download;

// Waits for any other process that is fetching it, and continues what an earlier one left. The
// blob appears only once its size and hash are right. The folders must exist.
Status download_blob(Http *http, const Download *download);
