#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

// Reads up to two leading numbers; one that is missing, or spelled "max", is 0.
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX + 64], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file)) line[0] = '\0';
        fclose(file);
    }
    char *rest;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, nullptr, 10);
}

static int own_quota(const char *folder, bool is_version_2) {
    long long numbers[2];
    read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", numbers);
    long long quota = numbers[0];
    if (quota <= 0) return INT_MAX;
    if (!is_version_2) read_numbers(folder, "cpu.cfs_period_us", numbers);
    long long period = numbers[is_version_2];
    return period > 0 ? (int)MIN((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

// A container may list the host's path for its group and find the group at the top, where this
// ends.
static int inherited_quota(const char *mount, const char *group, bool is_version_2) {
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s%s", mount, is_version_2 ? "" : "/cpu");
    if (length < 0 || length >= PATH_MAX) return INT_MAX;
    char *below_top = folder + length;
    snprintf(below_top, sizeof folder - (size_t)length, "%s", group);
    int least = own_quota(folder, is_version_2);
    for (char *slash; (slash = strrchr(below_top, '/'));) {
        *slash = '\0';
        int quota = own_quota(folder, is_version_2);
        least = MIN(least, quota);
    }
    return least;
}

static bool lists_cpu(char *controllers) {
    char *rest;
    for (char *name = strtok_r(controllers, ",", &rest); name; name = strtok_r(nullptr, ",", &rest))
        if (str_equal(name, "cpu")) return true;
    return false;
}

// A line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers.
static int quota_of_line(char *line, const char *mount) {
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':');
    char *group = controllers ? strchr(++controllers, ':') : nullptr;
    if (!group) return INT_MAX;
    *group++ = '\0';
    bool is_version_2 = *controllers == '\0';
    if (!is_version_2 && !lists_cpu(controllers)) return INT_MAX;
    return inherited_quota(mount, group, is_version_2);
}

int cgroup_processors(const char *listing, const char *mount) {
    int least = INT_MAX;
    FILE *groups = fopen(listing, "re");
    if (!groups) return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        int quota = quota_of_line(line, mount);
        least = MIN(least, quota);
    }
    fclose(groups);
    return least;
}
