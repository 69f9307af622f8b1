// What the readers of the weight formats share.
#pragma once

#include "base/memory.h"
#include "formats/checkpoint.h"

enum { MAX_WEIGHTS = 100 * 1000, MAX_WEIGHT_NAME_SIZE = 1000 };

typedef struct {
    Arena *arena; // for all that must last: the list, names, and data that had to be unpacked
    ARRAY(NamedWeight) weights;
} WeightList;

// Copies the name.
Status weight_list_add(WeightList *list, Span name, Weight weight);

// Each adds the weights of one file, whose contents come from file_map.
Status safetensors_read(Span contents, WeightList *list);
Status pytorch_read_zip(Span contents, WeightList *list);
Status pytorch_read_legacy(Span contents, WeightList *list);
Status keras_read(Span contents, WeightList *list);
