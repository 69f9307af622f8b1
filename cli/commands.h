// The commands, and the opening of the model that each starts with.
#pragma once

#include "arguments.h"

void export_command(const Arguments *arguments);
void verify_command(const Arguments *arguments);
void optimize_command(const Arguments *arguments);
void quantize_command(const Arguments *arguments);
void text_command(const Arguments *arguments);
void run_command(const Arguments *arguments);
void inspect_command(const Arguments *arguments);
void bench_command(const Arguments *arguments);

// `task` picks a checkpoint's head, and may be nullptr.
sard_open_options open_options(const Arguments *arguments, sard_purpose purpose, const char *task);
// Opens MODEL, which is standard input if it is "-".
sard_model *open_model(const Arguments *arguments, sard_purpose purpose, const char *task);
sard_session *open_session(const Arguments *arguments, const sard_model *model);

// Refuses more than `limit` words after MODEL.
void limit_operands(const Arguments *arguments, size_t limit);
