// The description and the tokenizer, inside an ONNX file's metadata.
#pragma once

#include "families/description.h"
#include "text/tokenizer.h"

// Whether sard wrote this model's description, in any version of the format.
bool metadata_is_present(const Model *model);
bool metadata_has_tokenizer(const Model *model);

// The description as a JSON object.
Status metadata_append_description(Buffer *out, const Description *about);
// `tokenizer` may be nullptr.
Status metadata_write(Model *model, const Description *about, const Tokenizer *tokenizer);

// Refuses a later format than this release's.
Status metadata_read_description(Arena *arena, const Model *model, Description *about);
// ERR_NOT_FOUND when the model holds none.
Status metadata_read_tokenizer(Arena *arena, const Model *model, const Tokenizer **tokenizer);
