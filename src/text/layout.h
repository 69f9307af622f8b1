// Where special tokens go around one text or two: the post-processor.
#pragma once

#include "base/json.h"

typedef struct {
    int32_t id;      // of a special token
    int8_t sequence; // which text goes here, or -1 for that token
    uint8_t type;
} LayoutItem;

typedef struct {
    LayoutItem items[16];
    size_t count;
} Template;

typedef struct {
    Template templates[2]; // for one text, and for a pair
    bool trims_offsets;    // they leave out the spaces at a token's ends
    bool keeps_first_space;
} Layout;

// `json` may be nullptr.
Status layout_parse(const cJSON *json, size_t vocabulary_size, Layout *layout);
