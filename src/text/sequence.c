#include "text/sequence.h"

#include "text/unicode.h"

// Gives a metaspace word the marker that its tokens begin with.
static Status mark_word(Sequencer *sequencer, TracedText *word) {
    bool has_space = word->data[0] == ' ';
    bool has_marker =
        word->size >= SPACE_MARKER_SIZE && memcmp(word->data, SPACE_MARKER, SPACE_MARKER_SIZE) == 0;
    if (!has_space && (has_marker || !sequencer->tokenizer->splitter.adds_space)) return OK;
    TextBuffer *marked = &sequencer->marked;
    TRY(text_restart(marked, word->origins != nullptr, 0));
    TRY(text_insert(marked, span_of(SPACE_MARKER), traced_origin(*word, 0)));
    TRY(text_append(marked, traced_slice(*word, has_space, word->size)));
    *word = text_view(marked);
    return OK;
}

static bool counts_as_space(uint32_t code) {
    return byte_spelled_by(code) == ' ' || char_class(code) == CHAR_SPACE;
}

// `source` is the normalized text that the token stands for.
static Status add_place(const Sequencer *sequencer, TracedText source, Span token, Sequence *out) {
    TokenPlace place = {{source.origins[0], source.origins[source.size - 1] + 1},
                        sequencer->word_count};
    if (sequencer->tokenizer->layout.trims_offsets) {
        for (size_t at = 0; at < token.size && counts_as_space(utf8_next(token.data, &at));)
            place.leading_spaces++;
        for (size_t at = token.size; at > 0 && counts_as_space(utf8_previous(token.data, &at));)
            place.trailing_spaces++;
    }
    return array_push(&out->places, place);
}

// Leaves room for the ids of `rest` more bytes of text.
static Status reserve_ids(Sequence *out, size_t rest) {
    return array_reserve(&out->ids, out->ids.count + 2 * rest + MOST_CACHED_IDS);
}

static Status run_model(Sequencer *sequencer, TracedText word, Sequence *out) {
    const Model *model = &sequencer->tokenizer->model;
    if (sequencer->tokenizer->splitter.kind == SPLIT_METASPACE) TRY(mark_word(sequencer, &word));
    TRY(array_reserve(&sequencer->ends, word.size));
    Pieces pieces = {out->ids.items + out->ids.count, sequencer->ends.items};
    Span text = traced_span(word);
    switch (model->kind) {
    case TOKENIZER_WORDPIECE: TRY(wordpiece_encode(model, text, &pieces)); break;
    case TOKENIZER_BPE: TRY(bpe_encode(model, text, &sequencer->model, &pieces)); break;
    case TOKENIZER_UNIGRAM: TRY(unigram_encode(model, text, &sequencer->model, &pieces)); break;
    }
    out->ids.count += pieces.count;
    if (!word.origins) return OK;
    for (size_t i = 0, start = 0; i < pieces.count; start = pieces.ends[i++])
        TRY(add_place(sequencer, traced_slice(word, start, pieces.ends[i]),
                      vocabulary_token(&model->vocabulary, (size_t)pieces.ids[i]), out));
    sequencer->word_count++;
    return OK;
}

static Status learn_word(Sequencer *sequencer, TracedText word, CachedWord *place, Sequence *out) {
    size_t first = out->ids.count;
    TRY(run_model(sequencer, word, out));
    size_t count = out->ids.count - first;
    if (word.size > LONGEST_CACHED_WORD || count > MOST_CACHED_IDS) return OK;
    word_key(traced_span(word), place->blocks);
    place->size = (uint16_t)word.size;
    place->id_count = (uint16_t)count;
    memcpy(place->ids, out->ids.items + first, sizeof place->ids);
    return OK;
}

// The look-ups of a batch of words overlap.
static Status recall_words(Sequencer *sequencer, TracedText text, const Word *words, size_t count,
                           Sequence *out) {
    uint64_t keys[WORD_BATCH][CACHED_WORD_BLOCKS];
    CachedWord *places[WORD_BATCH];
    for (size_t i = 0; i < count; i++) {
        word_key((Span){text.data + words[i].start, words[i].end - words[i].start}, keys[i]);
        places[i] = word_place(sequencer->cache, keys[i]);
        __builtin_prefetch(places[i]);
    }
    for (size_t i = 0; i < count; i++) {
        CachedWord *place = places[i];
        if (word_matches(place, keys[i], words[i].end - words[i].start)) {
            memcpy(out->ids.items + out->ids.count, place->ids, sizeof place->ids);
            out->ids.count += place->id_count;
        } else {
            TRY(learn_word(sequencer, traced_slice(text, words[i].start, words[i].end), place,
                           out));
        }
    }
    return OK;
}

// Takes normalized text that holds no added token.
static Status encode_words(Sequencer *sequencer, TracedText text, Sequence *out) {
    const Splitter *splitter = &sequencer->tokenizer->splitter;
    if (splitter->kind == SPLIT_BYTE_LEVEL && splitter->adds_space && text.data[0] != ' ') {
        TRY(text_restart(&sequencer->spaced, text.origins != nullptr, 0));
        TRY(text_insert(&sequencer->spaced, span_of(" "), traced_origin(text, 0)));
        TRY(text_append(&sequencer->spaced, text));
        text = text_view(&sequencer->spaced);
    }
    Word words[WORD_BATCH];
    for (size_t at = 0; at < text.size;) {
        size_t start = at, count = split_words(splitter, text, &at, words);
        TRY(reserve_ids(out, at - start));
        if (!text.origins) {
            TRY(recall_words(sequencer, text, words, count, out));
            continue;
        }
        for (size_t i = 0; i < count; i++)
            TRY(run_model(sequencer, traced_slice(text, words[i].start, words[i].end), out));
    }
    return OK;
}

static Status encode_match(Sequencer *sequencer, TracedText text, TokenMatch match, Sequence *out) {
    if (!match.token) return OK;
    TRY(array_push(&out->ids, match.token->id));
    if (!text.origins) return OK;
    TracedText source = traced_slice(text, match.start, match.end);
    TRY(add_place(sequencer, source, traced_span(source), out));
    sequencer->word_count++;
    return OK;
}

// Takes raw text that holds no added token, except those found only after normalizing.
static Status encode_plain(Sequencer *sequencer, TracedText text, Sequence *out) {
    const Tokenizer *tokenizer = sequencer->tokenizer;
    TRY(normalize(&tokenizer->normalizer, &sequencer->normalizer, &text));
    for (size_t at = 0; at < text.size;) {
        TokenMatch match = added_tokens_find(&tokenizer->added, true, traced_span(text), at);
        if (match.start > at)
            TRY(encode_words(sequencer, traced_slice(text, at, match.start), out));
        TRY(encode_match(sequencer, text, match, out));
        at = match.end;
    }
    return OK;
}

static Status number_characters(TextBuffer *input, Sequence *out) {
    size_t size = input->bytes.count;
    TRY(array_reserve(&out->character_starts, size + 1));
    uint32_t count = 0;
    for (uint32_t at = 0; at < size; at++) {
        out->character_starts.items[count] = at;
        count += !utf8_continues(input->bytes.items[at]);
        input->origins.items[at] = count - 1;
    }
    out->character_starts.items[count] = (uint32_t)size;
    return OK;
}

Status sequence_encode(Sequencer *sequencer, Span text, bool offsets, Sequence *sequence) {
    sequence->ids.count = sequence->places.count = 0;
    sequencer->word_count = 0;
    TRY(utf8_check(text));
    TRY(text_restart(&sequencer->input, offsets, text.size));
    TRY(text_insert(&sequencer->input, text, 0));
    if (offsets) TRY(number_characters(&sequencer->input, sequence));
    if (!offsets) TRY(word_cache_prepare(&sequencer->cache, text.size));
    TracedText input = text_view(&sequencer->input);
    for (size_t at = 0; at < text.size;) {
        TokenMatch match = added_tokens_find(&sequencer->tokenizer->added, false, text, at);
        if (match.start > at)
            TRY(encode_plain(sequencer, traced_slice(input, at, match.start), sequence));
        TRY(encode_match(sequencer, input, match, sequence));
        at = match.end;
    }
    return OK;
}

void sequencer_free(Sequencer *sequencer) {
    text_free(&sequencer->input);
    text_free(&sequencer->spaced);
    text_free(&sequencer->marked);
    normalizer_scratch_free(&sequencer->normalizer);
    mem_free(sequencer->model.items);
    mem_free(sequencer->ends.items);
    mem_free(sequencer->cache.places);
}

void sequence_free(Sequence *sequence) {
    mem_free(sequence->ids.items);
    mem_free(sequence->places.items);
    mem_free(sequence->character_starts.items);
}
