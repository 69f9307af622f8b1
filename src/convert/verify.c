#include "convert/verify.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "convert/budget.h"
#include "convert/verify_cases.h"
#include "convert/verify_one_file.h"
#include "convert/verify_report.h"
#include "convert/verify_steps.h"
#include "formats/npy.h"

// The two models take turns, so that only one has its weights in memory. A turn ends when the
// answers that are kept for the other reach this size. Measuring is repeated, so one turn should
// hold a vocabulary's logits for all of the built-in text.
enum { TURN_BYTES = 32 << 20, MEASURING_TURN_BYTES = 256 << 20 };

static const VerifyOptions default_options;

// ---- Running one side

static Status keep_tensor(Arena *arena, Tensor *tensor, size_t *kept_bytes) {
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    TRY_ALLOC(tensor->data = arena_copy(arena, tensor->data, bytes));
    Span *texts = tensor->data;
    for (size_t i = 0; tensor->type == TYPE_STRING && i < tensor_count(tensor); i++)
        TRY_ALLOC(texts[i].data = arena_span(arena, texts[i]));
    tensor->owner = nullptr;
    *kept_bytes += bytes;
    return OK;
}

static const Tensor *mask_among(const Subject *subject, const Tensor *inputs) {
    const char *name = subject->about->tensors[ROLE_ATTENTION_MASK];
    const Tensor *mask = name ? &inputs[graph_find_input(subject->model->graph, name)] : nullptr;
    return mask && type_is_number(mask->type) ? mask : nullptr;
}

// ---- Against a model

typedef struct {
    Tensor *inputs;   // the subject's
    Tensor *expected; // the reference's outputs
} Case;

typedef struct {
    Arena arena;
    ARRAY(Case) cases;
    size_t bytes;
} Answers;

static void answers_free(Answers *answers) {
    arena_free(&answers->arena);
}

typedef struct {
    const Subject *subject, *reference;
    // Whether the reference may have outputs that the subject lacks, as a checkpoint's pooler.
    bool reference_may_have_more;
    const VerifyOptions *options;
    VerifyReport *report;
    CaseMaker maker;
    Buffer shapes;
    size_t case_count;
} Comparison;

static void comparison_free(Comparison *comparison) {
    case_maker_free(&comparison->maker);
    buffer_free(&comparison->shapes);
}

// The report gets an entry for each of the subject's outputs, in order, and then for those it
// lacks.
static Status compare_names(const Comparison *comparison) {
    const Subject *subject = comparison->subject, *reference = comparison->reference;
    const Graph *own = subject->model->graph, *other = reference->model->graph;
    OutputCheck *check;
    for (size_t i = 0; i < own->outputs.count; i++) {
        const char *name = own->outputs.items[i].value->name;
        TRY(report_add_output(comparison->report, name, &check));
        if (find_counterpart(subject, name, reference, false) < 0)
            check->problem = "is not among the reference's";
    }
    for (size_t i = 0; i < other->outputs.count; i++) {
        const char *name = other->outputs.items[i].value->name;
        if (find_counterpart(reference, name, subject, false) >= 0) continue;
        if (comparison->reference_may_have_more && own->outputs.count) continue;
        TRY(report_add_output(comparison->report, name, &check));
        check->problem = "is missing";
    }
    return OK;
}

static Status note_case(Comparison *comparison, const Tensor *inputs) {
    comparison->case_count++;
    const Graph *graph = comparison->subject->model->graph;
    if (comparison->maker.tokenizer || !graph->inputs.count || !inputs[0].type) return OK;
    return buffer_printf(&comparison->shapes, "%s%s",
                         comparison->shapes.size ? " and " : ", the first of shape ",
                         shape_text(&inputs[0]).text);
}

static Status answer_case(Comparison *comparison, Turn *turn, Answers *answers) {
    Arena *arena = &answers->arena;
    Case next;
    Tensor *inputs;
    TRY(case_maker_next(&comparison->maker, arena, &next.inputs));
    TRY(reference_inputs(comparison->subject, next.inputs, comparison->reference, arena, &inputs));
    const Tensor *outputs;
    Status status = executor_run(turn->executor, inputs, &outputs);
    if (status != OK) error_prefix("%s", comparison->reference->name);
    // A graph may well have rules for its inputs that its declarations do not tell.
    if (status != OK) return status_ends_call(status) || comparison->maker.tokenizer ? status : OK;

    size_t count = comparison->reference->model->graph->outputs.count;
    TRY_ALLOC(next.expected = arena_copy(arena, outputs, count * sizeof *outputs));
    for (size_t i = 0; i < count; i++) TRY(keep_tensor(arena, &next.expected[i], &answers->bytes));
    TRY(note_case(comparison, next.inputs));
    return arena_push(arena, &answers->cases, next);
}

static Status collect_answers(Comparison *comparison, Answers *answers) {
    SCOPED_TURN Turn turn = {};
    TRY(turn_start(&turn, comparison->reference, comparison->options->team));
    // A plan packs its weights on its second run, which pays for texts but not for two made-up
    // cases.
    size_t bytes = uses_budget(comparison->options) ? MEASURING_TURN_BYTES : TURN_BYTES;
    if (!comparison->maker.tokenizer) bytes = 1;
    while (case_maker_has_more(&comparison->maker) && answers->bytes < bytes)
        TRY(answer_case(comparison, &turn, answers));
    if (comparison->case_count) return OK;
    error_prefix("no made-up input suits the model, so give some in an .npz file");
    return ERR_UNSUPPORTED;
}

static Status check_answers(const Comparison *comparison, const Answers *answers) {
    const Subject *subject = comparison->subject;
    VerifyReport *report = comparison->report;
    SCOPED_TURN Turn turn = {};
    TRY(turn_start(&turn, subject, comparison->options->team));
    for (size_t at = 0; at < answers->cases.count; at++) {
        const Case *each = &answers->cases.items[at];
        const Tensor *outputs;
        TRY_IN(executor_run(turn.executor, each->inputs, &outputs),
               "%s fails where the reference runs", subject->name);
        for (size_t i = 0; i < subject->model->graph->outputs.count; i++) {
            OutputCheck *check = &report->outputs.items[i];
            int other = find_counterpart(subject, check->name, comparison->reference, false);
            if (other >= 0)
                TRY(compare_output(report, check, &outputs[i], &each->expected[other],
                                   mask_among(subject, each->inputs), comparison->options));
        }
    }
    return OK;
}

static Status compare_subjects(Comparison *comparison) {
    const Subject *subject = comparison->subject, *reference = comparison->reference;
    VerifyReport *report = comparison->report;
    comparison->maker.subject = subject;
    comparison->maker.reference = reference;
    comparison->maker.options = comparison->options;
    TRY(compare_names(comparison));
    while (case_maker_has_more(&comparison->maker)) {
        SCOPED(answers_free) Answers answers = {};
        TRY(collect_answers(comparison, &answers));
        TRY(check_answers(comparison, &answers));
    }
    report->compared =
        arena_printf(&report->arena, "%s (%s) with %s (%s)", subject->name, subject_manner(subject),
                     reference->name, subject_manner(reference));
    size_t texts = comparison->options->text_count;
    report->inputs =
        comparison->maker.tokenizer
            ? arena_printf(&report->arena, "%zu text%s", texts, texts == 1 ? "" : "s")
            : arena_printf(&report->arena, "made-up inputs%s", buffer_text(&comparison->shapes));
    TRY_ALLOC(report->compared && report->inputs);
    return report_conclude(report, comparison->options);
}

// The reference's tokenizer serves if the model has none.
static Status find_tokenizer(const Bundle *bundle, const Bundle *reference, CaseMaker *maker) {
    Status status = bundle_tokenizer(bundle, &maker->tokenizer);
    if (status == ERR_NOT_FOUND) status = bundle_tokenizer(reference, &maker->tokenizer);
    TRY(status);
    size_t own = bundle_max_length(bundle, maker->tokenizer);
    size_t other = bundle_max_length(reference, maker->tokenizer);
    maker->max_length = own && other ? MIN(own, other) : MAX(own, other);
    return OK;
}

Status verify_bundles(const Bundle *bundle, const Bundle *reference, const VerifyOptions *given,
                      VerifyReport *report) {
    VerifyOptions settled = given ? *given : default_options, *options = &settled;
    TRY(settle_budget(bundle, reference, options));
    if (budget_counts_tokens(bundle, reference, options))
        return verify_agreement(bundle, reference, options, report);
    if (verify_is_one_file(bundle)) return verify_one_file(bundle, reference, options, report);
    Subject own = checked_subject(bundle, options), other = reference_subject(reference, options);
    SCOPED(comparison_free)
    Comparison comparison = {&own, &other, reference->from_checkpoint, options, report};
    if (comparison.options->text_count) TRY(find_tokenizer(bundle, reference, &comparison.maker));
    if (verify_takes_steps(bundle, reference))
        return verify_steps(bundle, reference, comparison.maker.tokenizer, comparison.options,
                            report);
    return compare_subjects(&comparison);
}

Status verify_models(const Model *model, const Model *reference, const VerifyOptions *options,
                     VerifyReport *report) {
    if (options && options->text_count)
        return fail(ERR_ARGUMENT, "bare graphs have no tokenizer for texts");
    if (options && (options->budget.max_error > 0 || options->budget.min_agreement > 0))
        return fail(ERR_ARGUMENT, "this check has a tolerance, and takes no error budget");
    static const Description nothing;
    Subject own = {model, &nothing, "the result", .literal = true};
    Subject other = {reference, &nothing, "its source", .literal = true};
    SCOPED(comparison_free)
    Comparison comparison = {&own, &other, false, options ? options : &default_options, report};
    return compare_subjects(&comparison);
}

// ---- Against saved arrays

// An array goes by the tensor's name, or by the usual name of its role.
static int find_for_array(const Subject *subject, const char *name, bool input) {
    const Graph *graph = subject->model->graph;
    int (*find)(const Graph *, const char *) = input ? graph_find_input : graph_find_output;
    int found = find(graph, name);
    for (Role role = 0; found < 0 && role < ROLE_COUNT; role++)
        if (subject->about->tensors[role] && str_equal(name, role_name(role)))
            found = find(graph, subject->about->tensors[role]);
    return found;
}

static Status compare_arrays(const Subject *subject, NpyArrays arrays, const Tensor *inputs,
                             const Tensor *outputs, const VerifyOptions *options,
                             VerifyReport *report) {
    for (size_t i = 0; i < arrays.count; i++) {
        const NpyArray *array = &arrays.items[i];
        if (find_for_array(subject, array->name, true) >= 0) continue;
        int output = find_for_array(subject, array->name, false);
        OutputCheck *check;
        TRY(report_add_output(report, array->name, &check));
        if (output < 0)
            check->problem = "is not among the model's inputs and outputs";
        else
            TRY(compare_output(report, check, &outputs[output], &array->tensor,
                               mask_among(subject, inputs), options));
    }
    return OK;
}

static Status verify_arrays(const Bundle *bundle, const char *path, const VerifyOptions *given,
                            VerifyReport *report) {
    VerifyOptions settled = *given, *options = &settled;
    TRY(settle_budget(bundle, nullptr, options));
    if (options->text_count)
        return fail(ERR_ARGUMENT, "an .npz file brings its own inputs, and takes no texts");
    Subject subject = checked_subject(bundle, options);
    SCOPED_ARENA Arena arena = {};
    NpyArrays arrays;
    TRY(npy_load(&arena, path, &arrays));
    Tensor *inputs = arena_new(&arena, Tensor, bundle->model->graph->inputs.count);
    TRY_ALLOC(inputs);
    for (size_t i = 0; i < arrays.count; i++) {
        int input = find_for_array(&subject, arrays.items[i].name, true);
        if (input >= 0) inputs[input] = arrays.items[i].tensor;
    }

    SCOPED_TURN Turn turn = {};
    TRY(turn_start(&turn, &subject, options->team));
    const Tensor *outputs;
    Status status = executor_run(turn.executor, inputs, &outputs);
    if (status != OK)
        return bundle_explain_failure(bundle, inputs), error_prefix("%s", path), status;
    TRY(compare_arrays(&subject, arrays, inputs, outputs, options, report));
    if (!report->outputs.count) return fail(ERR_INVALID, "%s holds no expected output", path);
    TRY_ALLOC(report->compared = arena_printf(&report->arena, "%s (%s) with the outputs in %s",
                                              bundle->name, subject_manner(&subject), path));
    report->inputs = "the inputs in that file";
    return report_conclude(report, options);
}

Status verify_against(const Bundle *bundle, const char *against, const VerifyOptions *options,
                      VerifyReport *report) {
    if (!options) options = &default_options;
    if (str_ends_with(against, ".npz") && !path_is_folder(against))
        return verify_arrays(bundle, against, options, report);
    SCOPED_BUNDLE Bundle *reference = nullptr;
    BundleOptions wanted = {.task = bundle->about.task, .progress = options->progress};
    TRY(bundle_open(against, &wanted, &reference));
    return verify_bundles(bundle, reference, options, report);
}
