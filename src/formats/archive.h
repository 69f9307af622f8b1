// Reading a zip archive that lies in memory, on libzip.
#pragma once

#include "base/arena.h"

typedef struct ZipArchive ZipArchive;

bool is_zip(Span contents);

// The archive and its names live until the arena is freed.
Status archive_open(Arena *arena, Span contents, ZipArchive **archive);

size_t archive_count(const ZipArchive *archive);
const char *archive_name(const ZipArchive *archive, size_t index);
bool archive_find(const ZipArchive *archive, const char *name, size_t *index);

typedef struct {
    Span contents;
    bool in_place; // inside the archive's own bytes
} ZipMember;

// A stored member is left where it lies; a compressed one is unpacked into `arena`, once.
Status archive_read(ZipArchive *archive, size_t index, Arena *arena, ZipMember *member);
