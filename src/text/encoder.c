// Truncates the tokens of one text or two, and lays them out with the special tokens.
#include "text/sequence.h"

// The part of a sequence that an encoding shows.
typedef struct {
    size_t start, end;
} Window;

struct Encoder {
    Sequencer sequencer;
    Sequence sequences[2];
    Window windows[2];
    EncodeOptions options;
    bool is_pair;

    ARRAY(int32_t) ids, word_ids;
    ARRAY(uint8_t) type_ids;
    ARRAY(int8_t) sequence_ids;
    ARRAY(TokenRange) offsets, byte_offsets;
};

Status encoder_create(const Tokenizer *tokenizer, Encoder **encoder) {
    TRY_ALLOC(*encoder = mem_zalloc(1, sizeof **encoder));
    (*encoder)->sequencer.tokenizer = tokenizer;
    return OK;
}

void encoder_free(Encoder *encoder) {
    if (!encoder) return;
    sequencer_free(&encoder->sequencer);
    sequence_free(&encoder->sequences[0]);
    sequence_free(&encoder->sequences[1]);
    mem_free(encoder->ids.items);
    mem_free(encoder->word_ids.items);
    mem_free(encoder->type_ids.items);
    mem_free(encoder->sequence_ids.items);
    mem_free(encoder->offsets.items);
    mem_free(encoder->byte_offsets.items);
    mem_free(encoder);
}

static size_t window_size(Window window) {
    return window.end - window.start;
}

static size_t special_count(const Encoder *encoder) {
    if (encoder->options.no_special_tokens) return 0;
    return encoder->sequencer.tokenizer->info.special_count[encoder->is_pair];
}

// Lowers the two counts until they fit.
static Status fit_counts(const Encoder *encoder, size_t counts[2]) {
    size_t limit = encoder->options.max_length, specials = special_count(encoder);
    if (!limit || counts[0] + counts[1] + specials <= limit) return OK;
    if (limit < specials)
        return fail(ERR_ARGUMENT, "a length of %zu cannot hold the %zu special tokens", limit,
                    specials);
    size_t room = limit - specials;
    if (encoder->options.truncation == TRUNCATE_LONGEST_FIRST) {
        size_t shorter = counts[0] > counts[1];
        counts[shorter] = MIN(counts[shorter], room / 2);
        counts[!shorter] = room - counts[shorter];
        return OK;
    }
    size_t cut = encoder->options.truncation == TRUNCATE_ONLY_SECOND;
    if (cut && !encoder->is_pair) return fail(ERR_ARGUMENT, "there is no second text to truncate");
    if (counts[!cut] >= room)
        return fail(ERR_INVALID, "the %s text's %zu tokens leave no room for the other within %zu",
                    cut ? "first" : "second", counts[!cut], limit);
    counts[cut] = room - counts[!cut];
    return OK;
}

static TokenRange trimmed(const Layout *layout, TokenPlace place, bool is_first) {
    TokenRange range = place.characters;
    bool was_added =
        layout->keeps_first_space && place.leading_spaces == 1 && (is_first || range.start == 0);
    if (!was_added) range.start = MIN(range.start + place.leading_spaces, range.end);
    if (range.end >= place.trailing_spaces)
        range.end = MAX(range.end - place.trailing_spaces, range.start);
    return range;
}

static void place_tokens(Encoder *encoder, const Sequence *sequence, Window window, size_t at) {
    const Layout *layout = &encoder->sequencer.tokenizer->layout;
    const uint32_t *starts = sequence->character_starts.items;
    for (size_t i = window.start; i < window.end; i++, at++) {
        TokenPlace place = sequence->places.items[i];
        TokenRange range = encoder->offsets.items[at] = trimmed(layout, place, i == window.start);
        encoder->byte_offsets.items[at] = (TokenRange){starts[range.start], starts[range.end]};
        encoder->word_ids.items[at] = place.word;
    }
}

// Returns how many tokens it wrote.
static size_t lay_out_item(Encoder *encoder, LayoutItem item, size_t at) {
    if (item.sequence < 0) {
        if (encoder->options.no_special_tokens) return 0;
        encoder->ids.items[at] = item.id;
        encoder->type_ids.items[at] = item.type;
        encoder->sequence_ids.items[at] = item.sequence;
        if (encoder->options.offsets) {
            encoder->offsets.items[at] = encoder->byte_offsets.items[at] = (TokenRange){};
            encoder->word_ids.items[at] = -1;
        }
        return 1;
    }
    const Sequence *sequence = &encoder->sequences[item.sequence];
    Window window = encoder->windows[item.sequence];
    size_t count = window_size(window);
    if (!count) return 0;
    memcpy(encoder->ids.items + at, sequence->ids.items + window.start, count * sizeof(int32_t));
    memset(encoder->type_ids.items + at, item.type, count);
    memset(encoder->sequence_ids.items + at, item.sequence, count);
    if (encoder->options.offsets) place_tokens(encoder, sequence, window, at);
    return count;
}

static bool is_cut(const Encoder *encoder, size_t sequence) {
    return window_size(encoder->windows[sequence]) < encoder->sequences[sequence].ids.count;
}

static Status lay_out(Encoder *encoder, Encoding *encoding) {
    const Template *template = &encoder->sequencer.tokenizer->layout.templates[encoder->is_pair];
    size_t room =
        window_size(encoder->windows[0]) + window_size(encoder->windows[1]) + template->count;
    TRY(array_reserve(&encoder->ids, room));
    TRY(array_reserve(&encoder->type_ids, room));
    TRY(array_reserve(&encoder->sequence_ids, room));
    *encoding =
        (Encoding){0, encoder->ids.items, encoder->type_ids.items, encoder->sequence_ids.items,
                   .truncated = is_cut(encoder, 0) || is_cut(encoder, 1)};
    if (encoder->options.offsets) {
        TRY(array_reserve(&encoder->offsets, room));
        TRY(array_reserve(&encoder->byte_offsets, room));
        TRY(array_reserve(&encoder->word_ids, room));
        encoding->offsets = encoder->offsets.items;
        encoding->byte_offsets = encoder->byte_offsets.items;
        encoding->word_ids = encoder->word_ids.items;
    }
    for (size_t i = 0; i < template->count; i++)
        encoding->count += lay_out_item(encoder, template->items[i], encoding->count);
    return OK;
}

static Status choose_windows(Encoder *encoder, Span text, const Span *second) {
    Sequence *sequences = encoder->sequences;
    bool offsets = encoder->options.offsets;
    TRY(sequence_encode(&encoder->sequencer, text, offsets, &sequences[0]));
    if (second)
        TRY_IN(sequence_encode(&encoder->sequencer, *second, offsets, &sequences[1]),
               "second text");
    size_t counts[2] = {sequences[0].ids.count, sequences[1].ids.count};
    TRY(fit_counts(encoder, counts));
    bool from_left = encoder->sequencer.tokenizer->info.truncates_left;
    for (size_t i = 0; i < 2; i++) {
        size_t start = from_left ? sequences[i].ids.count - counts[i] : 0;
        encoder->windows[i] = (Window){start, start + counts[i]};
    }
    return OK;
}

Status encoder_encode(Encoder *encoder, Span text, const Span *second, const EncodeOptions *options,
                      Encoding *encoding) {
    encoder->options = *options;
    encoder->is_pair = second != nullptr;
    encoder->windows[0] = encoder->windows[1] = (Window){};
    encoder->sequences[1].ids.count = 0;
    TRY(choose_windows(encoder, text, second));
    return lay_out(encoder, encoding);
}

Status encoder_next_window(Encoder *encoder, Encoding *encoding, bool *found) {
    bool from_left = encoder->sequencer.tokenizer->info.truncates_left;
    size_t cut = is_cut(encoder, 1), total = encoder->sequences[cut].ids.count;
    Window *window = &encoder->windows[cut];
    size_t size = window_size(*window), stride = encoder->options.stride;
    *found = false;
    if (!is_cut(encoder, cut) || (from_left ? window->start == 0 : window->end == total)) return OK;
    if (encoder->is_pair && encoder->options.truncation == TRUNCATE_LONGEST_FIRST)
        return fail(ERR_ARGUMENT, "windows over a pair must cut only one of its texts");
    if (stride >= size)
        return fail(ERR_ARGUMENT, "a stride of %zu is too long for windows of %zu tokens", stride,
                    size);
    size_t step = size - stride;
    *window = from_left ? (Window){window->start - MIN(step, window->start), window->end - step}
                        : (Window){window->start + step, MIN(window->end + step, total)};
    *found = true;
    return lay_out(encoder, encoding);
}
