#include "process.h"

#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "output.h"

enum { MESSAGE_SIZE = 8192, BAR_WIDTH = 24 };

static const char ERASE_LINE[] = "\r\033[K";
static bool bar_is_shown;

static void end_by_signal(int number) {
    sard_discard_unfinished_files();
    raise(number);
}

void handle_signals(void) {
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND}, old;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], nullptr, &old) == 0 &&
            old.sa_handler != SIG_IGN) // as under nohup
            sigaction(endings[i], &action, nullptr);
    // These two become errors from write, which say what went wrong.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    setvbuf(stderr, nullptr, _IOLBF, BUFSIZ);
}

static void say(const char *format, va_list arguments) {
    char message[MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    hide_progress();
    fputs("sard: ", stderr);
    print_safely(stderr, text_from(message));
    fputc('\n', stderr);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void die(int exit_status, const char *format, ...) {
    sard_discard_unfinished_files();
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    _exit(exit_status);
}

void check(sard_status status) {
    if (status == SARD_OK) return;
    die(status == SARD_ERROR_ARGUMENT ? EXIT_WRONG_CALL : EXIT_FAILED, "%s", sard_last_error());
}

void *grow(void *items, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0; // capacities are powers of two
    if (is_full) items = reallocarray(items, count ? 2 * count : 1, size);
    if (!items) die(EXIT_FAILED, "out of memory");
    return items;
}

void *allocate(size_t count, size_t size) {
    static void **blocks; // keeps them reachable, so that leak checkers report only real leaks
    static size_t block_count;
    void *block = calloc(count ? count : 1, size);
    if (!block) die(EXIT_FAILED, "out of memory");
    blocks = grow(blocks, block_count, sizeof *blocks);
    return blocks[block_count++] = block;
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = allocate(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void show_progress(const char *what, uint64_t done, uint64_t total) {
    static double last_drawn;
    if (!isatty(STDERR_FILENO) || (bar_is_shown && seconds_now() - last_drawn < 0.1)) return;
    last_drawn = seconds_now();
    bar_is_shown = true;
    fputs(ERASE_LINE, stderr);
    if (total) {
        double share = done < total ? (double)done / (double)total : 1;
        fputc('[', stderr);
        for (int i = 0; i < BAR_WIDTH; i++) fputc(i < (int)(share * BAR_WIDTH) ? '#' : '.', stderr);
        fprintf(stderr, "] %3.0f%% ", share * 100);
    }
    print_safely(stderr, text_from(what));
    fflush(stderr);
}

void hide_progress(void) {
    if (!bar_is_shown) return;
    bar_is_shown = false;
    fputs(ERASE_LINE, stderr);
    fflush(stderr);
}

void report_download(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)context;
    enum { WORTH_A_LINE = 10 * 1000 * 1000 };
    char what[80];
    snprintf(what, sizeof what, "%.36s %.1f MB", file, (double)done / 1e6);
    show_progress(what, done, total);
    if (total == 0 || done < total) return;
    hide_progress();
    if (total >= WORTH_A_LINE) note("fetched %s (%s)", file, format_bytes(total));
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

char *format_bytes(uint64_t bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < COUNT_OF(units); unit++) amount /= 1000;
    return format_text("%.*f %s", unit ? 1 : 0, amount, units[unit]);
}

bool ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}
