#include "families/bundle.h"

#include "base/interrupt.h"
#include "families/metadata.h"
#include "families/parts.h"

typedef struct BundleParts BundleParts;

Status bundle_create(const char *name, Bundle **bundle) {
    struct {
        Bundle bundle;
        BundleParts parts;
    } *both = mem_zalloc(1, sizeof *both);
    TRY_ALLOC(both);
    both->parts.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    both->bundle.parts = &both->parts;
    *bundle = &both->bundle;
    TRY_ALLOC(both->bundle.name = arena_string(&both->parts.arena, name));
    return OK;
}

void bundle_free(Bundle *bundle) {
    if (!bundle) return;
    model_free(bundle->parts->embedder);
    model_free(bundle->parts->encoder);
    model_free(bundle->parts->model);
    arena_free(&bundle->parts->arena);
    pthread_mutex_destroy(&bundle->parts->lock);
    mem_free(bundle);
}

static Status check_side_files(const BundleParts *parts) {
    return parts->side_status == OK ? OK : fail(parts->side_status, "%s", parts->side_message);
}

static Status load_tokenizer(const Bundle *bundle, const Tokenizer **tokenizer) {
    BundleParts *parts = bundle->parts;
    const char *model_type = bundle->about.model_type;
    TRY(check_side_files(parts));
    if (parts->tokenizer_file)
        return tokenizer_load_file(&parts->arena, parts->tokenizer_file, model_type, tokenizer);
    for (size_t i = 0; i < parts->tokenizer_source_count; i++) {
        Status status =
            tokenizer_load(&parts->arena, parts->tokenizer_sources[i], model_type, tokenizer);
        if (status != ERR_NOT_FOUND || parts->tokenizer_is_given) return status;
    }
    Status status = parts->model ? metadata_read_tokenizer(&parts->arena, parts->model, tokenizer)
                                 : ERR_NOT_FOUND;
    if (status != ERR_NOT_FOUND) return status;
    const char *note =
        parts->tokenizer_source_count ? source_absence_note(parts->tokenizer_sources[0]) : "";
    return fail(ERR_NOT_FOUND, "%s has no tokenizer%s; name one with --tokenizer", bundle->name,
                note);
}

Status bundle_tokenizer(const Bundle *bundle, const Tokenizer **tokenizer) {
    BundleParts *parts = bundle->parts;
    pthread_mutex_lock(&parts->lock);
    *tokenizer = parts->tokenizer;
    Status status = *tokenizer ? OK : load_tokenizer(bundle, tokenizer);
    if (status == OK) parts->tokenizer = *tokenizer;
    pthread_mutex_unlock(&parts->lock);
    return status;
}

bool bundle_has_tokenizer(const Bundle *bundle) {
    const Tokenizer *tokenizer;
    Status status = bundle_tokenizer(bundle, &tokenizer);
    return status == OK || status_ends_call(status);
}

size_t bundle_max_length(const Bundle *bundle, const Tokenizer *tokenizer) {
    size_t positions = bundle->about.position_limit, limit = bundle->about.sentence_limit;
    if (!limit) limit = tokenizer_info(tokenizer)->max_length;
    return limit && positions ? MIN(limit, positions) : MAX(limit, positions);
}

static Status make_embedder(const Bundle *bundle) {
    BundleParts *parts = bundle->parts;
    TRY(check_side_files(parts));
    SCOPED_MODEL Model *copy = nullptr;
    Description about = bundle->about;
    about.form = FORM_EMBEDDER;
    if (parts->checkpoint && graph_find_input(bundle->model->graph, "decoder_input_ids") >= 0)
        TRY(bundle_build_form(bundle, &about, &copy));
    else
        TRY(model_clone(bundle->model, &copy));
    TRY_IN(append_pooling(copy, &parts->sentence, &about), "%s", bundle->name);
    parts->embedder = copy;
    copy = nullptr;
    return OK;
}

Status bundle_embedder(const Bundle *bundle, const Model **model, const char **output) {
    BundleParts *parts = bundle->parts;
    *model = bundle->model;
    if ((*output = bundle->about.tensors[ROLE_SENTENCE_EMBEDDING])) return OK;
    *output = role_name(ROLE_SENTENCE_EMBEDDING);
    pthread_mutex_lock(&parts->lock);
    Status status = parts->embedder ? OK : make_embedder(bundle);
    *model = parts->embedder;
    pthread_mutex_unlock(&parts->lock);
    return status;
}

Status bundle_build_form(const Bundle *bundle, Description *about, Model **model) {
    const BundleParts *parts = bundle->parts;
    if (!parts->checkpoint || (!task_generates(about->task) && about->form != FORM_EMBEDDER))
        return fail(ERR_UNSUPPORTED, "%s is not the checkpoint of a model that generates text",
                    bundle->name);
    SCOPED_MODEL Model *built = nullptr;
    TRY(model_create(&built));
    TRY(family_build(parts->family, parts->config, parts->checkpoint, about, built));
    *model = built;
    built = nullptr;
    return OK;
}

Status bundle_require_one_graph(const Bundle *bundle) {
    if (!bundle->encoder) return OK;
    return fail(ERR_UNSUPPORTED,
                "%s keeps its encoder in a file of its own: name one of its files, or export its "
                "checkpoint to one file",
                bundle->name);
}

// A search's inputs go by position, since they may have been renamed.
static void explain_beams(const Bundle *bundle, const Tensor *inputs) {
    enum { BEAMS_INPUT = 2 };
    const Graph *graph = bundle->model->graph;
    if (bundle->about.form != FORM_SEARCH || graph->inputs.count <= BEAMS_INPUT) return;
    const Tensor *given = &inputs[BEAMS_INPUT];
    if (given->rank != 0 || (given->type != TYPE_INT64 && given->type != TYPE_INT32)) return;
    long long beams = given->type == TYPE_INT64 ? *(int64_t *)given->data : *(int32_t *)given->data;
    if (beams < 1)
        error_set("%s is %lld, and must be at least 1", graph->inputs.items[BEAMS_INPUT]->name,
                  beams);
}

void bundle_explain_failure(const Bundle *bundle, const Tensor *inputs) {
    explain_beams(bundle, inputs);
    const char *name = bundle->about.tensors[ROLE_INPUT_IDS];
    size_t limit = bundle->about.position_limit;
    if (!name || !limit) return;
    const Tensor *ids = &inputs[graph_find_input(bundle->model->graph, name)];
    if (ids->type == TYPE_UNDEFINED || ids->rank < 2 || ids->rank > MAX_RANK) return;
    Dim length = ids->dims[ids->rank - 1];
    if (length > (Dim)limit)
        error_set("%s has %lld tokens a row, and the model's limit is %zu", name, (long long)length,
                  limit);
}
