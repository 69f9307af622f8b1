// Each target takes any bytes through one parser, and on through the code that trusts its result.
#pragma once

#include "base/arena.h"

typedef enum { SYNTAX_BYTES, SYNTAX_JSON, SYNTAX_COUNTED_JSON, SYNTAX_PROTOBUF } Syntax;

typedef struct {
    const char *name;
    Status (*parse)(Span input);
    Syntax syntax;
} Target;

// nullptr past the end.
const Target *target_at(size_t index);
// Ends the process if the input is refused with anything but one line of text.
Status target_run(const Target *target, Span input);

Status fuzz_onnx(Span input);
Status fuzz_config(Span input);
Status fuzz_tokenizer(Span input);
Status fuzz_records(Span input);

// A promise of the library, which no input may break.
#define PROMISE(condition) ((condition) ? (void)0 : broken_promise(#condition, __FILE__, __LINE__))
[[noreturn]] void broken_promise(const char *condition, const char *file, int line);

// Reads every byte, so that the sanitizer sees a range that is not there.
void touch(const void *data, size_t size);

// Writes a file into this process's folder, until the arena is freed.
const char *write_file(Arena *arena, const char *name, Span contents);
// Writes each file that follows a line "==> NAME <==", and leaves in *input what precedes them.
const char *write_folder(Arena *arena, Span *input);
