#include <errno.h>

#include "api/api.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "kernels/kernels.h"
#include "ops/operator.h"

static_assert(+SARD_ERROR_CANCELLED == +ERR_CANCELLED, "statuses pass as they are");
static_assert(+SARD_BFLOAT16 == +TYPE_BFLOAT16, "types pass as they are");
static_assert(sizeof(sard_text) == sizeof(Span) &&
                  offsetof(sard_text, size) == offsetof(Span, size),
              "texts pass as they are");

const char *sard_last_error(void) {
    return error_message();
}

const char *sard_version(void) {
    return SARD_VERSION_TEXT;
}

sard_status sard_instruction_set(const char **name) {
    *name = kernels()->name;
    return publish(kernels_check());
}

void sard_set_interrupt(bool (*asked)(void *context), void *context) {
    interrupt_set(asked, context);
}

const char *sard_type_name(sard_type type) {
    return type_name((DataType)type);
}

size_t sard_type_size(sard_type type) {
    return type_size((DataType)type);
}

bool sard_supported_operator(size_t index, sard_operator *op) {
    size_t count;
    const Operator *const *list = operator_list(&count);
    for (size_t i = 0; i < count; i++) {
        const char *domain = list[i]->domain ? list[i]->domain : "";
        if (str_equal(domain, MACHINE_DOMAIN) || index-- > 0) continue;
        *op = (sard_operator){domain, list[i]->name, list[i]->since};
        return true;
    }
    return false;
}

Status copy_options(const void *given, void *options, size_t size) {
    enum { MAX_OPTIONS_SIZE = 4096 };
    memset(options, 0, size);
    if (!given) return OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > MAX_OPTIONS_SIZE)
        return fail(ERR_ARGUMENT, "an options struct must start with its own size");
    memcpy(options, given, MIN(size, given_size));
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i] != 0)
            return fail(ERR_UNSUPPORTED, "an option is set that sard %s lacks", SARD_VERSION_TEXT);
    return OK;
}

static Status write_to_caller(void *context, const void *data, size_t size) {
    const CallerStream *stream = context;
    errno = EIO; // for a function that fails and sets none
    return stream->write(stream->context, data, size) == 0 ? OK : fail_errno("write", "the stream");
}

Sink caller_sink(CallerStream *stream) {
    return (Sink){write_to_caller, stream};
}

Status accept_tensor(const sard_tensor *given, Tensor *tensor) {
    if (given->rank < 0 || given->rank > MAX_RANK)
        return fail(ERR_UNSUPPORTED, "its rank is %d, and the limit is %d", given->rank, MAX_RANK);
    if (given->rank > 0 && !given->shape) return fail(ERR_ARGUMENT, "its shape is NULL");
    *tensor = (Tensor){(DataType)given->type, given->rank, .data = (void *)given->data};
    copy_bytes(tensor->dims, given->shape, (size_t)given->rank * sizeof(Dim));
    size_t bytes;
    TRY(tensor_byte_size(tensor, &bytes));
    if (bytes > 0 && !given->data) return fail(ERR_ARGUMENT, "its data is NULL");
    size_t alignment = MIN(MAX(type_size(tensor->type), 1), sizeof(double));
    if (bytes > 0 && (uintptr_t)given->data % alignment != 0)
        return fail(ERR_ARGUMENT, "its data is not aligned for %s", type_name(tensor->type));
    return OK;
}

Status accept_settings(const sard_setting *given, size_t count, SettingList *settings) {
    for (size_t i = 0; i < count; i++)
        if (!given || !given[i].name || !given[i].value)
            return fail(ERR_ARGUMENT, "a generation setting is NULL");
    *settings = (SettingList){(const SettingChoice *)given, count};
    return OK;
}
