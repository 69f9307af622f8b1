#include "text/files.h"

#include <pb_decode.h>

#include "text/character_map.h"
#include "text/unicode.h"

void contents_free(Contents *contents) {
    buffer_free(&contents->merges.text);
    mem_free(contents->merges.ends.items);
    buffer_free(&contents->character_map);
    mem_free(contents->controls.items);
}

static Span next_line(Span *rest) {
    const char *end = memchr(rest->data, '\n', rest->size);
    Span line = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t taken = line.size + (end != nullptr);
    *rest = (Span){rest->data + taken, rest->size - taken};
    line.size -= line.size && line.data[line.size - 1] == '\r';
    return line;
}

Status read_vocab_txt(Span text, Contents *contents) {
    TRY(utf8_check(text));
    contents->model->kind = TOKENIZER_WORDPIECE;
    while (text.size) {
        Span line = next_line(&text);
        line.size = skip_spaces_back(line, line.size);
        TRY(vocabulary_add(&contents->model->vocabulary, line));
    }
    return OK;
}

Status split_merge(MergeList *merges, size_t start) {
    Buffer *text = &merges->text;
    TRY(text->status);
    char *space =
        text->size > start ? memchr(text->data + start, ' ', text->size - start) : nullptr;
    if (!space) return fail(ERR_INVALID, "merge %zu is not two tokens", merges->ends.count / 2 + 1);
    size_t middle = (size_t)(space - text->data);
    memmove(space, space + 1, text->size-- - middle);
    TRY(array_push(&merges->ends, middle));
    return array_push(&merges->ends, text->size);
}

Status read_merges_txt(Span text, Contents *contents) {
    const Span header = span_of("#version");
    while (text.size) {
        Span line = next_line(&text);
        if (!line.size || span_equal((Span){line.data, MIN(line.size, header.size)}, header))
            continue;
        size_t start = contents->merges.text.size;
        buffer_append(&contents->merges.text, line.data, line.size);
        TRY(split_merge(&contents->merges, start));
    }
    return OK;
}

Status add_scored_token(Model *model, Span token, double score) {
    TRY(vocabulary_add(&model->vocabulary, token));
    return array_push(&model->unigram.scores, score);
}

// ---- SentencePiece's ModelProto

enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3, TYPE_CONTROL = 3 };
enum { TRAINER_MODEL_TYPE = 3, TYPE_UNIGRAM = 1, NORMALIZER_MAP = 2 };

typedef struct {
    uint32_t tag;
    Span bytes;
    uint64_t number;
    float real;
} Field;

static Status next_field(Span *message, Field *field) {
    pb_istream_t stream = pb_istream_from_buffer((const pb_byte_t *)message->data, message->size);
    const char *end = message->data + message->size;
    pb_wire_type_t type;
    bool at_end;
    *field = (Field){};
    bool sound = pb_decode_tag(&stream, &type, &field->tag, &at_end);
    if (sound && type == PB_WT_32BIT)
        sound = pb_decode_fixed32(&stream, &field->real);
    else if (sound && (type == PB_WT_VARINT || type == PB_WT_STRING))
        sound = pb_decode_varint(&stream, &field->number);
    else if (sound)
        sound = pb_skip_field(&stream, type);
    size_t size = sound && type == PB_WT_STRING ? field->number : 0;
    if (!sound || size > stream.bytes_left)
        return fail(ERR_INVALID, "the SentencePiece model is damaged or cut short");
    field->bytes = (Span){end - stream.bytes_left, size};
    *message = (Span){field->bytes.data + size, stream.bytes_left - size};
    return OK;
}

// Leaves *found alone when the message has no such field.
static Status find_field(Span message, uint32_t tag, Field *found) {
    for (Field field; message.size;) {
        TRY(next_field(&message, &field));
        if (field.tag == tag) *found = field;
    }
    return OK;
}

static Status read_piece(Span message, Contents *contents) {
    Span text = span_of("");
    float score = 0;
    for (Field field; message.size;) {
        TRY(next_field(&message, &field));
        if (field.tag == PIECE_TEXT) text = field.bytes;
        if (field.tag == PIECE_SCORE) score = field.real;
        if (field.tag == PIECE_TYPE && field.number == TYPE_CONTROL)
            TRY(array_push(&contents->controls, contents->model->vocabulary.tokens.count));
    }
    TRY_IN(utf8_check(text), "token %zu", contents->model->vocabulary.tokens.count);
    return add_scored_token(contents->model, text, score);
}

Status read_sentencepiece(Span bytes, const char *const fairseq[4], Contents *contents) {
    contents->model->kind = TOKENIZER_UNIGRAM;
    for (size_t i = 0; fairseq && i < 4; i++)
        TRY(add_scored_token(contents->model, span_of(fairseq[i]), 0));
    Field type = {.number = TYPE_UNIGRAM}, map = {};
    bool has_normalizer = false;
    for (size_t pieces = 0; bytes.size;) {
        Field field;
        TRY(next_field(&bytes, &field));
        if (field.tag == MODEL_PIECE && (++pieces > 3 || !fairseq))
            TRY(read_piece(field.bytes, contents));
        if (field.tag == MODEL_TRAINER) TRY(find_field(field.bytes, TRAINER_MODEL_TYPE, &type));
        if (field.tag == MODEL_NORMALIZER) TRY(find_field(field.bytes, NORMALIZER_MAP, &map));
        has_normalizer |= field.tag == MODEL_NORMALIZER;
    }
    // It comes last, so a file that was cut between two pieces lacks it.
    if (!has_normalizer) return fail(ERR_INVALID, "the SentencePiece model is cut short");
    if (type.number != TYPE_UNIGRAM)
        return fail(ERR_UNSUPPORTED, "the SentencePiece model is not of the unigram type");
    return character_map_spell(map.bytes, &contents->character_map);
}
