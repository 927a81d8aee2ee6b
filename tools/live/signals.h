/* Stopping threads of this process, by a signal. */
#pragma once

#include "schema/base/error.h"
#include "tools/live/symlite_live.h"

/* Capture another thread of this process. The caller releases *ret. */
bool capture_by_signal(pid_t tid, struct symlite_capture **ret, struct error *error);
void capture_release(struct symlite_capture *capture);
