// Lets the program stop a long call. Each thread has its own hook, and team workers have none.
#pragma once

#include "base/error.h"
#include "base/util.h"

// nullptr removes the hook.
void interrupt_set(bool (*asked)(void *context), void *context);

// ERR_CANCELLED if the hook asks for it. A hook may ask only once, so never drop that status.
Status interrupt_poll(void);
// Polls every few milliseconds meanwhile.
Status interrupt_sleep(double seconds);

// These say nothing about the model or the input, so code that forgives a failure passes them on.
static inline bool status_ends_call(Status status) {
    return status == ERR_MEMORY || status == ERR_CANCELLED;
}
