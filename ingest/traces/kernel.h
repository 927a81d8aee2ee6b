/* The kernel's mappings have no file offsets, so the archive must say where their code lies. */
#pragma once

#include "ingest/traces/trace.h"

/* The kernel or one of its modules, at run time. */
struct kernel_place {
    uint64_t address;   /* of `symbol`, or of a module's start; 0 if the recording does not say */
    const char *symbol; /* NULL for a module; "" if the mapping names none */
};

/* The same place in the build. A zeroed one has not been sought yet. */
struct kernel_anchor {
    bool is_sought, is_found;
    uint64_t address, text_size;
};

/* The symbol that follows the kernel's name in that of its mapping, or "". NULL for another name.
 */
const char *kernel_symbol_in(const char *path);

/* Whether a mapping in the kernel that has this name is one of its modules. */
bool is_kernel_module(const char *path);

/* For formats that have the kernel's mappings among the others: whether this is one. *ret points
 * into `path`. */
bool kernel_mapping_parse(const char *path, const struct file_mapping *range,
                          struct kernel_place *ret);

/* Make the clues of such a mapping the kernel's or its module's. */
void kernel_clues(struct kernel_place place, struct module_clues *clues);

/* Give a raw position, whose module is set, an ELF address or else a name, if either can be known.
 */
bool kernel_position(struct trace *trace, struct kernel_place place, struct kernel_anchor *anchor,
                     struct trace_position *position, struct error *error);
