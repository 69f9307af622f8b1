// Replays every input that once made a fuzzer fail, or with the arguments CORPUS TARGET, the files
// of CORPUS/TARGET.
#include <glob.h>
#include <stdio.h>

#include "base/file.h"
#include "support/testing.h"
#include "targets.h"

static const char *corpus = TESTS "/fuzz/findings", *only_target;

// A file named valid* must pass, which shows that the target reaches its end.
static void replay(const Target *target, const char *path) {
    SCOPED_ARENA Arena arena = {};
    Span input;
    print_message("%s\n", path);
    assert_ok(file_map(&arena, path, &input));
    Status status = target_run(target, input);
    if (str_starts_with(path_name(path), "valid")) assert_ok(status);
}

TEST(findings_are_survived) {
    const Target *target;
    for (size_t i = 0; (target = target_at(i)); i++) {
        if (only_target && !str_equal(target->name, only_target)) continue;
        char pattern[4096];
        glob_t found;
        snprintf(pattern, sizeof pattern, "%s/%s/*", corpus, target->name);
        assert_int_equal(glob(pattern, 0, nullptr, &found), 0);
        for (size_t k = 0; k < found.gl_pathc; k++) replay(target, found.gl_pathv[k]);
        globfree(&found);
    }
}

int main(int count, char **arguments) {
    if (count == 3) corpus = arguments[1], only_target = arguments[2];
    const struct CMUnitTest tests[] = {cmocka_unit_test(findings_are_survived)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
