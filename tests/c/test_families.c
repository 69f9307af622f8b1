#include <pthread.h>

#include "support/testing.h"

#include "base/file.h"
#include "convert/export.h"
#include "families/blocks.h"
#include "graph/check.h"
#include "graph/onnx.h"
#include "passes/lower.h"

#define MODELS FIXTURES "/models/"

static size_t count_nodes(const Graph *graph, const char *op_type) {
    size_t count = 0;
    for (const Node *node = graph->first; node; node = node->next) count += node_is(node, op_type);
    return count;
}

TEST(a_checkpoint_copies_no_weight_and_shares_one_mask) {
    SCOPED_BUNDLE Bundle *bundle = nullptr;
    assert_ok(bundle_open(MODELS "bert-bfloat16", nullptr, &bundle));
    const Graph *graph = bundle->model->graph;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const Weight *weight = graph->initializers.items[i]->weight;
        if (weight->type == TYPE_FLOAT32) assert_int_equal(weight->stored_type, TYPE_BFLOAT16);
    }
    const Value *mask = nullptr;
    for (const Node *node = graph->first; node; node = node->next) {
        if (!node_is(node, "Attention")) continue;
        if (mask) assert_ptr_equal(node->inputs[3], mask);
        mask = node->inputs[3];
    }
    assert_int_equal(count_nodes(graph, "Attention"), 2);
}

TEST(a_description_survives_the_file) {
    SCOPED_BUNDLE Bundle *checkpoint = nullptr;
    assert_ok(bundle_open(MODELS "sentence-mean", nullptr, &checkpoint));
    Bundle changed = *checkpoint;
    changed.about.sentence_limit = 9;
    changed.about.truncate_dim = 4;
    changed.about.lower_case = changed.about.pooling_skips_prompt = true;
    changed.about.score_activation = SCORE_IDENTITY;
    changed.about.prompts = &(Prompt){"a \"name\"", "{text: \n["};
    changed.about.prompt_count = 1;
    changed.about.default_prompt = "a \"name\"";

    SCOPED_MODEL Model *model = nullptr;
    ExportOptions options = {.renames = (const char *[]){"sentence_embedding=v"},
                             .rename_count = 1};
    assert_ok(export_model(&changed, &options, &model));
    SCOPED_BUFFER Buffer bytes = {};
    assert_ok(onnx_write(model, buffer_sink(&bytes)));
    SCOPED_BUNDLE Bundle *read = nullptr;
    assert_ok(bundle_open_bytes(buffer_span(&bytes), nullptr, nullptr, &read));

    const Description *about = &read->about;
    assert_int_equal(about->task, TASK_FEATURE_EXTRACTION);
    assert_string_equal(about->model_type, "bert");
    assert_string_equal(about->tensors[ROLE_SENTENCE_EMBEDDING], "v");
    assert_int_equal(about->position_limit, 48);
    assert_int_equal(about->truncate_dim, 4);
    assert_int_equal(about->score_activation, SCORE_IDENTITY);
    assert_true(about->lower_case && about->pooling_skips_prompt);
    assert_int_equal(about->prompt_count, 1);
    assert_string_equal(about->prompts[0].name, about->default_prompt);
    assert_string_equal(about->prompts[0].text, "{text: \n[");
    const Tokenizer *tokenizer;
    assert_ok(bundle_tokenizer(read, &tokenizer));
    assert_int_equal(bundle_max_length(read, tokenizer), 9);
}

typedef struct {
    const Bundle *bundle;
    const Tokenizer *tokenizer;
    const Model *embedder;
    Status status;
} FirstUse;

static void *use_bundle(void *context) {
    FirstUse *use = context;
    const char *output;
    use->status = bundle_tokenizer(use->bundle, &use->tokenizer);
    if (use->status == OK) use->status = bundle_embedder(use->bundle, &use->embedder, &output);
    return nullptr;
}

TEST(threads_share_what_is_made_on_first_use) {
    SCOPED_BUNDLE Bundle *bundle = nullptr;
    assert_ok(bundle_open(MODELS "roberta-base", nullptr, &bundle));
    FirstUse uses[4];
    pthread_t threads[COUNT_OF(uses)];
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        uses[i] = (FirstUse){bundle};
        assert_int_equal(pthread_create(&threads[i], nullptr, use_bundle, &uses[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(uses); i++) pthread_join(threads[i], nullptr);
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        assert_ok(uses[i].status);
        assert_ptr_equal(uses[i].tokenizer, uses[0].tokenizer);
        assert_ptr_equal(uses[i].embedder, uses[0].embedder);
    }
    assert_true(graph_find_output(uses[0].embedder->graph, "sentence_embedding") >= 0);
    assert_int_equal(graph_find_output(bundle->model->graph, "sentence_embedding"), -1);
}

static Builder start_model(Model **model, Value **x) {
    assert_ok(model_create(model));
    Builder builder = {.graph = (*model)->graph};
    Value *ids = declare_input(&builder, ROLE_INPUT_IDS, AXES(BATCH_AXIS, FIXED_AXIS(4)));
    *x = cast_to(&builder, ids, TYPE_FLOAT32);
    return builder;
}

TEST(lowering_reaches_nested_graphs) {
    SCOPED_MODEL Model *model = nullptr;
    Value *x;
    Builder builder = start_model(&model, &x);
    Builder branches[2] = {builder_nest(&builder, "then"), builder_nest(&builder, "else")};
    for (size_t i = 0; i < COUNT_OF(branches); i++) {
        Value *wider = insert_axes(&branches[i], x, INTS(0));
        emit_output(&branches[i], apply(&branches[i], "Gelu", wider, nullptr), nullptr, nullptr);
        assert_ok(branches[i].status);
    }
    Value *condition = cast_to(&builder, emit_int(&builder, 1), TYPE_BOOL);
    Value *y = emit(&builder, "If", VALUES(condition),
                    ATTRS(GRAPH_ATTR("then_branch", branches[0].graph),
                          GRAPH_ATTR("else_branch", branches[1].graph)));
    emit_output(&builder, y, "y", nullptr);
    assert_ok(builder.status);

    assert_ok(lower_model(model, 12));
    assert_ok(check_model(model));
    const Graph *branch = branches[1].graph;
    assert_int_equal(count_nodes(branch, "Gelu") + count_nodes(branch, "Identity"), 0);
    assert_int_equal(count_nodes(branch, "Erf"), 1);
    assert_non_null(node_attribute(branch->first, "axes", ATTRIBUTE_INTS));
}

TEST(lowering_refuses_what_it_cannot_spell) {
    static const char *const op_types[] = {"Softmax", "Trilu"};
    for (size_t i = 0; i < COUNT_OF(op_types); i++) {
        SCOPED_MODEL Model *model = nullptr;
        Value *x;
        Builder builder = start_model(&model, &x);
        AttributeList first_axis = ATTRS(INT_ATTR("axis", 0));
        emit_output(&builder, emit(&builder, op_types[i], VALUES(x), i ? NO_ATTRS : first_axis),
                    "y", nullptr);
        assert_ok(builder.status);
        assert_fails(lower_model(model, 12), ERR_UNSUPPORTED, op_types[i]);
    }
}

TEST(an_export_to_a_folder_is_checked_and_opens) {
    SCOPED_ARENA Arena arena = {};
    const char *folder = path_join(&arena, temporary_folder(&arena), "out/");
    SCOPED_BUNDLE Bundle *checkpoint = nullptr;
    assert_ok(bundle_open(MODELS "sentence-dense", nullptr, &checkpoint));
    SCOPED_EXPORT_REPORT ExportReport report = {};
    ExportOptions options = {.opset = 12, .external_data = true};
    assert_ok(export_bundle(checkpoint, folder, &options, &report));
    assert_true(report.check.passed && report.external_data && report.has_tokenizer);
    assert_int_equal(report.check.outputs.count, 2);

    SCOPED_BUNDLE Bundle *exported = nullptr;
    assert_ok(bundle_open(folder, nullptr, &exported));
    SCOPED_VERIFY_REPORT VerifyReport miss = {};
    assert_fails(verify_against(exported, MODELS "sentence-mean", nullptr, &miss), ERR_MISMATCH,
                 "last_hidden_state");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checkpoint_copies_no_weight_and_shares_one_mask),
        cmocka_unit_test(a_description_survives_the_file),
        cmocka_unit_test(threads_share_what_is_made_on_first_use),
        cmocka_unit_test(lowering_reaches_nested_graphs),
        cmocka_unit_test(lowering_refuses_what_it_cannot_spell),
        cmocka_unit_test(an_export_to_a_folder_is_checked_and_opens),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
