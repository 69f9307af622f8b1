#include "base/interrupt.h"

#include "base/clock.h"

static constexpr double LONGEST_NAP = 0.02;

static thread_local struct {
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
    double end = clock_seconds() + seconds;
    while (seconds > 0) {
        TRY(interrupt_poll());
        nanosleep(&(struct timespec){.tv_nsec = (long)(MIN(seconds, LONGEST_NAP) * 1e9)}, nullptr);
        seconds = end - clock_seconds();
    }
    return OK;
}
