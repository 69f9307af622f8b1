#include "convert/verify_report.h"

#include <math.h>

#include "base/json.h"
#include "base/printable.h"
#include "ops/general/numbers.h"

static constexpr double DEFAULT_RTOL = 1e-3;
static constexpr double DEFAULT_ATOL_SHARE = 1e-5;

void verify_report_free(VerifyReport *report) {
    arena_free(&report->arena);
    *report = (VerifyReport){};
}

Status report_add_output(VerifyReport *report, const char *name, OutputCheck **check) {
    OutputCheck entry = {.name = arena_string(&report->arena, name), .shape = ""};
    TRY_ALLOC(entry.name);
    TRY(arena_push(&report->arena, &report->outputs, entry));
    *check = &report->outputs.items[report->outputs.count - 1];
    return OK;
}

// ---- Comparing

static double absolute_tolerance(const Tensor *expected, const VerifyOptions *options) {
    if (options->has_atol) return options->atol;
    double largest = 1;
    for (size_t i = 0, count = tensor_count(expected); i < count; i++) {
        double magnitude = fabs(real_at(expected, i));
        if (isfinite(magnitude) && magnitude > largest) largest = magnitude;
    }
    return DEFAULT_ATOL_SHARE * largest;
}

static bool row_is_all_masked(const Tensor *mask, size_t row) {
    size_t length = (size_t)mask->dims[1];
    for (size_t i = 0; i < length; i++)
        if (real_at(mask, row * length + i) != 0) return false;
    return true;
}

static size_t count_float_misses(OutputCheck *check, const Tensor *actual, const Tensor *expected,
                                 const Tensor *mask, const VerifyOptions *options) {
    double rtol = options->has_rtol ? options->rtol : DEFAULT_RTOL;
    double atol = absolute_tolerance(expected, options);
    bool by_row = mask && mask->rank == 2 && actual->rank > 0 && mask->dims[0] == actual->dims[0];
    size_t rows = by_row ? (size_t)actual->dims[0] : 1, misses = 0;
    size_t row_size = dims_product(actual->dims, by_row, actual->rank);
    for (size_t row = 0; row < rows; row++) {
        if (by_row && row_is_all_masked(mask, row)) continue;
        for (size_t i = row * row_size; i < (row + 1) * row_size; i++) {
            double got = real_at(actual, i), wanted = real_at(expected, i);
            if (got == wanted || (isnan(got) && isnan(wanted))) continue;
            bool finite = isfinite(got) && isfinite(wanted);
            double error = finite ? fabs(got - wanted) : INFINITY;
            double share = finite ? error / (atol + rtol * fabs(wanted)) : INFINITY;
            check->largest_error = MAX(check->largest_error, error);
            check->worst_share = MAX(check->worst_share, share);
            misses += share > 1;
        }
    }
    return misses;
}

// Ids, flags and texts are right or wrong.
static size_t count_exact_misses(const Tensor *actual, const Tensor *expected) {
    size_t misses = 0, size = type_size(actual->type);
    const char *got = actual->data, *wanted = expected->data;
    for (size_t i = 0, count = tensor_count(actual); i < count; i++) {
        if (actual->type == TYPE_STRING)
            misses += !span_equal(((const Span *)got)[i], ((const Span *)wanted)[i]);
        else if (actual->type == expected->type && size)
            misses += memcmp(got + i * size, wanted + i * size, size) != 0;
        else
            misses += real_at(actual, i) != real_at(expected, i);
    }
    return misses;
}

// Padding is left out of an output that has a row for each token.
static void add_squares(OutputCheck *check, const Tensor *actual, const Tensor *expected,
                        const Tensor *mask) {
    bool by_token = mask && mask->rank == 2 && actual->rank > 2 &&
                    mask->dims[0] == actual->dims[0] && mask->dims[1] == actual->dims[1];
    size_t rows = by_token ? tensor_count(mask) : 1;
    size_t row_size = dims_product(actual->dims, by_token ? 2 : 0, actual->rank);
    for (size_t row = 0; row < rows; row++) {
        if (by_token && real_at(mask, row) == 0) continue;
        for (size_t i = row * row_size; i < (row + 1) * row_size; i++) {
            double got = real_at(actual, i), wanted = real_at(expected, i);
            if (isfinite(wanted)) check->expected_squares += wanted * wanted;
            if (got == wanted || (isnan(got) && isnan(wanted))) continue;
            double error = isfinite(got - wanted) ? fabs(got - wanted) : INFINITY;
            check->largest_error = MAX(check->largest_error, error);
            check->error_squares += error * error;
        }
    }
}

static bool types_compare(DataType a, DataType b) {
    return (a == b && type_size(a)) || (type_is_float(a) && type_is_float(b)) ||
           (type_is_integer(a) && type_is_integer(b));
}

Status compare_output(VerifyReport *report, OutputCheck *check, const Tensor *actual,
                      const Tensor *expected, const Tensor *mask, const VerifyOptions *options) {
    Arena *arena = &report->arena;
    if (check->problem) return OK;
    TRY_ALLOC(check->shape = arena_string(arena, shape_text(actual).text));
    if (!types_compare(actual->type, expected->type) || !tensor_same_shape(actual, expected)) {
        TRY_ALLOC(check->problem = arena_printf(
                      arena, "is %s %s, and should be %s %s", type_name(actual->type), check->shape,
                      type_name(expected->type), shape_text(expected).text));
        return OK;
    }
    bool is_float = type_is_float(actual->type);
    if (uses_budget(options) && is_float) return add_squares(check, actual, expected, mask), OK;
    if (uses_budget(options)) {
        check->steps += tensor_count(actual);
        check->agreeing_steps += tensor_count(actual) - count_exact_misses(actual, expected);
        return OK;
    }
    size_t misses = is_float ? count_float_misses(check, actual, expected, mask, options)
                             : count_exact_misses(actual, expected);
    if (!misses) return OK;
    size_t count = tensor_count(actual);
    check->problem = is_float ? arena_printf(arena, "differs in %zu of %zu values, by up to %.3g",
                                             misses, count, check->largest_error)
                              : arena_printf(arena, "differs in %zu of %zu values", misses, count);
    return check->problem ? OK : ERR_MEMORY;
}

static double relative_error(const OutputCheck *check) {
    return check->error_squares > 0 ? sqrt(check->error_squares / check->expected_squares) : 0;
}

static double agreement(const OutputCheck *check) {
    return (double)check->agreeing_steps / (double)check->steps;
}

static Status judge_output(VerifyReport *report, OutputCheck *check, Budget budget) {
    double allowed = check->steps ? MAX(1 - budget.min_agreement, 1e-9) : budget.max_error;
    double share = (check->steps ? 1 - agreement(check) : relative_error(check)) / allowed;
    check->worst_share = share;
    report->loss = fmax(report->loss, check->steps ? share : share * share);
    if (share <= 1) return OK;
    check->problem = check->steps
                         ? arena_printf(&report->arena, "agrees in only %.1f%% of %zu cases",
                                        100 * agreement(check), check->steps)
                         : arena_printf(&report->arena, "has a relative error of %.2f%%",
                                        100 * relative_error(check));
    return check->problem ? OK : ERR_MEMORY;
}

// A model that pools is judged by its sentences' vectors, and not by the tokens' on the way there.
static Status judge_by_budget(VerifyReport *report, Budget budget) {
    const OutputCheck *pooled = nullptr;
    bool counts_steps = true;
    for (size_t i = 0; i < report->outputs.count; i++) {
        const OutputCheck *check = &report->outputs.items[i];
        if (str_equal(check->name, role_name(ROLE_SENTENCE_EMBEDDING))) pooled = check;
        counts_steps &= check->steps > 0;
    }
    for (size_t i = 0; i < report->outputs.count; i++) {
        OutputCheck *check = &report->outputs.items[i];
        check->is_judged = !pooled || check == pooled;
        if (check->is_judged && !check->problem) TRY(judge_output(report, check, budget));
    }
    report->by_budget = true;
    report->tolerance =
        counts_steps
            ? arena_printf(&report->arena, "a budget of %g%% agreement", 100 * budget.min_agreement)
            : arena_printf(&report->arena, "a budget of %g%% relative error",
                           100 * budget.max_error);
    return report->tolerance ? OK : ERR_MEMORY;
}

static Status describe_tolerance(VerifyReport *report, const VerifyOptions *options) {
    TRY_ALLOC(report->tolerance =
                  arena_printf(&report->arena, "rtol %g, atol %g%s",
                               options->has_rtol ? options->rtol : DEFAULT_RTOL,
                               options->has_atol ? options->atol : DEFAULT_ATOL_SHARE,
                               options->has_atol ? "" : " of the largest magnitude (at least 1)"));
    return OK;
}

Status report_conclude(VerifyReport *report, const VerifyOptions *options) {
    TRY(uses_budget(options) ? judge_by_budget(report, options->budget)
                             : describe_tolerance(report, options));
    for (size_t i = 0; i < report->outputs.count; i++) {
        const OutputCheck *check = &report->outputs.items[i];
        if (check->problem)
            return fail(ERR_MISMATCH, "the output \"%s\" %s", check->name, check->problem);
    }
    report->passed = true;
    return OK;
}

// ---- Writing

void append_printable(Buffer *out, const char *text) {
    size_t start = out->size;
    if (buffer_printf(out, "%s", text) != OK) return;
    make_printable(out->data + start);
    out->size = start + strlen(out->data + start);
}

static Status write_lines(const VerifyReport *report, Buffer *out) {
    buffer_printf(out, "Compared %s\n  on %s\n  within %s\n", report->compared, report->inputs,
                  report->tolerance);
    for (size_t i = 0; i < report->outputs.count; i++) {
        const OutputCheck *check = &report->outputs.items[i];
        buffer_printf(out, check->problem ? "FAIL " : "ok   ");
        append_printable(out, check->name);
        if (check->problem)
            buffer_printf(out, " %s\n", check->problem);
        else if (check->steps)
            buffer_printf(out, ": agrees in %.1f%% of %zu cases\n", 100 * agreement(check),
                          check->steps);
        else if (report->by_budget)
            buffer_printf(out, ": relative error %.3g%%%s\n", 100 * relative_error(check),
                          check->is_judged ? "" : " (outside the budget)");
        else
            buffer_printf(out, " %s: largest error %.2g, %.1f%% of the tolerance\n", check->shape,
                          check->largest_error, 100 * check->worst_share);
    }
    return out->status;
}

static void append_text(Buffer *out, const char *before, const char *text) {
    buffer_printf(out, "%s", before);
    if (text)
        json_append_string(out, span_of(text));
    else
        buffer_printf(out, "null");
}

static void append_number(Buffer *out, const char *before, double number) {
    buffer_printf(out, isfinite(number) ? "%s%.6g" : "%snull", before, number);
}

static Status write_json(const VerifyReport *report, Buffer *out) {
    buffer_printf(out, "{\"passed\": %s", report->passed ? "true" : "false");
    append_text(out, ", \"compared\": ", report->compared);
    append_text(out, ", \"inputs\": ", report->inputs);
    append_text(out, ", \"tolerance\": ", report->tolerance);
    buffer_printf(out, ", \"outputs\": [");
    for (size_t i = 0; i < report->outputs.count; i++) {
        const OutputCheck *check = &report->outputs.items[i];
        append_text(out, i ? ", {\"name\": " : "{\"name\": ", check->name);
        append_text(out, ", \"shape\": ", check->shape);
        append_number(out, ", \"largest_error\": ", check->largest_error);
        append_number(out, ", \"share_of_tolerance\": ", check->worst_share);
        if (check->steps)
            buffer_printf(out, ", \"agreement\": %.6g, \"cases\": %zu", agreement(check),
                          check->steps);
        else if (report->by_budget)
            append_number(out, ", \"relative_error\": ", relative_error(check));
        append_text(out, ", \"problem\": ", check->problem);
        buffer_printf(out, "}");
    }
    return buffer_printf(out, "]}\n");
}

Status verify_report_write(const VerifyReport *report, bool json, Buffer *out) {
    if (!report->tolerance) return OK; // the check did not come to a verdict
    return json ? write_json(report, out) : write_lines(report, out);
}
