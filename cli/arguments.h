// The command line. One table in arguments.c holds every flag, and each command names its own.
#pragma once

#include <stdio.h>

#include "sard.h"

typedef struct {
    const char **items;
    size_t count;
} Strings;

typedef struct {
    bool given;
    double value;
} Number;

typedef struct {
    sard_setting *items;
    size_t count;
} Settings;

// A flag that was not given is zero.
typedef struct {
    const char *command;
    const char *model;
    Strings operands; // what follows MODEL

    const char *task, *precision, *revision, *weights, *config, *tokenizer;
    size_t threads;
    bool json;
    const char *output;

    const char *input, *query, *question;
    Strings columns, pairs;
    size_t top, max_length, stride, max_answer_length;
    const char *prompt, *prompt_text, *aggregation_strategy;
    bool allow_no_answer, no_special_tokens;
    Settings settings;
    sard_piece_function stream; // no flag: set by a command that prints text as it comes
    void *stream_context;

    size_t opset;
    bool external_data, search, text;
    Strings inputs, renames;
    const char *against;
    Number rtol, atol;
    bool quantize;
    Number max_error, min_agreement;

    Strings outputs, tensors, shapes;
    bool no_rewrites, one_at_a_time, profile, load;
    size_t rounds;
    const char *checkpoint;
} Arguments;

typedef struct {
    const char *name, *operands, *summary;
    const char *flags; // the names of those that it takes, each followed by a space
    const char *examples;
    void (*run)(const Arguments *arguments);
} Command;

// `words` follow the command's name. Returns false if they ask for help.
bool parse_arguments(const Command *command, char **words, Arguments *arguments);
void print_command_help(FILE *stream, const Command *command);
