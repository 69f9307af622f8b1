#include "ops/constant.h"

const void *constant_publish(Constant *constant, Layout layout, void *copy) {
    void *first = nullptr;
    if (!atomic_compare_exchange_strong(&constant->copies[layout], &first, copy)) {
        slabs_give_back(copy);
        return first;
    }
    weight_release_pages(&constant->weight);
    return copy;
}

Status constant_tensor(Constant *constant, Tensor *tensor) {
    const Weight *weight = &constant->weight;
    *tensor = weight_peek(weight);
    if (!tensor->data) tensor->data = (void *)constant_copy(constant, LAYOUT_PLAIN);
    if (tensor->data) return OK;
    void *copy = constant_room(constant, weight_byte_size(weight));
    TRY_ALLOC(copy);
    weight_read(weight, 0, weight_count(weight), copy);
    tensor->data = (void *)constant_publish(constant, LAYOUT_PLAIN, copy);
    return OK;
}

void constant_free_copies(Constant *constant) {
    for (int layout = 0; layout < LAYOUT_COUNT; layout++) slabs_give_back(constant->copies[layout]);
}
