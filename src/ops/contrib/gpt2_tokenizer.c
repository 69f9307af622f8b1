// GPT2Tokenizer: strings to ids and a mask, both padded on the right with zeros.
#include "ops/contrib/contrib.h"
#include "text/plain_bpe.h"

static Status parse_tokenizer(const Node *node, void *params) {
    lazy_tables_start(params);
    int64_t padding = node_int(node, "padding_length", -1);
    if (padding == 0 || padding < -1)
        return fail(ERR_INVALID, "'padding_length' must be -1 or above 0");
    if (!node_string(node, "vocab", "").size || !node_string(node, "merges", "").size)
        return fail(ERR_INVALID, "'vocab' or 'merges' is missing");
    if (node_string(node, "added_token", "").size)
        return fail(ERR_UNSUPPORTED, "'added_token' is not supported");
    if (!span_is(node_string(node, "model_name", "GPT2"), "GPT2"))
        return fail(ERR_UNSUPPORTED, "a 'model_name' other than GPT2 is not supported");
    return node_output(node, 2) ? fail(ERR_UNSUPPORTED, "offsets are not supported") : OK;
}

static Status shape_tokenizer(OpCall *call) {
    const Tensor *texts = call->inputs[0];
    TRY(require_type(texts, TYPE_SET(TYPE_STRING), "the input"));
    TRY(check_result_rank(texts->rank + 1));
    for (int i = 0; i < MIN(call->output_count, 2); i++) {
        tensor_describe(&call->outputs[i], TYPE_INT64, texts->rank, texts->dims);
        call->outputs[i].dims[call->outputs[i].rank++] = DIM_UNKNOWN;
    }
    return OK;
}

static Status read_tables(const Node *node, Arena *arena, const void **tables) {
    const PlainBpe *bpe;
    TRY(plain_bpe_parse(arena, node_string(node, "vocab", ""), node_string(node, "merges", ""),
                        &bpe));
    *tables = bpe;
    return OK;
}

// `ends` has the end of each row among the ids.
static Status fill_output(OpCall *call, int index, const IdList *ids, const size_t *ends,
                          size_t width) {
    Tensor *output = &call->outputs[index];
    output->dims[output->rank - 1] = (Dim)width;
    TRY(call->host->allocate(call->host, output));
    int64_t *element = output->data;
    size_t rows = tensor_count(call->inputs[0]);
    for (size_t row = 0, start = 0; row < rows; start = ends[row++])
        for (size_t at = start; at < start + width; at++)
            *element++ = at >= ends[row] ? 0 : index == 0 ? ids->items[at] : 1;
    return OK;
}

static Status run_tokenizer(OpCall *call) {
    const void *bpe;
    TRY(lazy_tables_get(call, read_tables, &bpe));
    const Span *texts = call->inputs[0]->data;
    size_t rows = tensor_count(call->inputs[0]), width = 0;
    size_t *ends = call->host->scratch(call->host, (rows + 1) * sizeof *ends);
    TRY_ALLOC(ends);
    SCOPED_ARRAY IdList ids = {};
    for (size_t row = 0, start = 0; row < rows; start = ends[row++]) {
        TRY_IN(plain_bpe_encode(bpe, up_to_nul(texts[row]), &ids), "text %zu", row + 1);
        ends[row] = ids.count;
        width = MAX(width, ids.count - start);
    }
    int64_t padding = node_int(call->node, "padding_length", -1);
    for (int i = 0; i < MIN(call->output_count, 2); i++)
        TRY(fill_output(call, i, &ids, ends, padding > 0 ? (size_t)padding : width));
    return OK;
}

const Operator OP_GPT2_TOKENIZER = {
    .name = "GPT2Tokenizer",
    .domain = CONTRIB_DOMAIN,
    .since = 1,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .flags = OP_ALLOCATES,
    .params_size = sizeof(LazyTables),
    .parse = parse_tokenizer,
    .release = lazy_tables_free,
    .shape = shape_tokenizer,
    .run = run_tokenizer,
};
