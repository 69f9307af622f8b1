// The processor time that Linux's control groups grant to this process.
#pragma once

// The tightest quota of its groups and their ancestors, in whole processors and rounded up, or
// INT_MAX. `listing` is /proc/self/cgroup and `mount` is /sys/fs/cgroup, except in tests.
int cgroup_processors(const char *listing, const char *mount);
