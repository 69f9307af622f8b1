// Tensors on the command line: from files, written inline or made up, and printed.
#pragma once

#include "arguments.h"

typedef struct {
    sard_tensor *items;
    size_t count;
} Tensors;

// Each word is NAME=FILE.npy, NAME=VALUE, an .npz file, or an .npy file for a model's only input.
// The tensors last as long as the process.
Tensors read_tensors(const sard_model *model, Strings words);

// Adds a made-up tensor for each input that has none. Each of `shapes` is INPUT=2x3 or AXIS=2.
void make_up_tensors(const sard_model *model, Strings shapes, Tensors *tensors);

size_t element_count(const sard_tensor *tensor);
// Converts to the tensor's type. False if that cannot hold the number.
bool store_element(const sard_tensor *tensor, size_t index, long double number);
void print_element(FILE *stream, const sard_tensor *tensor, size_t index, bool json);
