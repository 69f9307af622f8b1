#include "text/special_tokens.h"

#include <stdlib.h>

#include "text/component.h"

enum { MOST_SENTINELS = 1 << 16 };

// A null is returned too: it removes the family's default.
static const cJSON *find_setting(const TokenSettings *settings, const char *key) {
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(settings->special_map, key);
    return value ? value : cJSON_GetObjectItemCaseSensitive(settings->config, key);
}

Status name_special_tokens(const TokenSettings *settings, const Contents *contents,
                           Tokenizer *tokenizer) {
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++) {
        const cJSON *value = find_setting(settings, named_token_keys[name]);
        AddedToken token = {};
        if (!value && settings->family) token.content = settings->family->named_tokens[name];
        if (!value && !settings->family && name == PAD)
            TRY(json_string(json_get(contents->document, "padding"), "pad_token", &token.content));
        if (value && !cJSON_IsNull(value))
            TRY_IN(added_token_parse(value, true, &token), "%s", named_token_keys[name]);
        if (token.content && *token.content)
            TRY_ALLOC(tokenizer->named_tokens[name] = arena_string(contents->arena, token.content));
    }
    return OK;
}

Status count_sentinels(const TokenSettings *settings, size_t *count) {
    int64_t wanted = 100;
    *count = 0;
    if (!settings->family || settings->family->frame != FRAME_T5) return OK;
    TRY(json_int(settings->config, "extra_ids", &wanted));
    if (wanted < 0 || wanted > MOST_SENTINELS)
        return unsupported_setting("T5Tokenizer", "extra_ids");
    *count = (size_t)wanted;
    return OK;
}

typedef struct {
    const TokenSettings *settings;
    const Contents *contents;
    Tokenizer *tokenizer;
} Gatherer;

static bool is_named_special(Gatherer gatherer, const char *content) {
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++) {
        const char *named = gatherer.tokenizer->named_tokens[name];
        if (named && str_equal(named, content)) return true;
    }
    return false;
}

static Status add(Gatherer gatherer, AddedToken token) {
    Tokenizer *tokenizer = gatherer.tokenizer;
    token.special |= is_named_special(gatherer, token.content);
    return added_tokens_add(gatherer.contents->arena, &tokenizer->added,
                            &tokenizer->model.vocabulary, token);
}

// A token that was listed with an id keeps the flags that it had there.
static Status add_if_new(Gatherer gatherer, AddedToken token) {
    if (added_token_named(&gatherer.tokenizer->added, span_of(token.content))) return OK;
    return add(gatherer, token);
}

const cJSON *extra_tokens(const cJSON *object) {
    const cJSON *list = json_get(object, "extra_special_tokens");
    return cJSON_IsArray(list) && list->child ? list
                                              : json_get(object, "additional_special_tokens");
}

// ---- Tokens that the files list with ids. Those ids give only their order.

typedef struct {
    double id;
    size_t position;
    AddedToken token;
} Listed;

typedef ARRAY(Listed) Listing;

static int compare_listed(const void *left, const void *right) {
    const Listed *a = left, *b = right;
    if (a->id != b->id) return a->id < b->id ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static Status list_token(Listing *listing, const cJSON *json, double id) {
    Listed listed = {id, listing->count};
    TRY(added_token_parse(json, false, &listed.token));
    return array_push(listing, listed);
}

static Status list_added_tokens_file(Gatherer gatherer, Listing *listing) {
    SCOPED_MAP Map extras = {};
    cJSON *item;
    const cJSON *list = extra_tokens(gatherer.settings->config);
    cJSON_ArrayForEach (item, list) {
        if (cJSON_IsString(item)) TRY(map_put(&extras, span_of(item->valuestring), item));
    }
    cJSON_ArrayForEach (item, gatherer.settings->added_tokens) {
        if (!item->string || !cJSON_IsNumber(item))
            return fail(ERR_INVALID, "added_tokens.json must map tokens to ids");
        bool special =
            is_named_special(gatherer, item->string) || map_get(&extras, span_of(item->string));
        AddedToken token = {item->string, .special = special, .normalized = !special};
        Listed listed = {item->valuedouble, listing->count, token};
        TRY(array_push(listing, listed));
    }
    return OK;
}

static Status add_numbered(Gatherer gatherer, bool builds) {
    SCOPED_ARRAY Listing listing = {};
    const cJSON *in_config = json_get(gatherer.settings->config, "added_tokens_decoder");
    const cJSON *in_document = json_get(gatherer.contents->document, "added_tokens"), *item;
    TRY(list_added_tokens_file(gatherer, &listing));
    if (builds && in_config) in_document = nullptr;
    cJSON_ArrayForEach (item, in_document) {
        double id = 0;
        TRY(json_number(item, "id", &id));
        TRY(list_token(&listing, item, id));
    }
    cJSON_ArrayForEach (item, in_config) {
        if (!item->string) return fail(ERR_INVALID, "\"added_tokens_decoder\" must be an object");
        TRY(list_token(&listing, item, (double)strtoll(item->string, nullptr, 10)));
    }
    if (listing.count) qsort(listing.items, listing.count, sizeof *listing.items, compare_listed);
    for (size_t i = 0; i < listing.count; i++) {
        bool is_replaced = i + 1 < listing.count && listing.items[i + 1].id == listing.items[i].id;
        if (!is_replaced) TRY(add(gatherer, listing.items[i].token));
    }
    return OK;
}

// ---- Special tokens, which come without ids

static Status add_special(Gatherer gatherer, const cJSON *json) {
    AddedToken token;
    TRY(added_token_parse(json, true, &token));
    return add_if_new(gatherer, token);
}

static Status add_named(Gatherer gatherer, bool builds) {
    Tokenizer *tokenizer = gatherer.tokenizer;
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++) {
        const cJSON *value = find_setting(gatherer.settings, named_token_keys[name]);
        AddedToken token = {tokenizer->named_tokens[name], .special = true};
        if (!token.content) continue;
        token.lstrip = builds && name == MASK && gatherer.settings->family->frame == FRAME_MPNET;
        if (cJSON_IsObject(value)) TRY(added_token_parse(value, true, &token));
        if (value || builds)
            TRY(add_if_new(gatherer, token));
        else if (tokenizer_id(tokenizer, span_of(token.content)) == NO_TOKEN)
            tokenizer->named_tokens[name] = nullptr;
    }
    return OK;
}

static bool is_own_name(const char *key) {
    for (NamedToken name = 0; name < NAMED_TOKEN_COUNT; name++)
        if (str_equal(key, named_token_keys[name])) return false;
    return str_ends_with(key, "_token");
}

// Those that a model names itself, such as "image_token".
static Status add_own_named(Gatherer gatherer, const cJSON *config) {
    const cJSON *item;
    cJSON_ArrayForEach (item, config) {
        if (is_own_name(item->string) && (cJSON_IsString(item) || json_get(item, "content")))
            TRY(add_special(gatherer, item));
    }
    const cJSON *named = json_get(config, "extra_special_tokens");
    if (cJSON_IsObject(named))
        cJSON_ArrayForEach (item, named) TRY(add_special(gatherer, item));
    return OK;
}

static Status add_built_in(Gatherer gatherer) {
    const Contents *contents = gatherer.contents;
    for (size_t i = 0; i < contents->controls.count; i++) {
        Span piece = vocabulary_token(&contents->model->vocabulary, contents->controls.items[i]);
        const char *content = arena_span(contents->arena, piece);
        TRY_ALLOC(content);
        TRY(add_if_new(gatherer, (AddedToken){content, .special = true}));
    }
    size_t sentinels;
    TRY(count_sentinels(gatherer.settings, &sentinels));
    for (size_t i = 0; i < sentinels; i++) {
        const char *content = arena_printf(contents->arena, SENTINEL_FORMAT, i);
        TRY_ALLOC(content);
        TRY(add_if_new(gatherer, (AddedToken){content, .special = true}));
    }
    return OK;
}

Status add_listed_tokens(const TokenSettings *settings, const Contents *contents, bool builds,
                         Tokenizer *tokenizer) {
    Gatherer gatherer = {settings, contents, tokenizer};
    TRY(add_numbered(gatherer, builds));
    TRY(add_named(gatherer, builds));
    TRY(add_own_named(gatherer, settings->config));
    TRY(add_own_named(gatherer, settings->special_map));
    const cJSON *in_config = extra_tokens(settings->config), *item;
    const cJSON *in_map = in_config ? json_get(settings->special_map, "extra_special_tokens")
                                    : extra_tokens(settings->special_map);
    cJSON_ArrayForEach (item, in_config) TRY(add_special(gatherer, item));
    cJSON_ArrayForEach (item, in_map) TRY(add_special(gatherer, item));
    return builds && !in_config ? add_built_in(gatherer) : OK;
}
