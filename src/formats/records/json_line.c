#include "formats/records/json_line.h"

#include <ctype.h>

#include "base/json.h"

// cJSON ends a string at NUL, so "\u0000" passes through it as a byte that UTF-8 never has.
static const char NUL_STAND_IN = '\xFF';

static Status not_an_object(void) {
    return fail(ERR_INVALID, "not valid JSON Lines, which has one whole object on each line");
}

static Status hide_nuls(Span line, Buffer *out) {
    enum { ESCAPE_SIZE = sizeof "\\u0000" - 1 };
    size_t copied = 0;
    for (size_t at = 0; at + 1 < line.size; at++) {
        if (line.data[at] != '\\' || line.data[++at] != 'u') continue;
        size_t escape = at - 1;
        for (size_t digit = at + 1; digit < escape + ESCAPE_SIZE; digit++) // cJSON reads junk as 0
            if (digit == line.size || !isxdigit((unsigned char)line.data[digit]))
                return not_an_object();
        if (memcmp(line.data + at + 1, "0000", 4) != 0) continue;
        buffer_append(out, line.data + copied, escape - copied);
        buffer_append(out, &NUL_STAND_IN, 1);
        copied = escape + ESCAPE_SIZE;
    }
    return buffer_append(out, line.data + copied, line.size - copied);
}

static void restore_nuls(char *text) {
    while ((text = strchr(text, NUL_STAND_IN))) *text++ = '\0';
}

Status json_line_read(Span line, const Columns *columns, Row *texts) {
    SCOPED_BUFFER Buffer source = {};
    TRY(hide_nuls(line, &source));
    SCOPED_ARENA Arena arena = {};
    cJSON *object, *member;
    Status status = json_parse(&arena, buffer_span(&source), &object);
    if (status == ERR_MEMORY) return status;
    if (status != OK || !cJSON_IsObject(object)) return not_an_object();

    SCOPED_ROW Row names = {};
    cJSON_ArrayForEach (member, object) TRY(row_add(&names, span_of(member->string)));
    size_t indices[MAX_RECORD_TEXTS];
    TRY(row_find_columns(&names, columns, indices));
    for (size_t i = 0; i < columns->count; i++) {
        const char *text = cJSON_GetStringValue(cJSON_GetArrayItem(object, (int)indices[i]));
        if (!text) return fail(ERR_INVALID, "\"%s\" must be a string", columns->names[i]);
        TRY(row_add(texts, span_of(text)));
    }
    restore_nuls(texts->bytes.data);
    return OK;
}
