#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/printable.h"

enum { MESSAGE_SIZE = 4096 };

static thread_local char message[MESSAGE_SIZE];

void error_set(const char *format, ...) {
    char text[MESSAGE_SIZE]; // the arguments may include the current message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    make_printable(text);
    memcpy(message, text, strlen(text) + 1);
}

void error_prefix(const char *format, ...) {
    char context[MESSAGE_SIZE / 4];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_set("%s: %s", context, message);
}

const char *error_message(void) {
    return message;
}
