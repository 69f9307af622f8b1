// StringRegexReplace: RE2's rules for replacing, on PCRE2's matcher.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "ops/contrib/contrib.h"
#include "text/unicode.h"

// Unlike RE2, PCRE2 backtracks, so one match is given bounds.
enum { MAX_STEPS = 10 * 1000 * 1000, MAX_HEAP_KIB = 64 * 1024 };

typedef struct {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    Span rewrite;
    bool replaces_all;
} Replacer;

static void replacer_free(Replacer *replacer) {
    pcre2_match_context_free(replacer->limits);
    pcre2_match_data_free(replacer->match);
    pcre2_code_free(replacer->code);
}

static Status fail_as_pcre(Status status, int error) {
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) status = ERR_MEMORY;
    PCRE2_UCHAR message[128];
    pcre2_get_error_message(error, message, sizeof message);
    return fail(status, "the pattern: %s", (const char *)message);
}

static Status compile(Span pattern, Replacer *replacer) {
    int error;
    PCRE2_SIZE offset;
    uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
    replacer->code =
        pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &error, &offset, nullptr);
    if (!replacer->code) return fail_as_pcre(ERR_INVALID, error);
    replacer->match = pcre2_match_data_create_from_pattern(replacer->code, nullptr);
    replacer->limits = pcre2_match_context_create(nullptr);
    if (!replacer->match || !replacer->limits) return fail(ERR_MEMORY, "out of memory");
    pcre2_set_match_limit(replacer->limits, MAX_STEPS);
    pcre2_set_heap_limit(replacer->limits, MAX_HEAP_KIB);
    return OK;
}

// A backslash comes before a group's number, or before another backslash.
static Status append_rewrite(const Replacer *replacer, Span text, Buffer *out) {
    const PCRE2_SIZE *groups = pcre2_get_ovector_pointer(replacer->match);
    size_t group_count = MIN(pcre2_get_ovector_count(replacer->match), 10);
    const char *end = replacer->rewrite.data + replacer->rewrite.size;
    for (const char *at = replacer->rewrite.data; at < end; at++) {
        if (*at != '\\' || (++at < end && *at == '\\')) {
            buffer_append(out, at, 1);
            continue;
        }
        size_t group = at < end ? (size_t)(*at - '0') : SIZE_MAX;
        if (group >= group_count)
            return fail(ERR_INVALID, "the rewrite has a backslash that names no group");
        if (groups[2 * group] < groups[2 * group + 1])
            buffer_append(out, text.data + groups[2 * group],
                          groups[2 * group + 1] - groups[2 * group]);
    }
    return out->status;
}

static Status replace(const Replacer *replacer, Span text, Buffer *out) {
    TRY(utf8_check(text));
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(replacer->match);
    size_t copied = 0, last_end = SIZE_MAX;
    for (size_t at = 0; at <= text.size;) {
        int result = pcre2_match(replacer->code, (PCRE2_SPTR)text.data, text.size, at,
                                 PCRE2_NO_UTF_CHECK, replacer->match, replacer->limits);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result < 0) return fail_as_pcre(ERR_UNSUPPORTED, result);
        if (found[0] < at || found[1] < found[0])
            return fail(ERR_INVALID, "the pattern moves the start of its match");
        // An empty match right after another match does not count.
        if (found[1] == last_end) {
            at += at < text.size ? utf8_size(text.data[at]) : 1;
            continue;
        }
        buffer_append(out, text.data + copied, found[0] - copied);
        TRY(append_rewrite(replacer, text, out));
        at = copied = last_end = found[1];
        if (!replacer->replaces_all) break;
    }
    return buffer_append(out, text.data + copied, text.size - copied);
}

static Status shape_replace(OpCall *call) {
    for (int i = 0; i < 3; i++)
        TRY(require_type(call->inputs[i], TYPE_SET(TYPE_STRING), "the inputs"));
    TRY(require_scalar(call->inputs[1], "the pattern"));
    TRY(require_scalar(call->inputs[2], "the rewrite"));
    tensor_describe(&call->outputs[0], TYPE_STRING, call->inputs[0]->rank, call->inputs[0]->dims);
    return OK;
}

static Status run_replace(OpCall *call) {
    const Span *texts = call->inputs[0]->data, *pattern = call->inputs[1]->data;
    SCOPED(replacer_free)
    Replacer replacer = {.rewrite = up_to_nul(*(const Span *)call->inputs[2]->data),
                         .replaces_all = node_int(call->node, "global_replace", 1) != 0};
    TRY(compile(up_to_nul(*pattern), &replacer));
    SCOPED_BUFFER Buffer text = {};
    for (size_t i = 0; i < tensor_count(call->inputs[0]); i++) {
        buffer_clear(&text);
        TRY_IN(replace(&replacer, up_to_nul(texts[i]), &text), "text %zu", i + 1);
        TRY(store_string(call, i, &text));
    }
    return OK;
}

const Operator OP_STRING_REGEX_REPLACE = {
    .name = "StringRegexReplace",
    .domain = CONTRIB_DOMAIN,
    .since = 1,
    .min_inputs = 3,
    .max_inputs = 3,
    .max_outputs = 1,
    .shape = shape_replace,
    .run = run_replace,
};
