#include "targets.h"

#include <sard.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "formats/checkpoint.h"
#include "formats/npy.h"

void broken_promise(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: broken promise: %s (%s)\n", file, line, condition, error_message());
    abort();
}

void touch(const void *data, size_t size) {
    static char copy[1 << 12];
    for (size_t at = 0; at < size; at += sizeof copy)
        memcpy(copy, (const char *)data + at, MIN(size - at, sizeof copy));
    __asm__("" : : "r"(copy) : "memory");
}

static void touch_weight(Weight weight) {
    enum { SAMPLE = 64, WIDEST = 16 };
    alignas(WIDEST) char elements[SAMPLE * WIDEST];
    size_t count = weight_count(&weight), taken = MIN(count, SAMPLE);
    weight_read(&weight, 0, taken, elements);
    weight_read(&weight, count - taken, taken, elements);
}

// The formats are told apart by their contents, so these targets differ in their seeds alone.
static Status fuzz_weights(Span input) {
    SCOPED_ARENA Arena arena = {};
    const Checkpoint *checkpoint;
    write_folder(&arena, &input); // the shards of an index
    TRY(checkpoint_open_file(&arena, write_file(&arena, "weights", input), &checkpoint));
    for (size_t i = 0; i < checkpoint_count(checkpoint); i++) {
        const NamedWeight *named = checkpoint_at(checkpoint, i);
        PROMISE(checkpoint_find(checkpoint, named->name) == &named->weight);
        touch_weight(named->weight);
        if (type_is_float(named->weight.type)) touch_weight(weight_as_float32(named->weight));
    }
    return OK;
}

static Status fuzz_npy(Span input) {
    SCOPED_ARENA Arena arena = {};
    NpyArrays arrays, again;
    TRY(npy_parse(&arena, input, &arrays));
    for (size_t i = 0; i < arrays.count; i++) {
        const Tensor *tensor = &arrays.items[i].tensor;
        SCOPED_BUFFER Buffer written = {};
        TRY(npy_write(buffer_sink(&written), tensor));
        PROMISE(npy_parse(&arena, buffer_span(&written), &again) == OK);
        PROMISE(tensor_same_shape(tensor, &again.items->tensor));
    }
    return OK;
}

const Target *target_at(size_t index) {
    static const Target targets[] = {
        {"onnx", fuzz_onnx, SYNTAX_PROTOBUF},   {"safetensors", fuzz_weights, SYNTAX_COUNTED_JSON},
        {"pickle", fuzz_weights, SYNTAX_BYTES}, {"keras", fuzz_weights, SYNTAX_BYTES},
        {"npy", fuzz_npy, SYNTAX_BYTES},        {"tokenizer", fuzz_tokenizer, SYNTAX_JSON},
        {"config", fuzz_config, SYNTAX_JSON},   {"records", fuzz_records, SYNTAX_BYTES},
    };
    return index < COUNT_OF(targets) ? &targets[index] : nullptr;
}

// A Loop may be endless. The library asks about once for each node that it rewrites or runs.
enum { MAX_ASKS = 30000 };

static bool has_run_long(void *asked) {
    return ++*(size_t *)asked > MAX_ASKS;
}

Status target_run(const Target *target, Span input) {
    size_t asked = 0;
    sard_set_interrupt(has_run_long, &asked);
    error_set("%s", "");
    Status status = target->parse(input);
    sard_set_interrupt(nullptr, nullptr);
    // Otherwise two rewrites are undoing each other.
    PROMISE(asked <= MAX_ASKS || input.size > 4096 || target->parse != fuzz_onnx ||
            memmem(input.data, input.size, "Loop", 4));
    PROMISE(status == OK || *error_message());
    for (const char *at = error_message(); *at; at++) PROMISE((unsigned char)*at >= ' ');
    return status;
}
