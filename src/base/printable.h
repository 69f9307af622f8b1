// Text from a file, made fit for a one-line message or a report.
#pragma once

// In place: a control character or line separator becomes a space, and a byte that is not UTF-8
// becomes a question mark.
void make_printable(char *text);
