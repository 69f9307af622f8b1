#include "base/interrupt.h"

#include "base/clock.h"

#define LONGEST_NAP 0.02

static _Thread_local struct {
    bool (*asked)(void *context);
    void *context;
} hook;

void interrupt_set(bool (*asked)(void *context), void *context) {
    hook.asked = asked;
    hook.context = context;
}

Status interrupt_poll(void) {
    return hook.asked && hook.asked(hook.context) ? fail(ERR_CANCELLED, "interrupted") : OK;
}

Status interrupt_sleep(double seconds) {
    for (double end = clock_seconds() + seconds; seconds > 0; seconds = end - clock_seconds()) {
        TRY(interrupt_poll());
        nanosleep(&(struct timespec){.tv_nsec = (long)(MIN(seconds, LONGEST_NAP) * 1e9)}, NULL);
    }
    return OK;
}
