/* Where a filter finds builds, and where its output goes. */
#pragma once

#include "tools/builds/finder.h"

struct filter_options {
    struct finder *finder; /* NULL only copies */
    bool sees_processes;   /* what runs on this machine may show a frame's file */
    void *context;
    void (*write)(void *context, struct bytes text);
    /* A lookup failed. The copy goes on. */
    void (*failed)(void *context, const struct error *error);
};
