#pragma once

#include "base/util.h"

// Told how far a long job has come; `total` is 0 when unknown. Zeroed reports nothing.
typedef struct {
    void (*report)(void *context, const char *what, uint64_t done, uint64_t total);
    void *context;
} Progress;

static inline void progress_report(Progress progress, const char *what, uint64_t done,
                                   uint64_t total) {
    if (progress.report) progress.report(progress.context, what, done, total);
}
