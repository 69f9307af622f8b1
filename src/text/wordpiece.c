// WordPiece takes the longest token that fits, again and again.
#include "text/component.h"
#include "text/model.h"
#include "text/unicode.h"

static size_t group_of(const char *piece) {
    size_t at = 0;
    return utf8_next(piece, &at) % FIRST_CHARACTER_GROUPS;
}

static void note_piece(uint16_t *longest, Span piece) {
    if (!piece.size) return;
    uint16_t *bound = &longest[group_of(piece.data)];
    *bound = MAX(*bound, (uint16_t)piece.size);
}

Status wordpiece_prepare(Model *model, const cJSON *settings) {
    WordPiece *self = &model->wordpiece;
    const char *prefix = "##";
    int64_t longest_word = 100;
    self->unknown = "[UNK]";
    TRY(json_string(settings, "unk_token", &self->unknown));
    TRY(json_string(settings, "continuing_subword_prefix", &prefix));
    TRY(json_int(settings, "max_input_chars_per_word", &longest_word));
    if (longest_word < 0) return unsupported_setting("WordPiece", "max_input_chars_per_word");
    self->prefix = span_of(prefix);
    self->longest_word = (size_t)longest_word;
    model->unknown_id = vocabulary_find(&model->vocabulary, span_of(self->unknown));

    size_t skip = self->prefix.size;
    for (size_t id = 0; id < model->vocabulary.tokens.count; id++) {
        Span token = vocabulary_token(&model->vocabulary, id);
        note_piece(self->longest_piece[0], token);
        if (token.size > skip && span_equal((Span){token.data, skip}, self->prefix))
            note_piece(self->longest_piece[1], (Span){token.data + skip, token.size - skip});
    }
    return OK;
}

// Returns the longest piece that `rest` begins with, and its size there.
static int32_t longest_piece(const Model *model, Span rest, bool continues, size_t *size) {
    const WordPiece *self = &model->wordpiece;
    size_t bound = MIN(rest.size, self->longest_piece[continues][group_of(rest.data)]);
    size_t skip = continues ? self->prefix.size : 0;
    if (!bound) return NO_TOKEN;
    char spelled[LONGEST_TOKEN];
    copy_bytes(spelled, self->prefix.data, skip);
    memcpy(spelled + skip, rest.data, bound);
    for (*size = bound; *size > 0; --*size) {
        if (*size < rest.size && utf8_continues(rest.data[*size])) continue;
        int32_t id = vocabulary_find(&model->vocabulary, (Span){spelled, skip + *size});
        if (id != NO_TOKEN) return id;
    }
    return NO_TOKEN;
}

Status wordpiece_encode(const Model *model, Span word, Pieces *pieces) {
    const WordPiece *self = &model->wordpiece;
    bool known = word.size <= self->longest_word || utf8_count(word) <= self->longest_word;
    for (size_t at = 0, size = 0; known && at < word.size; at += size) {
        int32_t id = longest_piece(model, (Span){word.data + at, word.size - at}, at > 0, &size);
        known = id != NO_TOKEN;
        pieces_add(pieces, id, at + size);
    }
    if (known) return OK;
    if (model->unknown_id == NO_TOKEN)
        return fail(ERR_INVALID, "the text has an unknown word, and the vocabulary has no %s",
                    self->unknown);
    pieces->count = 0;
    pieces_add(pieces, model->unknown_id, word.size);
    return OK;
}
