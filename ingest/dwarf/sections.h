/* The debug sections of one file that symbolizing needs, inflated and relocated. */
#pragma once

#include "ingest/dwarf/debug_bytes.h"
#include "ingest/elf/inflate.h"

/* Zero it and set the first two. */
struct debug_sections {
    const struct elf_file *file; /* may be NULL: then there are none */
    bool split;                  /* take the .dwo sections */
    const struct elf_section *found[DEBUG_SECTION_COUNT];
    struct section_data data[DEBUG_SECTION_COUNT];
    struct debug_bytes bytes;
    bool has_links; /* a unit may refer to another; not looked for in .dwo sections */
};

/* Such as "info". */
const char *debug_section_name(enum debug_section which);

bool debug_sections_load(struct debug_sections *sections, struct error *error);

/* The same in steps. Different threads may load different sections. */
bool debug_sections_find(struct debug_sections *sections, struct error *error);
bool debug_section_load(struct debug_sections *sections, enum debug_section which,
                        struct error *error);

void debug_sections_clear(struct debug_sections *sections);
