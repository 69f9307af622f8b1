// Runs a model beside a reference, and compares the names, shapes and values of the outputs.
#pragma once

#include "base/team.h"
#include "families/bundle.h"

// Zeroed gives the default tolerance, on inputs of the check's own choosing, on one thread.
typedef struct {
    // A number passes within atol + rtol * |expected|. Unless given, rtol is 1e-3, and atol is 1e-5
    // times the output's largest magnitude (at least 1).
    bool has_rtol, has_atol;
    double rtol, atol;
    // The user's texts, in place of made-up inputs. `second_texts` is NULL, or completes pairs.
    const Span *texts, *second_texts;
    size_t text_count;
    Team *team;
    Progress progress; // of a reference's download
} VerifyOptions;

typedef struct {
    const char *name;
    const char *shape;    // in the last case that ran, or the first that failed
    double largest_error; // absolute, over all cases
    double worst_share;   // the largest error as a share of what the tolerance allows
    const char *problem;  // NULL when it passed
} OutputCheck;

// Zeroed is empty.
typedef struct {
    Arena arena;
    const char *compared;  // what ran against what; NULL if nothing did
    const char *inputs;    // on which inputs
    const char *tolerance; // in words
    ARRAY(OutputCheck) outputs;
    bool passed;
} VerifyReport;

void verify_report_free(VerifyReport *report);
#define SCOPED_VERIFY_REPORT SCOPED(verify_report_free)

// Appends the report as lines for people, or as one line of JSON.
Status verify_report_write(const VerifyReport *report, bool json, Buffer *out);

// In each of these the model runs node by node, as written, and a reference bundle on the fused
// path. A miss is ERR_MISMATCH, with a message that names the output and a complete report.
// `options` may be NULL.

// `against` is any model's name, or an .npz file of inputs and expected outputs. NULL compares the
// model with itself. A checkpoint gets the head that the model has.
Status verify_against(const Bundle *bundle, const char *against, const VerifyOptions *options,
                      VerifyReport *report);
// Inputs and outputs are paired by role, and otherwise by name.
Status verify_bundles(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                      VerifyReport *report);
// Any two graphs with the same names, both node by node. Where no made-up input gets through the
// reference, this is ERR_UNSUPPORTED.
Status verify_models(const Model *model, const Model *reference, const VerifyOptions *options,
                     VerifyReport *report);
