/* Stopping threads of other processes, by ptrace. */
#pragma once

#include "schema/base/error.h"
#include "tools/live/symlite_live.h"

/* Run `visit`, on a thread of its own, while a thread of another process is stopped. */
typedef bool stopped_visitor(void *context, const struct symlite_registers *registers,
                             struct error *error);
bool while_stopped(pid_t pid, pid_t tid, stopped_visitor *visit, void *context,
                   struct error *error);
