// The environment variables of huggingface_hub.
#pragma once

#include "base/arena.h"

typedef struct {
    const char *endpoint; // without a final slash
    const char *cache;
    bool offline;
    long metadata_timeout, download_timeout; // seconds of silence before a request is given up
    const char *ca_file, *ca_folder;         // nullptr for the system's
} HubSettings;

Status hub_settings(Arena *arena, HubSettings *settings);

// nullptr when there is none to send.
Status hub_token(Arena *arena, const char **token);
