// Failures are a status plus a one-line message that is kept per thread.
#pragma once

typedef enum {
    OK = 0,
    ERR_MEMORY,
    ERR_IO,
    ERR_NOT_FOUND,
    ERR_NETWORK,
    ERR_INVALID,     // malformed data: a file, a tensor, a text
    ERR_UNSUPPORTED, // well formed, but beyond what sard implements or past a stated limit
    ERR_ARGUMENT,    // a wrong call
    ERR_MISMATCH,    // a check found different results
    ERR_CANCELLED,
} Status;

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// Control characters become spaces, so that a name from a file cannot steer a terminal.
void error_set(const char *format, ...) PRINTF_LIKE(1);
// Turns the message into "context: message".
void error_prefix(const char *format, ...) PRINTF_LIKE(1);
const char *error_message(void);

// A macro, so that static analysis sees which status comes back.
#define fail(status, ...) (error_set(__VA_ARGS__), (status))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status try_status = (call);                                                                \
        if (try_status != OK) return try_status;                                                   \
    } while (0)

// TRY that says where the failure happened.
#define TRY_IN(call, ...)                                                                          \
    do {                                                                                           \
        Status try_status = (call);                                                                \
        if (try_status != OK) return error_prefix(__VA_ARGS__), try_status;                        \
    } while (0)

// For allocators, which set the message and return nullptr.
#define TRY_ALLOC(pointer)                                                                         \
    do {                                                                                           \
        if (!(pointer)) return ERR_MEMORY;                                                         \
    } while (0)

// Calls release(&variable) when the variable leaves its scope, which makes TRY safe after it.
#define SCOPED(release) __attribute__((cleanup(release)))
