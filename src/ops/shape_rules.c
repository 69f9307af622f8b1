#include "ops/shape_rules.h"

#include <inttypes.h>

Status require_type(const Tensor *tensor, TypeSet allowed, const char *role) {
    if (!tensor || type_in(tensor->type, allowed)) return OK;
    return fail(ERR_UNSUPPORTED, "type %s is not supported for %s", type_name(tensor->type), role);
}

Status require_same_type(const Tensor *a, const Tensor *b) {
    if (!a || !b || a->type == b->type) return OK;
    return fail(ERR_INVALID, "inputs of types %s and %s must have one type", type_name(a->type),
                type_name(b->type));
}

Status require_rank(const Tensor *tensor, int least, int most, const char *role) {
    if (!tensor || (tensor->rank >= least && tensor->rank <= most)) return OK;
    const char *bound = least == most ? "" : tensor->rank < least ? "at least " : "at most ";
    return fail(ERR_INVALID, "%s must have %s%d axes, not shape %s", role, bound,
                tensor->rank < least ? least : most, shape_text(tensor).text);
}

Status require_scalar(const Tensor *tensor, const char *role) {
    for (int i = 0; tensor && i < tensor->rank; i++)
        if (!dims_may_be_equal(tensor->dims[i], 1))
            return fail(ERR_INVALID, "%s must be one element, not shape %s", role,
                        shape_text(tensor).text);
    return OK;
}

Status type_attribute(const Node *node, const char *name, DataType *type) {
    int64_t number = node_int(node, name, TYPE_UNDEFINED);
    if (number < 0 || number > INT32_MAX)
        return fail(ERR_INVALID, "'%s' is %" PRId64 ", which is no type", name, number);
    if (number != TYPE_UNDEFINED) *type = (DataType)number;
    return OK;
}

void tensor_describe(Tensor *tensor, DataType type, int rank, const Dim *dims) {
    tensor->type = type;
    tensor->rank = rank;
    for (int i = 0; i < rank; i++) tensor->dims[i] = dims ? dims[i] : DIM_UNKNOWN;
}

Status check_result_rank(int64_t rank) {
    if (rank <= MAX_RANK) return OK;
    return fail(ERR_UNSUPPORTED, "the result has %" PRId64 " axes; the limit is %d", rank,
                MAX_RANK);
}

Status normalize_axis(int64_t axis, int rank, int *normal) {
    if (axis < -rank || axis >= rank)
        return fail(ERR_INVALID, "axis %" PRId64 " is out of range for %d axes", axis, rank);
    *normal = (int)(axis < 0 ? axis + rank : axis);
    return OK;
}

bool shapes_may_be_equal(const Tensor *a, const Tensor *b) {
    if (a->rank != b->rank) return a->rank == RANK_UNKNOWN || b->rank == RANK_UNKNOWN;
    for (int i = 0; i < a->rank; i++)
        if (!dims_may_be_equal(a->dims[i], b->dims[i])) return false;
    return true;
}

bool dim_unify(Dim a, Dim b, Dim *dim) {
    *dim = a == DIM_UNKNOWN || !dim_is_symbolic(b) ? b : a;
    return dims_may_be_equal(a, b);
}

bool dim_broadcast(Dim a, Dim b, Dim *dim) {
    if (a == b || b == 1)
        *dim = a;
    else if (a == 1)
        *dim = b;
    else if (dim_is_symbolic(a) && dim_is_symbolic(b))
        *dim = DIM_UNKNOWN;
    else
        return dim_unify(a, b, dim);
    return true;
}

Dim dim_add(Dim a, Dim b) {
    if (a == 0 || b == 0) return a == 0 ? b : a;
    Dim sum;
    if (dim_is_symbolic(a) || dim_is_symbolic(b) || ckd_add(&sum, a, b)) return DIM_UNKNOWN;
    return sum;
}

Dim dim_multiply(Dim a, Dim b) {
    if (a == 0 || b == 0) return 0;
    if (a == 1 || b == 1) return a == 1 ? b : a;
    Dim product;
    if (dim_is_symbolic(a) || dim_is_symbolic(b) || ckd_mul(&product, a, b)) return DIM_UNKNOWN;
    return product;
}

Dim dims_symbolic_product(const Dim *dims, int from, int to) {
    Dim product = 1;
    for (int i = from; i < to; i++) product = dim_multiply(product, dims[i]);
    return product;
}

Status broadcast_into(Tensor *shape, int rank, const Dim *dims) {
    Dim merged[MAX_RANK];
    int merged_rank = MAX(shape->rank, rank);
    for (int back = 1; back <= merged_rank; back++) {
        Dim a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        Dim b = back <= rank ? dims[rank - back] : 1;
        if (!dim_broadcast(a, b, &merged[merged_rank - back]))
            return fail(ERR_INVALID, "shapes %s and %s do not broadcast", shape_text(shape).text,
                        dims_text(rank, dims).text);
    }
    tensor_describe(shape, shape->type, merged_rank, merged);
    return OK;
}

Status require_broadcasts_to(const Tensor *tensor, const Tensor *target, const char *role) {
    if (!tensor) return OK;
    bool fits = tensor->rank <= target->rank;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        Dim dim = tensor->dims[tensor->rank - back];
        fits = dim == 1 || dims_may_be_equal(dim, target->dims[target->rank - back]);
    }
    if (fits) return OK;
    return fail(ERR_INVALID, "%s has shape %s, which does not broadcast to %s", role,
                shape_text(tensor).text, shape_text(target).text);
}

bool short_list_is_known(const ShortList *list) {
    for (int i = 0; i < list->count; i++)
        if (dim_is_symbolic(list->items[i])) return false;
    return list->count != COUNT_UNKNOWN;
}

static Status set_list_count(ShortList *list, const char *name, size_t count) {
    if (count > MAX_SHORT_LIST)
        return fail(ERR_UNSUPPORTED, "'%s' has %zu entries; the limit is %d axes", name, count,
                    MAX_RANK);
    list->count = (int)count;
    return OK;
}

Status short_list_from_tensor(const Tensor *tensor, const char *name, ShortList *list) {
    list->given = tensor != nullptr;
    list->count = 0;
    if (!tensor) return OK;
    TRY(require_type(tensor, TYPES_INDEX, name));
    TRY(require_rank(tensor, 0, 1, name));
    Dim count = tensor->rank ? tensor->dims[0] : 1;
    list->count = COUNT_UNKNOWN;
    if (!dim_is_symbolic(count)) TRY(set_list_count(list, name, (size_t)count));
    for (int i = 0; i < list->count; i++)
        list->items[i] = tensor->data ? tensor_index_at(tensor, (size_t)i) : DIM_UNKNOWN;
    return OK;
}

Status short_list_of_sizes(const Tensor *tensor, const char *name, ShortList *list) {
    TRY(short_list_from_tensor(tensor, name, list));
    for (int i = 0; i < list->count; i++)
        if (list->items[i] < 0 && !dim_is_symbolic(list->items[i]))
            return fail(ERR_INVALID, "size %" PRId64 " in %s is negative", list->items[i], name);
    return check_result_rank(list->count);
}

Status short_list_from_attribute(const Node *node, const char *name, ShortList *list) {
    const Attribute *attribute = node_attribute(node, name, ATTRIBUTE_INTS);
    list->given = attribute != nullptr;
    TRY(set_list_count(list, name, attribute ? attribute->count : 0));
    if (attribute) copy_bytes(list->items, attribute->integers, attribute->count * sizeof(int64_t));
    return OK;
}

Status short_list_by_opset(const OpCall *call, const char *name, int input, int input_since,
                           ShortList *list) {
    const Node *node = call->node;
    if (node->opset < input_since) {
        if (op_input(call, input))
            return fail(ERR_INVALID, "'%s' is an attribute before opset %d", name, input_since);
        return short_list_from_attribute(node, name, list);
    }
    if (node_attribute(node, name, ATTRIBUTE_INTS))
        return fail(ERR_INVALID, "'%s' is an input from opset %d on", name, input_since);
    return short_list_from_tensor(op_input(call, input), name, list);
}

Status short_list_axis_mask(const ShortList *axes, int rank, unsigned *mask) {
    *mask = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        TRY(normalize_axis(axes->items[i], rank, &axis));
        if (*mask >> axis & 1) return fail(ERR_INVALID, "axis %d is listed twice", axis);
        *mask |= 1U << axis;
    }
    return OK;
}
