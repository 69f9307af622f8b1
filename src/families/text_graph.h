// Tokenizers as nodes: standard ones, around the text operators of onnxruntime-extensions.
#pragma once

#include "families/blocks.h"
#include "families/description.h"
#include "text/tokenizer.h"

// The value in a search with text that holds each row's new tokens.
#define NEW_IDS_NAME "new_ids"

typedef struct {
    size_t max_length; // longer texts are cut; 0 for no limit
    int64_t pad_id;
    bool pads_left;
    int64_t empty_id; // stands for a text that has no tokens; negative for nothing
} TokenRows;

typedef struct {
    Value *ids, *mask;
} Tokenized;

// From strings [batch] to two [batch, sequence].
Tokenized emit_tokenizer(Builder *builder, const Tokenizer *tokenizer, Value *texts,
                         TokenRows rows);

// From ids [batch, sequence] to valid UTF-8 [batch], without special tokens and unknown ids.
Value *emit_detokenizer(Builder *builder, const Tokenizer *tokenizer, Value *ids);

// How a tokenizer lays out a batch by itself. One that has no padding token pads as for
// generation: on the left, with its end token.
TokenRows token_rows_of(const Tokenizer *tokenizer, size_t max_length);

// Fills an empty model for TASK_TOKENIZER or TASK_DETOKENIZER.
Status build_text_part(Model *model, const Tokenizer *tokenizer, size_t max_length,
                       Description *about);

// Makes a model take strings in place of its ids and mask, and a search give strings too.
// `max_length` is the model's, as bundle_max_length gives it.
Status add_text_ends(Model *model, const Tokenizer *tokenizer, size_t max_length,
                     Description *about);

// Whether ONNX Runtime needs onnxruntime-extensions to run it.
bool model_needs_extensions(const Model *model);
