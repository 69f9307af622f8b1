// Compares outputs, and keeps the score in a report.
#pragma once

#include "convert/verify.h"

// Adds an entry for an output. It lasts until the next one is added.
Status report_add_output(VerifyReport *report, const char *name, OutputCheck **check);

// `mask` is the attention mask of the case, or nullptr. Rows in which it masks every key are left
// out.
Status compare_output(VerifyReport *report, OutputCheck *check, const Tensor *actual,
                      const Tensor *expected, const Tensor *mask, const VerifyOptions *options);

// A name from a file must not steer a terminal.
void append_printable(Buffer *out, const char *text);

// Sets the verdict, and is ERR_MISMATCH if any output has a problem.
Status report_conclude(VerifyReport *report, const VerifyOptions *options);
