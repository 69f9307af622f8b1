// The texts of a command: its arguments, or else a file or standard input.
#pragma once

#include "arguments.h"

typedef struct {
    const Arguments *arguments;
    sard_reader *reader; // nullptr when the texts are arguments
    sard_batch given;    // those, until they are handed out
    sard_text *repeats;  // of --query or --question
    size_t repeat_count;
} TextSource;

// Refuses flags that contradict each other, so call it before anything slow.
TextSource open_texts(const Arguments *arguments, Strings operands);
// Valid until the next call; its count is 0 at the end. With --query or --question, that is the
// first text of each pair. `lines` is nullptr for arguments.
sard_batch next_texts(TextSource *source);
void close_texts(TextSource *source);

// Every text in one batch, which lasts as long as the process.
sard_batch read_all_texts(const Arguments *arguments, Strings operands);
