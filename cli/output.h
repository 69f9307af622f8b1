// Where results go, and how text from models and inputs is shown.
#pragma once

#include <stdio.h>
#include <string.h>

#include "sard.h"

// Print to `stream`. It must not move while open.
typedef struct {
    FILE *stream;
    char *pending;
    size_t pending_size;
    sard_file *file; // nullptr for standard output
} Output;

// A path that is nullptr or "-" is standard output. A file appears whole on closing, or not at all.
void output_start(Output *output, const char *path);
// Sends on what has been printed.
void output_send(Output *output);
void output_finish(Output *output);

bool is_standard_stream(const char *path);
// A sard_write_function that dies on failure.
int write_standard_output(void *context, const void *data, size_t size);

static inline sard_text text_from(const char *text) {
    return (sard_text){text, strlen(text)};
}

// These escape control characters and whatever is not UTF-8, so that it cannot steer a terminal.
void print_safely(FILE *stream, sard_text text);
void print_with_newlines(FILE *stream, sard_text text);
void print_json_string(FILE *stream, sard_text text);
// For lines that the library has laid out, as text or as JSON.
void print_lines(FILE *stream, const char *lines, bool json);

// With the digits to give back the same float. JSON has no word for infinity or NaN but null.
void print_float(FILE *stream, float number, bool json);
// The first `limit` bytes or a little less, so as not to split a character.
sard_text text_prefix(sard_text text, size_t limit);
