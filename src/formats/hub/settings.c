#include "formats/hub/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"

enum { DEFAULT_TIMEOUT = 10, LONGEST_TIMEOUT = 24 * 60 * 60 };

// An empty variable counts as unset.
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : nullptr;
}

static const char *either_variable(const char *name, const char *other_name) {
    return variable(name) ? variable(name) : variable(other_name);
}

static bool is_true(const char *value) {
    static const char *const spellings[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value && i < COUNT_OF(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0) return true;
    return false;
}

static Status read_timeout(const char *name, long *seconds) {
    const char *value = variable(name);
    char *end = "";
    long number = value ? strtol(value, &end, 10) : 0;
    if (*end || number < 0) return fail(ERR_ARGUMENT, "%s must be a number of seconds", name);
    *seconds = number ? MIN(number, LONGEST_TIMEOUT) : DEFAULT_TIMEOUT;
    return OK;
}

// Expands a leading "~", which reaches us from quoted assignments and container files.
static Status expand_home(Arena *arena, const char *path, const char **expanded) {
    const char *home = "";
    char storage[4096];
    if (str_equal(path, "~") || str_starts_with(path, "~/")) {
        struct passwd entry, *user = nullptr;
        if (!(home = variable("HOME"))) {
            getpwuid_r(getuid(), &entry, storage, sizeof storage, &user);
            if (!user) return fail(ERR_IO, "there is no home folder for the cache: set HF_HOME");
            home = user->pw_dir;
        }
        path++;
    }
    TRY_ALLOC(*expanded = arena_printf(arena, "%s%s", home, path));
    return OK;
}

// The path that a variable gave, or else `name` inside HF_HOME.
static Status locate(Arena *arena, const char *given, const char *name, const char **path) {
    if (given) return expand_home(arena, given, path);
    const char *home = variable("HF_HOME"), *caches = variable("XDG_CACHE_HOME");
    const char *usual =
        home ? path_join(arena, home, name)
             : arena_printf(arena, "%s/huggingface/%s", caches ? caches : "~/.cache", name);
    TRY_ALLOC(usual);
    return expand_home(arena, usual, path);
}

// The environment may change later, so what is kept is copied.
static Status keep(Arena *arena, const char *value, const char **copy) {
    if (value) TRY_ALLOC(*copy = arena_string(arena, value));
    return OK;
}

// A wheel's libcurl knows only where the system that built it keeps its certificates.
static const char *system_certificates(void) {
#ifdef SARD_IN_WHEEL
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch, Gentoo
        "/etc/pki/tls/certs/ca-bundle.crt",                  // Red Hat, Amazon Linux
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
        "/etc/ssl/ca-bundle.pem",                            // SUSE
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (path_exists(files[i])) return files[i];
#endif
    return nullptr;
}

Status hub_settings(Arena *arena, HubSettings *settings) {
    *settings = (HubSettings){
        .offline = is_true(either_variable("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"))};
    const char *given = variable("HF_ENDPOINT");
    Span endpoint = span_of(given ? given : "https://huggingface.co");
    while (endpoint.size && endpoint.data[endpoint.size - 1] == '/') endpoint.size--;
    TRY_ALLOC(settings->endpoint = arena_span(arena, endpoint));
    TRY(locate(arena, either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub",
               &settings->cache));
    const char *bundle = either_variable("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE");
    TRY(keep(arena, bundle ? bundle : variable("SSL_CERT_FILE"), &settings->ca_file));
    if (!settings->ca_file) settings->ca_file = system_certificates();
    TRY(keep(arena, variable("SSL_CERT_DIR"), &settings->ca_folder));
    TRY(read_timeout("HF_HUB_ETAG_TIMEOUT", &settings->metadata_timeout));
    return read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings->download_timeout);
}

Status hub_token(Arena *arena, const char **token) {
    *token = nullptr;
    if (is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return OK;
    const char *given = either_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    Span text = span_of(given ? given : "");
    if (!given) {
        const char *path;
        TRY(locate(arena, variable("HF_TOKEN_PATH"), "token", &path));
        if (path_exists(path)) TRY(file_map(arena, path, &text));
    }
    while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    while (text.size && isspace((unsigned char)text.data[0])) text.data++, text.size--;
    for (size_t i = 0; i < text.size; i++)
        if (!isgraph((unsigned char)text.data[i]))
            return fail(ERR_ARGUMENT, "the hub token holds a space or a control character");
    if (text.size) TRY_ALLOC(*token = arena_span(arena, text));
    return OK;
}
