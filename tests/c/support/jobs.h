// One of everything that programs ask of sard.h, on tiny models. A job sums up its results in a
// digest and asserts nothing, so that it can run on any thread, in a child, or under a fault.
#pragma once

#include "sard.h"
#include "support/testing.h"

typedef struct Job Job;

typedef struct {
    const Job *job;
    sard_model *model;
    sard_session *session;
    const char *output; // for a job that writes
    uint64_t digest;
} JobRun;

struct Job {
    const char *name;
    const char *model; // a fixture's path, or the name of something in prepare_models' folder
    sard_status (*act)(JobRun *run);
    const char *precision;
    const char *weights; // a file to take them from instead
    const char *beams;   // for generating; nullptr samples with a seed
    const char *output;  // nullptr unless it writes
    int threads;         // more than one for a job that is large enough to be shared
    bool external_data, search, text;
};

// These use a session and write nothing; the others write `output`.
extern const Job RUNNING_JOBS[], WRITING_JOBS[];
extern const size_t RUNNING_JOB_COUNT, WRITING_JOB_COUNT;

// Exports what the jobs read into a temporary folder.
const char *prepare_models(Arena *arena);
sard_status job_open(const Job *job, const char *models, sard_model **model);

// Of the names and contents of the files at any depth; with `hidden`, of temporary ones too.
uint64_t folder_digest(const char *folder, bool hidden);
