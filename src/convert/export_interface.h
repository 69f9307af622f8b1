// Changes to a graph's inputs and outputs. Each keeps the description in step.
#pragma once

#include "convert/export.h"

// Keeps and orders the inputs that the options name.
Status select_inputs(Model *model, const ExportOptions *options, Description *about);
// Renames inputs, outputs and axes, in the options' order.
Status apply_renames(Model *model, const ExportOptions *options, Description *about);

// Whether the inputs to keep include a past.
bool selects_a_cache(const ExportOptions *options);
