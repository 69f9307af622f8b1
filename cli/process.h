// How the command ends early, and what it says on standard error.
// Every failure ends the process, with one line and no unfinished file.
#pragma once

#include "sard.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2 };

void handle_signals(void);

void note(const char *format, ...) PRINTF_LIKE(1);
[[noreturn]] void die(int exit_status, const char *format, ...) PRINTF_LIKE(2);
// Dies with the library's message unless the status is SARD_OK.
void check(sard_status status);

// Zeroed memory that lasts as long as the process.
void *allocate(size_t count, size_t size);
char *format_text(const char *format, ...) PRINTF_LIKE(1);
// Makes room for one more item in an array from realloc, which holds `count` and may be nullptr.
void *grow(void *items, size_t count, size_t size);

// Draws a bar, on a terminal only. `total` is 0 when unknown.
void show_progress(const char *what, uint64_t done, uint64_t total);
void hide_progress(void);
void report_download(void *context, const char *file, uint64_t done, uint64_t total);

double seconds_now(void);
// "268.0 MB"
char *format_bytes(uint64_t bytes);
bool ends_with(const char *text, const char *suffix);
