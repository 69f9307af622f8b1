// Guesses the next token from an earlier place where the text so far ended in the same way.
#pragma once

#include "search/search.h"

enum { LONGEST_MATCH = 8 };

typedef struct {
    size_t length; // of the ending that was found again, up to LONGEST_MATCH; 0 for none
    int32_t token; // what came after it
} Echo;

// Looks in the text itself and in `source`. Of equal matches, the latest in the text wins.
Echo find_echo(TokenSpan text, TokenSpan source);
