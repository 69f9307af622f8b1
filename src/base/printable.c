#include "base/printable.h"

#include <utf8proc.h>

#include "base/util.h"

// Separators of lines, and the marks that reverse the order in which text is shown.
static bool steers(int32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void make_printable(char *text) {
    char *out = text;
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, end - at, &code);
        if (length > 0 && !steers(code)) {
            while (length--) *out++ = *at++;
        } else {
            *out++ = length > 0 ? ' ' : '?';
            at += MAX(length, 1);
        }
    }
    *out = '\0';
}
