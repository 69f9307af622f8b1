#include "tensors.h"

#include <cjson/cJSON.h>
#include <stdlib.h>

#include "output.h"
#include "process.h"

enum { MAX_INLINE_RANK = 8, DEFAULT_AXIS = 32 };

static const char SPACES[] = " \t\r\n";

static const sard_port *find_port(const sard_model *model, const char *name, bool is_input) {
    for (size_t i = 0;; i++) {
        const sard_port *port = is_input ? sard_model_input(model, i) : sard_model_output(model, i);
        if (!port || strcmp(port->name, name) == 0) return port;
    }
}

static void add_tensor(Tensors *tensors, sard_tensor tensor) {
    tensors->items = grow(tensors->items, tensors->count, sizeof *tensors->items);
    tensors->items[tensors->count++] = tensor;
}

static const sard_arrays *load_arrays(const char *path) {
    sard_arrays **kept = allocate(1, sizeof *kept);
    check(sard_arrays_load(path, kept));
    return *kept;
}

static const char *only_input(const sard_model *model, const char *path) {
    const char *name = nullptr;
    size_t required = 0;
    const sard_port *port;
    for (size_t i = 0; (port = sard_model_input(model, i)); i++)
        if (!port->optional) name = port->name, required++;
    if (required != 1) die(EXIT_WRONG_CALL, "say which input %s is, as NAME=%s", path, path);
    return name;
}

static void add_file(const sard_model *model, const char *path, Tensors *tensors) {
    const sard_arrays *arrays = load_arrays(path);
    const sard_tensor *array;
    for (size_t i = 0; (array = sard_arrays_get(arrays, i)); i++) {
        sard_tensor tensor = *array;
        if (!*tensor.name) tensor.name = only_input(model, path);
        // A file made for sard verify holds the expected outputs too.
        if (find_port(model, tensor.name, true) || !find_port(model, tensor.name, false))
            add_tensor(tensors, tensor);
    }
}

static sard_tensor named_array(const char *name, const char *path) {
    const sard_arrays *arrays = load_arrays(path);
    const sard_tensor *array;
    for (size_t i = 0; (array = sard_arrays_get(arrays, i)); i++) {
        if (strcmp(array->name, name) != 0 && sard_arrays_get(arrays, 1)) continue;
        sard_tensor tensor = *array;
        tensor.name = name;
        return tensor;
    }
    die(EXIT_FAILED, "%s holds no array '%s'", path, name);
}

// Reads a number, or nested lists of them. JSON would lose the low bits of a large integer.
typedef struct {
    const char *at;
    sard_tensor *tensor;
    int64_t shape[MAX_INLINE_RANK]; // -1 until the first list at that depth ends
    size_t count;
} Literal;

static bool take(Literal *literal, const char *word) {
    literal->at += strspn(literal->at, SPACES);
    bool found = strncmp(literal->at, word, strlen(word)) == 0;
    if (found) literal->at += strlen(word);
    return found;
}

static bool parse_literal(Literal *literal, int depth) {
    if (depth == literal->tensor->rank) {
        long double number = take(literal, "true");
        if (number == 0 && !take(literal, "false")) {
            char *end;
            number = strtold(literal->at, &end);
            if (end == literal->at) return false;
            literal->at = end;
        }
        return store_element(literal->tensor, literal->count++, number);
    }
    if (!take(literal, "[")) return false;
    int64_t length = 0;
    for (; !take(literal, "]"); length++)
        if ((length > 0 && !take(literal, ",")) || !parse_literal(literal, depth + 1)) return false;
    if (literal->shape[depth] < 0) literal->shape[depth] = length;
    return literal->shape[depth] == length;
}

static void read_numbers(const char *value, sard_tensor *tensor, int64_t *shape) {
    Literal literal = {value, tensor};
    while (tensor->rank < MAX_INLINE_RANK && take(&literal, "["))
        literal.shape[tensor->rank++] = -1;
    literal.at = value;
    tensor->data = allocate(strlen(value), sizeof(uint64_t));
    if (!parse_literal(&literal, 0) || literal.at[strspn(literal.at, SPACES)])
        die(EXIT_FAILED, "input '%s' takes an .npy file, or %s numbers in even lists, not '%s'",
            tensor->name, sard_type_name(tensor->type), value);
    memcpy(shape, literal.shape, sizeof literal.shape);
}

// One text as it stands, or a JSON list of them.
static void read_strings(const char *value, sard_tensor *tensor, int64_t *shape) {
    sard_text *texts = allocate(strlen(value), sizeof *texts);
    tensor->data = texts;
    texts[0] = text_from(value);
    if (strncmp(value, "[\"", 2) != 0) return;
    cJSON *list = cJSON_ParseWithOpts(value, nullptr, true);
    const cJSON *item = list ? list->child : nullptr;
    for (; item && cJSON_IsString(item); item = item->next)
        texts[shape[0]++] = text_from(format_text("%s", item->valuestring));
    if (!list || item) die(EXIT_FAILED, "input '%s' is no JSON list of strings", tensor->name);
    tensor->rank = 1;
    cJSON_Delete(list);
}

// Axes of size one go in front, as far as the input's rank asks.
static sard_tensor inline_tensor(const sard_model *model, const char *name, const char *value) {
    const sard_port *port = find_port(model, name, true);
    if (!port) return (sard_tensor){name}; // sard_run names the inputs that there are
    int64_t *shape = allocate(2 * MAX_INLINE_RANK, sizeof *shape);
    sard_tensor tensor = {name, port->type, .shape = shape += MAX_INLINE_RANK};
    if (port->type == SARD_STRING)
        read_strings(value, &tensor, shape);
    else
        read_numbers(value, &tensor, shape);
    for (; tensor.rank < port->rank && tensor.rank < MAX_INLINE_RANK; tensor.rank++) *--shape = 1;
    tensor.shape = shape;
    return tensor;
}

static bool is_array_file(const char *word) {
    return ends_with(word, ".npy") || ends_with(word, ".npz");
}

Tensors read_tensors(const sard_model *model, Strings words) {
    Tensors tensors = {};
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *equals = strchr(word, '=');
        if (!equals && !is_array_file(word))
            die(EXIT_WRONG_CALL, "'%s' is neither NAME=VALUE nor an .npy or .npz file", word);
        if (!equals) {
            add_file(model, word, &tensors);
            continue;
        }
        const char *name = format_text("%.*s", (int)(equals - word), word), *value = equals + 1;
        add_tensor(&tensors, is_array_file(value) ? named_array(name, value)
                                                  : inline_tensor(model, name, value));
    }
    return tensors;
}

// The sizes that `shapes` gives to a name, and how many; 0 if it gives none.
static int find_sizes(Strings shapes, const char *name, bool *used, int64_t *sizes) {
    for (size_t i = 0; name && i < shapes.count; i++) {
        size_t length = strlen(name);
        if (strncmp(shapes.items[i], name, length) != 0 || shapes.items[i][length] != '=') continue;
        used[i] = true;
        const char *at = shapes.items[i] + length;
        for (int count = 0; count < MAX_INLINE_RANK && (count == 0 || *at == 'x' || *at == ',');) {
            char *end;
            sizes[count] = strtoll(at + 1, &end, 10);
            if (end == at + 1 || sizes[count++] < 0) break;
            if (!*(at = end)) return count;
        }
        die(EXIT_WRONG_CALL, "--shape takes sizes such as %s=1x3x8, not %s", name, shapes.items[i]);
    }
    return 0;
}

static void choose_shape(const sard_port *port, Strings shapes, bool *used, sard_tensor *tensor) {
    int64_t *shape = allocate(MAX_INLINE_RANK, sizeof *shape), sizes[MAX_INLINE_RANK];
    tensor->shape = shape;
    if ((tensor->rank = find_sizes(shapes, port->name, used, shape))) return;
    if (port->rank < 0 || port->rank > MAX_INLINE_RANK)
        die(EXIT_WRONG_CALL, "input '%s' declares no shape, so it needs --shape", port->name);
    tensor->rank = port->rank;
    for (int axis = 0; axis < port->rank; axis++) {
        int count = find_sizes(shapes, port->axis_names[axis], used, sizes);
        if (count > 1) die(EXIT_WRONG_CALL, "the axis %s has one size", port->axis_names[axis]);
        int64_t fallback = axis == 0 ? 1 : DEFAULT_AXIS;
        shape[axis] = count ? sizes[0] : port->shape[axis] >= 0 ? port->shape[axis] : fallback;
    }
}

// Ones pass as token ids and as a mask, and floats spread over [-1, 1).
static void make_up_data(sard_tensor *tensor) {
    size_t count = element_count(tensor), size = sard_type_size(tensor->type);
    if (size == 0) die(EXIT_WRONG_CALL, "input '%s' cannot be made up", tensor->name);
    tensor->data = allocate(count, size);
    if (tensor->type == SARD_STRING || strstr(tensor->name, "type_ids")) return;
    bool is_mask = strstr(tensor->name, "mask") != nullptr;
    for (size_t i = 0; i < count; i++) {
        long double spread = (long double)((uint32_t)i * 2654435761U | 1) / 0x1p31L - 1;
        if (is_mask || !store_element(tensor, i, spread)) store_element(tensor, i, 1);
    }
}

void make_up_tensors(const sard_model *model, Strings shapes, Tensors *tensors) {
    bool *used = allocate(shapes.count, sizeof *used);
    const sard_port *port;
    for (size_t i = 0; (port = sard_model_input(model, i)); i++) {
        bool has_value = port->optional;
        for (size_t given = 0; given < tensors->count; given++)
            has_value |= strcmp(tensors->items[given].name, port->name) == 0;
        if (has_value) continue;
        sard_tensor tensor = {port->name, port->type};
        choose_shape(port, shapes, used, &tensor);
        make_up_data(&tensor);
        add_tensor(tensors, tensor);
    }
    for (size_t i = 0; i < shapes.count; i++)
        if (!used[i])
            die(EXIT_WRONG_CALL, "--shape %s names no made-up input or axis", shapes.items[i]);
}
