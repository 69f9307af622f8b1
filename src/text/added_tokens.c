#include "text/added_tokens.h"

#include <stdlib.h>

#include "text/unicode.h"

Status added_token_parse(const cJSON *json, bool special, AddedToken *token) {
    *token = (AddedToken){.content = cJSON_GetStringValue(json), .special = special};
    TRY(json_string(json, "content", &token->content));
    if (!token->content) return fail(ERR_INVALID, "an added token has no text");
    if (!special) TRY(json_bool(json, "special", &token->special));
    token->normalized = !token->special;
    TRY(json_bool(json, "normalized", &token->normalized));
    TRY(json_bool(json, "single_word", &token->single_word));
    TRY(json_bool(json, "lstrip", &token->lstrip));
    return json_bool(json, "rstrip", &token->rstrip);
}

Status added_tokens_add(Arena *arena, AddedTokens *added, const Vocabulary *vocabulary,
                        AddedToken token) {
    Span content = token.spelling = span_of(token.content);
    if (!content.size) return OK;
    TRY_IN(utf8_check(content), "an added token");
    AddedToken *stored = map_get(&added->by_content, content);
    if (stored) {
        token.id = stored->id;
        token.special |= stored->special;
        token.content = stored->content;
    } else {
        TRY_ALLOC(token.content = arena_span(arena, content));
        token.id = vocabulary_find(vocabulary, content);
        if (token.id == NO_TOKEN)
            token.id = (int32_t)(vocabulary->distinct_count + added->new_count++);
        TRY_ALLOC(stored = arena_new(arena, AddedToken, 1));
        TRY(array_push(&added->tokens, stored));
        TRY(map_put(&added->by_content, span_of(token.content), stored));
    }
    token.spelling.data = token.content;
    *stored = token;
    return OK;
}

static Status normalize_spellings(Arena *arena, AddedTokens *added, const Normalizer *normalizer) {
    SCOPED(normalizer_scratch_free) NormalizerScratch scratch = {};
    SCOPED(text_free) TextBuffer padded = {};
    for (size_t i = 0; i < added->tokens.count; i++) {
        AddedToken *token = added->tokens.items[i];
        if (!token->normalized) continue;
        TRY(text_restart(&padded, false, 0));
        TRY(text_insert(&padded, token->spelling, 0));
        TracedText text = text_view(&padded);
        TRY(normalize(normalizer, &scratch, &text));
        TRY_ALLOC(token->spelling.data = arena_span(arena, traced_span(text)));
        token->spelling.size = text.size;
    }
    return OK;
}

static Status build_finder(AddedTokens *added, bool normalized) {
    TokenFinder *finder = &added->finders[normalized];
    SCOPED(vocabulary_free) Vocabulary spellings = {};
    size_t start_count = 0;
    for (size_t i = 0; i < added->tokens.count; i++) {
        const AddedToken *token = added->tokens.items[i];
        Span spelling = token->normalized == normalized ? token->spelling : span_of("");
        TRY(vocabulary_add(&spellings, spelling));
        if (!spelling.size || finder->starts[(uint8_t)spelling.data[0]]) continue;
        finder->starts[(uint8_t)spelling.data[0]] = true;
        finder->only_start = start_count++ ? -1 : (uint8_t)spelling.data[0];
    }
    return start_count ? trie_build(&spellings, &finder->trie) : OK;
}

static int compare_ids(const void *left, const void *right) {
    return (*(AddedToken *const *)left)->id - (*(AddedToken *const *)right)->id;
}

Status added_tokens_finish(Arena *arena, AddedTokens *added, const Normalizer *normalizer) {
    if (!added->tokens.count) return OK;
    qsort((void *)added->tokens.items, added->tokens.count, sizeof(AddedToken *), compare_ids);
    TRY(normalize_spellings(arena, added, normalizer));
    TRY(build_finder(added, false));
    return build_finder(added, true);
}

void added_tokens_free(AddedTokens *added) {
    mem_free((void *)added->tokens.items);
    map_free(&added->by_content);
    mem_free(added->finders[0].trie.items);
    mem_free(added->finders[1].trie.items);
}

const AddedToken *added_token_named(const AddedTokens *added, Span content) {
    return map_get(&added->by_content, content);
}

const AddedToken *added_token_with_id(const AddedTokens *added, int64_t id) {
    if (!added->tokens.count || id < 0 || id > INT32_MAX) return nullptr;
    const AddedToken *key = &(AddedToken){.id = (int32_t)id};
    AddedToken **found = (AddedToken **)bsearch((const void *)&key, (void *)added->tokens.items,
                                                added->tokens.count, sizeof key, compare_ids);
    return found ? *found : nullptr;
}

static size_t next_start(const TokenFinder *finder, Span text, size_t at) {
    if (finder->only_start >= 0) {
        const char *found = memchr(text.data + at, finder->only_start, text.size - at);
        return found ? (size_t)(found - text.data) : text.size;
    }
    while (at < text.size && !finder->starts[(uint8_t)text.data[at]]) at++;
    return at;
}

static TokenMatch longest_at(const AddedTokens *added, const Trie *trie, Span text, size_t start) {
    TokenMatch match = {nullptr, start, start + 1};
    uint32_t node = TRIE_ROOT;
    for (size_t end = start; end < text.size && trie_step(trie->items, &node, text.data[end++]);)
        if (trie->items[node].id != NO_TOKEN)
            match = (TokenMatch){added->tokens.items[trie->items[node].id], start, end};
    return match;
}

static bool touches_word(Span text, TokenMatch match) {
    return (match.start > 0 && char_is_word(utf8_previous(text.data, &match.start))) ||
           (match.end < text.size && char_is_word(utf8_next(text.data, &match.end)));
}

TokenMatch added_tokens_find(const AddedTokens *added, bool normalized, Span text, size_t at) {
    const TokenFinder *finder = &added->finders[normalized];
    for (size_t next = at;
         finder->trie.count && (next = next_start(finder, text, next)) < text.size;) {
        TokenMatch match = longest_at(added, &finder->trie, text, next);
        const AddedToken *token = match.token;
        next = match.end;
        if (!token || (token->special && added->splits_special)) continue;
        if (token->single_word && touches_word(text, match)) continue;
        if (token->lstrip)
            match.start =
                at + skip_spaces_back((Span){text.data + at, text.size - at}, match.start - at);
        if (token->rstrip) match.end = skip_spaces(text, match.end);
        return match;
    }
    return (TokenMatch){nullptr, text.size, text.size};
}
