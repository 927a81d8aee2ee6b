/* The kernel that this machine runs. */
#pragma once

#include "ingest/kernel/kallsyms.h"

/* The build id of the kernel, or of a loaded module. Empty if it has none, or is not loaded. */
void running_kernel_id(struct build_id *ret);
void running_module_id(const char *name, struct build_id *ret);

/* The vDSO that programs like this one get. No bytes if there is none. */
struct bytes running_vdso(void);

/* False, and an empty id, if it has none. */
bool running_vdso_id(struct build_id *ret);
