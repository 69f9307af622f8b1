#include "convert/verify_cases.h"

#include "base/map.h"
#include "convert/budget.h"
#include "ops/general/numbers.h"

// Sizes for the axes that a model leaves open. They differ, so that a mix-up of axes shows.
static const struct {
    Dim batch, length;
} recipes[] = {{1, 5}, {4, 7}};

enum { CHOICES = 2, CHANNELS = 3, IMAGE_SIDE = 32, MAX_MADE_UP_BYTES = 1 << 28 };
enum { MAX_BATCH_TEXTS = 8, MAX_BATCH_TOKENS = 128 };

int find_counterpart(const Subject *own, const char *name, const Subject *other, bool input) {
    Role role = description_role(own->about, name);
    if (role != ROLE_COUNT && other->about->tensors[role]) name = other->about->tensors[role];
    const Graph *graph = other->model->graph;
    return input ? graph_find_input(graph, name) : graph_find_output(graph, name);
}

Subject checked_subject(const Bundle *bundle, const VerifyOptions *options) {
    bool is_narrow = uses_budget(options) || precision_is_narrow(options->precision);
    return (Subject){bundle->model, &bundle->about, bundle->name, !is_narrow, options->precision};
}

// Node by node, quantized weights are widened, so the reference must widen them too.
Subject reference_subject(const Bundle *bundle, const VerifyOptions *options) {
    bool widens = uses_budget(options) || model_is_quantized(bundle->model);
    return (Subject){bundle->model, &bundle->about, bundle->name,
                     .precision = widens ? PRECISION_FLOAT32 : PRECISION_AS_WRITTEN};
}

Status turn_start(Turn *turn, const Subject *subject, Team *team) {
    turn->subject = subject;
    PlanOptions options = {subject->precision, subject->literal};
    TRY_IN(plan_create(subject->model, nullptr, &options, &turn->plan), "%s", subject->name);
    return executor_create(turn->plan, team, &turn->executor);
}

static Status release_weights(Graph *graph, void *unused) {
    (void)unused;
    for (size_t i = 0; i < graph->initializers.count; i++)
        weight_release_pages(graph->initializers.items[i]->weight);
    return OK;
}

void turn_end(Turn *turn) {
    if (turn->executor) executor_free(turn->executor);
    if (turn->plan) plan_free(turn->plan);
    if (turn->subject) graph_walk(turn->subject->model->graph, release_weights, nullptr);
}

// ---- Tensors

bool type_is_number(DataType type) {
    return type_is_float(type) || type_is_integer(type) || type == TYPE_BOOL;
}

static void set_number(Tensor *tensor, size_t index, double number) {
    if (type_is_number(tensor->type))
        convert_numbers(TYPE_FLOAT64, &number, tensor->type, element_at(tensor, index), 1);
}

static Status allocate(Arena *arena, Tensor *tensor) {
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    if (bytes > MAX_MADE_UP_BYTES)
        return fail(ERR_UNSUPPORTED, "an input of shape %s is too large to make up",
                    shape_text(tensor).text);
    TRY_ALLOC(tensor->data = arena_alloc(arena, bytes, 1));
    return OK;
}

static DataType input_type(const Value *input) {
    return input->declared && input->declared->type ? input->declared->type : TYPE_INT64;
}

// ---- Made-up inputs

// A number in [0, 1) that depends on nothing but its arguments.
static double random_share(const char *name, size_t recipe, size_t index) {
    uint64_t place[2] = {recipe, index};
    return (double)(hash_bytes(place, sizeof place, hash_bytes(name, strlen(name), 0)) >> 11) *
           0x1p-53;
}

// An axis's name is only a hint: a wrong guess makes the reference refuse the case.
static Dim open_axis_size(const Declaration *declared, int axis, Dim batch, Dim length) {
    const char *name = declared->dim_names[axis] ? declared->dim_names[axis] : "";
    if (axis == 0 && !strstr(name, "seq")) return batch;
    if (strstr(name, "past") && !strchr(name, '+')) return 0;
    if (strstr(name, "choices")) return CHOICES;
    if (declared->rank < 4 || !type_is_float(declared->type) || strstr(name, "seq")) return length;
    return axis == 1 ? CHANNELS : IMAGE_SIDE;
}

static Tensor made_up_shape(const Value *input, Dim batch, Dim length) {
    const Declaration *declared = input->declared;
    Tensor tensor = {input_type(input), 2, {batch, length}};
    if (!declared || declared->rank == RANK_UNKNOWN) return tensor;
    tensor.rank = declared->rank;
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.dims[axis] = declared->dims[axis] >= 0
                                ? declared->dims[axis]
                                : open_axis_size(declared, axis, batch, length);
    return tensor;
}

// The height of the lowest table in which the value picks rows; INT32_MAX if there is none.
static Dim table_height(const Value *value, int depth) {
    Dim height = INT32_MAX;
    for (const Use *use = value ? value->uses : nullptr; use; use = use->next) {
        const Node *node = use->node;
        const Weight *table = value_constant(node_input(node, 0));
        if (node_is(node, "Gather") && use->index == 1 && table && table->rank == 2)
            height = MIN(height, table->dims[0]);
        bool passes_on =
            node_is(node, "Flatten") || node_is(node, "Reshape") || node_is(node, "Cast");
        if (passes_on && use->index == 0 && depth > 0) {
            Dim further = table_height(node_output(node, 0), depth - 1);
            height = MIN(height, further);
        }
    }
    return height;
}

// Rows take turns: whole, padded on the right, on the left and inside.
static bool is_real_token(size_t row, size_t column, size_t length) {
    switch (length < 3 ? 0 : row % 4) {
    case 1: return column < length / 2;
    case 2: return column >= length / 3;
    case 3: return column != length / 2;
    default: return true;
    }
}

static double made_up_number(const Tensor *tensor, const char *meaning, Dim height, double random,
                             size_t index) {
    size_t length = tensor->rank ? (size_t)tensor->dims[tensor->rank - 1] : 1;
    if (strstr(meaning, "mask")) return is_real_token(index / length, index % length, length);
    if (type_is_float(tensor->type)) return 2 * random - 1;
    if (strstr(meaning, "position")) return (double)(index % length);
    if (tensor->type == TYPE_BOOL) return tensor_count(tensor) > 1 && random < 0.5;
    if (tensor->rank == 0) return 2; // a count, such as of beams or steps
    return random * (double)(height == INT32_MAX ? 2 : height);
}

static void fill_texts(Tensor *tensor) {
    static const char *const texts[] = {"This film is so bad", "Ünïcode, too.", "a", "Two  spaces"};
    for (size_t i = 0; i < tensor_count(tensor); i++)
        ((Span *)tensor->data)[i] = span_of(texts[i % COUNT_OF(texts)]);
}

static void fill_neutral(Tensor *tensor, Role role) {
    for (size_t i = 0; i < tensor_count(tensor); i++)
        set_number(tensor, i, role == ROLE_ATTENTION_MASK);
}

static bool has_neutral_value(Role role) {
    return role == ROLE_ATTENTION_MASK || role == ROLE_TOKEN_TYPE_IDS;
}

static Status make_up_input(const CaseMaker *maker, const Value *input, Arena *arena,
                            Tensor *tensor) {
    const Subject *subject = maker->subject, *reference = maker->reference;
    Dim length = recipes[maker->done].length, limit = (Dim)subject->about->position_limit;
    *tensor = made_up_shape(input, recipes[maker->done].batch, limit ? MIN(length, limit) : length);
    TRY(allocate(arena, tensor));
    if (tensor->type == TYPE_STRING) return fill_texts(tensor), OK;

    Role role = description_role(subject->about, input->name);
    int other = find_counterpart(subject, input->name, reference, true);
    if (other < 0 && has_neutral_value(role)) return fill_neutral(tensor, role), OK;
    Dim height = table_height(input, 2);
    Dim other_height =
        other < 0 ? height : table_height(reference->model->graph->inputs.items[other], 2);
    const char *meaning = role == ROLE_COUNT ? input->name : role_name(role);
    for (size_t i = 0; i < tensor_count(tensor); i++)
        set_number(tensor, i,
                   made_up_number(tensor, meaning, MIN(height, other_height),
                                  random_share(meaning, maker->done, i), i));
    return OK;
}

// ---- The user's texts

typedef struct {
    Encoding *rows;
    size_t count, length;
} TextBatch;

static Status encode_batch(CaseMaker *maker, Arena *arena, TextBatch *batch) {
    const VerifyOptions *options = maker->options;
    if (!maker->encoder) TRY(encoder_create(maker->tokenizer, &maker->encoder));
    bool pads = maker->subject->about->tensors[ROLE_ATTENTION_MASK] &&
                maker->reference->about->tensors[ROLE_ATTENTION_MASK];
    size_t max_texts = maker->all_at_once ? options->text_count : MAX_BATCH_TEXTS;
    TRY_ALLOC(batch->rows = arena_new(arena, Encoding, max_texts));
    do {
        size_t at = maker->done++;
        Encoding *row = &batch->rows[batch->count++];
        TRY_IN(encoder_encode(maker->encoder, options->texts[at],
                              options->second_texts ? &options->second_texts[at] : nullptr,
                              &(EncodeOptions){.max_length = maker->max_length}, row),
               "text %zu", at + 1);
        TRY_ALLOC(row->ids = arena_copy(arena, row->ids, row->count * sizeof *row->ids));
        TRY_ALLOC(row->type_ids = arena_copy(arena, row->type_ids, row->count));
        batch->length = MAX(batch->length, row->count);
    } while (pads && case_maker_has_more(maker) && batch->count < max_texts &&
             (maker->all_at_once || batch->count * batch->length < MAX_BATCH_TOKENS));
    return OK;
}

static Status input_from_texts(const CaseMaker *maker, const TextBatch *batch, const Value *input,
                               Arena *arena, Tensor *tensor) {
    Role role = description_role(maker->subject->about, input->name);
    if (role == ROLE_COUNT)
        return fail(ERR_UNSUPPORTED, "texts cannot fill the input \"%s\"", input->name);
    *tensor = (Tensor){input_type(input), 2, {(Dim)batch->count, (Dim)batch->length}};
    if (input->declared && input->declared->rank == 3)
        *tensor = (Tensor){tensor->type, 3, {1, tensor->dims[0], tensor->dims[1]}};
    TRY(allocate(arena, tensor));
    if (has_neutral_value(role) && !maker->reference->about->tensors[role])
        return fill_neutral(tensor, role), OK;

    int32_t pad_id = MAX(tokenizer_info(maker->tokenizer)->pad_id, 0);
    for (size_t i = 0; i < tensor_count(tensor); i++) {
        const Encoding *row = &batch->rows[i / batch->length];
        size_t at = i % batch->length;
        bool real = at < row->count;
        if (role == ROLE_INPUT_IDS) set_number(tensor, i, real ? row->ids[at] : pad_id);
        if (role == ROLE_ATTENTION_MASK) set_number(tensor, i, real);
        if (role == ROLE_TOKEN_TYPE_IDS) set_number(tensor, i, real ? row->type_ids[at] : 0);
    }
    return OK;
}

// ---- Cases

void case_maker_free(CaseMaker *maker) {
    if (maker->encoder) encoder_free(maker->encoder);
}

bool case_maker_has_more(const CaseMaker *maker) {
    return maker->done < (maker->tokenizer ? maker->options->text_count : COUNT_OF(recipes));
}

Status case_maker_next(CaseMaker *maker, Arena *arena, Tensor **inputs) {
    const Graph *graph = maker->subject->model->graph;
    TRY_ALLOC(*inputs = arena_new(arena, Tensor, graph->inputs.count));
    TextBatch batch = {};
    if (maker->tokenizer) TRY(encode_batch(maker, arena, &batch));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (input->weight) continue; // its default serves
        TRY(maker->tokenizer ? input_from_texts(maker, &batch, input, arena, &(*inputs)[i])
                             : make_up_input(maker, input, arena, &(*inputs)[i]));
    }
    if (!maker->tokenizer) maker->done++;
    return OK;
}

static Status convert_input(const Tensor *from, DataType type, Arena *arena, Tensor *to) {
    *to = *from;
    if (from->type == type || from->type == TYPE_UNDEFINED) return OK;
    if (!type_is_number(from->type) || !type_is_number(type))
        return fail(ERR_MISMATCH, "an input is %s, and the reference's is %s",
                    type_name(from->type), type_name(type));
    to->type = type;
    TRY(allocate(arena, to));
    convert_numbers(from->type, from->data, type, to->data, tensor_count(to));
    return OK;
}

Status reference_inputs(const Subject *subject, const Tensor *inputs, const Subject *reference,
                        Arena *arena, Tensor **mapped) {
    const Graph *graph = reference->model->graph;
    const char *ids = subject->about->tensors[ROLE_INPUT_IDS];
    TRY_ALLOC(*mapped = arena_new(arena, Tensor, graph->inputs.count));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Role role = description_role(reference->about, input->name);
        int own = find_counterpart(reference, input->name, subject, true);
        Tensor *tensor = &(*mapped)[i];
        if (own >= 0) {
            TRY(convert_input(&inputs[own], input_type(input), arena, tensor));
        } else if (ids && has_neutral_value(role)) {
            *tensor = inputs[graph_find_input(subject->model->graph, ids)];
            tensor->type = input_type(input);
            TRY(allocate(arena, tensor));
            fill_neutral(tensor, role);
        } else if (!input->weight) {
            return fail(ERR_MISMATCH, "%s lacks the input \"%s\" of %s", subject->name, input->name,
                        reference->name);
        }
    }
    return OK;
}
