// The part of an export that puts the search and the tokenizer inside the graph.
#pragma once

#include "convert/export.h"

// Refuses options that do not go with `search` or `text`.
Status check_one_file_options(const ExportOptions *options);

// The search of a checkpoint, under its generation config with the options' settings on top.
// `about` starts as a copy of the bundle's, and ends with that config.
Status build_search(const Bundle *bundle, const ExportOptions *options, Description *about,
                    Model **model);

// add_text_ends, with the bundle's tokenizer.
Status add_bundle_text(const Bundle *bundle, Model *model, Description *about);
