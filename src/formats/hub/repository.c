#include "formats/hub/repository.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sink.h"
#include "formats/hub/download.h"
#include "formats/hub/etag.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

// The file that is asked for to learn a revision's commit. The hub names it even for a missing one.
#define PROBE_FILE "config.json"

struct Repository {
    Arena *arena;
    HubSettings settings;
    Progress progress;
    const char *name;
    const char *folder, *lock_folder;
    const char *commit;
    bool commit_confirmed; // the endpoint has shown that it knows the commit
    const cJSON *listing;  // all the commit's files, if huggingface_hub has left their list
    Http *http;            // opened on first use
};

static bool is_plain_word(const char *word, size_t length) {
    return length > 0 && strspn(word, NAME_CHARACTERS) == length && !strchr(".-", word[0]);
}

bool is_repository_name(const char *name) {
    const char *last = path_name(name);
    return is_plain_word(last, strlen(last)) && !strstr(name, "--") && !strstr(name, "..") &&
           (last == name || is_plain_word(name, (size_t)(last - name) - 1));
}

bool is_inner_path(const char *path) {
    for (;; path++) {
        Span part = {path, strcspn(path, "/")};
        if (part.size == 0 || span_is(part, ".") || span_is(part, "..")) return false;
        path += part.size;
        if (!*path) return true;
    }
}

bool repository_is_offline(const Repository *repository) {
    return repository->settings.offline;
}

// ---- Asking the hub

static void append_escaped(Buffer *url, const char *text, const char *kept) {
    for (; *text; text++)
        buffer_printf(url, strchr(kept, *text) ? "%c" : "%%%02X", (unsigned char)*text);
}

static Status file_url(const Repository *repository, const char *revision, const char *name,
                       Buffer *url) {
    buffer_printf(url, "%s/%s/resolve/", repository->settings.endpoint, repository->name);
    append_escaped(url, revision, NAME_CHARACTERS);
    buffer_append(url, "/", 1);
    append_escaped(url, name, NAME_CHARACTERS "/");
    return url->status;
}

static Status refusal(const Repository *repository, const char *revision, const HttpReply *reply) {
    const char *advice =
        http_has_token(repository->http) ? "the token does not give access to it" : "set HF_TOKEN";
    if (str_equal(reply->error_code, "RevisionNotFound"))
        return fail(ERR_NOT_FOUND, "the hub has no revision %s of that model", revision);
    if (str_equal(reply->error_code, "GatedRepo"))
        return fail(ERR_NETWORK, "the hub's model is gated: accept its terms there (%s)", advice);
    if (reply->code == 401 || reply->code == 403 || reply->code == 404)
        return fail(ERR_NOT_FOUND, "the hub has no such model (HTTP %ld; if it is private, %s)",
                    reply->code, advice);
    return fail(ERR_NETWORK, "the hub answered HTTP %ld", reply->code);
}

// OK means that the reply's code is 200 or, for a missing file, 404. Mirrors give no reason with
// it.
static Status ask(Repository *repository, const char *revision, const char *name,
                  HttpReply *reply) {
    if (!repository->http)
        TRY(http_open(repository->arena, &repository->settings, &repository->http));
    SCOPED_BUFFER Buffer url = {};
    TRY(file_url(repository, revision, name, &url));
    TRY(http_head(repository->http, url.data, reply));
    bool missing = reply->code == 404 &&
                   (!*reply->error_code || str_equal(reply->error_code, "EntryNotFound"));
    return reply->code == 200 || missing ? OK : refusal(repository, revision, reply);
}

static Status ask_commit(Repository *repository, const char *revision, const char **commit) {
    HttpReply reply;
    TRY(ask(repository, revision, PROBE_FILE, &reply));
    if (reply.code == 404 && !*reply.commit) return refusal(repository, revision, &reply);
    if (!is_hex(reply.commit, SHA1_DIGITS))
        return fail(ERR_NETWORK, "the reply names no commit, so it does not come from a hub");
    TRY_ALLOC(*commit = arena_string(repository->arena, reply.commit));
    repository->commit_confirmed = true;
    return OK;
}

// ---- Choosing the commit

static Status read_reference(Repository *repository, const char *path) {
    if (!path_exists(path)) return OK;
    SCOPED_ARENA Arena mapping = {};
    Span text;
    TRY(file_map(&mapping, path, &text));
    text.size = MIN(text.size, SHA1_DIGITS);
    const char *commit = arena_span(repository->arena, text);
    TRY_ALLOC(commit);
    if (is_hex(commit, SHA1_DIGITS)) repository->commit = commit;
    return OK;
}

static Status choose_commit(Repository *repository, const char *given) {
    const char *revision = given ? given : "main";
    if (!is_inner_path(revision)) return fail(ERR_ARGUMENT, "\"%s\" is no revision", revision);
    if (is_hex(revision, SHA1_DIGITS)) {
        TRY_ALLOC(repository->commit = arena_string(repository->arena, revision));
        return OK;
    }
    const char *path = arena_printf(repository->arena, "%s/refs/%s", repository->folder, revision);
    TRY_ALLOC(path);
    TRY(read_reference(repository, path));
    const char *cached = repository->commit;
    if (cached && (!given || repository->settings.offline)) return OK;
    if (repository->settings.offline)
        return fail(ERR_NOT_FOUND, "the cache lacks %s model, and HF_HUB_OFFLINE is set",
                    given ? "that revision of the" : "that");
    Status status = ask_commit(repository, revision, &repository->commit);
    if (status == ERR_NETWORK && cached) return OK;
    TRY(status);
    if (cached && str_equal(cached, repository->commit)) return OK;
    return file_write(path, span_of(repository->commit));
}

// The list only spares requests, so one that cannot be read is done without.
static Status read_listing(Repository *repository) {
    const char *path =
        arena_printf(repository->arena, "%s/trees/%s.json", repository->folder, repository->commit);
    TRY_ALLOC(path);
    cJSON *tree;
    Status status = json_load(repository->arena, path, &tree);
    if (status != OK) return status == ERR_MEMORY ? status : OK;
    const cJSON *files = json_get(tree, "files");
    if (cJSON_GetNumberValue(json_get(tree, "format_version")) == 1 && cJSON_IsObject(files))
        repository->listing = files;
    return OK;
}

Status repository_open(Arena *arena, const char *name, SourceOptions options, Repository **opened) {
    Repository *repository = arena_new(arena, Repository, 1);
    TRY_ALLOC(repository);
    *repository = (Repository){.arena = arena, .name = name, .progress = options.progress};
    TRY(hub_settings(arena, &repository->settings));
    const char *cache = repository->settings.cache, *last = path_name(name);
    int owner_length = last == name ? 0 : (int)(last - name) - 1;
    const char *entry =
        arena_printf(arena, "models--%.*s%s%s", owner_length, name, owner_length ? "--" : "", last);
    TRY_ALLOC(entry);
    TRY_ALLOC(repository->folder = path_join(arena, cache, entry));
    TRY_ALLOC(repository->lock_folder = arena_printf(arena, "%s/.locks/%s", cache, entry));
    TRY(choose_commit(repository, options.revision));
    *opened = repository;
    return read_listing(repository);
}

// ---- Files

static char *entry_path(const Repository *repository, const char *kind, const char *name) {
    return arena_printf(repository->arena, "%s/%s/%s/%s", repository->folder, kind,
                        repository->commit, name);
}

// Relative, so that the cache can be moved. Where there are no links, the blob itself moves.
static Status link_blob(Arena *arena, const Download *download, const char *path) {
    SCOPED_BUFFER Buffer target = {};
    for (const char *at = download->name; (at = strchr(at, '/')); at++)
        buffer_printf(&target, "../");
    TRY(buffer_printf(&target, "../../blobs/%s", download->etag));
    const char *folder = path_folder(arena, path);
    TRY_ALLOC(folder);
    TRY(make_folders(folder));
    if (symlink(target.data, path) == 0 || path_exists(path)) return OK;
    if (errno == ENOENT && unlink(path) == 0 && symlink(target.data, path) == 0) return OK;
    return rename(download->blob_path, path) == 0 ? OK : fail_errno("write", path);
}

static Status fetch(Repository *repository, const char *name, const HttpReply *reply,
                    const char *path) {
    if (!is_plain_word(reply->etag, strlen(reply->etag)))
        return fail(ERR_NETWORK, "the hub sent no usable etag");
    SCOPED_ARENA Arena arena = {};
    SCOPED_BUFFER Buffer url = {};
    TRY(file_url(repository, repository->commit, name, &url));
    const char *blobs = path_join(&arena, repository->folder, "blobs");
    TRY_ALLOC(blobs);
    Download download = {
        .url = url.data,
        .name = name,
        .etag = reply->etag,
        .size = reply->size,
        .blob_path = path_join(&arena, blobs, reply->etag),
        .lock_path = arena_printf(&arena, "%s/%s.lock", repository->lock_folder, reply->etag),
        .progress = repository->progress,
    };
    TRY_ALLOC(download.blob_path && download.lock_path);
    TRY(make_folders(blobs));
    TRY(make_folders(repository->lock_folder));
    TRY(download_blob(repository->http, &download));
    return link_blob(&arena, &download, path);
}

// A mirror's bare 404 could as well mean that it lacks the whole commit. That must not be
// remembered as a missing file, nor taken for one.
static Status confirm_commit(Repository *repository, const HttpReply *reply) {
    if (repository->commit_confirmed || *reply->commit) return OK;
    const char *commit;
    TRY_IN(ask_commit(repository, repository->commit, &commit), "at commit %s", repository->commit);
    return OK;
}

Status repository_cached_file(Repository *repository, const char *name, const char **path) {
    TRY_ALLOC(*path = entry_path(repository, "snapshots", name));
    if (!path_exists(*path)) *path = nullptr;
    return OK;
}

Status repository_file(Repository *repository, const char *name, const char **path) {
    TRY(repository_cached_file(repository, name, path));
    if (*path) return OK;
    bool listed = json_get(repository->listing, name) != nullptr;
    const char *marker = entry_path(repository, ".no_exist", name);
    TRY_ALLOC(marker);
    if (repository->listing ? !listed : path_exists(marker)) return OK;
    if (repository->settings.offline)
        return listed ? fail(ERR_NETWORK, "it is not in the cache, and HF_HUB_OFFLINE is set") : OK;

    // Going on without an answer could drop a step of the model, such as its pooling.
    HttpReply reply;
    Status status = ask(repository, repository->commit, name, &reply);
    if (status == ERR_NETWORK && !listed)
        error_set("%s (HF_HUB_OFFLINE=1 goes on with the cached files alone)", error_message());
    TRY(status);
    if (*reply.commit && !str_equal(reply.commit, repository->commit))
        return fail(ERR_NETWORK, "the hub answered for another commit than %s", repository->commit);
    if (reply.code == 404) {
        TRY(confirm_commit(repository, &reply));
        // A read-only cache costs this request each time, and nothing more.
        return file_write(marker, span_of("")) == ERR_MEMORY ? ERR_MEMORY : OK;
    }
    repository->commit_confirmed = true;
    const char *link = entry_path(repository, "snapshots", name);
    TRY_ALLOC(link);
    TRY(fetch(repository, name, &reply, link));
    *path = link;
    return OK;
}
