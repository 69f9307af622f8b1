// What a bundle holds besides its public members. For opening and exporting.
#pragma once

#include <pthread.h>

#include "families/bundle.h"
#include "families/family.h"
#include "families/sentence.h"

enum { MAX_TOKENIZER_SOURCES = 3 };

struct BundleParts {
    Arena arena;
    Model *model, *encoder;
    const Family *family; // these two are nullptr unless it was built from a checkpoint
    const Checkpoint *checkpoint;
    const cJSON *config;    // nullptr for a file of sard's, and for a foreign one without
    SentenceModel sentence; // its modules are in a checkpoint's graph, but not in a foreign one

    // The tokenizer comes from the first of these that has one: the file, the sources, the
    // metadata.
    const char *tokenizer_file;
    Source *tokenizer_sources[MAX_TOKENIZER_SOURCES];
    size_t tokenizer_source_count;
    bool tokenizer_is_given; // by the caller, so that its absence is a failure

    // What was wrong with the files beside a foreign graph. It stops the text tasks, and not a run.
    Status side_status;
    const char *side_message;

    pthread_mutex_t lock; // guards the arena and the sources once the bundle is open, and these:
    const Tokenizer *tokenizer;
    Model *embedder;
};

// An empty bundle.
Status bundle_create(const char *name, Bundle **bundle);
