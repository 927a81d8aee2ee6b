/* Where on this machine a build's files may be. Each function appends paths, which need not exist,
 * and fails only when memory runs out. */
#pragma once

#include "tools/builds/finder.h"

/* The files that are there under a module's name: at its path or, for the kernel and its modules,
 * where that release is installed. Nothing shows that they are the ones that ran. */
bool paths_by_name(struct finder *finder, const struct module_clues *clues, strings *ret);

/* In perf's build-id cache: one build, or all that it has had at a path. */
bool cached_by_perf(const struct build_id *id, strings *ret);
bool cached_by_perf_at(const char *path, strings *ret);

/* In that cache, and in the build-id folders of packages and debug directories. */
bool binaries_by_id(const struct finder *finder, const struct build_id *id, strings *ret);
bool debug_files_by_id(const struct finder *finder, const struct build_id *id, strings *ret);
bool kallsyms_by_id(const struct build_id *id, strings *ret);
