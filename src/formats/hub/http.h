// Requests to the hub, on libcurl. Redirects are followed here, so that the token goes to the
// endpoint's own scheme, host and port alone.
#pragma once

#include "formats/hub/settings.h"

typedef struct Http Http;

enum { HEADER_SIZE = 200 };
#define SIZE_UNKNOWN UINT64_MAX

// What the hub said of a file. Texts are empty when it did not say.
typedef struct {
    long code;
    char commit[HEADER_SIZE], etag[HEADER_SIZE], error_code[HEADER_SIZE];
    uint64_t size;
} HttpReply;

// Takes a file's bytes with their position in it, which is 0 again if a server ignores a range.
typedef struct {
    Status (*write)(void *context, uint64_t position, const void *data, size_t size);
    void *context;
} HttpBody;

// The settings must outlive it.
Status http_open(Arena *arena, const HubSettings *settings, Http **http);

// Both retry what may pass, and then give ERR_NETWORK. Any other answer is OK, whatever its code.
Status http_head(Http *http, const char *url, HttpReply *reply);
// Asks for the bytes from `start`, and resumes where a broken transfer stopped.
Status http_get(Http *http, const char *url, uint64_t start, HttpBody body, HttpReply *reply);

bool http_has_token(const Http *http);
