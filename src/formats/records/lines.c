#include "formats/records/lines.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>
#include <utf8proc.h>

#include "formats/bytes.h"

enum { READ_SIZE = 64 << 10 };

static Status read_more(LineReader *reader, bool wait, bool *progressed) {
    // Polling first also serves a descriptor that its owner left non-blocking.
    int ready = poll(&(struct pollfd){reader->descriptor, POLLIN, 0}, 1, wait ? -1 : 0);
    *progressed = ready != 0;
    if (ready == 0) return OK;
    Buffer *bytes = &reader->bytes;
    if (reader->start) {
        bytes->size -= reader->start;
        memmove(bytes->data, bytes->data + reader->start, bytes->size);
        reader->start = 0;
    }
    TRY(buffer_reserve(bytes, READ_SIZE));
    ssize_t count = ready < 0 ? -1 : read(reader->descriptor, bytes->data + bytes->size, READ_SIZE);
    if (count < 0)
        return errno == EINTR || errno == EAGAIN ? OK : fail(ERR_IO, "%s", strerror(errno));
    bytes->size += (size_t)count;
    reader->exhausted = count == 0;
    return OK;
}

static Status check_text(Span line, size_t number) {
    const uint8_t *bytes = (const uint8_t *)line.data;
    for (size_t at = 0; at < line.size;) {
        int32_t character = bytes[at];
        utf8proc_ssize_t length =
            character < 0x80
                ? 1
                : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(line.size - at), &character);
        if (length < 0 || character == 0)
            return fail(
                ERR_INVALID,
                "line %zu: byte %zu (0x%02X) is not UTF-8 text: save the file as UTF-8, not "
                "as UTF-16, Latin-1 or a workbook",
                number, at + 1, bytes[at]);
        at += (size_t)length;
    }
    return OK;
}

static Status hand_out(LineReader *reader, size_t size, bool terminated, Span *line) {
    *line = (Span){reader->bytes.data + reader->start, size};
    reader->start += size + terminated;
    reader->consumed += size + terminated;
    reader->searched = 0;
    reader->number++;
    Span mark = MAGIC("\xEF\xBB\xBF");
    if (span_starts_with(*line, mark)) TRY(take_bytes(line, mark.size, &mark));
    while (line->size && line->data[line->size - 1] == '\r') line->size--;
    return check_text(*line, reader->number);
}

// Spreadsheets on the Mac can still end lines in a carriage return alone. Only an input with no
// line feed at all is read so, since elsewhere that would split a row in two.
static void end_lines_at_returns(LineReader *reader) {
    for (size_t i = 0; i < reader->bytes.size; i++)
        if (reader->bytes.data[i] == '\r') reader->bytes.data[i] = '\n';
    reader->searched = 0;
}

Status lines_next(LineReader *reader, bool wait, Span *line, LineResult *result) {
    for (bool progressed = true; progressed;) {
        const char *start = buffer_text(&reader->bytes) + reader->start;
        size_t held = reader->bytes.size - reader->start;
        const char *end = memchr(start + reader->searched, '\n', held - reader->searched);
        reader->searched = end ? (size_t)(end - start) : held;
        if (reader->searched > MAX_RECORD_SIZE)
            return fail(ERR_UNSUPPORTED, "line %zu is longer than %d MiB", reader->number + 1,
                        MAX_RECORD_SIZE >> 20);
        if (end || reader->exhausted) {
            *result = held ? LINE_READ : LINE_END;
            return held ? hand_out(reader, reader->searched, end != nullptr, line) : OK;
        }
        TRY(read_more(reader, wait, &progressed));
        if (reader->exhausted && reader->number == 0) end_lines_at_returns(reader);
    }
    *result = LINE_NOT_YET;
    return OK;
}
