/* A map's life and contents. */
#pragma once

#include "ext/api/map_builds.h"

/* At the start of a call, with the lock: notice what has been ingested since the last. */
bool map_catch_up(struct symlite_map *map, struct error *error);
