/* The kernel's own list of its symbols: /proc/kallsyms, or a copy. A line is "ADDRESS TYPE NAME",
 * and in a module "[MODULE]" follows. The addresses are those of one boot. */
#pragma once

#include "ingest/elf/symbols.h"
#include "schema/base/build_id.h"

#define RUNNING_KALLSYMS "/proc/kallsyms"

struct listed_symbol {
    uint64_t address;
    const char *name;
    char type;
};

/* The kernel itself, or one of its modules. */
struct kernel_part {
    const char *name;                  /* of the module; NULL for the kernel */
    uint64_t start;                    /* where its code began in that boot */
    uint64_t stored;                   /* and where it does in an archive */
    VEC(struct listed_symbol) symbols; /* by address, from `start` on */
};

/* A zeroed one is empty. */
struct kallsyms {
    VEC(struct kernel_part) parts; /* the kernel, then its modules */
    bool is_x86_64;
    struct arena names;
};

/* Whether a file that starts like this is such a list. */
bool kallsyms_detect(struct bytes head);

/* It may be gzipped. FAULT_NOT_FOUND means that its addresses are hidden. Messages lack the path.
 * Clear the list even after a failure. */
bool kallsyms_read(const char *path, struct kallsyms *ret, struct error *error);
void kallsyms_clear(struct kallsyms *list);

/* NULL if it has no such module. */
const struct kernel_part *kallsyms_module(const struct kallsyms *list, const char *name);

/* A symbol's address in that boot, or 0. */
uint64_t kernel_part_address(const struct kernel_part *part, const char *name);

/* Equal for the same code, wherever it was loaded. */
uint64_t kernel_part_hash(const struct kernel_part *part);

/* Fill and finish an empty table, with the addresses of an archive. False when memory runs out. */
bool kernel_part_table(const struct kernel_part *part, struct symbol_table *ret);

/* "ext4" for "[ext4]" and for ".../ext4.ko.xz", with dashes as the kernel spells them. */
enum { MODULE_NAME_SIZE = 64 };
const char *kernel_module_name(const char *path, char ret[MODULE_NAME_SIZE]);
