/* The modules of a process or core dump, with their builds chosen by the finder. */
#pragma once

#include "tools/builds/finder.h"
#include "tools/cli/cli.h"
#include "tools/live/symlite_live.h"

/* A process's or thread's number on the command line. `what` takes it. */
pid_t parse_task_id(const struct verb *verb, const char *what, const char *text);

/* Whether a regular file is a core dump, maybe compressed. */
bool is_core_dump(const char *path);

/* Open a core dump, or with NULL a running process, over the finder's builds. With `chooses`, each
 * module is held against the rule, and sought where the finder does that. The finder must outlive
 * the process. */
bool process_open_with(struct finder *finder, const char *core, pid_t pid, uint32_t flags,
                       bool chooses, struct symlite_process **ret, struct error *error);
