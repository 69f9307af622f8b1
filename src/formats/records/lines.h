// Lines of UTF-8 from a file descriptor.
#pragma once

#include "base/buffer.h"

// For one line, and for one row that spans several.
enum { MAX_RECORD_SIZE = 128 << 20 };

typedef struct {
    int descriptor;
    Buffer bytes;
    size_t start;    // of the next line in `bytes`
    size_t searched; // how much of that line is known to hold no line feed
    bool exhausted;  // the descriptor has no more
    size_t number;   // of the last line handed out
    uint64_t consumed;
} LineReader;

typedef enum { LINE_READ, LINE_NOT_YET, LINE_END } LineResult;

// The line comes without its ending or a byte-order mark, and lasts until the next call.
// LINE_NOT_YET comes only when told not to wait.
Status lines_next(LineReader *reader, bool wait, Span *line, LineResult *result);
