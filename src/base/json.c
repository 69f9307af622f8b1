#include "base/json.h"

#include <errno.h>
#include <math.h>
#include <utf8proc.h>

#include "base/file.h"

static void delete_document(void *document) {
    cJSON_Delete(document);
}

static size_t line_of(Span text, const char *position) {
    size_t line = 1;
    for (const char *at = text.data; at < position; at++) line += *at == '\n';
    return line;
}

static bool is_too_deep(Span text, const char *position) {
    ptrdiff_t depth = 0;
    bool in_string = false;
    for (const char *at = text.data; at < position; at += 1 + (*at == '\\')) {
        in_string ^= *at == '"';
        if (!in_string) depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    }
    return depth >= CJSON_NESTING_LIMIT;
}

Status json_parse(Arena *arena, Span text, cJSON **document) {
    const char *end = text.data, *limit = text.data + text.size;
    errno = 0; // cJSON does not say why it failed
    *document = cJSON_ParseWithLengthOpts(text.data, text.size, &end, false);
    if (!*document && errno == ENOMEM) return fail(ERR_MEMORY, "out of memory");
    if (*document) {
        TRY(arena_defer(arena, delete_document, *document));
        while (end < limit && (*end == ' ' || (*end >= '\t' && *end <= '\r'))) end++;
        if (end == limit) return OK;
    }
    if (is_too_deep(text, end))
        return fail(ERR_UNSUPPORTED, "the JSON nests more than %d deep on line %zu",
                    CJSON_NESTING_LIMIT, line_of(text, end));
    return fail(ERR_INVALID, "invalid JSON on line %zu", line_of(text, end));
}

Status json_load(Arena *arena, const char *path, cJSON **document) {
    SCOPED_ARENA Arena mapping = {};
    Span text;
    TRY(file_map(&mapping, path, &text));
    TRY_IN(json_parse(arena, text, document), "%s", path);
    return OK;
}

const cJSON *json_get(const cJSON *object, const char *key) {
    if (!cJSON_IsObject(object)) return nullptr;
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(member) ? nullptr : member;
}

static Status wrong_type(const char *key, const char *expected) {
    return fail(ERR_INVALID, "\"%s\" must be %s", key, expected);
}

Status json_bool(const cJSON *object, const char *key, bool *value) {
    const cJSON *member = json_get(object, key);
    if (!member) return OK;
    if (!cJSON_IsBool(member)) return wrong_type(key, "true or false");
    *value = cJSON_IsTrue(member);
    return OK;
}

Status json_int(const cJSON *object, const char *key, int64_t *value) {
    const cJSON *member = json_get(object, key);
    if (!member) return OK;
    double number = member->valuedouble;
    if (!cJSON_IsNumber(member) || number != floor(number) || fabs(number) > 0x1p53)
        return wrong_type(key, "a whole number below 2^53");
    *value = (int64_t)number;
    return OK;
}

Status json_number(const cJSON *object, const char *key, double *value) {
    const cJSON *member = json_get(object, key);
    if (!member) return OK;
    if (!cJSON_IsNumber(member)) return wrong_type(key, "a number");
    *value = member->valuedouble;
    return OK;
}

Status json_string(const cJSON *object, const char *key, const char **value) {
    const cJSON *member = json_get(object, key);
    if (!member) return OK;
    if (!cJSON_IsString(member)) return wrong_type(key, "a string");
    *value = member->valuestring;
    return OK;
}

// cJSON's printer cannot take a length, and texts may hold NUL.
Status json_append_string(Buffer *out, Span text) {
    buffer_append(out, "\"", 1);
    size_t plain = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte != '"' && byte != '\\' && byte < 0x7f) continue;
        int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text.data + i,
                                                   (utf8proc_ssize_t)(text.size - i), &code);
        if (length > 1) {
            i += (size_t)length - 1;
            continue;
        }
        buffer_append(out, text.data + plain, i - plain);
        plain = i + 1;
        if (byte == '"' || byte == '\\')
            buffer_printf(out, "\\%c", byte);
        else if (byte == '\n' || byte == '\t')
            buffer_append(out, byte == '\n' ? "\\n" : "\\t", 2);
        else
            buffer_printf(out, "\\u%04x", length > 0 ? byte : 0xFFFD);
    }
    if (plain < text.size) buffer_append(out, text.data + plain, text.size - plain);
    return buffer_append(out, "\"", 1);
}
