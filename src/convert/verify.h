// Runs a model beside a reference, and compares the names, shapes and values of the outputs.
#pragma once

#include "base/team.h"
#include "families/bundle.h"
#include "runtime/plan.h"

// How far a model in narrow numbers may stray. Zero is the model's own figure, or the default.
typedef struct {
    double max_error;     // of an output, as a share of its L2 norm
    double min_agreement; // for a model that generates: the share of next tokens that are the same
} Budget;

// Zeroed gives the default tolerance, on inputs of the check's own choosing, on one thread.
typedef struct {
    // A number passes within atol + rtol * |expected|. Unless given, rtol is 1e-3, and atol is 1e-5
    // times the output's largest magnitude (at least 1).
    bool has_rtol, has_atol;
    double rtol, atol;
    Budget budget;       // takes the tolerance's place; see budget.h
    Precision precision; // of the model that is checked
    // The user's texts, in place of made-up inputs. `second_texts` is nullptr, or completes pairs.
    const Span *texts, *second_texts;
    size_t text_count;
    Team *team;
    Progress progress; // of a reference's download
} VerifyOptions;

// For options that settle_budget has seen.
static inline bool uses_budget(const VerifyOptions *options) {
    return options->budget.max_error > 0;
}

typedef struct {
    const char *name;
    const char *shape;    // in the last case that ran, or the first that failed
    double largest_error; // absolute, over all cases
    double worst_share;   // the largest error as a share of what the tolerance allows
    const char *problem;  // nullptr when it passed
    // Under a budget, either of these pairs:
    double error_squares, expected_squares;
    size_t agreeing_steps, steps;
    bool is_judged;
} OutputCheck;

// Zeroed is empty.
typedef struct {
    Arena arena;
    const char *compared;  // what ran against what; nullptr if nothing did
    const char *inputs;    // on which inputs
    const char *tolerance; // in words
    ARRAY(OutputCheck) outputs;
    bool passed;
    bool by_budget;
    double loss; // the worst squared error or share of other tokens, in budgets: above 1 misses
} VerifyReport;

void verify_report_free(VerifyReport *report);
#define SCOPED_VERIFY_REPORT SCOPED(verify_report_free)

// Appends the report as lines for people, or as one line of JSON.
Status verify_report_write(const VerifyReport *report, bool json, Buffer *out);

// In each of these the model runs node by node, as written, and a reference bundle on the fused
// path. Under a budget the model runs fused too, in its precision, and the reference in float32.
// A miss is ERR_MISMATCH, with a message that names the output and a complete report.
// `options` may be nullptr.

// `against` is any model's name, or an .npz file of inputs and expected outputs. A checkpoint gets
// the head that the model has.
Status verify_against(const Bundle *bundle, const char *against, const VerifyOptions *options,
                      VerifyReport *report);
// Inputs and outputs are paired by role, and otherwise by name.
Status verify_bundles(const Bundle *bundle, const Bundle *reference, const VerifyOptions *options,
                      VerifyReport *report);
// Any two graphs with the same names, both node by node. Where no made-up input gets through the
// reference, this is ERR_UNSUPPORTED.
Status verify_models(const Model *model, const Model *reference, const VerifyOptions *options,
                     VerifyReport *report);
