#include "runtime/feed.h"

static bool fits_shape(const Tensor *tensor, const Declaration *declared) {
    if (declared->rank == RANK_UNKNOWN) return true;
    if (declared->rank != tensor->rank) return false;
    for (int i = 0; i < tensor->rank; i++)
        if (declared->dims[i] >= 0 && declared->dims[i] != tensor->dims[i]) return false;
    return true;
}

static Status widen(OpHost *host, const Tensor *narrow, Tensor *wide) {
    Tensor copy = *narrow;
    copy.type = TYPE_INT64;
    copy.data = copy.owner = nullptr;
    TRY(host->allocate(host, &copy));
    for (size_t i = 0, count = tensor_count(narrow); i < count; i++)
        ((int64_t *)copy.data)[i] = ((const int32_t *)narrow->data)[i];
    *wide = copy;
    return OK;
}

Status feed_input(OpHost *host, const Value *input, const Tensor *given, Tensor *fed) {
    static const Declaration ANYTHING = {.rank = RANK_UNKNOWN};
    static max_align_t no_elements;
    const Declaration *declared = input->declared ? input->declared : &ANYTHING;
    size_t bytes;
    TRY_IN(tensor_byte_size(given, &bytes), "input \"%s\"", input->name);
    if (bytes > 0 && !given->data)
        return fail(ERR_ARGUMENT, "input \"%s\" has no data", input->name);
    if (!fits_shape(given, declared))
        return fail(ERR_INVALID, "input \"%s\" has shape %s, but the model takes %s", input->name,
                    shape_text(given).text, dims_text(declared->rank, declared->dims).text);
    if (given->type == TYPE_INT32 && declared->type == TYPE_INT64) return widen(host, given, fed);
    if (declared->type != TYPE_UNDEFINED && declared->type != given->type)
        return fail(ERR_INVALID, "input \"%s\" is %s, but the model takes %s", input->name,
                    type_name(given->type), type_name(declared->type));
    *fed = *given;
    if (!fed->data) fed->data = &no_elements;
    host->retain(host, fed);
    return OK;
}
