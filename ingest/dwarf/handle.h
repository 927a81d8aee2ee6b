/* libdw over sections that are in memory already. Handles are not thread-safe, so each thread has
 * its own over the same bytes. libdw sees no file, and so never searches for others. */
#pragma once

#include <elfutils/libdw.h>

#include "ingest/dwarf/sections.h"

/* A zeroed one is closed. */
struct handle {
    Dwarf *dwarf;
    Elf *elf;
    void *image;
    struct debug_bytes bytes;
};

/* The bytes must outlive it. */
bool handle_open(struct handle *handle, const struct debug_bytes *bytes, struct error *error);
void handle_close(struct handle *handle);

/* The end of .debug_info or .debug_str, for the `dwarf` of an open handle. */
const void *handle_section_end(Dwarf *dwarf, enum debug_section which);

/* Run `work`, which may use libdw. Where libdw would exit for want of memory, `work` is abandoned
 * and this fails; so all that it allocates must belong to `context`. */
bool libdw_guard(bool (*work)(void *context), void *context, struct error *error);
