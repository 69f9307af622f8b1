// libFuzzer's entry points. SARD_FUZZ names the target, and SARD_FUZZ_SECONDS ends the run. Both
// that and a hang are measured in processor time, so that a busy machine changes neither.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

#include "mutate.h"

enum { HANG_SECONDS = 5 };

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed);

static const Target *target;
static double seconds_allowed;

static void report_hang(int signal) {
    (void)signal;
    abort(); // libFuzzer prints the stack, and saves the input
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *name = getenv("SARD_FUZZ"), *seconds = getenv("SARD_FUZZ_SECONDS");
    PROMISE(name);
    for (size_t i = 0; !target || !str_equal(name, target->name); i++)
        PROMISE(target = target_at(i));
    seconds_allowed = seconds ? strtod(seconds, nullptr) : 600;
    signal(SIGVTALRM, report_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {HANG_SECONDS}}, nullptr);
    target_run(target, (Span){data, size});
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){}, nullptr);
    return 0;
}

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
    if (seed % 64 == 0 && (double)clock() / CLOCKS_PER_SEC > seconds_allowed) {
        fprintf(stderr, "%s: nothing found in %.0f s\n", target->name, seconds_allowed);
        raise(SIGUSR1); // libFuzzer's way to stop with success
    }
    return mutate(target->syntax, data, size, capacity, seed);
}
