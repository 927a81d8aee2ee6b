/* Where a filter finds builds, and where its output goes. */
#pragma once

#include "tools/builds/finder.h"
#include "tools/builds/saved_map.h"

struct filter_options {
    struct finder *finder;       /* NULL only copies */
    const struct saved_map *map; /* for frames that are bare addresses; may be NULL */
    bool sees_processes;         /* what runs on this machine may show a frame's file */
    void *context;
    void (*write)(void *context, struct bytes text);
    /* A lookup failed. The copy goes on. */
    void (*failed)(void *context, const struct error *error);
};
