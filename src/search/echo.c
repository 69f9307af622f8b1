#include "search/echo.h"

static void improve_echo(TokenSpan text, TokenSpan earlier, Echo *best) {
    const int32_t *last = text.ids + text.count - 1;
    for (size_t next = earlier.count; next-- > 1 && best->length < LONGEST_MATCH;) {
        size_t length = 0, most = MIN(MIN(next, text.count), LONGEST_MATCH);
        while (length < most && earlier.ids[next - 1 - length] == *(last - length)) length++;
        if (length > best->length) *best = (Echo){length, earlier.ids[next]};
    }
}

Echo find_echo(TokenSpan text, TokenSpan source) {
    Echo best = {};
    improve_echo(text, text, &best);
    improve_echo(text, source, &best);
    return best;
}
