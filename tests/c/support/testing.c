#include "support/testing.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sink.h"

void check_status(Status actual, Status expected, const char *words, const char *call,
                  const char *file, int line) {
    if (actual == expected && (!words || strstr(error_message(), words))) return;
    print_error("%s gave status %d (%s), expected %d (%s)\n", call, actual,
                actual == OK ? "" : error_message(), expected, words ? words : "");
    _fail(file, line);
}

uint32_t random_bits(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32);
}

float random_float(uint64_t *seed) {
    return (float)(random_bits(seed) >> 8) * 0x1p-23F - 1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void remove_tree(void *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(Arena *arena) {
    const char *root = getenv("TMPDIR");
    char *path = arena_printf(arena, "%s/sard-test-XXXXXX", root ? root : P_tmpdir);
    assert_non_null(path);
    assert_non_null(mkdtemp(path));
    assert_ok(arena_defer(arena, remove_tree, path));
    return path;
}

void write_whole_file(const char *path, Span contents) {
    SCOPED_OUTPUT OutputFile file = {};
    assert_ok(output_open(&file, path));
    assert_ok(sink_write(output_sink(&file), contents.data, contents.size));
    assert_ok(output_commit(&file));
}
