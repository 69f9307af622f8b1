// cmocka, and the assertions that every test needs.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // the library's own takes a status

#include "base/arena.h"

#define assert_ok(call) check_status((Status)(call), OK, nullptr, #call, __FILE__, __LINE__)
// The call fails with that status, and its message holds `words`.
#define assert_fails(call, status, words)                                                          \
    check_status((Status)(call), (Status)(status), words, #call, __FILE__, __LINE__)
void check_status(Status actual, Status expected, const char *words, const char *call,
                  const char *file, int line);

// A test without set-up: TEST(name) { ... }, listed as cmocka_unit_test(name).
#define TEST(name) static void name([[maybe_unused]] void **state)

// A seeded sequence: 32 random bits, and a number in [-1, 1).
uint32_t random_bits(uint64_t *seed);
float random_float(uint64_t *seed);

// A new folder, removed with its contents when the arena is freed.
const char *temporary_folder(Arena *arena);
void remove_tree(void *path);
// Creates missing folders.
void write_whole_file(const char *path, Span contents);

// The bytes that are allocated now. The function is nullptr without a sanitizer.
size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes")
    __attribute__((weak));
