#include "convert/narrow.h"

#include "convert/budget.h"
#include "convert/sample_inputs.h"
#include "graph/check.h"
#include "passes/deduplicate.h"
#include "passes/expand.h"
#include "passes/inline.h"
#include "passes/prune.h"

void narrow_bundle_free(NarrowBundle *narrow) {
    model_free(narrow->model);
    model_free(narrow->encoder);
    *narrow = (NarrowBundle){};
}

// Other exporters hide matrices in functions and in ONNX Runtime's operators, and store a tied
// table twice. A checkpoint's graph does none of that.
Status expose_matrices(const Bundle *source, Model *model) {
    if (source->from_checkpoint) return OK;
    TRY(inline_functions(model));
    TRY(expand_vendor_operators(model));
    TRY(prune_model(model));
    TRY(check_runnable(model));
    TRY(deduplicate_weights(model, &(DuplicateCounts){}));
    return prune_model(model);
}

Status narrow_bundle_copy(const Bundle *source, NarrowBundle *narrow) {
    narrow->view = *source;
    TRY(model_clone(source->model, &narrow->model));
    narrow->view.model = narrow->model;
    TRY(expose_matrices(source, narrow->model));
    if (!source->encoder) return OK;
    TRY(model_clone(source->encoder, &narrow->encoder));
    narrow->view.encoder = narrow->encoder;
    return expose_matrices(source, narrow->encoder);
}

Status narrow_bundle_quantize(NarrowBundle *narrow, const QuantizeOptions *options) {
    TRY(quantize_weights(narrow->model, options));
    return narrow->encoder ? quantize_weights(narrow->encoder, options) : OK;
}

Status narrow_bundle_for_running(const Bundle *source, int threads, NarrowBundle *narrow) {
    narrow->view = *source;
    if (model_is_quantized(source->model)) return OK;
    SCOPED_ARENA Arena arena = {};
    QuantizeOptions options = {.keeps_tables = true};
    TRY(narrow_bundle_copy(source, narrow));
    TRY(sample_inputs(&narrow->view, threads, &arena, &options.samples));
    TRY(team_create(threads, &options.team));
    Status status = narrow_bundle_quantize(narrow, &options);
    team_free(options.team);
    return status;
}
