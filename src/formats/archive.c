#include "formats/archive.h"

#include <errno.h>
#include <zip.h>

#include "formats/bytes.h"
#include "formats/library.h"

// clang-format off
#define ZIP_FUNCTIONS(X)                                                                           \
    X(zip_source_function_create) X(zip_source_free) X(zip_source_seek_compute_offset)             \
    X(zip_open_from_source) X(zip_discard) X(zip_get_num_entries) X(zip_get_name)                  \
    X(zip_name_locate) X(zip_stat_index) X(zip_fopen_index) X(zip_fread) X(zip_fclose)
// clang-format on

static struct {
    ZIP_FUNCTIONS(LIBRARY_MEMBER)
} libzip;

static Library library = {
    .title = "zip",
    .files = (const char *const[]){"libzip.so.5", "libzip.so.4", nullptr},
    .names = (const char *const[]){ZIP_FUNCTIONS(LIBRARY_NAME) nullptr},
    .functions = &libzip,
};

// Deflate cannot shrink anything further than this.
enum { MAX_EXPANSION = 1032 };

struct ZipArchive {
    zip_t *zip;
    Span contents;
    size_t position;
    Span last_read;
    size_t packed_bytes_left; // members that share their bytes could unpack without bound
    size_t count;
    ZipMember *members; // those read so far
};

bool is_zip(Span contents) {
    return span_starts_with(contents, MAGIC("PK\3\4")) ||
           span_starts_with(contents, MAGIC("PK\5\6"));
}

// libzip does not tell where a member lies. It reads through this, which shows where it looked.
static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    ZipArchive *archive = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_OPEN: archive->position = 0; return 0;
    case ZIP_SOURCE_CLOSE:
    case ZIP_SOURCE_FREE: return 0;
    case ZIP_SOURCE_TELL: return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = archive->contents.size;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        memcpy(data, (int[]){ZIP_ER_SEEK, 0}, sizeof(int[2]));
        return sizeof(int[2]);
    case ZIP_SOURCE_SEEK: {
        zip_int64_t position = libzip.zip_source_seek_compute_offset(
            archive->position, archive->contents.size, data, size, nullptr);
        if (position >= 0) archive->position = (size_t)position;
        return MIN(position, 0);
    }
    case ZIP_SOURCE_READ:
        size = MIN(size, archive->contents.size - archive->position);
        archive->last_read = (Span){archive->contents.data + archive->position, size};
        copy_bytes(data, archive->last_read.data, size);
        archive->position += size;
        return (zip_int64_t)size;
    default: return -1;
    }
}

static void discard(void *zip) {
    libzip.zip_discard(zip);
}

// libzip reports some refused allocations as damage, so errno is cleared first and asked after.
static Status refuse(const char *damage) {
    return errno == ENOMEM ? fail(ERR_MEMORY, "out of memory") : fail(ERR_INVALID, "%s", damage);
}

Status archive_open(Arena *arena, Span contents, ZipArchive **opened) {
    TRY(library_load(&library));
    ZipArchive *archive = arena_new(arena, ZipArchive, 1);
    TRY_ALLOC(archive);
    *archive = (ZipArchive){.contents = contents, .packed_bytes_left = contents.size};
    zip_source_t *source = libzip.zip_source_function_create(serve, archive, nullptr);
    if (!source) return fail(ERR_MEMORY, "out of memory");
    errno = 0;
    if (!(archive->zip = libzip.zip_open_from_source(source, ZIP_RDONLY, nullptr))) {
        libzip.zip_source_free(source);
        return refuse("the zip archive is damaged or cut short");
    }
    TRY(arena_defer(arena, discard, archive->zip));
    archive->count = (size_t)libzip.zip_get_num_entries(archive->zip, 0);
    TRY_ALLOC(archive->members = arena_new(arena, ZipMember, archive->count));
    *opened = archive;
    return OK;
}

size_t archive_count(const ZipArchive *archive) {
    return archive->count;
}

const char *archive_name(const ZipArchive *archive, size_t index) {
    const char *name = libzip.zip_get_name(archive->zip, index, 0);
    return name ? name : "";
}

bool archive_find(const ZipArchive *archive, const char *name, size_t *index) {
    zip_int64_t found = libzip.zip_name_locate(archive->zip, name, 0);
    *index = (size_t)found;
    return found >= 0;
}

static void close_file(zip_file_t **file) {
    if (*file) libzip.zip_fclose(*file);
}

static Status damaged(void) {
    return refuse("it is damaged");
}

static Status locate(ZipArchive *archive, zip_file_t *file, size_t size, ZipMember *member) {
    char first;
    if (libzip.zip_fread(file, &first, 1) != 1 || archive->last_read.size != 1) return damaged();
    const char *start = archive->last_read.data;
    Span rest = {start, archive->contents.size - (size_t)(start - archive->contents.data)};
    member->in_place = true;
    return take_bytes(&rest, size, &member->contents);
}

static Status unpack(zip_file_t *file, size_t size, Arena *arena, ZipMember *member) {
    char *data = arena_alloc(arena, size + 1, 1);
    TRY_ALLOC(data);
    size_t done = 0;
    zip_int64_t count; // the read that meets the end checks the CRC
    while ((count = libzip.zip_fread(file, data + done, MIN(size + 1 - done, 1U << 30))) > 0)
        done += (size_t)count;
    if (count < 0 || done != size) return damaged();
    member->contents = (Span){data, size};
    return OK;
}

static Status read_member(ZipArchive *archive, size_t index, Arena *arena, ZipMember *member) {
    zip_stat_t info;
    errno = 0;
    if (libzip.zip_stat_index(archive->zip, index, 0, &info) != 0) return damaged();
    bool stored = info.comp_method == ZIP_CM_STORE;
    if ((!stored && info.comp_method != ZIP_CM_DEFLATE) || info.encryption_method != ZIP_EM_NONE)
        return fail(ERR_UNSUPPORTED, "it is encrypted, or compressed otherwise than by deflate");
    if (info.comp_size > archive->packed_bytes_left ||
        info.size > info.comp_size * (stored ? 1 : MAX_EXPANSION))
        return damaged();
    archive->packed_bytes_left -= info.comp_size;
    SCOPED(close_file) zip_file_t *file = libzip.zip_fopen_index(archive->zip, index, 0);
    if (!file) return damaged();
    if (stored && info.size) return locate(archive, file, info.size, member);
    return unpack(file, info.size, arena, member);
}

Status archive_read(ZipArchive *archive, size_t index, Arena *arena, ZipMember *member) {
    ZipMember *known = &archive->members[index];
    if (!known->contents.data)
        TRY_IN(read_member(archive, index, arena, known), "%s", archive_name(archive, index));
    *member = *known;
    return OK;
}
