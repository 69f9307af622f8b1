#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_SIZE = 4096 };

static _Thread_local char message[MESSAGE_SIZE];

static void publish(const char *text) {
    size_t length = strlen(text);
    for (size_t i = 0; i <= length; i++) {
        unsigned char byte = (unsigned char)text[i];
        message[i] = (char)((byte != 0 && byte < ' ') || byte == 0x7f ? ' ' : byte);
    }
}

void error_set(const char *format, ...) {
    char text[MESSAGE_SIZE]; // the arguments may include the current message
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    publish(text);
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
