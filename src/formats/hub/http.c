#include "formats/hub/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/interrupt.h"
#include "formats/library.h"

// clang-format off
#define CURL_FUNCTIONS(X)                                                                          \
    X(curl_global_init) X(curl_easy_init) X(curl_easy_cleanup) X(curl_easy_reset)                  \
    X(curl_easy_setopt) X(curl_easy_perform) X(curl_easy_getinfo) X(curl_easy_strerror)            \
    X(curl_url) X(curl_url_set) X(curl_url_get) X(curl_url_cleanup) X(curl_free)
// clang-format on

// curl.h wraps these two in macros, which would capture the members' names.
#undef curl_easy_setopt
#undef curl_easy_getinfo

static struct {
    CURL_FUNCTIONS(LIBRARY_MEMBER)
} curl;

static Status start_curl(void) {
    if (curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) return OK;
    return fail(ERR_NETWORK, "libcurl failed to start");
}

static Library library = {
    .title = "curl",
    .files = (const char *const[]){"libcurl.so.4", "libcurl-gnutls.so.4", nullptr},
    .names = (const char *const[]){CURL_FUNCTIONS(LIBRARY_NAME) nullptr},
    .functions = &curl,
    .start = start_curl,
};

enum { MAX_REDIRECTS = 10, MAX_ATTEMPTS = 5, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 60 * 1000 };

struct Http {
    const HubSettings *settings;
    CURL *handle;
    const char *origin; // of the endpoint
    char *authorization;
};

// One request, over all its attempts and redirects.
typedef struct {
    Http *http;
    HttpReply *reply;
    HttpBody body;     // zeroed for HEAD
    uint64_t position; // of the next byte wanted
    Status body_status;
    bool worth_retrying;
    struct Hop {
        char etag[HEADER_SIZE];
        uint64_t length, range_start, retry_after;
        bool body_began;
    } hop;
} Request;

static void free_url(CURLU **url) {
    curl.curl_url_cleanup(*url);
}

// "scheme://host:port", which leaves out any password and any signed query.
static Status origin_of(Arena *arena, const char *url, const char **origin) {
    SCOPED(free_url) CURLU *parsed = curl.curl_url();
    if (!parsed) return fail(ERR_MEMORY, "out of memory");
    char *scheme = nullptr, *host = nullptr, *port = nullptr;
    bool valid =
        curl.curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl.curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        curl.curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl.curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
        (str_equal(scheme, "https") || str_equal(scheme, "http"));
    *origin = valid ? arena_printf(arena, "%s://%s:%s", scheme, host, port) : nullptr;
    curl.curl_free(scheme);
    curl.curl_free(host);
    curl.curl_free(port);
    if (!valid) return fail(ERR_INVALID, "not an http or https address");
    TRY_ALLOC(*origin);
    return OK;
}

static void close_handle(void *handle) {
    curl.curl_easy_cleanup(handle);
}

Status http_open(Arena *arena, const HubSettings *settings, Http **opened) {
    TRY(library_load(&library));
    Http *http = arena_new(arena, Http, 1);
    TRY_ALLOC(http);
    http->settings = settings;
    TRY_IN(origin_of(arena, settings->endpoint, &http->origin), "HF_ENDPOINT");
    const char *token;
    TRY(hub_token(arena, &token));
    if (token)
        TRY_ALLOC(http->authorization = arena_printf(arena, "Authorization: Bearer %s", token));
    if (!(http->handle = curl.curl_easy_init())) return fail(ERR_MEMORY, "out of memory");
    TRY(arena_defer(arena, close_handle, http->handle));
    *opened = http;
    return OK;
}

bool http_has_token(const Http *http) {
    return http->authorization != nullptr;
}

// Copies the value if the line is that header, with no space, quotes or weak mark around it.
static bool header_text(Span line, const char *name, char value[HEADER_SIZE]) {
    size_t begin = strlen(name), end = line.size;
    if (end < begin || strncasecmp(line.data, name, begin) != 0) return false;
    while (begin < end && strchr(" \t", line.data[begin])) begin++;
    if (end - begin >= 2 && memcmp(line.data + begin, "W/", 2) == 0) begin += 2;
    while (begin < end && line.data[begin] == '"') begin++;
    while (begin < end && strchr(" \t\r\n\"", line.data[end - 1])) end--;
    snprintf(value, HEADER_SIZE, "%.*s", (int)(end - begin), line.data + begin);
    return true;
}

static void header_number(Span line, const char *name, uint64_t *number) {
    char text[HEADER_SIZE];
    if (!header_text(line, name, text)) return;
    const char *digits = text + (str_starts_with(text, "bytes ") ? strlen("bytes ") : 0);
    if (*digits >= '0' && *digits <= '9') *number = strtoull(digits, nullptr, 10);
}

static size_t on_header(char *data, size_t one, size_t size, void *context) {
    Request *request = context;
    Span line = {data, one * size};
    header_text(line, "X-Repo-Commit:", request->reply->commit);
    header_text(line, "X-Error-Code:", request->reply->error_code);
    header_text(line, "X-Linked-Etag:", request->reply->etag);
    header_number(line, "X-Linked-Size:", &request->reply->size);
    header_text(line, "ETag:", request->hop.etag);
    header_number(line, "Content-Length:", &request->hop.length);
    header_number(line, "Content-Range:", &request->hop.range_start);
    header_number(line, "Retry-After:", &request->hop.retry_after);
    return line.size;
}

static size_t on_body(char *data, size_t one, size_t count, void *context) {
    Request *request = context;
    size_t size = one * count;
    long code = 0;
    curl.curl_easy_getinfo(request->http->handle, CURLINFO_RESPONSE_CODE, &code);
    if (code != 200 && code != 206) return size;
    if (!request->hop.body_began) request->position = code == 206 ? request->hop.range_start : 0;
    request->hop.body_began = true;
    request->body_status =
        request->body.write(request->body.context, request->position, data, size);
    request->position += size;
    return request->body_status == OK ? size : 0;
}

// Called while curl waits, too.
static int on_activity(void *context, curl_off_t wanted, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent) {
    (void)wanted, (void)received, (void)to_send, (void)sent;
    Request *request = context;
    if (request->body_status == OK) request->body_status = interrupt_poll();
    return request->body_status != OK;
}

static CURLcode perform(Request *request, const char *url, bool to_hub) {
    const HubSettings *settings = request->http->settings;
    CURL *handle = request->http->handle;
    bool head = !request->body.write;
    long timeout = head ? settings->metadata_timeout : settings->download_timeout;
    struct curl_slist authorization = {request->http->authorization, nullptr};
    struct curl_slist headers = {"Accept-Encoding: identity",
                                 to_hub && authorization.data ? &authorization : nullptr};
    char range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", request->position);

    curl.curl_easy_reset(handle); // keeps the connections
    CURLcode code = curl.curl_easy_setopt(handle, CURLOPT_URL, url);
    if (!code && request->position) code = curl.curl_easy_setopt(handle, CURLOPT_RANGE, range);
    if (!code && settings->ca_file)
        code = curl.curl_easy_setopt(handle, CURLOPT_CAINFO, settings->ca_file);
    if (code) return code;
    if (settings->ca_folder) curl.curl_easy_setopt(handle, CURLOPT_CAPATH, settings->ca_folder);
    curl.curl_easy_setopt(handle, CURLOPT_USERAGENT, "sard/" SARD_VERSION_TEXT);
    curl.curl_easy_setopt(handle, CURLOPT_HTTPHEADER, &headers);
    curl.curl_easy_setopt(handle, CURLOPT_NOBODY, (long)head);
    curl.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);
    curl.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
    curl.curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
    curl.curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl.curl_easy_setopt(handle, CURLOPT_HEADERDATA, request);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEDATA, request);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_activity);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFODATA, request);
    curl.curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    return curl.curl_easy_perform(handle);
}

static Status exchange(Request *request, const char *url, const char *origin) {
    request->hop = (struct Hop){.length = SIZE_UNKNOWN};
    CURLcode result = perform(request, url, strcasecmp(origin, request->http->origin) == 0);
    TRY(request->body_status);
    if (result != CURLE_OK) {
        request->worth_retrying =
            result != CURLE_PEER_FAILED_VERIFICATION && result != CURLE_SSL_CACERT_BADFILE;
        return fail(ERR_NETWORK, "the connection to %s failed: %s", origin,
                    curl.curl_easy_strerror(result));
    }
    curl.curl_easy_getinfo(request->http->handle, CURLINFO_RESPONSE_CODE, &request->reply->code);
    long code = request->reply->code;
    request->worth_retrying = code == 408 || code == 429 || code >= 500;
    return request->worth_retrying ? fail(ERR_NETWORK, "%s answered HTTP %ld", origin, code) : OK;
}

static Status attempt(Request *request, const char *url) {
    SCOPED_ARENA Arena arena = {};
    HttpReply *reply = request->reply;
    *reply = (HttpReply){.size = SIZE_UNKNOWN};
    request->worth_retrying = false;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const char *origin, *location = nullptr;
        TRY_IN(origin_of(&arena, url, &origin), "the hub's redirect");
        if (str_starts_with(request->http->origin, "https:") && !str_starts_with(origin, "https:"))
            return fail(ERR_NETWORK, "refused a redirect from https to %s", origin);
        TRY(exchange(request, url, origin));
        curl.curl_easy_getinfo(request->http->handle, CURLINFO_REDIRECT_URL, &location);
        if (!location) {
            if (!*reply->etag) memcpy(reply->etag, request->hop.etag, HEADER_SIZE);
            if (reply->size == SIZE_UNKNOWN) reply->size = request->hop.length;
            return OK;
        }
        // A large file is described by the redirect to its store, which need not be asked.
        if (!request->body.write && *reply->etag && reply->size != SIZE_UNKNOWN) {
            reply->code = 200;
            return OK;
        }
        TRY_ALLOC(url = arena_string(&arena, location));
    }
    return fail(ERR_NETWORK, "the hub redirected more than %d times", MAX_REDIRECTS);
}

static Status pause_after(const Request *request, int failures) {
    uint64_t asked = MIN(request->hop.retry_after, LONGEST_PAUSE_MS / 1000) * 1000;
    uint64_t pause = MAX(asked, (uint64_t)FIRST_PAUSE_MS << failures);
    return interrupt_sleep((double)pause / 1000);
}

static Status attempt_repeatedly(Request *request, const char *url) {
    uint64_t furthest = request->position;
    for (int failures = 0;;) {
        Status status = attempt(request, url);
        if (status != ERR_NETWORK || !request->worth_retrying) return status;
        // A transfer that still gains ground is never given up.
        failures = request->position > furthest ? 0 : failures + 1;
        furthest = MAX(furthest, request->position);
        if (failures == MAX_ATTEMPTS) return status;
        TRY(pause_after(request, failures));
    }
}

Status http_head(Http *http, const char *url, HttpReply *reply) {
    return attempt_repeatedly(&(Request){.http = http, .reply = reply}, url);
}

Status http_get(Http *http, const char *url, uint64_t start, HttpBody body, HttpReply *reply) {
    Request request = {.http = http, .reply = reply, .body = body, .position = start};
    return attempt_repeatedly(&request, url);
}
