#include "convert/export_search.h"

#include "families/text_graph.h"

enum { MIN_SEARCH_OPSET = 14 };

Status check_one_file_options(const ExportOptions *options) {
    if (options->settings.count && !options->search)
        return fail(ERR_ARGUMENT, "generation settings are for an export with --search");
    if (!options->search && !options->text) return OK;
    if (options->input_count)
        return fail(ERR_ARGUMENT, "with --search or --text, the inputs cannot be chosen");
    if (options->search && options->opset && options->opset < MIN_SEARCH_OPSET)
        return fail(ERR_ARGUMENT, "a search needs opset %d or later, not %d", MIN_SEARCH_OPSET,
                    options->opset);
    return OK;
}

Status build_search(const Bundle *bundle, const ExportOptions *options, Description *about,
                    Model **model) {
    SCOPED_BUFFER Buffer config = {};
    if (task_generates(about->task)) {
        TRY(generation_merge(about->generation_config, options->settings, &config));
        about->generation_config = buffer_text(&config);
    }
    about->form = FORM_SEARCH;
    memset((void *)about->tensors, 0, sizeof about->tensors);
    TRY(bundle_build_form(bundle, about, model));
    TRY_ALLOC(about->generation_config = arena_span(&(*model)->arena, buffer_span(&config)));
    return OK;
}

Status add_bundle_text(const Bundle *bundle, Model *model, Description *about) {
    const Tokenizer *tokenizer;
    TRY(bundle_tokenizer(bundle, &tokenizer));
    return add_text_ends(model, tokenizer, bundle_max_length(bundle, tokenizer), about);
}
