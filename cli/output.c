#include "output.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <utf8proc.h>

#include "process.h"

bool is_standard_stream(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

int write_standard_output(void *context, const void *data, size_t size) {
    (void)context;
    for (size_t done = 0; done < size;) {
        ssize_t count = write(STDOUT_FILENO, (const char *)data + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            die(EXIT_FAILED, "cannot write standard output: %s", strerror(errno));
    }
    return 0;
}

void output_start(Output *output, const char *path) {
    *output = (Output){};
    if (!is_standard_stream(path)) check(sard_file_create(path, &output->file));
    output->stream = open_memstream(&output->pending, &output->pending_size);
    if (!output->stream) die(EXIT_FAILED, "out of memory");
}

void output_send(Output *output) {
    if (fflush(output->stream) != 0 || ferror(output->stream)) die(EXIT_FAILED, "out of memory");
    if (output->file) {
        check(sard_file_write(output->file, output->pending, output->pending_size));
    } else if (output->pending_size) {
        hide_progress();
        write_standard_output(nullptr, output->pending, output->pending_size);
    }
    if (fseek(output->stream, 0, SEEK_SET) != 0) die(EXIT_FAILED, "out of memory");
}

void output_finish(Output *output) {
    output_send(output);
    if (output->file) check(sard_file_commit(output->file));
    sard_file_free(output->file);
    fclose(output->stream);
    free(output->pending);
}

enum { ESCAPE_AS_JSON = 1, ESCAPE_QUOTES = 2, KEEP_NEWLINES = 4 };

// Some readers end a line at the first two, and the rest reverse the order in which text is shown.
static bool breaks_layout(int32_t code) {
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static void print_escaped(FILE *stream, sard_text text, unsigned how) {
    for (size_t at = 0; at < text.size;) {
        const uint8_t *bytes = (const uint8_t *)text.data + at;
        int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate(bytes, (ptrdiff_t)(text.size - at), &code);
        bool is_valid = length > 0, is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
        at += is_valid ? (size_t)length : 1;
        if (!is_valid)
            fputs("\xef\xbf\xbd", stream); // the replacement character
        else if (code == '\n')
            fputs(how & KEEP_NEWLINES ? "\n" : "\\n", stream);
        else if (code == '\t')
            fputs("\\t", stream);
        else if (is_control)
            fprintf(stream, how & ESCAPE_AS_JSON ? "\\u%04x" : "\\x%02x", (unsigned)code);
        else if (breaks_layout(code))
            fprintf(stream, "\\u%04x", (unsigned)code);
        else if ((code == '"' || code == '\\') && how & ESCAPE_QUOTES)
            fprintf(stream, "\\%c", code);
        else
            fwrite(bytes, 1, (size_t)length, stream);
    }
}

void print_safely(FILE *stream, sard_text text) {
    print_escaped(stream, text, 0);
}

void print_with_newlines(FILE *stream, sard_text text) {
    print_escaped(stream, text, KEEP_NEWLINES);
}

void print_json_string(FILE *stream, sard_text text) {
    fputc('"', stream);
    print_escaped(stream, text, ESCAPE_AS_JSON | ESCAPE_QUOTES);
    fputc('"', stream);
}

void print_lines(FILE *stream, const char *lines, bool json) {
    print_escaped(stream, text_from(lines), KEEP_NEWLINES | (json ? ESCAPE_AS_JSON : 0));
    if (!ends_with(lines, "\n")) fputc('\n', stream);
}

void print_float(FILE *stream, float number, bool json) {
    if (json && !isfinite(number))
        fputs("null", stream);
    else
        fprintf(stream, "%.9g", (double)number);
}

sard_text text_prefix(sard_text text, size_t limit) {
    if (text.size <= limit) return text;
    while (limit > 0 && (text.data[limit] & 0xc0) == 0x80) limit--;
    return (sard_text){text.data, limit};
}
