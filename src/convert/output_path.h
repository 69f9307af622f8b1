#pragma once

#include "families/bundle.h"

// NAME-SUFFIX.onnx: beside the model's file or checkpoint folder, or in the working folder for a
// hub model. A folder has no ".onnx".
Status default_output_path(const Bundle *bundle, const char *suffix, bool is_folder, Arena *arena,
                           const char **path);
