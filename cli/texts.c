#include "texts.h"

#include <stdlib.h>

#include "output.h"
#include "process.h"

static const char *shared_text(const Arguments *arguments) {
    return arguments->query ? arguments->query : arguments->question;
}

static const sard_text *texts_from(Strings strings) {
    sard_text *texts = allocate(strings.count, sizeof *texts);
    for (size_t i = 0; i < strings.count; i++) texts[i] = text_from(strings.items[i]);
    return texts;
}

TextSource open_texts(const Arguments *arguments, Strings operands) {
    size_t columns = arguments->columns.count, pairs = arguments->pairs.count;
    if (operands.count && (arguments->input || columns))
        die(EXIT_WRONG_CALL, "give texts as arguments or in a file, not both");
    if (pairs && pairs != operands.count)
        die(EXIT_WRONG_CALL, "give --pair once for each TEXT; in a file, name two columns");
    if ((arguments->query != nullptr) + (arguments->question != nullptr) + (pairs || columns > 1) >
        1)
        die(EXIT_WRONG_CALL, "there are more than two texts to a pair");

    TextSource source = {arguments};
    if (operands.count) {
        source.given = (sard_batch){operands.count, texts_from(operands),
                                    pairs ? texts_from(arguments->pairs) : nullptr};
        return source;
    }
    if (is_standard_stream(arguments->input) && is_standard_stream(arguments->model))
        die(EXIT_WRONG_CALL, "the model and the texts cannot both come from standard input");
    check(sard_reader_open(arguments->input ? arguments->input : "-", arguments->columns.items,
                           columns, &source.reader));
    return source;
}

sard_batch next_texts(TextSource *source) {
    sard_batch batch = source->given;
    source->given.count = 0;
    if (source->reader) {
        const sard_batch *read;
        check(sard_reader_next(source->reader, &read));
        batch = *read;
    }
    const char *shared = shared_text(source->arguments);
    if (!shared) return batch;
    while (source->repeat_count < batch.count) {
        source->repeats = grow(source->repeats, source->repeat_count, sizeof(sard_text));
        source->repeats[source->repeat_count++] = text_from(shared);
    }
    batch.pairs = batch.texts;
    batch.texts = source->repeats;
    return batch;
}

void close_texts(TextSource *source) {
    sard_reader_free(source->reader);
    free(source->repeats);
}

static void append_copy(sard_text **texts, size_t count, sard_text text) {
    char *copy = allocate(text.size + 1, 1);
    memcpy(copy, text.data, text.size);
    *texts = grow(*texts, count, sizeof **texts);
    (*texts)[count] = (sard_text){copy, text.size};
}

sard_batch read_all_texts(const Arguments *arguments, Strings operands) {
    static sard_text *texts, *pairs;
    size_t count = 0;
    TextSource source = open_texts(arguments, operands);
    for (sard_batch batch; (batch = next_texts(&source)).count;) {
        for (size_t i = 0; i < batch.count; i++, count++) {
            append_copy(&texts, count, batch.texts[i]);
            if (batch.pairs) append_copy(&pairs, count, batch.pairs[i]);
        }
    }
    close_texts(&source);
    if (count == 0) die(EXIT_FAILED, "the input holds no text");
    return (sard_batch){count, texts, pairs};
}
