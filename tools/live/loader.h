/* A module that no archive has, ingested into an archive in memory. */
#pragma once

#include "tools/live/symlite_live.h"

/* A symlite_loader, whose context is the process. */
enum symlite_status load_module(void *context, const struct symlite_module *module,
                                struct symlite **ret);
